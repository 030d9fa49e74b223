"""The files in archives and in mailboxes, as streams."""

import mailbox
import re
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BufferedIOBase
from itertools import accumulate, groupby
from pathlib import Path
from typing import Self

from tidemill.errors import InputError
from tidemill.media.archives.formats import COMPRESSED, is_tar
from tidemill.media.archives.packages import (
    DECOMPRESSORS,
    IWORK_PREVIEW,
    UNPACKING_ERRORS,
    member_chunks,
    opened_zip,
)
from tidemill.media.base import MIB, check_expansion, cut_short, damaged
from tidemill.media.text.encoding import decode
from tidemill.system import activity

Entries = Iterator[tuple[str, Iterator[bytes]]]

_UTF8_NAME_FLAG = 0x800
# A sender, then a date or nothing.
_ENVELOPE = re.compile(rb"From \S*\s*\Z|From .*\d:\d\d.*\d{4}|From .*\d{4} \d?\d:\d\d")


def _zip_entries(path: Path) -> Entries:
    with opened_zip(path) as archive:
        entries = archive.infolist()
        # The zipfile module gives no more than an entry declares.
        check_expansion(path.stat().st_size, sum(entry.file_size for entry in entries), len(entries))
        for entry in entries:
            if not entry.filename.endswith(("/", "\\")) and not stat.S_ISLNK(entry.external_attr >> 16):
                yield _zip_name(entry), member_chunks(archive, entry)


def _zip_name(entry: zipfile.ZipInfo) -> str:
    if entry.flag_bits & _UTF8_NAME_FLAG or entry.filename.isascii():
        return entry.filename
    # Without the flag, a name is in its maker's code page, which zipfile took for 437.
    return decode(entry.orig_filename.encode("cp437"))


def _iwork_entries(path: Path) -> Entries:
    """Pages, Numbers and Keynote keep their text in a private format, beside a preview."""
    with opened_zip(path) as archive:
        previews = [entry for entry in archive.infolist() if IWORK_PREVIEW.fullmatch(entry.filename)]
        best = max(previews, key=lambda entry: (entry.filename.endswith(".pdf"), entry.file_size))
        check_expansion(path.stat().st_size, best.file_size, 1)
        suffix = Path(best.filename).suffix
        yield f"preview{suffix}", member_chunks(archive, best)
    if suffix != ".pdf":
        raise InputError(
            "partial", "Of an iWork document only the picture of its first page is read. Export it as PDF."
        )


class _StrictHeader(tarfile.TarInfo):
    """The tarfile module takes a missing or damaged header for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if str(error) == "end of file header":
                raise
            is_cut = str(error) in ("empty header", "truncated header")
            raise tarfile.ReadError("unexpected end of data" if is_cut else error) from None


def _opened(path: Path) -> BufferedIOBase:
    """Decompressed, if it is compressed."""
    with path.open("rb") as file:
        head = file.read(512)
    return path.open("rb") if is_tar(head) else DECOMPRESSORS[head[:2]](path)


def _tar_entries(path: Path) -> Entries:
    size, unpacked = path.stat().st_size, 0
    with (
        _opened(path) as file,
        _stream_errors("archive"),
        tarfile.open(None, "r:", file, tarinfo=_StrictHeader, encoding="utf-8", errors="replace") as archive,
    ):
        for count, entry in enumerate(archive, 1):
            unpacked += entry.size
            check_expansion(size, unpacked, count)
            if entry.isfile():
                yield entry.name, _tar_chunks(archive, entry)
        # A compressed stream's checksum comes last.
        while padding := archive.fileobj.read(MIB):
            activity.tick()
            unpacked += len(padding)
            check_expansion(size, unpacked, 0)


def _tar_chunks(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> Iterator[bytes]:
    with _stream_errors("file"):
        stream = archive.extractfile(entry)
        while stream and (chunk := stream.read(MIB)):
            yield chunk


@contextmanager
def _stream_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, *UNPACKING_ERRORS) as error:
        is_cut = isinstance(error, EOFError) or "unexpected end of data" in str(error)
        raise (cut_short if is_cut else damaged)(what) from None


def _mailbox_entries(path: Path) -> Entries:
    with closing(mailbox.mbox(path, create=False)) as box:
        # The module cuts at every line that opens with "From", and not every program escapes those.
        keys = box.keys()
        numbers = accumulate(int(key == keys[0] or _opens_a_message(box, key)) for key in keys)
        for number, pieces in groupby(zip(numbers, keys, strict=True), lambda piece: piece[0]):
            yield f"{number}.eml", _message_chunks(box, [key for _, key in pieces])


def _opens_a_message(box: mailbox.mbox, key: str) -> bool:
    with box.get_file(key, from_=True) as piece:
        return bool(_ENVELOPE.match(piece.readline(200)))


def _message_chunks(box: mailbox.mbox, keys: list[str]) -> Iterator[bytes]:
    for at, key in enumerate(keys):
        if at:
            yield b"\n"
        with box.get_file(key, from_=bool(at)) as piece:
            yield from iter(lambda: piece.read(MIB), b"")


def _decompressed(path: Path) -> Iterator[bytes]:
    size, unpacked = path.stat().st_size, 0
    with _stream_errors("file"), _opened(path) as stream:
        while chunk := stream.read(MIB):
            activity.tick()
            unpacked += len(chunk)
            check_expansion(size, unpacked, 1)
            yield chunk


def entries(path: Path, format: str) -> Entries:
    if format.startswith(COMPRESSED):
        return iter([("content" + format.removeprefix(COMPRESSED), _decompressed(path))])
    if format == "7z":
        from tidemill.media.archives import seven_zip

        return seven_zip.entries(path)
    readers = {"iwork": _iwork_entries, "mbox": _mailbox_entries, "tar": _tar_entries, "zip": _zip_entries}
    return readers[format](path)
