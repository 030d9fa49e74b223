"""Reads a PDF page in a right-to-left script from the places of its characters.

PDFium orders such a line run by run, which moves its stops, brackets and numbers.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from tidemill.media.layout.sheet import Box, Line
from tidemill.media.pdf.frame import Frame
from tidemill.media.pdf.glyphs import Glyphs, Run
from tidemill.media.text.writing_systems import in_logical_order, is_right_to_left

# In ems.
_WORD_GAP, _CELL_GAP, _SAME_BASELINE = 0.15, 0.9, 0.4
_LONGEST_LIGATURE = 4
_LAM_ALEF = re.compile("ل[اأإآ]")
_LATIN = re.compile("[A-Za-z0-9]")
_BRACKETS = {bracket: pair for pair in ("()", "[]", "«»") for bracket in pair}
_OPENING = re.compile(r"(?<!\S)[()\[\]«»](?=\w)")
_CLOSING = re.compile(r"(?<=[\w.%])[()\[\]«»](?!\w)")


class _Glyph(NamedTuple):
    left: float
    right: float
    # From the top down.
    baseline: float
    size: float
    text: str
    is_mapped: bool
    run: Run


def lines_from_the_right(
    text: pdfium.PdfTextPage, glyphs: Glyphs, frame: Frame, rules: Sequence[Box]
) -> list[Line]:
    rows = _rows(_with_words(_with_ligatures(list(_characters(text, glyphs, frame)))))
    runs = [run for row in rows for run in _runs(row, rules) if any(glyph.text.strip() for glyph in run)]
    return [_line(number, run) for number, run in enumerate(runs)]


def _characters(text: pdfium.PdfTextPage, glyphs: Glyphs, frame: Frame) -> Iterator[_Glyph]:
    facts = glyphs.places, glyphs.codes, glyphs.owners, frame.boxes(glyphs.boxes.astype(float))
    for at, code, owner, (left, _, right, _) in zip(*(one.tolist() for one in facts), strict=True):
        # PDFium guesses at spaces, and in this direction misplaces them. It gives those no width.
        if code >= 32 and owner >= 0 and not (code == 32 and left == right):
            run = glyphs.runs[owner]
            is_mapped = not raw.FPDFText_HasUnicodeMapError(text.raw, at)
            yield _Glyph(left, right, frame.points(run.x, run.y)[1], run.size, chr(code), is_mapped, run)


def _with_ligatures(characters: list[_Glyph]) -> list[_Glyph]:
    """The characters of one glyph share its box. Each glyph's are put as they are seen, from the left."""
    groups = (list(group) for _, group in groupby(characters, lambda one: one[:3]))
    glyphs = [group[0]._replace(text="".join(one.text for one in group)) for group in groups]
    # PDFium has turned them round, unless the file names ligatures by codes of their own.
    if any(_LAM_ALEF.fullmatch(glyph.text) for glyph in glyphs):
        return [one._replace(text=one.text[::-1]) if is_right_to_left(one.text) else one for one in glyphs]
    return glyphs


def _with_words(glyphs: list[_Glyph]) -> list[_Glyph]:
    """Some files hang a whole word on its first glyph and map the others to nothing.

    PDFium gives those others their numbers as text, and does not always say so. They keep only their places.
    """
    if not any(map(_is_word, glyphs)):
        return glyphs
    letters = {glyph[:3] for glyph in glyphs if _LATIN.fullmatch(glyph.text)}
    mended: list[_Glyph] = []
    # How many more glyphs the word to the right can have.
    owed = 0
    for glyph in sorted(glyphs, key=lambda one: (one.baseline, -one.right)):
        text = glyph.text
        if _is_word(glyph):
            # A Latin letter can be given its neighbour's text too, and then has it wherever it stands.
            own = "".join(_LATIN.findall(text))
            text, owed = (own, 0) if len(own) == 1 or glyph[:3] in letters else (text, len(text.strip()) - 1)
        elif owed and _touch(glyph, mended[-1]) and not (is_right_to_left(text) or _LATIN.match(text)):
            text, owed = "", owed - 1
        else:
            text, owed = text * glyph.is_mapped, 0
        mended.append(glyph._replace(text=text.strip() or text))
    return mended


def _is_word(glyph: _Glyph) -> bool:
    is_long = len(glyph.text) > _LONGEST_LIGATURE or (" " in glyph.text and len(glyph.text) > 2)
    return is_long and is_right_to_left(glyph.text)


def _touch(left: _Glyph, right: _Glyph) -> bool:
    is_near = left.baseline == right.baseline and right.left - left.right < _WORD_GAP * left.size
    return is_near and not left.text.isspace()


def _rows(glyphs: list[_Glyph]) -> Iterator[list[_Glyph]]:
    """Each from the left, with every vowel mark on the letter that it is nearest to."""
    rows: list[list[_Glyph]] = []
    marks = [glyph for glyph in glyphs if _is_mark(glyph)]
    for glyph in sorted((one for one in glyphs if not _is_mark(one)), key=lambda one: one.baseline):
        if not rows or glyph.baseline - rows[-1][-1].baseline > _SAME_BASELINE * glyph.size:
            rows.append([])
        rows[-1].append(glyph)
    for mark in marks if rows else ():
        row = min(rows, key=lambda row: abs(row[len(row) // 2].baseline - mark.baseline))
        _, at = min(
            (abs(one.left + one.right - mark.left - mark.right) + 2 * one.size * one.text.isspace(), at)
            for at, one in enumerate(row)
        )
        row[at] = row[at]._replace(text=mark.text + row[at].text)
    return (sorted(row, key=lambda one: one.left + one.right) for row in rows)


def _is_mark(glyph: _Glyph) -> bool:
    return bool(glyph.text) and all(map(unicodedata.combining, glyph.text))


def _runs(row: list[_Glyph], rules: Sequence[Box]) -> list[list[_Glyph]]:
    """The row's stretches of words. A space is put wherever there is room for one."""
    runs: list[list[_Glyph]] = []
    walls = [rule.left for rule in rules if rule.top < row[0].baseline < rule.bottom]
    is_spaced = False
    for glyph in row:
        if glyph.text.isspace():
            is_spaced = True
            continue
        gap = (glyph.left - runs[-1][-1].right) / glyph.size if runs else float("inf")
        if gap > _CELL_GAP or any(runs[-1][-1].right <= x <= glyph.left for x in walls):
            runs.append([glyph])
        else:
            runs[-1].append(glyph._replace(text=" " * (is_spaced or gap > _WORD_GAP) + glyph.text))
        is_spaced = False
    return runs


def _line(number: int, run: list[_Glyph]) -> Line:
    text = in_logical_order("".join(glyph.text for glyph in run).strip())
    # Files disagree on whether a bracket is named for its shape or for its meaning, so its place decides.
    text = _OPENING.sub(lambda bracket: _BRACKETS[bracket[0]][0], text)
    text = _CLOSING.sub(lambda bracket: _BRACKETS[bracket[0]][1], text)
    size = median(glyph.size for glyph in run)
    baseline = median(glyph.baseline for glyph in run)
    box = run[0].left, baseline - 0.7 * size, max(run[-1].right, run[0].left + 1), baseline + 0.1 * size
    return Line(number, text, *box, size, bold=all(glyph.run.font.bold for glyph in run))
