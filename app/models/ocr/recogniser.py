"""Reads the text of a page's strips."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemill.media.images.scans import Pixels, in_colour
from tidemill.media.text.writing_systems import (
    LOOK_ALIKES,
    in_logical_order,
    is_right_to_left,
    is_wide,
    misfits,
)
from tidemill.models.ocr.geometry import Strip, crop

Outputs = list[NDArray[Any]]
Run = Callable[[NDArray[Any]], Outputs]
RunRows = Callable[[list[Pixels]], list[Outputs]]

_FRAME = 8
# Lines are packed side by side into rows of few widths: the runtime builds kernels for each width that it
# meets, and spends as long on changing width as on a short line.
_ROW_STEP = 128
_GAP = 16
# Attention is quadratic in the width, so a longer line is read in pieces that overlap.
_WIDEST = 1536
_OVERLAP = 192
_WAVERING = 0.01
# A space is the last class. It has no ink to place it, so its probability is spread over several frames.
SPACE = 0.25
# The rounding of a 16-bit logit.
RARE_MARGIN = 0.25


class Size(NamedTuple):
    """How a strip is presented: its height in pixels, and how much it is widened."""

    height: int
    stretch: float
    # The width up to which lines share a row.
    row: int


# PP-OCR is trained at several heights. This one takes half the time, and the stretch keeps narrow letters
# a frame apart.
QUICK = Size(32, 1.15, 768)
# A line in a row of its own is not swayed by its neighbours.
CAREFUL = Size(48, 1.0, 0)


class Reading(NamedTuple):
    strip: Strip
    text: str
    # The mean and the least of its characters' probabilities.
    confidence: float = 0
    weakest: float = 0
    # Characters for each frame. Near 1, some were probably lost.
    crowding: float = 0
    # Where each of `text.split()` starts and ends, as shares of the strip's length from its left.
    words: Sequence[tuple[float, float]] = ()
    # Tesseract's model, if that read it.
    model: str = ""


class Recogniser:
    def __init__(self, body: RunRows, head: Run, classes: list[str], common: list[int]) -> None:
        self._body, self._head = body, head
        self.classes, self._common = classes, np.array(common)
        names = [classes[index] for index in common]
        self._look_alikes = [name for name in LOOK_ALIKES if name in names]
        self._look_alike_columns = [names.index(name) for name in self._look_alikes]

    def read(self, pixels: Pixels, strips: Sequence[Strip], size: Size) -> list[Reading]:
        pieces = [list(_pieces(_line(pixels, strip, size))) for strip in strips]
        frames = iter(self._frames([piece for line in pieces for piece in line], size.row))
        return [
            self._decoded(strip, _joined([next(frames) for _ in line]))
            for strip, line in zip(strips, pieces, strict=True)
        ]

    def _frames(self, lines: list[Pixels], width: int) -> list[NDArray[Any]]:
        rows = _packed([line.shape[1] for line in lines], width)
        found: dict[int, NDArray[Any]] = {}
        for row, frames in zip(
            rows, self._ranked([_row([lines[i] for i in row]) for row in rows]), strict=True
        ):
            ends = np.cumsum([lines[index].shape[1] // _FRAME for index in row])
            found |= dict(zip(row, np.split(frames, ends), strict=False))
        return [found[index] for index in range(len(lines))]

    def _ranked(self, rows: list[Pixels]) -> Iterable[NDArray[Any]]:
        """For each frame of each row: the best class, its probability, and those of the look-alikes."""
        for logits, highest, features in self._body(rows):
            odds = _softmax(logits)
            best = self._common[odds.argmax(axis=1)]
            best[(best == 0) & (odds[:, -1] > SPACE)] = self._common[-1]
            frames = np.column_stack([best, odds.max(axis=1), odds[:, self._look_alike_columns]])
            rare = highest > logits.max(axis=1) + RARE_MARGIN
            if rare.any():
                odds = _softmax(self._head(features[rare])[0])
                frames[rare, 0], frames[rare, 1] = odds.argmax(axis=1), odds.max(axis=1)
            yield frames

    def _decoded(self, strip: Strip, frames: NDArray[Any]) -> Reading:
        """CTC: a run of frames with one class is one character, and class 0 is the blank between them."""
        starts = np.flatnonzero(np.diff(frames[:, 0], prepend=-1))
        runs = np.maximum.reduceat(frames, starts)
        middles = (starts + np.append(starts[1:], len(frames))) / 2
        runs, middles = runs[runs[:, 0] > 0], middles[runs[:, 0] > 0]
        characters = [self.classes[int(index)] for index in runs[:, 0]]
        chances = runs[[not character.isspace() for character in characters], 1]
        if not len(chances):
            return Reading(strip, "")
        # Print often shows no difference between 0 and O. Where the network wavers, the word decides.
        for at, fitting in misfits("".join(character[0] for character in characters)):
            odds = dict(zip(self._look_alikes, runs[at, 2:].tolist(), strict=True))
            chance, look_alike = max((odds.get(name, 0), name) for name in fitting)
            if chance > _WAVERING:
                characters[at] = look_alike
        text = in_logical_order(" ".join("".join(characters).split()))
        # Less the margins that `_line` added.
        words = _extents(characters, (middles - 1) / (len(frames) - 1 - _GAP // _FRAME), strip)
        return Reading(
            strip,
            text,
            float(chances.mean()),
            float(chances.min()),
            len(runs) / len(frames),
            words[::-1] if is_right_to_left(text) else words,
        )


def _extents(characters: list[str], middles: NDArray[Any], strip: Strip) -> tuple[tuple[float, float], ...]:
    """CTC marks only a point within each character, so a word reaches half a character beyond its own."""

    def half(character: str) -> float:
        return (0.4 if is_wide(character) else 0.2) * strip.height / strip.length

    placed = zip(characters, middles.clip(0, 1).tolist(), strict=True)
    words = (list(word) for is_gap, word in groupby(placed, lambda one: one[0].isspace()) if not is_gap)
    return tuple(
        (max(0, word[0][1] - half(word[0][0])), min(1, word[-1][1] + half(word[-1][0]))) for word in words
    )


def _line(pixels: Pixels, strip: Strip, size: Size) -> Pixels:
    """The strip in whole frames, between margins of its ground that part it from its neighbours in a row."""
    frames = max(1, round(strip.length / strip.height * size.height * size.stretch / _FRAME))
    text = in_colour(crop(pixels, strip, frames * _FRAME, size.height))
    edges = np.sort(np.concatenate([text[0], text[-1], text[:, 0], text[:, -1]]), axis=0)
    margin = np.broadcast_to(edges[len(edges) // 2], (size.height, _GAP, 3))
    return np.concatenate([margin[:, :_FRAME], text, margin], axis=1)


def _pieces(line: Pixels) -> Iterator[Pixels]:
    for start in range(0, max(1, line.shape[1] - _OVERLAP), _WIDEST - _OVERLAP):
        yield line[:, start : start + _WIDEST]


def _joined(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    """Pieces meet near the middle of their overlap, at a frame on which they agree."""
    shared = _OVERLAP // _FRAME
    whole = pieces[0]
    for piece in pieces[1:]:
        differs = whole[-shared:, 0] != piece[:shared, 0]
        cut = int((np.abs(np.arange(shared) - shared / 2) + shared * differs).argmin())
        whole = np.concatenate([whole[: cut - shared], piece[cut:]])
    return whole


def _packed(widths: list[int], row_width: int) -> list[list[int]]:
    """Indices in rows, widest first: each line goes into the first row with room."""
    rows: list[list[int]] = []
    room = np.zeros(len(widths), int)
    for index in sorted(range(len(widths)), key=lambda index: -widths[index]):
        at = int((room >= widths[index]).argmax())
        if room[at] < widths[index]:
            at = len(rows)
            rows.append([])
            room[at] = max(row_width, widths[index])
        rows[at].append(index)
        room[at] -= widths[index]
    return rows


def _row(lines: list[Pixels]) -> Pixels:
    spare = -sum(line.shape[1] for line in lines) % _ROW_STEP
    return np.concatenate([*lines, lines[-1][:, -1:].repeat(spare, axis=1)], axis=1)


def _softmax(logits: NDArray[Any]) -> NDArray[Any]:
    # The floor keeps `exp` clear of subnormal numbers, which are slow.
    odds: NDArray[Any] = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
