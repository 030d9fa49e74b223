"""The files in a 7z archive. Its library pushes them out in one go, so they pass through a temporary file."""

import errno
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import py7zr
from py7zr.io import Py7zIO, WriterFactory

from tidemill.errors import InputError
from tidemill.media.base import MIB, check_expansion, cut_short, damaged, locked
from tidemill.system import activity

_HEAD_BYTES = 32


class _Piece(Py7zIO):
    """One member's stretch of the spool."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._start, self._size = spool, spool.tell(), 0

    def write(self, s: bytes | bytearray) -> int:
        activity.tick()
        self._size += len(s)
        return self._spool.write(s)

    def chunks(self) -> Iterator[bytes]:
        self._spool.seek(self._start)
        for at in range(0, self._size, MIB):
            yield self._spool.read(min(MIB, self._size - at))

    def size(self) -> int:
        return self._size

    # The library asks for these, but only ever appends.
    def read(self, size: int | None = None) -> bytes:
        return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        return 0

    def flush(self) -> None:
        pass


class _Pieces(WriterFactory):
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self.by_name: dict[str, _Piece] = {}

    def create(self, filename: str) -> Py7zIO:
        self.by_name[filename] = _Piece(self._spool)
        return self.by_name[filename]


def entries(path: Path) -> Iterator[tuple[str, Iterator[bytes]]]:
    with tempfile.TemporaryFile() as spool:
        pieces, failure, links = _Pieces(spool), None, set()
        try:
            # Given a file and not a path, it uses no threads.
            with path.open("rb") as file, py7zr.SevenZipFile(file) as archive:
                listed = list(archive.files)
                check_expansion(path.stat().st_size, sum(one.uncompressed for one in listed), len(listed))
                if archive.needs_password():
                    raise locked("archive")
                links = {one.filename for one in listed if one.is_symlink}
                archive.extractall(factory=pieces)
        except (InputError, MemoryError):
            raise
        # It lets errors of many kinds through on damaged input.
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            failure = _refusal(path, error)
            if pieces.by_name:
                pieces.by_name.popitem()
        yield from ((name, piece.chunks()) for name, piece in pieces.by_name.items() if name not in links)
    if failure:
        raise failure


def _refusal(path: Path, error: Exception) -> InputError:
    if isinstance(error, py7zr.PasswordRequired):
        return locked("archive")
    if isinstance(error, py7zr.UnsupportedCompressionMethodError):
        return InputError(
            "unsupported", "This archive is packed by a method that is not read. Unpack it first."
        )
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    # The list of members comes last, and the head gives its place and its size.
    end = _HEAD_BYTES + int.from_bytes(head[12:20], "little") + int.from_bytes(head[20:28], "little")
    return (cut_short if end > path.stat().st_size else damaged)("archive")
