"""The numbers that a browser shows before list items and clauses, which are not in a page's text."""

import re
from collections.abc import Iterator
from string import ascii_lowercase

from selectolax.lexbor import LexborNode

from tidemill.media.text.encoding import clean
from tidemill.media.text.html_styles import Style, Styles
from tidemill.media.text.numerals import numeral

_LISTS = ("ol", "ul", "menu")
_ITEM = "list-item"
_TYPES = {"1": "decimal", "a": "lower-alpha", "A": "upper-alpha", "i": "lower-roman", "I": "upper-roman"}
# After z comes aa, and then ab.
_ALPHABETS = {"alpha": ascii_lowercase, "latin": ascii_lowercase, "greek": "αβγδεζηθικλμνξοπρστυφχψω"}
# CSS's other styles, by Word's names for them.
_STYLES = {
    "decimal-leading-zero": "decimalZero",
    "lower-roman": "lowerRoman",
    "upper-roman": "upperRoman",
    "hebrew": "hebrew1",
    "arabic-indic": "arabicNumbers",
    "persian": "persianNumbers",
    "devanagari": "hindiNumbers",
    "thai": "thaiNumbers",
    "cjk-decimal": "ideographDigital",
    "cjk-heavenly-stem": "ideographTraditional",
    "cjk-earthly-branch": "ideographZodiac",
    **dict.fromkeys(("cjk-ideographic", "simp-chinese-informal", "trad-chinese-informal"), "chineseCounting"),
    "simp-chinese-formal": "chineseLegalSimplified",
    "trad-chinese-formal": "ideographLegalTraditional",
    "japanese-informal": "japaneseCounting",
    "katakana": "aiueoFullWidth",
    "katakana-iroha": "irohaFullWidth",
    "hangul": "ganada",
    "hangul-consonant": "chosung",
}
_BULLETS = ("none", "disc", "circle", "square")
_NO_TYPE = re.compile(r"url\([^)]*\)|\b(?:inside|outside|inherit|initial|revert|unset)\b|!important")
_CHANGE = re.compile(r"([a-zA-Z_][\w-]*)(?:\s+(-?\d{1,9}))?")
_CONTENT = re.compile(
    r"""(["'])(?P<text>.*?)\1|counters?\(\s*(?P<name>[\w-]+)\s*(?:,\s*(["'])(?P<joint>.*?)\4\s*)?"""
    r"""(?:,\s*(?P<type>[\w-]+)\s*)?\)"""
)
_ESCAPE = re.compile(r"\\([\da-fA-F]{1,5}|0[\da-fA-F]{5}) ?")


class _Counters:
    """A counter holds for the element that resets it, its later siblings and all within them."""

    def __init__(self) -> None:
        # For each name, the depth and the value of each nested counter.
        self._nested: dict[str, list[list[int]]] = {}

    def enter(self, depth: int) -> None:
        for nested in self._nested.values():
            while nested and nested[-1][0] > depth:
                nested.pop()

    def reset(self, name: str, value: int, depth: int) -> None:
        nested = self._nested.setdefault(name, [])
        if nested and nested[-1][0] == depth:
            nested.pop()
        nested.append([depth, value])

    def put(self, name: str, value: int, depth: int) -> None:
        if not self._nested.get(name):
            self.reset(name, 0, depth)
        self._nested[name][-1][1] = value

    def values(self, name: str) -> list[int]:
        return [value for _, value in self._nested.get(name, ())] or [0]

    def change(self, style: Style, depth: int) -> None:
        for name, value in _CHANGE.findall(style.get("counter-reset", "")):
            self.reset(name, int(value or 0), depth)
        for name, value in _CHANGE.findall(style.get("counter-increment", "")):
            self.put(name, self.values(name)[-1] + int(value or 1), depth)
        for name, value in _CHANGE.findall(style.get("counter-set", "")):
            self.put(name, int(value or 0), depth)


def labels(root: LexborNode, styles: Styles) -> Iterator[tuple[LexborNode, str]]:
    """Each numbered element with its number. An item of an <ol> that shows none has an empty one."""
    counters = _Counters()
    waiting = [(root, 0, "disc", 1)]
    while waiting:
        node, depth, kind, step = waiting.pop()
        own, label = styles.own.get(node.mem_id, {}), styles.label.get(node.mem_id, {})
        tag = node.tag
        counters.enter(depth)
        if tag in _LISTS:
            kind = "decimal" if tag == "ol" else "disc"
            step = -1 if "reversed" in node.attributes else 1
            count = sum(child.tag == "li" for child in node.iter()) if step < 0 else 1
            counters.reset(_ITEM, _number(node, "start", count) - step, depth + 1)
        elif tag == "li" and _ITEM not in own.get("counter-increment", ""):
            counters.put(_ITEM, _number(node, "value", counters.values(_ITEM)[-1] + step), depth)
        if tag in (*_LISTS, "li"):
            named = _NO_TYPE.sub("", own.get("list-style", "")).lower().split()
            kind = (
                min(named, key="none".__eq__)
                if named
                else _TYPES.get(node.attributes.get("type") or "", kind)
            )
        counters.change(own, depth)
        counters.change(label, depth + 1)
        if "counter" in label.get("content", ""):
            yield node, _content(label["content"], counters)
        elif tag == "li" and kind not in _BULLETS and kind[0].isalpha():
            yield node, written(counters.values(_ITEM)[-1], kind) + "."
        elif tag == "li" and node.parent and node.parent.tag == "ol":
            yield node, ""
        waiting += [(child, depth + 1, kind, step) for child in node.iter() if child.is_element_node][::-1]


def written(number: int, kind: str) -> str:
    """As a `list-style-type` writes it. One that is not known here gives digits."""
    case, _, system = kind.rpartition("-")
    if number < 1 or not (alphabet := _ALPHABETS.get(system)):
        return numeral(number, _STYLES.get(kind, "decimal")) or str(number)
    text = ""
    while number:
        number, at = divmod(number - 1, len(alphabet))
        text = alphabet[at] + text
    return text.upper() if case == "upper" else text


def _number(node: LexborNode, attribute: str, default: int) -> int:
    found = re.match(r"\s*-?\d{1,9}", node.attributes.get(attribute) or "")
    return int(found[0]) if found else default


def _content(content: str, counters: _Counters) -> str:
    pieces = []
    for piece in _CONTENT.finditer(content):
        if piece["name"]:
            values = counters.values(piece["name"])[-1 if piece["joint"] is None else 0 :]
            pieces.append((piece["joint"] or "").join(written(one, piece["type"] or "") for one in values))
        else:
            pieces.append(_ESCAPE.sub(lambda code: chr(int(code[1], 16)), piece["text"]))
    return " ".join(clean("".join(pieces)).split())
