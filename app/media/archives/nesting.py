"""Holds the archives inside an archive to the limit of the outermost one."""

import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from tidemill.errors import InputError
from tidemill.media.archives.formats import PACKED, is_archive_format, is_tar
from tidemill.media.archives.packages import packed_format
from tidemill.media.archives.reader import entries
from tidemill.media.base import check_expansion
from tidemill.system import activity

# What a member costs besides its bytes, or a million empty ones would cost nothing.
_MEMBER_BYTES = 1024
# The pipeline refuses what lies deeper.
_DEEPEST = 4


class Allowance:
    """What the archives inside one archive have unpacked to so far."""

    def __init__(self, packed: int) -> None:
        self._packed = packed
        self._unpacked = 0

    def weighed(self, chunks: Iterator[bytes], depth: int = 0) -> Iterator[bytes]:
        """A member's chunks. If it is an archive that takes the whole past the limit, an error ends them."""
        head = next(chunks, b"")
        if depth > _DEEPEST or not (head.startswith(PACKED) or is_tar(head)):
            yield from chain([head], chunks)
            return
        with tempfile.NamedTemporaryFile() as copy:
            for chunk in chain([head], chunks):
                copy.write(chunk)
                yield chunk
            copy.flush()
            has_members = self._unpack(Path(copy.name), head, depth)
        if has_members:
            self._check()

    def _unpack(self, path: Path, head: bytes, depth: int) -> bool:
        """Its own faults are told when it is read as an item, so here they only end the count."""
        before = self._unpacked
        try:
            format = "tar" if is_tar(head) else packed_format(path, head, "")
            for _, chunks in entries(path, format) if format and is_archive_format(format) else ():
                self._spend(_MEMBER_BYTES)
                try:
                    for chunk in self.weighed(chunks, depth + 1):
                        self._spend(len(chunk))
                except InputError:
                    self._check()
        except InputError:
            pass
        return self._unpacked > before

    def _spend(self, size: int) -> None:
        activity.tick()
        self._unpacked += size
        self._check()

    def _check(self) -> None:
        check_expansion(self._packed, self._unpacked, 0, "The archives inside this file's archive expand")
