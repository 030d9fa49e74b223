"""Joins a PDF page's characters into words and lines, by their places."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemill.media.layout.sheet import Box, Line, Word
from tidemill.media.pdf.frame import Frame
from tidemill.media.pdf.glyphs import Glyphs, Run
from tidemill.media.text.script_marks import reads_as_plain
from tidemill.media.text.writing_systems import is_wide

# In sizes of the type: a gap that is a space whatever PDFium guessed, and one that ends a line.
_SPACE, _LINE_GAP = 0.11, 0.9
_SPACES = (0x09, 0x0A, 0x0D, 0x20, 0xA0, *range(0x2000, 0x200C), 0x202F, 0x3000, 0xFEFF)
_ACCENTS = dict(
    zip(
        map(ord, "`´ˆ˜¯˘˙¨˚˝ˇ¸˛"),
        (*range(0x300, 0x305), 0x306, 0x307, 0x308, *range(0x30A, 0x30D), 0x327, 0x328),
        strict=True,
    )
)
# Ligatures, and the radicals that some programs write for the Chinese characters that look the same.
_LIGATURES = {
    code: unicodedata.normalize("NFKC", chr(code))
    for code in (*range(0xFB00, 0xFB07), *range(0x2F00, 0x2FD6))
}
# TeX's bitmap fonts have no names and no maps, and keep these among the control codes.
_TEX = {0x10: "“", 0x11: "”", 0x15: "–", 0x16: "—", 0x0B: "ff", 0x0C: "fi", 0x0E: "ffi", 0x0F: "ffl"}
_TEX |= {0x1B: "ff", 0x1C: "fi", 0x1D: "fl", 0x1E: "ffi", 0x1F: "ffl"}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f]")
# What the letters of Wingdings and its like show.
_DINGBATS = str.maketrans("þýxR¨oq£üûP§Øvl·", "☒☒☒☒☐☐☐☐✓✗✓▪➢❖●•")
_DINGBAT_FONT = re.compile("wingdings", re.IGNORECASE)


class _Piece(NamedTuple):
    """Characters of one run with no space among them. Places count along and across its own direction."""

    text: str
    left: float
    right: float
    baseline: float
    run: Run
    # Degrees from the page's direction.
    angle: int
    # Whether a space stands before it, and after it.
    follows_space: bool
    precedes_space: bool
    is_struck: bool


def main_direction(glyphs: Glyphs) -> int:
    """The clockwise quarter turns that make most of the text run to the right."""
    inked = glyphs.only((glyphs.codes > 32) & (glyphs.owners >= 0))
    angles = np.array([run.angle for run in glyphs.runs])[inked.owners]
    square = angles[np.abs((angles + 45) % 90 - 45) < 20]
    quarters = int(np.bincount(np.rint(square / 90).astype(int) % 4, minlength=1).argmax())
    return 3 if not quarters and _is_in_columns(inked) else quarters


def lines_of(glyphs: Glyphs, frame: Frame, rules: Sequence[Box] = ()) -> list[Line]:
    """`rules` show what is struck out."""
    lines: list[list[_Piece]] = []
    base = None
    for piece in _pieces(_without_doubles(glyphs), frame, rules):
        if base and _follows(base, lines[-1][-1], piece):
            lines[-1].append(piece)
            base = piece if piece.run.size >= base.run.size else base
        else:
            lines.append([base := piece])
    spaced = [
        one.precedes_space for pieces in lines for one, after in pairwise(pieces) if after.follows_space
    ]
    types_spaces = 2 * sum(spaced) > len(spaced)
    made = (_line(pieces, types_spaces) for pieces in _with_stretched_lines(lines))
    found = [line for line in made if line.text and frame.box.within(line).area]
    for number, line in enumerate(found):
        line.number = number
    if not any(line.is_spaced for line in found):
        for line in found:
            line.is_spaced = None
    return found


def _is_in_columns(inked: Glyphs) -> bool:
    """Chinese and Japanese may run down the page, each character upright."""
    wide = (inked.codes >= 0x2E80) & (inked.codes <= 0x9FFF)
    if 2 * wide.sum() <= len(wide) or len(wide) < 4:
        return False
    across, down = np.abs(np.diff(inked.boxes[:, :2], axis=0)).T
    return bool(2 * (down > 2 * across).sum() > len(down))


def _pieces(glyphs: Glyphs, frame: Frame, rules: Sequence[Box]) -> Iterator[_Piece]:
    is_space = np.isin(glyphs.codes, _SPACES) | (glyphs.owners < 0)
    places = np.flatnonzero(~is_space)
    if not len(places):
        return
    codes, owners = glyphs.codes[places], glyphs.owners[places]
    boxes = frame.boxes(glyphs.boxes[places].astype(float))
    sizes, angles, xs, ys = np.array([run[2:6] for run in glyphs.runs]).T
    angles = (np.rint((angles - 90 * frame.quarters) / 10) * 10 % 360).astype(int)
    xs, ys = frame.points(xs, ys)
    if frame.quarters == 3 and _is_in_columns(glyphs.only(~is_space)):
        angles[angles == 90] = 0
        ys[owners] = (boxes[:, 1] + boxes[:, 3]) / 2 + 0.3 * sizes[owners]
    cos, sin = np.cos(np.radians(angles)), np.sin(np.radians(angles))
    baselines = xs * sin + ys * cos
    middles = (boxes[:, 0] + boxes[:, 2]) / 2 * cos[owners] - (boxes[:, 1] + boxes[:, 3]) / 2 * sin[owners]
    halves = (boxes[:, 2:] - boxes[:, :2])[np.arange(len(codes)), (abs(sin) > abs(cos))[owners] * 1] / 2
    lefts, rights = middles - halves, middles + halves
    kept = _without_loose_accents(codes, np.column_stack([lefts, rights, baselines[owners], sizes[owners]]))
    places, codes, owners, lefts, rights = places[kept], codes[kept], owners[kept], lefts[kept], rights[kept]
    # A guessed space has no width.
    has_width = (glyphs.boxes[:, :2] != glyphs.boxes[:, 2:]).all(axis=1)
    typed = np.cumsum(is_space & has_width)
    is_typed = np.diff(typed[places], append=typed[-1]) > 0
    gaps = (lefts[1:] - rights[:-1]) / sizes[owners[1:]]
    # Some programs follow a ligature with a space that takes no room.
    is_typed[1:-1] &= ~((lefts[1:-1] == lefts[:-2]) & (gaps[1:] < 0.05))
    spacing = _letter_spacing(gaps, codes, is_typed)
    # Listings set a typewriter's letters loosely, but its space is as wide as any of them.
    is_listing = np.array([run.font.monospaced for run in glyphs.runs])[owners[1:]] & (np.diff(owners) == 0)
    spacing[is_listing & (gaps < 0.25)] = 0.25
    # PDFium also breaks its line at a raised letter.
    is_guessed = np.diff(np.cumsum((glyphs.codes == 32) & ~has_width)[places]) > 0
    is_gap = is_typed[:-1] | (gaps - spacing > _SPACE + 0.03 * (spacing > 0)) | (is_guessed & (spacing == 0))
    struck = _struck((lefts + rights) / 2, baselines[owners], sizes[owners], rules) & (angles[owners] == 0)
    cuts = np.flatnonzero(is_gap | (np.diff(owners) != 0) | (gaps < -1.5) | (struck[1:] != struck[:-1])) + 1
    starts, ends = np.r_[0, cuts], np.r_[cuts, len(codes)]
    text = codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    yield from map(
        _Piece,
        [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)],
        np.minimum.reduceat(lefts, starts).tolist(),
        np.maximum.reduceat(rights, starts).tolist(),
        baselines[owners[starts]].tolist(),
        [glyphs.runs[owner] for owner in owners[starts].tolist()],
        angles[owners[starts]].tolist(),
        np.r_[True, is_gap][starts].tolist(),
        is_typed[ends - 1].tolist(),
        struck[starts].tolist(),
    )


def _letter_spacing(gaps: NDArray[Any], codes: NDArray[Any], is_typed: NDArray[Any]) -> NDArray[Any]:
    """Between typed spaces or wide gaps, if hardly any two letters touch, the type is spaced out."""
    ends = is_typed[:-1] | (np.abs(gaps) > 0.7)
    stretches, inner = np.cumsum(ends), ~ends
    counts = np.bincount(stretches, inner)
    spaced = np.bincount(stretches, inner & (gaps > 0.04) & (codes[1:] >= ord("A")))
    usual = np.bincount(stretches, gaps * inner) / np.maximum(counts, 1)
    is_spaced = (counts >= (2 if is_typed.any() else 4)) & (spaced > 0.75 * counts) & (usual < 0.5)
    spacing: NDArray[Any] = (usual * is_spaced)[stretches] * inner
    return spacing


def _without_doubles(glyphs: Glyphs) -> Glyphs:
    """Bold is faked by printing twice, and strips of a page may overlap. The longer run stays."""
    inked = np.flatnonzero((glyphs.codes > 32) & (glyphs.owners >= 0))
    lengths = np.bincount(glyphs.owners[inked], minlength=1)
    inked = inked[np.argsort(-lengths[glyphs.owners[inked]], kind="stable")]
    is_double = np.zeros(len(glyphs.codes), bool)
    # Two places within half a point share a cell in one of these grids.
    for shift in product((30_000, 30_000.5), repeat=2):
        x, y = (glyphs.boxes[inked, :2].clip(-30_000, 30_000).astype(float) + shift).astype(np.int64).T
        keys = (x << 40) + (y << 22) + glyphs.codes[inked]
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        # The letters of one ligature share a place too.
        is_double[inked] |= glyphs.owners[inked] != glyphs.owners[inked[firsts]][places]
    return glyphs.only(~is_double)


def _without_loose_accents(codes: NDArray[Any], places: NDArray[Any]) -> NDArray[np.bool_]:
    """Puts each accent that is drawn over a letter on it, in `codes`. Gives which characters remain.

    `places` has each one's left, right, baseline and size.
    """
    kept = np.ones(len(codes), bool)
    for at in np.flatnonzero(np.isin(codes, list(_ACCENTS))).tolist():
        start, (left, right, baseline, size) = max(at - 200, 0), places[at]
        lefts, rights, baselines, _ = places[start : at + 200].T
        is_under = (
            (2 * lefts < left + right) & (left + right < 2 * rights) & (abs(baselines - baseline) < size / 2)
        )
        for near in (start + np.flatnonzero(is_under)).tolist():
            letter = unicodedata.normalize(
                "NFC", chr(codes[near]).replace("ı", "i") + chr(_ACCENTS[codes[at]])
            )
            if len(letter) == 1 and letter.isalpha():
                codes[near], kept[at] = ord(letter), False
                break
    return kept


def _struck(xs: NDArray[Any], baselines: NDArray[Any], sizes: NDArray[Any], rules: Sequence[Box]) -> Any:
    """A stroke through the middle of letters ends where they do. A rule that crosses them goes on."""
    struck = np.zeros(len(xs), bool)
    level = [rule for rule in rules if rule.top == rule.bottom]
    middles = np.sort(baselines - 0.3 * sizes)
    heights = np.array([rule.top for rule in level])
    near = np.searchsorted(middles, heights + 1.5) > np.searchsorted(middles, heights - 1.5)
    for left, y, right, _ in (level[at] for at in np.flatnonzero(near)):
        crossed = (np.abs(baselines - 0.3 * sizes - y) < 0.15 * sizes) & (left < xs) & (xs < right)
        if crossed.any():
            ends = np.sort(np.r_[left, xs[crossed], right])
            struck |= crossed & (np.diff(ends).max() < 1.5 * sizes[crossed].max())
    return struck


def _follows(base: _Piece, last: _Piece, piece: _Piece) -> bool:
    small, large = sorted((base.run.size, piece.run.size))
    return (
        piece.angle == base.angle
        and abs(piece.baseline - base.baseline) < (0.6 if small < 0.9 * large else 0.4) * large
        and -0.7 * large < piece.left - last.right < _LINE_GAP * large
        and (large < 2.2 * small or (len(piece.text) < 4 and last is not base) or not last.text.isupper())
    )


def _with_stretched_lines(lines: list[list[_Piece]]) -> Iterator[list[_Piece]]:
    """In a narrow justified column, spaces may be as wide as a table's gaps. But they are equal."""
    at = 0
    while at < len(lines):
        end, gap = at + 1, None
        while end < len(lines) and not any(one.follows_space for one in (*lines[at][1:], *lines[end][1:])):
            last, first = lines[end - 1][-1], lines[end][0]
            own = (first.left - last.right) / last.run.size
            if abs(first.baseline - last.baseline) > 0.5 or not 0 < own < 6 or abs(own - (gap or own)) > 0.12:
                break
            end, gap = end + 1, own
        if end - at > 2 and 2 * sum(line[0].text[0].islower() for line in lines[at:end]) >= end - at:
            yield [piece for line in lines[at:end] for piece in line]
        else:
            end = max(at + 1, end - 1)
            yield from lines[at:end]
        at = end


