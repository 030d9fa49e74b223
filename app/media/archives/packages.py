"""Looks inside zip, OLE and compressed files to tell which format they hold."""

import bz2
import gzip
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from io import BufferedIOBase
from pathlib import Path

from tidemill.errors import InputError, SkippedInput
from tidemill.media.archives.formats import COMPRESSED, RAR, SEVEN_ZIP, is_tar
from tidemill.media.base import cut_short, damaged, locked

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# What the standard library's unpackers raise on damaged bytes.
UNPACKING_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    EOFError,
    NotImplementedError,
    OSError,
    ValueError,
)

DECOMPRESSORS: dict[bytes, Callable[[Path], BufferedIOBase]] = {
    b"\x1f\x8b": gzip.GzipFile,
    b"BZ": bz2.BZ2File,
    b"\xfd7": lzma.LZMAFile,
    b"\x28\xb5": zstd.ZstdFile,
}
_OOXML_FOLDERS = {"word": "docx", "xl": "xlsx", "ppt": "pptx"}
_MEDIA_TYPES = {
    b"application/epub+zip": "epub",
    b"application/vnd.oasis.opendocument.text": "odt",
    b"application/vnd.oasis.opendocument.spreadsheet": "ods",
    b"application/vnd.oasis.opendocument.presentation": "odp",
}
_OLE_STREAMS = {
    "WordDocument": "doc",
    "Workbook": "xls",
    "Book": "xls",
    "PowerPoint Document": "ppt",
    "__properties_version1.0": "msg",
}
# Zip files that are one thing to their users: programs and model weights.
_NOT_ARCHIVES = frozenset(
    {
        *(".aar", ".apk", ".ckpt", ".ear", ".egg", ".ipa", ".jar", ".keras", ".npz"),
        *(".pt", ".pth", ".war", ".whl", ".xpi"),
    }
)
_IWORK_SUFFIXES = (".key", ".numbers", ".pages")
# A document that was a folder lies one level down.
IWORK_PREVIEW = re.compile(r"(?:[^/]+/)?(?:QuickLook/(?:Preview\.pdf|Thumbnail\.jpg)|preview\.jpg)")
# A zip's end record lies within this of the end.
_ZIP_TAIL_BYTES = 65_557
_CHUNK_BYTES = 16384
_DEFLATE64 = 9


def packed_format(path: Path, head: bytes, suffix: str) -> str | None:
    if head.startswith(b"PK"):
        return None if suffix in _NOT_ARCHIVES else _zip_format(path, suffix)
    if head.startswith(SEVEN_ZIP):
        return "7z"
    if head.startswith(RAR):
        raise SkippedInput("unsupported", "RAR archives are not read. Unpack it first.")
    if head.startswith(b"\xd0\xcf"):
        return _ole_format(path)
    try:
        with DECOMPRESSORS[head[:2]](path) as stream:
            return "tar" if is_tar(stream.read(512)) else COMPRESSED
    except EOFError:
        raise cut_short("archive") from None
    except UNPACKING_ERRORS:
        # Text, too, can begin with bzip2's three letters.
        if head.startswith(b"BZh") and b"1AY&SY" not in head[:10]:
            return None
        raise damaged("archive") from None


@contextmanager
def opened_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except UNPACKING_ERRORS:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _ZIP_TAIL_BYTES))
            raise (damaged if b"PK\x05\x06" in file.read() else cut_short)("file") from None
        with archive:
            yield archive


def member_chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.flag_bits & 1:
        raise locked("file")
    try:
        if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA):
            with archive.open(entry) as stream:
                yield from iter(lambda: stream.read(_CHUNK_BYTES), b"")
        else:
            yield from _checked(_unpacked_here(archive, entry), entry)
    except UNPACKING_ERRORS:
        raise damaged("file") from None


def _unpacked_here(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """The zipfile module lacks the Deflate64 of Windows, and cannot bound the memory that bzip2 takes."""
    if entry.compress_type not in (_DEFLATE64, zipfile.ZIP_BZIP2):
        raise InputError("unsupported", "This file is packed by a method that is not read. Unpack it first.")
    as_stored = copy(entry)
    as_stored.compress_type, as_stored.file_size = zipfile.ZIP_STORED, entry.compress_size
    del as_stored.CRC
    with archive.open(as_stored) as packed:
        if entry.compress_type == _DEFLATE64:
            from inflate64 import Inflater

            # A byte can give some 30,000.
            yield from filter(None, map(Inflater().inflate, iter(lambda: packed.read(2048), b"")))
        else:
            with bz2.BZ2File(packed) as stream:
                yield from iter(lambda: stream.read(_CHUNK_BYTES), b"")


def _checked(chunks: Iterator[bytes], entry: zipfile.ZipInfo) -> Iterator[bytes]:
    size = checksum = 0
    for chunk in chunks:
        size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
        if size > entry.file_size:
            break
        yield chunk
    if (size, checksum) != (entry.file_size, entry.CRC):
        raise damaged("file")


def _zip_format(path: Path, suffix: str) -> str | None:
    with opened_zip(path) as archive:
        names = archive.namelist()
        if "[Content_Types].xml" in names:
            folders = {name.partition("/")[0] for name in names}
            found = [format for folder, format in _OOXML_FOLDERS.items() if folder in folders]
        elif "mimetype" in names:
            media_type = next(member_chunks(archive, archive.getinfo("mimetype")), b"")
            found = [format for prefix, format in _MEDIA_TYPES.items() if media_type.startswith(prefix)]
        elif suffix in _IWORK_SUFFIXES or "Index/Document.iwa" in names:
            found = ["iwork"] * any(map(IWORK_PREVIEW.fullmatch, names))
        else:
            return "zip"
    if not found:
        raise SkippedInput("unsupported", "This kind of document is not read. Export it as PDF.")
    return found[0]


def _ole_format(path: Path) -> str | None:
    import olefile

    with path.open("rb") as file:
        try:
            storage = olefile.OleFileIO(file)
            streams = {entry.name for entry in storage.root.kids}
        # olefile lets errors of many kinds through.
        except Exception:
            is_cut = file.seek(0, os.SEEK_END) % 512
            raise (cut_short if is_cut else damaged)("Office file") from None
    if "EncryptedPackage" in streams:
        raise locked("Office file")
    format = next((format for name, format in _OLE_STREAMS.items() if name in streams), None)
    # The table of sectors is cut to the file's length, so a chain that leads past it has lost its end.
    if format and any(len(storage.fat) <= sector <= olefile.MAXREGSECT for sector in storage.fat):
        raise cut_short("Office file")
    return format
