"""Where a table's columns part: at its walls, and at the gaps that its rows agree on."""

import re
from bisect import bisect
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from tidemill.media.layout.prose import BULLETS
from tidemill.media.layout.rules import Rule
from tidemill.media.layout.sheet import Line, Word, spans

_AMOUNT = re.compile(r"[-+−–(<>~±]?[$€£¥₹]?[-−(]?\d[\d.,:/'’-]*[%)*]{0,3}")
# These belong to what follows them, however far off that is.
_LEADS = re.compile(rf"[$€£¥₹{BULLETS}]|[A-Z]{{1,2}}\$")
_DASHES = {"-", "–"}
_LEADER = re.compile(r"[.·_]{4,}|…{2,}|(?:\. ){3,}\.?")
_FIGURE = re.compile(r"(?:[A-Z]{1,3} ?)?[\W\d]*\d[\W\d]*(?:[A-Za-z]{1,3}\.?)?|[-–—…]|\.\.\.?")


def is_figure(text: str) -> bool:
    """A number with its sign, unit or currency, or the dash that stands for none."""
    return len(text) < 40 and bool(_FIGURE.fullmatch(text))


def phrases_of(row: Sequence[Line], walls: Sequence[Rule]) -> list[Line]:
    """A row's words, cut wherever a cell may end."""
    middle = row[0].middle
    here = [wall.at for wall in walls if wall.start < middle < wall.end]
    phrases: list[Line] = []
    for line in row:
        for phrase in _cut(line, here):
            last = phrases[-1] if phrases else None
            if last and phrase.right > last.right and not (last.slant or phrase.slant):
                is_walled = any(last.right - 1 <= x <= phrase.left + 1 for x in here)
                is_near = phrase.left - last.right < 0.3 * last.size and phrase.number != last.number
                is_near = is_near and not is_walled
                is_led = _LEADS.fullmatch(last.text) and not (is_walled and last.text in BULLETS)
                if is_near or is_led or (phrase.text in (")", "%", ")%") and last.text[-1].isdigit()):
                    phrases[-1] = last.piece([*_words(last), *_words(phrase)])
                    continue
            phrases.append(phrase)
    return phrases


def uncrossed(walls: Sequence[Rule], phrases: Sequence[Line]) -> list[Rule]:
    """A statement may give a currency's sign a cell of its own."""
    crossed = {
        round(wall.at)
        for one in phrases
        if len(one.words) > 1 and (_LEADS.match(one.text) or one.text[-1] in ")%")
        for wall in walls
        if one.words[0].right - 1 < wall.at < one.words[-1].left + 1 and wall.start < one.middle < wall.end
    }
    return [wall for wall in walls if round(wall.at) not in crossed]


def column_edges(rows: Sequence[Sequence[Line]], walls: Sequence[Rule], em: float) -> list[float]:
    """From the left. Each parts the phrases of more rows than it would cut."""
    ruled = [(start + end) / 2 for start, end in spans([(wall.at, wall.at) for wall in walls], em / 2)]
    pairs = [(a, b) for row in rows for a, b in pairwise(row) if a.right < b.left]
    if not pairs:
        return _between_phrases(ruled, rows)
    gaps = np.array([(a.right, b.left) for a, b in pairs])
    # A phrase that stands alone in its row is often a label across the table.
    lefts, rights, weights = np.array(
        [(one.left, one.right, 1 if len(row) > 1 else 0.4) for row in rows for one in row]
    ).T
    ends = np.unique(np.round(np.concatenate([lefts, rights]) * 8 / em)) * em / 8
    xs = (ends[1:] + ends[:-1]) / 2 if len(ends) > 1 else ends
    cut = weights @ ((lefts[:, None] < xs) & (xs < rights[:, None]))
    parts = (gaps[:, :1] < xs) & (xs < gaps[:, 1:])
    unparted = ~((gaps[:, :1] - 1 < ruled) & (ruled < gaps[:, 1:] + 1)).any(axis=1)
    support = parts.sum(axis=0)
    # Two amounts are hardly ever one cell.
    amounts = np.array([bool(_AMOUNT.fullmatch(a.text) and _AMOUNT.fullmatch(b.text)) for a, b in pairs])
    is_clear = support + parts[amounts].sum(axis=0) > 1.5 * cut
    # Where walls are drawn, a gap that has none must be wide and run through most of the table.
    if ruled:
        wide = (parts & (unparted & (amounts | (gaps[:, 1] - gaps[:, 0] > 0.8 * em)))[:, None]).sum(axis=0)
        is_clear &= (wide >= max(2, 0.2 * len(rows))) & (wide + parts[amounts].sum(axis=0) > 4 * (cut - 0.5))
    # Spaces between words line up by chance in a row or two.
    is_clear &= (support + parts[amounts].sum(axis=0) > max(2, len(rows) / 2)) | (
        parts & (gaps[:, 1:] - gaps[:, :1] > 0.6 * em)
    ).any(axis=0)
    edges = ruled
    while (open_ := is_clear & parts[unparted].any(axis=0)).any():
        best = int(np.where(open_, parts[unparted].sum(axis=0) + support / 100 - 3 * cut, -np.inf).argmax())
        edges.append(float(xs[best]))
        unparted &= ~parts[:, best]
    return _between_phrases(sorted(edges), rows)