def _line(pieces: list[_Piece], types_spaces: bool) -> Line:
    main = pieces[0]
    bold = main.run.font.bold
    if any(piece.run[1:3] != main.run[1:3] for piece in pieces):
        weights: Counter[tuple[Any, ...]] = Counter()
        for piece in pieces:
            weights[piece.run[1:3]] += len(piece.text)
        [(usual, _)] = weights.most_common(1)
        main = next(piece for piece in pieces if piece.run[1:3] == usual)
        # Small capitals start with a large one.
        bold = sum(count for (font, _), count in weights.items() if font.bold) > 0.85 * weights.total()
    size, font = main.run.size, main.run.font
    words: list[Word] = []
    last = None
    for piece in pieces:
        text = piece.text
        if not text.isascii() or not text.isprintable() or _DINGBAT_FONT.search(piece.run.font.family):
            text = _tidied(piece)
        if piece.run.size < 0.92 * size and abs(rise := (main.baseline - piece.baseline) / size) > 0.1:
            tag = "sup" if rise > 0 else "sub"
            text = text if reads_as_plain(text) or is_wide(text[:1]) else f"<{tag}>{text}</{tag}>"
        if piece.is_struck:
            text = f"~~{text}~~"
        if last and words and not piece.follows_space and piece.is_struck == last.is_struck:
            joined = (words[-1].text + text).replace("</sup><sup>", "").replace("</sub><sub>", "")
            words[-1] = words[-1]._replace(text=joined.replace("~~~~", ""), right=piece.right)
        elif text and last and words and _is_unspaced(last, piece):
            words[-1] = words[-1]._replace(text=words[-1].text + text, right=piece.right)
        elif text:
            is_placed = types_spaces and last is not None and not last.precedes_space
            words.append(Word(text, piece.left, piece.right, is_placed))
        last = piece
    left, right = pieces[0].left, max(pieces[-1].right, pieces[0].left + 0.1)
    box = Box(left, main.baseline - 0.7 * size, right, main.baseline + 0.1 * size)
    text = " ".join([word.text for word in words]).replace("~~ ~~", " ")
    line = Line(
        0, text, *_on_page(box, main.angle), size, words, bold, font.monospaced, font.family, main.run.colour
    )
    line.is_spaced = pieces[-1].precedes_space
    if main.angle:
        line.slant, line.words = abs((main.angle + 90) % 180 - 90) or 90, ()
    return line


def _is_unspaced(last: _Piece, piece: _Piece) -> bool:
    """Chinese that is spread to fill its line has gaps, but no spaces."""
    is_near = piece.left - last.right < (0.15 if last.precedes_space else 0.45) * piece.run.size
    return is_near and is_wide(last.text[-1]) and is_wide(piece.text[0])


def _tidied(piece: _Piece) -> str:
    text = piece.text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    if _DINGBAT_FONT.search(piece.run.font.family):
        return "".join(chr(ord(one) & 0xFF) if one >= "\uf000" else one for one in text).translate(_DINGBATS)
    text = text if piece.run.font.family else text.translate(_TEX)
    return unicodedata.normalize("NFC", _CONTROLS.sub("", text.translate(_LIGATURES)))


def _on_page(box: Box, angle: int) -> Box:
    if not angle:
        return box
    turn = np.exp(-1j * np.radians(angle))
    corners = np.array([complex(x, y) for x in box[::2] for y in box[1::2]]) * turn
    xs, ys = corners.real.tolist(), corners.imag.tolist()
    return Box(min(xs), min(ys), max(xs), max(ys))
