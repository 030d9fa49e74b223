"""The properties of Office, OpenDocument, EPUB and RTF files."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import olefile

from tidemill.datatypes.properties import UNKNOWN, Properties
from tidemill.media.archives.packages import member_chunks, opened_zip
from tidemill.media.base import MIB
from tidemill.media.properties.values import stated
from tidemill.media.text import charsets

_HEAD_BYTES = MIB
# The ids in the stream SummaryInformation.
_CODE_PAGE, _TITLE, _AUTHOR, _CREATED = 1, 2, 4, 12
_RTF_TIME = re.compile(rb"\\creatim\s*\\yr(\d+)\s*\\mo(\d+)\s*\\dy(\d+)")
# Bytes in the code page, a character with its stand-in, or an escaped sign.
_RTF_ESCAPE = re.compile(r"((?:\\'[\da-fA-F]{2})+)|\\u(-?\d+) ?(?:\\'..|[^\\])?|\\([\\{}])|\\[a-z]+-?\d* ?")


def read(path: Path, format: str) -> Properties:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES if format == "rtf" else len(olefile.MAGIC))
    if format == "rtf":
        return _rtf(head)
    if head == olefile.MAGIC:
        return _compound(path)
    with opened_zip(path) as archive:
        names = archive.namelist()
        if format == "epub":
            [first, *_] = _xml(archive, "META-INF/container.xml").iterfind(".//{*}rootfile")
            return _epub(_xml(archive, first.attrib["full-path"]))
        if "meta.xml" in names:
            # Its dc:creator and dc:date tell of the last edit.
            return _named(_xml(archive, "meta.xml"), "initial-creator", "creation-date")
        if "docProps/core.xml" in names:
            return _named(_xml(archive, "docProps/core.xml"), "creator", "created")
    return UNKNOWN


def _xml(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
    entry = archive.getinfo(name)
    if entry.file_size > 4 * MIB:
        raise ValueError(f"{name} is too large for metadata")
    return ElementTree.fromstring(b"".join(member_chunks(archive, entry)))


def _texts(root: ElementTree.Element, name: str) -> list[str]:
    return [one.text for one in root.iterfind(f".//{{*}}{name}") if one.text]


def _named(root: ElementTree.Element, author: str, created: str) -> Properties:
    """Its language is that of the program's menus, whatever was typed."""
    return stated(_texts(root, "title"), _texts(root, author), _texts(root, created))


def _epub(root: ElementTree.Element) -> Properties:
    authors = "; ".join(_texts(root, "creator"))
    return stated(_texts(root, "title"), [authors], _texts(root, "date")[:1], _texts(root, "language"))


def _codec(page: int) -> str:
    return charsets.of_code_page(page) or "cp1252"


def _compound(path: Path) -> Properties:
    with path.open("rb") as file:
        values = olefile.OleFileIO(file).getproperties("\x05SummaryInformation", convert_time=True)
    codec = _codec(values.get(_CODE_PAGE, 1252) % 65536)
    title, author = (
        one.decode(codec, "replace") if isinstance(one, bytes) else one
        for one in (values.get(_TITLE), values.get(_AUTHOR))
    )
    return stated([title], [author], [values.get(_CREATED)])


def _rtf(head: bytes) -> Properties:
    page = re.search(rb"\\ansicpg(\d+)", head)
    codec = _codec(int(page[1]) if page else 1252)

    def unescaped(found: re.Match[str]) -> str:
        if found[1]:
            return bytes.fromhex(found[1].replace("\\'", "")).decode(codec, "replace")
        return chr(int(found[2]) % 65536) if found[2] else found[3] or ""

    def texts(name: bytes) -> list[str]:
        """The last first, since a twin in Unicode follows the one in the code page."""
        groups = re.findall(rb"\{\\%s\b ?((?:[^{}\\]|\\.)*+)\}" % name, head)
        return [_RTF_ESCAPE.sub(unescaped, one.decode(codec, "replace")) for one in reversed(groups)]

    dates = ["{:04}-{:02}-{:02}".format(*map(int, one)) for one in _RTF_TIME.findall(head)]
    return stated(texts(b"title"), texts(b"author"), dates)
