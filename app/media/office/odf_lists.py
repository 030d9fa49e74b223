"""Counts an OpenDocument's numbered paragraphs and headings, and restates them so that anydoc must agree."""

import re

from lxml import etree

from tidemill.media.office import odf
from tidemill.media.office.content import Content
from tidemill.media.office.odf import OFFICE, PARAGRAPHS, STYLE, TEXT
from tidemill.media.office.package import Element, whole_number
from tidemill.media.office.symbols import TICKED, UNTICKED
from tidemill.media.text import numerals

_LIST, _ITEM, _HEADING, _STYLE = (TEXT + name for name in ("list", "list-item", "h", "style-name"))
_ID = "{http://www.w3.org/XML/1998/namespace}id"
_PLACE = re.compile(r"%(\d\d?)%")
# The only style of list that is left. anydoc takes any other for one of bullets.
_COUNTED = "counted"

# By depth, from zero.
_Levels = dict[int, Element]
_Counts = dict[int, int]


def restate(root: Element, document: odf.Document, content: Content) -> None:
    """A list of "1.", "2." stays one. Any other label becomes the start of its paragraph."""
    styles: dict[str | None, _Levels] = {}
    for tree in (root,) if document.shared is None else (document.shared, root):
        for style in list(tree.iter(TEXT + "list-style", TEXT + "outline-style")):
            name = style.get(STYLE + "name") if style.tag == TEXT + "list-style" else None
            styles[name] = {whole_number(level.get(TEXT + "level")) - 1: level for level in style}
            style.tag = "read"
    counter = _Counter(styles, document, content)
    for element in list(root.iter(_LIST, _HEADING)):
        if element not in counter.seen:
            counter.count(element)
    root.insert(0, holder := etree.Element(OFFICE + "styles"))
    style = etree.SubElement(holder, TEXT + "list-style", {STYLE + "name": _COUNTED})
    for level in range(1, 11):
        etree.SubElement(
            style, TEXT + "list-level-style-number", {TEXT + "level": str(level), STYLE + "num-suffix": "."}
        )


class _Counter:
    def __init__(self, styles: dict[str | None, _Levels], document: odf.Document, content: Content) -> None:
        self._styles, self._document, self._content = styles, document, content
        self._by_id: dict[str | None, _Counts] = {}
        # The last list of each style. None is that of headings.
        self._by_style: dict[str | None, _Counts] = {None: {}}
        self.seen: set[Element] = set()

    def count(self, element: Element) -> None:
        """A list that is in no other, or a heading that is in none."""
        name = element.get(_STYLE) if element.tag == _LIST else None
        if name is None:
            first = next(element.iter(*PARAGRAPHS), element)
            given = (
                one.get(STYLE + "list-style-name")
                for one in self._document.chain("paragraph", first.get(_STYLE))
            )
            name = next((one for one in given if one is not None), None)
        if element.tag == _HEADING:
            if name != "" and element.get(TEXT + "is-list-header") != "true":
                depth = max(whole_number(element.get(TEXT + "outline-level")) - 1, 0)
                _lead(element, self._next(element, self._styles.get(None, {}), self._by_style[None], depth))
            return
        goes_on = element.get(TEXT + "continue-numbering") == "true"
        counts = self._by_id.get(
            element.get(TEXT + "continue-list", ""), self._by_style.get(name or "", {}) if goes_on else {}
        )
        self._by_style[name or ""] = self._by_id[element.get(_ID)] = counts
        self._list(element, self._styles.get(name or "", {}), counts, 0)

    def _list(self, element: Element, levels: _Levels, counts: _Counts, depth: int) -> None:
        self.seen.add(element)
        levels = self._styles.get(element.get(_STYLE, ""), levels)
        labelled: list[tuple[Element, Element, str]] = []
        for item in element:
            self.seen.update(item.iterchildren(_HEADING))
            first = next(item.iterchildren(*PARAGRAPHS, _LIST), None)
            if item.tag == _ITEM and first is not None and first.tag != _LIST:
                labelled.append((item, first, self._next(item, levels, counts, depth)))
            elif item.tag == _ITEM:
                # It only holds a deeper list.
                item.tag = TEXT + "list-header"
            for inner in item.iterchildren(_LIST):
                self._list(inner, levels, counts, depth + 1)
        is_counted = all(
            first.tag != _HEADING and re.fullmatch(r"\d+\.", label) for _, first, label in labelled
        )
        element.attrib.clear()
        element.set(_STYLE, _COUNTED if is_counted else "bullets")
        last = None
        for item, first, label in labelled:
            item.attrib.clear()
            if not is_counted:
                _lead(first, label)
                item.tag = TEXT + "list-header" if first.tag == _HEADING else _ITEM
            elif (number := int(label[:-1])) - 1 != last:
                item.set(TEXT + "start-value", str(number))
            last = number if is_counted else None

    def _next(self, holder: Element, levels: _Levels, counts: _Counts, depth: int) -> str:
        def start(at: int) -> int:
            return whole_number(levels[at].get(TEXT + "start-value"), 1) if at in levels else 1

        def written(place: re.Match[str]) -> str:
            at = int(place[1]) - 1
            style = levels[at].get(STYLE + "num-format") if at in levels else "1"
            number = counts.setdefault(at, start(at)) if at <= depth else start(at)
            if (text := numerals.numeral(number, style or "none")) is None:
                self._content.lacks(numerals.unknown(style or ""))
            return str(number) if text is None else text

        usual = counts[depth] + 1 if depth in counts else start(depth)
        counts[depth] = whole_number(holder.get(TEXT + "start-value"), usual)
        for deeper in [at for at in counts if at > depth]:
            del counts[deeper]
        if (level := levels.get(depth)) is None or not level.get(STYLE + "num-format"):
            bullet = "" if level is None else level.get(TEXT + "bullet-char", "").replace("☑", TICKED)
            return bullet if bullet in (TICKED, UNTICKED) else ""
        shown = range(max(depth + 1 - whole_number(level.get(TEXT + "display-levels"), 1), 0), depth + 1)
        form = ".".join(
            f"%{at + 1}%" for at in shown[-10:] if at not in levels or levels[at].get(STYLE + "num-format")
        )
        form = level.get(STYLE + "num-prefix", "") + form + level.get(STYLE + "num-suffix", "")
        stated = (value for key, value in level.items() if key.endswith("}num-list-format"))
        return _PLACE.sub(written, next(stated, form)).strip()


def _lead(paragraph: Element, label: str) -> None:
    if label:
        paragraph.text = f"{label} {paragraph.text or ''}"
