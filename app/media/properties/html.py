"""The head of a web page."""

import re
from collections import defaultdict
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

from tidemill.datatypes.properties import Properties
from tidemill.media.properties.values import stated
from tidemill.media.text import encoding

_HEAD_BYTES = 256 << 10
_LINKED_DATA_DATE = re.compile(r'"datePublished"\s*:\s*"([^"]*)"')
_TITLES = ("citation_title", "dc.title", "title", "og:title")
_AUTHORS = ("citation_author", "author", "dc.creator", "dcterms.creator", "article:author")
_DATES = (
    *("citation_publication_date", "citation_date", "article:published_time", "datepublished"),
    *("dcterms.issued", "dcterms.created", "dcterms.date", "dc.date", "date", "created"),
)


def read(path: Path, format: str) -> Properties:
    with path.open("rb") as file:
        data = file.read(_HEAD_BYTES)
    if len(data) == _HEAD_BYTES:
        # Not within a character.
        data = data.rpartition(b"<")[0]
    source = (
        data.decode()
        if data.isascii() and b"\0" not in data
        else encoding.read(data, encoding.declared(data))[0]
    )
    page = LexborHTMLParser(source)
    values = defaultdict(list)
    for tag in page.css("head meta"):
        given = tag.attributes
        name = given.get("name") or given.get("property") or given.get("itemprop") or ""
        values[name.lower()].append(given.get("content") or "")
    values["title"] = [tag.text() for tag in page.css("head title")]
    for script in page.css('script[type="application/ld+json"]'):
        values["datepublished"] += _LINKED_DATA_DATE.findall(script.text())
    return stated(
        (one for name in _TITLES for one in values[name]),
        ("; ".join(dict.fromkeys(values[name])) for name in _AUTHORS),
        (one for name in _DATES for one in values[name]),
        (tag.attributes["lang"] for tag in page.css("html[lang]")),
    )
