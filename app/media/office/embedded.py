"""Files inside an Office document. Other Office documents are read in place, and the rest are members."""

import io
import posixpath
import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anydoc
import olefile

from tidemill.media.archives.packages import opened_zip
from tidemill.media.office.package import MAX_PART_BYTES, Package

OLE = b"\xd0\xcf\x11\xe0"
_WORKBOOK_STREAM = b"\x09\x08"
_OBJECT_PART = re.compile(r"\w+/embeddings/(?!_rels/).+|Object ?\d+")
_RECORDING_PART = re.compile(
    r"(?:\w+/)?media/.+\.(?:aac|aiff?|asf|au|avi|flac|m4[av]|mkv|mov|mp[34]|mpe?g|og[agv]|wav|webm|wm[av]|vtt)",
    re.IGNORECASE,
)
# The streams in which an object holds a whole file.
_WHOLE_FILES = ("Package", "package_stream", "Workbook", "Book", "EmbeddedOdf")
_NATIVE, _CONTENTS, _CLASS = "\x01Ole10Native", "CONTENTS", "\x01CompObj"
_RTF_OBJECT = re.compile(rb"\\objdata\b([\s\dA-Fa-f]+)")
_SLIDES_OBJECT, _PACKED = 0x1011, 0x10


class File(NamedTuple):
    name: str
    data: bytes


class Foreign(NamedTuple):
    """An object in a format of its own program's."""

    program: str


def members(path: Path, format: str) -> Iterator[tuple[str, Iterator[bytes]]]:
    if format in ("doc", "ppt", "rtf", "xls"):
        yield from _members(objects(path.read_bytes(), format))
        return
    with opened_zip(path) as archive:
        package = Package(archive)
        for part in parts(package):
            if is_streamed(package, part):
                yield posixpath.basename(part), package.chunks(part)
            else:
                yield from _members([unwrapped(package.read(part), part)])


def _members(found: Iterable[File | Foreign]) -> Iterator[tuple[str, Iterator[bytes]]]:
    for one in found:
        if isinstance(one, File) and one.data and not document_format(one.data):
            yield one.name, iter([one.data])


def parts(package: Package) -> list[str]:
    """Those that hold files. The workbook behind a chart is none: the chart shows what it is meant to."""
    found = [part for part in package if _OBJECT_PART.fullmatch(part) or _RECORDING_PART.fullmatch(part)]
    charts = (part for part in package if found and "/charts/" in part and part.endswith(".xml"))
    behind = {link.part for chart in charts for link in package.links(chart).values()}
    return [part for part in found if part not in behind]


def is_streamed(package: Package, part: str) -> bool:
    """Whether it is a member just as it is, without a look inside."""
    return bool(_RECORDING_PART.fullmatch(part)) or package.size_of(part) > MAX_PART_BYTES


def document_format(data: bytes) -> str | None:
    if data.startswith(_WORKBOOK_STREAM):
        return "xls"
    if data.startswith(b"PK") and b"opendocument.chart" in data[:100]:
        return "odc"
    format = anydoc.format_from_bytes(data) if data.startswith((OLE, b"PK", b"{\\rtf")) else None
    if format == "xlsx" and data.startswith(OLE):
        return "xls"
    return None if format in ("pdf", "epub") else format


def unwrapped(data: bytes, part: str) -> File | Foreign:
    """What an OLE object holds. Any other file is itself."""
    name = posixpath.basename(part)
    if not data.startswith(OLE) or document_format(data):
        return File(name, data)
    return next(_stored(data, name), Foreign(name))


def objects(data: bytes, format: str) -> Iterator[File | Foreign]:
    """Those of a file that is no zip."""
    if format == "rtf":
        for number, found in enumerate(_RTF_OBJECT.finditer(data), 1):
            yield _from_rtf(found[1], f"object{number}")
    elif format == "ppt":
        for number, storage in enumerate(_from_slides(data), 1):
            yield unwrapped(storage, f"object{number}")
    elif data.startswith(OLE):
        yield from _stored(data, "object", is_pool=True)


