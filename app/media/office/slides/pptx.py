"""PowerPoint presentations: rewritten to hold plainly what the slides show, and then converted."""

from collections.abc import Iterator

from lxml import etree

from tidemill.media.base import Page, damaged
from tidemill.media.office import conversion, drawingml, ooxml, runs
from tidemill.media.office.content import Content
from tidemill.media.office.conversion import SLIDE_BREAK
from tidemill.media.office.drawingml import A
from tidemill.media.office.package import Element, Package, R, is_on, remove, whole_number
from tidemill.media.office.runs import Run
from tidemill.media.office.slides.order import Box, in_reading_order

_P = "{http://schemas.openxmlformats.org/presentationml/2006/main}"
_SHAPES = [_P + name for name in ("sp", "cxnSp", "pic", "graphicFrame", "grpSp")]
_PLACEHOLDER = f"*/{_P}nvPr/{_P}ph"
_TITLES, _MARGINS = ("title", "ctrTitle"), ("dt", "ftr", "hdr", "sldNum")
_BREAK_PART = "break.xml"


def read(package: Package, content: Content) -> list[Page]:
    main = package.main_part("ppt/presentation.xml")
    deck, links = package.tree(main), package.tree(package.links_part(main))
    if deck is None or links is None or not len(links):
        raise damaged("presentation")
    parts = ooxml.Parts(package, content)
    entries = [one for one in deck.iterfind(f"{_P}sldIdLst/*") if one.get(R + "id") in package.links(main)]
    names = [package.links(main)[entry.get(R + "id", "")].part for entry in entries]
    size = [whole_number(one.get(side)) for one in deck.iter(_P + "sldSz") for side in ("cx", "cy")]
    slides = [_Slide(package, content, parts, name, number, size) for number, name in enumerate(names, 1)]
    for entry in entries:
        entry.addprevious(etree.Element(entry.tag, {R + "id": "break"}))
    etree.SubElement(links, str(links[0].tag), Id="break", Target=f"/{_BREAK_PART}", Type=f"{R[1:-1]}/slide")
    divider = etree.Element(_P + "sld")
    etree.SubElement(etree.SubElement(divider, _P + "cSld"), _P + "spTree").append(_text_box(SLIDE_BREAK))
    for part, root in ((main, deck), (package.links_part(main), links), (_BREAK_PART, divider)):
        package.write(part, root)
    has_merges = any(slide.has_merges for slide in slides)
    texts = (
        conversion.converted(package.zipped(), "pptx", has_merges).split(SLIDE_BREAK)[1:] if slides else []
    )
    pages, given = [], set()
    for number, (slide, text) in enumerate(zip(slides, texts, strict=False), 1):
        # What every slide repeats is given once.
        margins = [one for one in slide.margins if one not in given]
        given.update(margins)
        notes = [*map(content.filled, conversion.dropped(slide.expected, text)), *slide.comments, *margins]
        notes += parts.rest(main, number) + parts.files(number) if number == len(slides) else []
        pages.append(Page(conversion.finished(text, content, notes), number))
    return pages


