"""OpenDocument presentations: rewritten to hold plainly what the slides show, and then converted."""

import re
from collections.abc import Iterator
from copy import deepcopy

from lxml import etree

from tidemill.media.base import Page
from tidemill.media.office import conversion, odf, runs
from tidemill.media.office.content import Content
from tidemill.media.office.conversion import SLIDE_BREAK
from tidemill.media.office.odf import DRAW, PARAGRAPHS, PRESENTATION, STYLE, SVG, TEXT
from tidemill.media.office.package import Element, Package, remove
from tidemill.media.office.slides.order import Box, in_reading_order
from tidemill.media.office.word import odt

_LENGTH = re.compile(r"(-?\d+\.?\d*)(cm|mm|in|pt|pc|px)")
_POINTS = {"cm": 28.35, "mm": 2.835, "in": 72, "pt": 1, "pc": 12, "px": 0.75}
_MARGINS = ("page-number", "date-time", "footer", "header")


def read(package: Package, content: Content) -> list[Page]:
    document = odf.Document(package, content)
    root, body = odt.opened(package, document)
    slides = []
    for number, slide in enumerate(list(body.iter(DRAW + "page")), 1):
        comments, margins = document.take_comments(slide), list(_margins(slide, body, document))
        slides.append((odt.rewritten(slide, document, content, number), comments, margins))
        _sort(slide)
        element = divider = etree.Element(DRAW + "page")
        for tag in (DRAW + "frame", DRAW + "text-box", TEXT + "p"):
            element = etree.SubElement(element, tag)
        element.text = SLIDE_BREAK
        slide.addprevious(divider)
    texts = odt.converted(package, document, content, root, "odp").split(SLIDE_BREAK)[1:]
    pages, given = [], set()
    for number, ((expected, comments, margins), text) in enumerate(zip(slides, texts, strict=False), 1):
        notes = [*map(content.filled, conversion.dropped(expected, text)), *comments]
        # What every slide repeats is given once.
        notes += [one for one in margins if one not in given]
        given.update(margins)
        notes += document.files(number) if number == len(slides) else []
        pages.append(Page(conversion.finished(text, content, notes), number))
    return pages


def _margins(slide: Element, body: Element, document: odf.Document) -> Iterator[str]:
    """Its header and footer, which it takes out, and the text that its master puts on it."""
    for frame in list(slide.iter(DRAW + "frame")):
        if frame.get(PRESENTATION + "class") in _MARGINS:
            yield from document.texts(frame)
            remove(frame)
    for side in ("header", "footer"):
        for text in body.iterfind(f"*/{PRESENTATION}{side}-decl"):
            if text.get(PRESENTATION + "name") == slide.get(f"{PRESENTATION}use-{side}-name"):
                yield runs.plain(text.text or "")
    for master in document.shared.iter(STYLE + "master-page") if document.shared is not None else ():
        if master.get(STYLE + "name") == slide.get(DRAW + "master-page-name"):
            for shape in master.iterchildren(DRAW + "*"):
                yield from [] if shape.get(PRESENTATION + "class") else document.texts(deepcopy(shape))


def _sort(group: Element) -> Box | None:
    """Puts the shapes that have text in the order of reading. Gives the box around them."""
    placed = []
    for shape in group.iterchildren(DRAW + "*"):
        if shape.tag == DRAW + "g":
            box = _sort(shape)
        else:
            has_text = any("".join(one.itertext()).strip() for one in shape.iter(*PARAGRAPHS))
            box = _box(shape) if has_text else None
        placed += [(box, shape)] if box else []
    if not placed:
        return None
    ordered = in_reading_order(placed)
    group[:] = [*ordered, *(one for one in group if one not in ordered)]
    boxes = [box for box, _ in placed]
    left, top = min(one.left for one in boxes), min(one.top for one in boxes)
    right, bottom = (max(one[axis] + one[axis + 2] for one in boxes) for axis in (0, 1))
    return Box(left, top, right - left, bottom - top)


def _box(shape: Element) -> Box | None:
    """One that is turned has its place in its transform."""
    moved = shape.get(DRAW + "transform", "").partition("translate")[2]
    place = moved or f"{shape.get(SVG + 'x')} {shape.get(SVG + 'y')}"
    lengths = _LENGTH.findall(f"{place} {shape.get(SVG + 'width')} {shape.get(SVG + 'height')}")
    return Box(*(float(size) * _POINTS[unit] for size, unit in lengths)) if len(lengths) == 4 else None
