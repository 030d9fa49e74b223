"""The few properties of a page's own CSS that change what its text says."""

import re
from collections import defaultdict
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

Style = dict[str, str]

_WANTED = re.compile(r"text-decoration|list-style|counter", re.IGNORECASE)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_STRING = r""""[^"\n]*"|'[^'\n]*'"""
_TOKEN = re.compile(rf"(?:{_STRING}|[^{{}}])*+([{{}}]|\Z)")
_DECLARATION = re.compile(rf"([\w-]++)\s*:((?:{_STRING}|[^;])*+)")
_SELECTOR = re.compile(r"(?:\([^()]*\)|[^,])++")
_LABEL = re.compile(r"::?(?:before|marker)$")
# Groups of rules that hold on any screen.
_ALWAYS = re.compile(r"@(?:layer|supports(?! not)|media\s+(?:only\s+)?(?:screen|all)\s*$)")
_LONGHANDS = {"text-decoration-line": "text-decoration", "list-style-type": "list-style"}


class Styles:
    """By a node's `mem_id`: its own declarations, and those of its ::before or ::marker."""

    def __init__(self, tree: LexborHTMLParser) -> None:
        self.own: dict[int, Style] = defaultdict(dict)
        self.label: dict[int, Style] = defaultdict(dict)
        sheets = (node.text() for node in tree.css("style") if node.attributes.get("media") != "print")
        rules = [rule for sheet in sheets for rule in _rules(_COMMENT.sub("", sheet))]
        for selector, style in sorted(rules, key=lambda rule: _specificity(rule[0])):
            element, is_label = _LABEL.subn("", selector)
            try:
                nodes = tree.css(element)
            except SelectolaxError:
                continue
            for node in nodes:
                _apply((self.label if is_label else self.own)[node.mem_id], style)
        for node in tree.css("[style]"):
            if _WANTED.search(inline := node.attributes["style"] or ""):
                _apply(self.own[node.mem_id], _declarations(inline))


def _rules(sheet: str) -> Iterator[tuple[str, Style]]:
    opened: list[str] = []
    for token in _TOKEN.finditer(sheet):
        text = token[0][:-1]
        if token[1] == "{":
            opened.append(text.rpartition(";")[2].strip())
        elif token[1] and opened:
            selectors = opened.pop()
            if _WANTED.search(text) and all(map(_ALWAYS.match, opened)):
                style = _declarations(text)
                yield from ((one.strip(), style) for one in _SELECTOR.findall(selectors))


def _declarations(text: str) -> Style:
    return {
        _LONGHANDS.get(name.lower(), name.lower()): value.strip()
        for name, value in _DECLARATION.findall(text)
    }


def _apply(style: Style, later: Style) -> None:
    style |= {
        name: value
        for name, value in later.items()
        if "!important" in value or "!important" not in style.get(name, "")
    }


def _specificity(selector: str) -> tuple[int, ...]:
    return tuple(len(re.findall(kind, selector)) for kind in ("#", r"[.\[:]", r"(?:^|[\s>+~])\w"))
