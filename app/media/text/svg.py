"""The words in an SVG drawing."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, fromstring

from tidemill.media.base import Page, Reading, damaged
from tidemill.media.embedded_pictures import worth_reading
from tidemill.media.text import html

_TEXTS = frozenset({"title", "desc", "text", "flowRoot", "foreignObject"})
_LINES = frozenset({"br", "div", "flowPara", "li", "p", "td"})
_UNSHOWN = frozenset({"metadata", "script", "style"})


def read(source: str) -> Reading:
    try:
        lines = [" ".join(text.split()) for text in _texts(fromstring(source.lstrip()))]
    except (ParseError, RecursionError):
        raise damaged("drawing") from None
    markdown = "\n\n".join(filter(None, lines))
    for_ocr, scans = worth_reading(html.pictures(source), markdown)
    return Reading([Page(markdown)], for_ocr, scans=scans)


def _texts(element: Element) -> Iterator[str]:
    if _name(element) in _TEXTS:
        yield "".join(_pieces(element))
    elif _name(element) not in _UNSHOWN:
        for child in element:
            yield from (found := list(_texts(child)))
            # Its other children are stand-ins.
            if _name(element) == "switch" and any(map(str.strip, found)):
                return


def _pieces(element: Element) -> Iterator[str]:
    yield element.text or ""
    line = element.get("y")
    for child in element:
        if _name(child) not in _UNSHOWN:
            is_new_line = _name(child) in _LINES or "dy" in child.attrib or child.get("y", line) != line
            line = child.get("y", line)
            yield " " * is_new_line
            yield from _pieces(child)
        yield child.tail or ""


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
