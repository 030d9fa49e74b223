"""Picks out the JPEGs that a GPU's hardware decodes as Pillow does, and strips them to what it reads."""

import re
from typing import NamedTuple

_BASELINE, _SCAN, _ADOBE, _COMMENT = 0xC0, 0xDA, 0xEE, 0xFE
# Huffman tables, quantisation tables and the restart interval.
_TABLES = (0xC4, 0xDB, 0xDD)
_START, _END = b"\xff\xd8", b"\xff\xd9"
# In the coded data, 0xFF is followed by a zero or by the number of a restart.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")
# Each component's number and sampling: grey, or YCbCr at 4:4:4, 4:2:2 or 4:2:0.
_COMPONENTS = re.compile(rb"\x01\x01\x11.|\x03\x01[\x11\x21\x22].\x02\x11.\x03\x11.", re.DOTALL)


class PlainJpeg(NamedTuple):
    # With no metadata, so that files that differ only in that have one fingerprint.
    data: bytes
    width: int
    height: int


def plain_jpeg(data: bytes) -> PlainJpeg | None:
    """None unless it is one whole baseline scan of 8-bit grey or YCbCr."""
    kept, at = [_START], len(_START)
    width = height = 0
    while data[at : at + 1] == b"\xff" and at + 4 < len(data):
        kind, end = data[at + 1], at + 2 + int.from_bytes(data[at + 2 : at + 4])
        body = data[at + 4 : end]
        if kind == _SCAN:
            last = _MARKER.search(data, end)
            if not (width and height and last and last[0] == _END):
                return None
            return PlainJpeg(b"".join([*kept, data[at : last.end()]]), width, height)
        if kind == _BASELINE and not width and body[:1] == b"\x08" and _COMPONENTS.fullmatch(body, 5):
            height, width = int.from_bytes(body[1:3]), int.from_bytes(body[3:5])
            kept.append(data[at:end])
        elif kind in _TABLES:
            kept.append(data[at:end])
        # Adobe's segment can say that the components are not YCbCr after all.
        elif not (0xE0 <= kind <= 0xEF or kind == _COMMENT) or (kind == _ADOBE and body[11:12] != b"\x01"):
            return None
        at = end
    return None