def _stored(data: bytes, name: str, is_pool: bool = False) -> Iterator[File | Foreign]:
    """The object that a compound file is, or the pool of them that a doc or an xls has."""
    try:
        storage = olefile.OleFileIO(io.BytesIO(data))
        folders = storage.listdir(streams=False, storages=True)
        pool = [one for one in folders if one[:-1] == ["ObjectPool"] or (one[0][:3] == "MBD" and not one[1:])]
        for number, folder in enumerate(pool if is_pool else [[]], 1):
            if found := _object(storage, folder, f"{name}{number}" if is_pool else name):
                yield found
    # olefile lets errors of many kinds through.
    except Exception:
        yield from [] if is_pool else [Foreign(name)]


def _object(storage: olefile.OleFileIO, folder: Sequence[str], name: str) -> File | Foreign | None:
    def stream(entry: str) -> bytes:
        return storage.openstream([*folder, entry]).read() if storage.exists([*folder, entry]) else b""

    stem = posixpath.splitext(name)[0]
    if data := next(filter(None, map(stream, _WHOLE_FILES)), None):
        return File(stem, data)
    if (data := stream(_CONTENTS)).startswith(b"%PDF"):
        return File(f"{stem}.pdf", data)
    if data := stream(_NATIVE):
        return _native(data[4:], stem)
    program = stream(_CLASS)[32:].partition(b"\0")[0].decode("cp1252", "replace")
    return Foreign(program or name) if program or storage.exists([*folder, "\x01Ole"]) or not folder else None


def _native(data: bytes, name: str) -> File | Foreign:
    """Of Windows's Packager: a label, two paths and the file. Paint keeps a bare bitmap."""
    if data.startswith(b"BM"):
        return File(f"{name}.bmp", data)
    with suppress(ValueError, struct.error):
        label, path, rest = data[2:].split(b"\0", 2)
        kind, skipped = struct.unpack_from("<2xHI", rest)
        (size,) = struct.unpack_from("<I", rest, 8 + skipped)
        if kind == 3 and 12 + skipped + size <= len(rest):
            own = (path.rpartition(b"\\")[2] or label).decode("cp1252", "replace")
            return File(own or name, rest[12 + skipped : 12 + skipped + size])
    return Foreign(name)


def _from_rtf(digits: bytes, name: str) -> File | Foreign:
    """An object of OLE 1: three counted strings, of which the first names its class, and its data."""
    with suppress(ValueError, struct.error):
        data, at, fields = bytes.fromhex(b"".join(digits.split()).decode()), 8, []
        for _ in range(4):
            (size,) = struct.unpack_from("<I", data, at)
            fields.append(data[at + 4 : (at := at + 4 + size)])
        found = unwrapped(fields[3], name) if fields[3].startswith(OLE) else _native(fields[3], name)
        return found if isinstance(found, File) else Foreign(fields[0].strip(b"\0").decode("cp1252") or name)
    return Foreign(name)


def _from_slides(data: bytes) -> Iterator[bytes]:
    """A ppt keeps each object, and its macros, as a deflated compound file in a record at the top level."""
    try:
        stream = olefile.OleFileIO(io.BytesIO(data)).openstream("PowerPoint Document").read()
    # Damage is for the reader to report.
    except Exception:
        return
    at = 0
    while at + 8 <= len(stream):
        version, kind, size = struct.unpack_from("<HHI", stream, at)
        body = stream[at + 8 : (at := at + 8 + size)]
        if kind == _SLIDES_OBJECT:
            with suppress(zlib.error):
                body = (
                    zlib.decompressobj().decompress(body[4:], MAX_PART_BYTES) if version == _PACKED else body
                )
            if body.startswith(OLE) and "_VBA_PROJECT".encode("utf-16-le") not in body:
                yield body
