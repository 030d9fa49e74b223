"""The XMP packet of a PDF or an image."""

from typing import NamedTuple
from xml.etree import ElementTree

DC = "{http://purl.org/dc/elements/1.1/}"
_DATES = (
    "{http://ns.adobe.com/exif/1.0/}DateTimeOriginal",
    "{http://ns.adobe.com/photoshop/1.0/}DateCreated",
    "{http://ns.adobe.com/xap/1.0/}CreateDate",
)
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"


class Xmp(NamedTuple):
    title: str | None = None
    author: str | None = None
    date: str | None = None


def read_xmp(packet: bytes) -> Xmp:
    try:
        root = ElementTree.fromstring(packet[packet.find(b"<") : packet.rfind(b">") + 1])
    except ElementTree.ParseError:
        return Xmp()
    values: dict[str, list[str]] = {}
    # Deeper descriptions are of other files, such as those that were placed in this one.
    for description in next(root.iter(f"{_RDF}RDF"), ()):
        values |= {name: [value] for name, value in description.items()}
        values |= {one.tag: [text for text in map(str.strip, one.itertext()) if text] for one in description}
    dates = [date for name in _DATES for date in values.get(name, ())]
    titles, authors = values.get(f"{DC}title", []), values.get(f"{DC}creator", [])
    return Xmp(next(iter(titles), None), "; ".join(authors), next(iter(dates), None))
