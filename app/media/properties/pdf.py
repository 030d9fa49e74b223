"""A PDF's information dictionary and XMP."""

import re
import zlib
from contextlib import suppress
from pathlib import Path

from tidemill.datatypes.properties import Properties
from tidemill.media.base import MIB
from tidemill.media.pdf.document import opened
from tidemill.media.properties.values import stated
from tidemill.media.properties.xmp import Xmp, read_xmp

# PDFium gives no access to XMP, so the bytes are searched for it.
_MOST_BYTES_SEARCHED = 64 * MIB
_NEAR = 2048
_METADATA = re.compile(rb"/Metadata\b(?:\s+(\d+)\s+\d+\s+R)?")
_NUMBER = re.compile(rb"(\d+)\s+\d+\s+obj\b")
_STREAM = re.compile(rb"stream\r?\n")


def read(path: Path, format: str) -> Properties:
    with opened(path) as document:
        title, author, date = map(document.get_metadata_value, ("Title", "Author", "CreationDate"))
    found = stated([title], [author], [date])
    if (found.title and found.author and found.date) or path.stat().st_size > _MOST_BYTES_SEARCHED:
        return found
    xmp = _own_xmp(path.read_bytes())
    return stated([title, xmp.title], [author, xmp.author], [date, xmp.date])


def _own_xmp(data: bytes) -> Xmp:
    """Pictures and placed figures bring packets of their own."""
    streams: dict[bytes, int] = {}
    own, is_anothers = None, False
    for found in _METADATA.finditer(data):
        before = data[max(0, found.start() - _NEAR) : found.start()].rpartition(b"endobj")[2]
        after = data[found.end() : found.end() + _NEAR].partition(b"endobj")[0]
        if found[1] and b"/Catalog" in before + after:
            own = found[1]
        elif found[1]:
            is_anothers = True
        elif (number := _NUMBER.search(before)) and (stream := _STREAM.search(after)):
            streams[number[1]] = found.end() + stream.end()
    if own is None and len(streams) == 1 and not is_anothers:
        # The catalog is compressed.
        [own] = streams
    if own is None or own not in streams:
        return Xmp()
    packet = data[streams[own] : streams[own] + MIB].partition(b"endstream")[0]
    with suppress(zlib.error):
        packet = zlib.decompressobj().decompress(packet, MIB)
    return read_xmp(packet)
