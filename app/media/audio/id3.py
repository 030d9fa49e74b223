"""The tag that may stand before the sound in a file."""

import functools
import re

_ID3_TAG = re.compile(rb"ID3[\x02-\x04]\x00.([\x00-\x7f]{4})", re.DOTALL)


def id3_size(head: bytes) -> int:
    """The bytes that a leading ID3 tag takes."""
    tag = _ID3_TAG.match(head)
    return 10 + functools.reduce(lambda total, byte: total << 7 | byte, tag[1], 0) if tag else 0