class _Slide:
    def __init__(
        self, package: Package, content: Content, parts: ooxml.Parts, part: str, number: int, size: list[int]
    ) -> None:
        self.expected: list[list[Run]] = []
        self.margins: list[str] = []
        self.has_merges, self._size = False, size
        layouts = package.linked(part, "slideLayout")[:1]
        layouts += [master for layout in layouts for master in package.linked(layout, "slideMaster")[:1]]
        self._layouts = [root for layout in layouts if (root := parts.story(layout)) is not None]
        for name in (part, *package.linked(part, "notesSlide")):
            if name in parts.seen or (root := parts.story(name)) is None:
                continue
            self._prune(root)
            for element, text in list(parts.placed(name, root, number)):
                _place(element, text, content, root)
            for tree in root.iterfind(f"{_P}cSld/{_P}spTree"):
                self._sort(tree)
            for run in root.iter(A + "r", A + "fld"):
                for words in run.iterchildren(A + "t"):
                    words.text = runs.shown(words.text or "", drawingml.look_of(run))
            self.expected += (
                [(text, runs.look(look.is_struck)) for text, look in one]
                for one in drawingml.paragraphs(root)
            )
            self.has_merges |= any(one.get("gridSpan") or one.get("rowSpan") for one in root.iter(A + "tc"))
            package.write(name, root)
            self.margins += self._inherited(root) if name == part else ()
        self.comments = parts.rest(part, number)

    def _prune(self, root: Element) -> None:
        for shape in list(root.iter(*_SHAPES)):
            if any(is_on(one.get("hidden")) for one in shape.iterfind(f"*/{_P}cNvPr")):
                remove(shape)
            elif _kind(shape) in _MARGINS:
                # Page numbers and today's date.
                etree.strip_elements(shape, A + "fld")
                self.margins += drawingml.texts(shape)
                remove(shape)
        for cell in root.iter(A + "tc"):
            if is_on(cell.get("hMerge")) or is_on(cell.get("vMerge")):
                etree.strip_elements(cell, A + "r")

    def _inherited(self, root: Element) -> Iterator[str]:
        """The text that its layout and master put on it."""
        for shown, layout in zip([root, *self._layouts], self._layouts, strict=False):
            if not is_on(shown.get("showMasterSp", "1")):
                return
            for shape in layout.iterfind(f"{_P}cSld/{_P}spTree/*"):
                if shape.find(_PLACEHOLDER) is None and _has_text(shape) and self._is_on_slide(shape):
                    etree.strip_elements(shape, A + "fld")
                    yield from drawingml.texts(shape)

    def _is_on_slide(self, shape: Element) -> bool:
        """Templates keep their advice beside it."""
        box = self._box(shape)
        return not box or all(-box[axis + 2] < box[axis] < self._size[axis] for axis in (0, 1) if self._size)

    def _sort(self, group: Element) -> None:
        """Titles come first. A shape with nothing to read, such as a backdrop, parts no others."""
        titles, placed, rest = [], [], []
        for shape in group.iterchildren(*_SHAPES):
            if shape.tag == _P + "grpSp":
                self._sort(shape)
            if _kind(shape) in _TITLES:
                titles.append(shape)
            elif _has_text(shape) and (box := self._box(shape)):
                placed.append((box, shape))
            else:
                rest.append(shape)
        group.extend([*titles, *in_reading_order(placed), *rest])

    def _box(self, shape: Element) -> Box | None:
        """A placeholder that does not say where it is lies where its layout's or its master's does."""
        holders = [shape]
        for own in shape.iterfind(_PLACEHOLDER):
            for layout, (key, usual) in zip(self._layouts, [("idx", "0"), ("type", "body")], strict=False):
                holders += [
                    other
                    for other in layout.iter(_P + "sp")
                    if any(one.get(key, usual) == own.get(key, usual) for one in other.iterfind(_PLACEHOLDER))
                ]
        for holder in holders:
            for frame in (*holder.iterfind(f"*/{A}xfrm"), *holder.iterfind(_P + "xfrm")):
                sizes = {key: whole_number(one) for child in frame[:2] for key, one in child.items()}
                return Box(*(sizes.get(key, 0) for key in ("x", "y", "cx", "cy")))
        return None


def _has_text(shape: Element) -> bool:
    return any(one.text or one.get("descr") for one in shape.iter("{*}t", _P + "cNvPr"))


def _kind(shape: Element) -> str | None:
    placeholder = shape.find(_PLACEHOLDER)
    return None if placeholder is None else placeholder.get("type")


def _place(element: Element, text: str, content: Content, root: Element) -> None:
    """Puts the text of another part where the shape that shows it lies."""
    shape = next(element.iterancestors(*_SHAPES), None)
    # anydoc would name an object, and read a chart or diagram again.
    if not str(element.tag).endswith(("}blip", "}hlinkClick")):
        element.tag = "read"
    if not text:
        return
    box = _text_box(content.label(text))
    if shape is None:
        for tree in root.iterfind(f"{_P}cSld/{_P}spTree"):
            tree.append(box)
        return
    for frame in (*shape.iterfind(f"*/{A}xfrm"), *shape.iterfind(_P + "xfrm")):
        etree.SubElement(box, _P + "xfrm").extend(etree.Element(one.tag, one.attrib) for one in frame)
    shape.addnext(box)


def _text_box(text: str) -> Element:
    element = box = etree.Element(_P + "sp")
    for tag in (_P + "txBody", A + "p", A + "r", A + "t"):
        element = etree.SubElement(element, tag)
    element.text = text
    return box
