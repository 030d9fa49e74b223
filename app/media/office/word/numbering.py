"""Counts a docx's numbered paragraphs as Word does, and restates the lists so that anydoc must agree."""

import re
from typing import NamedTuple

from lxml import etree

from tidemill.media.office import runs
from tidemill.media.office.content import Content
from tidemill.media.office.package import Element, is_on, whole_number
from tidemill.media.office.symbols import TICKED, UNTICKED
from tidemill.media.office.word.styles import VAL, Styles, W, look_of, own_settings, value
from tidemill.media.text import numerals

_LEVELS = 9
_PLACE = re.compile(r"%([1-9])")
# Up to which number anydoc writes each style as Word does.
_KNOWN = {"decimal": 1 << 30, "lowerLetter": 26, "upperLetter": 26, "lowerRoman": 3999, "upperRoman": 3999}


class _Level(NamedTuple):
    style: str = "bullet"
    text: str = ""
    start: int = 1
    # It starts again after a paragraph of one of so many top levels.
    restart: int = _LEVELS
    is_legal: bool = False
    paragraph_style: str | None = None


class _List(NamedTuple):
    # Lists that have the same definition share their counts.
    definition: str | None
    levels: dict[int, _Level]
    # The levels that start again where this list first uses them.
    fresh: set[int]


class Numbering:
    def __init__(self, root: Element | None, styles: Styles, content: Content) -> None:
        self._styles, self._content = styles, content
        children = list(root) if root is not None else []
        self._definitions = {
            one.get(W + "abstractNumId"): one for one in children if one.tag == W + "abstractNum"
        }
        self._instances = {one.get(W + "numId"): one for one in children if one.tag == W + "num"}
        self._lists: dict[str, _List] = {}
        self._counts: dict[str | None, dict[int, int]] = {}
        # For each level and wording, the list that was last made for it and its last number.
        self._made: dict[tuple[str | None, int, str, str], tuple[str, int]] = {}
        self.restated = etree.Element(W + "numbering")

    def number(self, paragraph: Element) -> None:
        """To be called on each paragraph, in order."""
        name, depth = self._place(paragraph)
        if name is None:
            return
        made = "0"
        if name in self._instances:
            made = self._next(self._list(name), depth)
        settings = paragraph.find(W + "pPr")
        assert settings is not None
        etree.strip_elements(settings, W + "numPr")
        _add(etree.SubElement(settings, W + "numPr"), ilvl=depth, numId=made)

    def _place(self, paragraph: Element) -> tuple[str | None, int]:
        """Its list and level. Either may come from a style, and the list may give a style its level."""
        chain = self._styles.chain(value(paragraph, "pPr", "pStyle"))
        name = next(filter(None, (value(one, "pPr", "numPr", "numId") for one in (paragraph, *chain))), None)
        depth = value(paragraph, "pPr", "numPr", "ilvl")
        if name and name in self._instances and depth is None:
            levels = self._list(name).levels
            linked = {level.paragraph_style: str(at) for at, level in levels.items()}
            given = (
                linked.get(one.get(W + "styleId")) or value(one, "pPr", "numPr", "ilvl") for one in chain
            )
            depth = next(filter(None, given), None)
        return name, min(max(whole_number(depth), 0), _LEVELS - 1)

    def _list(self, name: str) -> _List:
        if name in self._lists:
            return self._lists[name]
        instance = self._instances[name]
        key = value(instance, "abstractNumId")
        # A definition may only point to a list style, which names the list that has the real one.
        for style in self._styles.chain(value(self._definitions.get(key), "numStyleLink"))[:1]:
            key = value(self._instances.get(value(style, "pPr", "numPr", "numId")), "abstractNumId") or key
        holders = [one for one in (self._definitions.get(key), instance) if one is not None]
        levels = {
            whole_number(one.get(W + "ilvl")): _level(one) for held in holders for one in held.iter(W + "lvl")
        }
        fresh = set()
        for override in instance.iterchildren(W + "lvlOverride"):
            at, start = whole_number(override.get(W + "ilvl")), value(override, "startOverride")
            if start is not None and at in levels:
                levels[at] = levels[at]._replace(start=whole_number(start))
                fresh.add(at)
        return self._lists.setdefault(name, _List(key, levels, fresh))

    def _next(self, listed: _List, depth: int) -> str:
        levels, counts = listed.levels, self._counts.setdefault(listed.definition, {})
        level = levels.get(depth, _Level())
        is_first = depth not in counts or depth in listed.fresh
        number = counts[depth] = level.start if is_first else counts[depth] + 1
        listed.fresh.discard(depth)
        for at, other in levels.items():
            if at < depth:
                counts.setdefault(at, other.start)
            elif at > depth and depth < other.restart:
                counts.pop(at, None)
        if level.style == "bullet":
            has_box = level.text.replace("☑", TICKED) in (TICKED, UNTICKED)
            own, text = ("decimal", level.text.replace("☑", TICKED)) if has_box else ("bullet", "")
            return self._restate(listed, depth, own, text, number)
        own = "decimal" if level.is_legal and level.style != "decimalZero" else level.style
        is_known = 0 < number <= _KNOWN.get(own, 0)

        def written(place: re.Match[str]) -> str:
            at = int(place[1]) - 1
            other = levels.get(at, _Level("decimal"))
            style = "decimal" if level.is_legal and other.style != "decimalZero" else other.style
            if at == depth and is_known:
                return place[0]
            count = counts.get(at, other.start)
            if (text := numerals.numeral(count, "none" if style == "bullet" else style)) is None:
                self._content.lacks(numerals.unknown(style))
            return str(count) if text is None else text

        text = _PLACE.sub(written, level.text).strip()
        return self._restate(listed, depth, own if is_known else "decimal", text, number) if text else "0"

    def _restate(self, listed: _List, depth: int, style: str, text: str, number: int) -> str:
        """The id of a list of one level whose next item is worded so."""
        key = listed.definition, depth, style, text
        name, last = self._made.get(key, ("", 0))
        if not name or (style != "bullet" and number != last + 1):
            name = str(len(self.restated) + 1)
            definition = etree.SubElement(self.restated, W + "abstractNum", {W + "abstractNumId": name})
            level = etree.SubElement(definition, W + "lvl", {W + "ilvl": str(depth)})
            _add(level, start=number, numFmt=style, lvlText=text)
            _add(etree.SubElement(self.restated, W + "num", {W + "numId": name}), abstractNumId=name)
        self._made[key] = name, number
        return name


def _level(element: Element) -> _Level:
    # Where there are two, the first is a custom one for newer versions.
    formats = [one.get(W + "format") or one.get(VAL) for one in element.iter(W + "numFmt")]
    return _Level(
        next(filter(None, formats), "decimal" if "%" in (value(element, "lvlText") or "") else "bullet"),
        runs.shown(value(element, "lvlText") or "", look_of(own_settings(element))._replace(script="")),
        whole_number(value(element, "start"), 1),
        whole_number(value(element, "lvlRestart"), _LEVELS),
        is_on(value(element, "isLgl")),
        value(element, "pStyle"),
    )


def _add(parent: Element, **values: object) -> None:
    for name, one in values.items():
        etree.SubElement(parent, W + name, {VAL: str(one)})