def cut_at(row: list[Line], edges: Sequence[float]) -> list[Line]:
    """Headers may stand as close as their own words do. They are cut if that gives each column its own."""
    if len(row) > len(edges) or not any(one.left < x < one.right for one in row for x in edges):
        return row
    pieces = [
        (column, phrase.piece(list(words)))
        for phrase in row
        for column, words in groupby(_words(phrase), lambda word: bisect(edges, (word.left + word.right) / 2))
    ]
    is_whole = [column for column, _ in pieces] in (
        list(range(len(edges) + 1)),
        list(range(1, len(edges) + 1)),
    )
    are_headers = all(not one.text[0].islower() and len(one.text) < 40 for _, one in pieces)
    return [one for _, one in pieces] if is_whole and are_headers and len(pieces) > 2 else row


def _between_phrases(edges: list[float], rows: Sequence[Sequence[Line]]) -> list[float]:
    """Double walls and padding make columns in which nothing stands."""
    used = {bisect(edges, (one.left + one.right) / 2) for row in rows for one in row}
    return [edge for at, edge in enumerate(edges) if at in used and at < max(used)]


def _words(line: Line) -> Sequence[Word]:
    return line.words or [Word(line.text, line.left, line.right)]


def _cut(line: Line, walls: Sequence[float]) -> list[Line]:
    words = line.words
    if ".." in line.text or ". . ." in line.text or "…" in line.text:
        words = _without_leaders(words)
    if len(words) < 2:
        return [line.piece(words) if words and words is not line.words else line]
    walls = [x for x in walls if line.left < x < line.right]
    gaps = [b.left - a.right for a, b in pairwise(words)]
    # In justified text all of a line's spaces are wide.
    is_even = len(gaps) > 2 and max(gaps) < 1.2 * min(gaps)
    widest = (0.9 if line.monospaced or is_even else 0.5) * line.size
    starts = [0]
    for at, (a, b) in enumerate(pairwise(words), 1):
        if (
            gaps[at - 1] > widest
            or (b.is_placed and gaps[at - 1] > 0.15 * line.size and not _DASHES & {a.text, b.text})
            or (walls and any(a.left + a.right < 2 * x < b.left + b.right for x in walls))
            or _are_two_amounts(a.text, b.text)
        ):
            starts.append(at)
    if len(starts) == 1 and words is line.words:
        return [line]
    return [line.piece(words[start:end]) for start, end in pairwise([*starts, len(words)])]


def _without_leaders(words: Sequence[Word]) -> list[Word]:
    """Dots only lead the eye to the next cell."""
    kept = []
    for word in words:
        text = _LEADER.sub("", word.text) if word.text != "." else ""
        if text == word.text or (text and not word.text.startswith(text)):
            kept.append(word)
        elif text:
            kept.append(
                Word(text, word.left, word.left + (word.right - word.left) * len(text) / len(word.text))
            )
    return kept


def _are_two_amounts(one: str, other: str) -> bool:
    if not (_AMOUNT.fullmatch(other) and _AMOUNT.fullmatch(one)) or one[-1] in ",-/" or other[0] == "(":
        return False
    # Thousands may be parted by a space.
    return not (re.fullmatch(r"\W?\d{1,3}", one) and re.match(r"\d{3}(?!\d)", other))
