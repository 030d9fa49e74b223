"""The files that are written into a web page as `data:` addresses."""

import binascii
import mimetypes
import re
from collections.abc import Iterator
from html import unescape

from tidemill.errors import InputError
from tidemill.media.base import damaged

_FILE = re.compile(
    rb"""<(?:a|audio|embed|iframe|img|object|source|video)\s(?P<before>[^<>]*?)\b(?:data|href|src)=["']"""
    rb"""data:(?P<type>[\w.+/-]*)[^,"'<>]*;base64,(?P<data>[\w+/=\s]+)["'](?P<after>[^<>]*)""",
    re.IGNORECASE,
)
_NAME = re.compile(rb"""\bdownload=["']([^"']+)""")
# Spacers and icons are smaller, in base64.
_SMALLEST_PICTURE = 1024


def holds_files(page: bytes) -> bool:
    return any(_found(page, pictures=False))


def files(page: bytes, *, pictures: bool = False) -> Iterator[tuple[str, bytes | InputError]]:
    for found in _found(page, pictures=pictures):
        named = _NAME.search(found["before"] + found["after"])
        suffix = mimetypes.guess_extension(found["type"].decode()) or ""
        name = unescape(named[1].decode(errors="replace")) if named else f"embedded{suffix}"
        try:
            yield name, binascii.a2b_base64(found["data"] + b"==")
        except binascii.Error:
            yield name, damaged("file")


def _found(page: bytes, *, pictures: bool) -> Iterator[re.Match[bytes]]:
    for found in _FILE.finditer(page) if b";base64," in page else ():
        if not found["type"].startswith(b"image/") or (pictures and len(found["data"]) >= _SMALLEST_PICTURE):
            yield found
