"""Mends what liteparse's Markdown gets wrong: raised digits, wrapped lines, and false headings."""

import ctypes
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

_NUMBER = re.compile(r"\d[\d.,]*[-−]?\d")
_BROKEN_NUMBER = re.compile(r"(\d[\d.,]{0,30}+)\r\n([-−]?\d{1,3})\b")
_RAISED_BY = 0.25
_WIDE = "[\u3001-\u9fff\uff00-\uff60]"
_WIDE_CHARACTER = re.compile(_WIDE)
_SPACE_IN_WIDE = re.compile(f"(?<=({_WIDE})) (?=({_WIDE}))")
_HEADING = re.compile(r"^#{1,6} (.*)", re.MULTILINE)
_CAPTION = re.compile(r"(?:Table|Fig\.|Figure)(?: ?\d+|:)")
_LONGEST_HEADING_WORDS = 20
_TABLE = re.compile(r"(?:^\|.*\|$\n?){3,}", re.MULTILINE)
_WALL = re.compile(r"(?<!\\)\|")


class Raised(NamedTuple):
    """A number that ends in a power or a footnote's mark, which would else pass for more of its digits."""

    base: str
    power: str
    # How often the same digits stand on the page before it, and in all.
    earlier: int
    total: int


def raised_numbers(text: pdfium.PdfTextPage) -> Iterator[Raised]:
    x, y = ctypes.c_double(), ctypes.c_double()

    def height(place: int) -> float:
        raw.FPDFText_GetCharOrigin(text.raw, raw.FPDFText_GetCharIndexFromTextIndex(text.raw, place), x, y)
        return y.value

    def is_raised(place: int, base: int) -> bool:
        if (rise := height(place) - height(base)) < 1:
            return False
        at = raw.FPDFText_GetCharIndexFromTextIndex(text.raw, base)
        _, bottom, _, top = text.get_charbox(at)
        return not raw.FPDFText_GetCharAngle(text.raw, at) and _RAISED_BY < rise / (top - bottom or 1) < 1

    plain = text.get_text_range(errors="replace")
    # PDFium starts a new line at some raised digits.
    for number in _BROKEN_NUMBER.finditer(plain):
        if is_raised(number.start(2), number.start()):
            yield Raised(number[1], number[2], 0, len(plain))
    numbers = list(_NUMBER.finditer(plain))
    for turn, number in enumerate(numbers):
        start, end = number.span()
        if is_raised(end - 1, start):
            cut = next(at for at in range(start + 1, end) if is_raised(at, start)) - start
            same = [one[0] == number[0] for one in numbers]
            yield Raised(number[0][:cut], number[0][cut:], sum(same[:turn]), sum(same))


def mended(markdown: str, plain: str, raised: Sequence[Raised]) -> str:
    """Every block stays one block."""
    for base, power, earlier, total in reversed(raised):
        found = [one for one in _NUMBER.finditer(markdown) if one[0] == base + power]
        if earlier < len(found) <= total:
            start, end = found[earlier].span()
            markdown = f"{markdown[:start]}{base}<sup>{power}</sup>{markdown[end:]}"
    if _WIDE_CHARACTER.search(markdown):
        # Chinese and Japanese lines are joined without a space.
        markdown = _SPACE_IN_WIDE.sub(lambda gap: " " * (f"{gap[1]} {gap[2]}" in plain), markdown)
    if "# " in markdown:
        markdown = _HEADING.sub(lambda line: line[0] if _can_head(line[1]) else line[1], markdown)
    return _TABLE.sub(_unwrapped, markdown) if "|---" in markdown else markdown


def _can_head(text: str) -> bool:
    is_sentence_end = text[:1].islower() and text.endswith(".")
    return not (is_sentence_end or _CAPTION.match(text) or len(text.split()) > _LONGEST_HEADING_WORDS)


def _unwrapped(table: re.Match[str]) -> str:
    """liteparse often makes a row of each line of a wrapped cell."""
    head, rule, *body = ([cell.strip() for cell in _WALL.split(line)[1:-1]] for line in table[0].splitlines())
    rows = [head]
    for row in body:
        if len(row) == len(rows[-1]) and _continues(rows[-1], row):
            rows[-1] = [f"{above} {below}".strip() for above, below in zip(rows[-1], row, strict=True)]
        else:
            rows.append(row)
    if len(rows) in (1, 1 + len(body)):
        return table[0]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], f"|{'|'.join(rule)}|", *lines[1:]]) + "\n" * table[0].endswith("\n")


def _continues(above: list[str], row: list[str]) -> bool:
    """Whether each of its few cells goes on, in lower case, with a phrase that was begun above."""
    pairs = [(upper, cell) for upper, cell in zip(above, row, strict=True) if cell]
    return 0 < len(pairs) < len(row) and all(
        " " in upper and not upper[0].islower() and upper[-1] != "." and cell.lstrip("(")[:1].islower()
        for upper, cell in pairs
    )
