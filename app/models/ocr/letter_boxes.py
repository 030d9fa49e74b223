"""Reads letters that are written one to a box, as on official forms."""

import re
from collections.abc import Iterator
from itertools import groupby

import cv2
import numpy as np

from tidemill.media.images.ink import Ink, cells_of
from tidemill.media.images.scans import Pixels, in_grey
from tidemill.models.ocr.geometry import Strip, crop
from tidemill.models.ocr.recogniser import CAREFUL, Reading, Recogniser

_READ_AS_TICKS = re.compile(r"[\W_XxVv]*")
_WORD = re.compile(r"[^\W\d_Xx]{4}")
_MOST_CELLS = 3000
# Of a cell's pixels, once cut out.
_HEIGHT, _SPACING = 64, 3
_LEAST_CONTRAST = 50


def letter_boxes(
    pixels: Pixels, ink: Ink, usual: float, angle: float, recogniser: Recogniser
) -> list[Reading]:
    """A line for each row of boxes with something written in it. `usual` is the height of a line."""
    closed, between = (
        [Strip(*cell).facing(angle).seen_from(angle) for cell in some[:_MOST_CELLS]]
        for some in cells_of(ink, 0.7 * usual, 4 * usual)
    )
    cells = [cell for cell in closed if 0.45 * cell.height < cell.length < 1.5 * cell.height]
    combs = [row for row in _rows([_above_teeth(cell) for cell in between]) if len(row) > 3]
    places = np.array([cell[:2] for cell in cells]).reshape(-1, 2)
    found = []
    for row in _rows(cells) + combs:
        letters = [_letter(pixels, cell.seen_from(-angle)) for cell in row]
        in_grid = 2 * sum(_is_stacked(cell, places) for cell in row) > len(row)
        # Rows that adjoin are a table's, unless they spell words and leave room, as an address does.
        if in_grid and letters[-1] is not None:
            continue
        reading = _spelled(row, letters, recogniser)
        if reading and (not in_grid or _WORD.search(reading.text)):
            found.append(reading._replace(strip=reading.strip.seen_from(-angle)))
    return found


def _above_teeth(cell: Strip) -> Strip:
    """Letters stand on a comb's spine, and are taller than its teeth."""
    height = max(cell.height, 1.15 * cell.length)
    return cell._replace(y=cell.y - (height - cell.height) / 2, height=height, angle=0)


def _rows(cells: list[Strip]) -> list[list[Strip]]:
    rows: list[list[Strip]] = []
    for cell in sorted(cells):
        row = next((row for row in reversed(rows) if _follows(row[-1], cell)), None)
        if row is None:
            rows.append([cell])
        else:
            row.append(cell)
    return rows


def _follows(last: Strip, cell: Strip) -> bool:
    unlike = max(abs(cell.y - last.y), abs(cell.height - last.height), abs(cell.length - last.length))
    return cell.x - last.x < 1.6 * last.length and unlike < 0.2 * last.height


def _is_stacked(cell: Strip, places: Pixels) -> bool:
    across, down = np.abs(places - cell[:2]).T
    return bool(((across < 0.2 * cell.length) & (down < 1.15 * cell.height)).sum() > 1)


def _letter(pixels: Pixels, cell: Strip) -> Pixels | None:
    """The columns of the cell that have ink, without its walls."""
    inside = cell._replace(length=cell.length - 0.12 * cell.height, height=0.88 * cell.height)
    grey = in_grey(crop(pixels, inside, round(_HEIGHT * inside.length / inside.height), _HEIGHT))
    ground = int(np.median(grey))
    # On white, so that pieces from all over a shaded page can lie side by side.
    ink = cv2.absdiff(grey, np.full_like(grey, ground))
    columns = np.flatnonzero((ink > _LEAST_CONTRAST).sum(axis=0) > 2)
    return 255 - ink[:, max(columns[0] - 2, 0) : columns[-1] + 3] if len(columns) > 2 else None


def _spelled(row: list[Strip], letters: list[Pixels | None], recogniser: Recogniser) -> Reading | None:
    """The letters are set close together and read as words. An empty box is a space."""
    start, end = row[0].x - row[0].length / 2, row[-1].x + row[-1].length / 2
    words, extents = [], []
    for cells, line in _words(row, letters):
        whole = Strip(line.shape[1] / 2, len(line) / 2, line.shape[1], len(line), 0)
        [word] = recogniser.read(line, [whole], CAREFUL)
        text = "".join(word.text.split())
        if not text or (len(row) > 1 and len(text) > len(cells)):
            return None
        words.append(word._replace(text=text))
        edges = cells[0].x - cells[0].length / 2, cells[-1].x + cells[-1].length / 2
        extents.append(((edges[0] - start) / (end - start), (edges[1] - start) / (end - start)))
    text = " ".join(word.text for word in words)
    if _READ_AS_TICKS.fullmatch(text) or (min(len(row), len(text)) == 1 and not text.isascii()):
        return None
    confidence = sum(word.confidence * len(word.text) for word in words) / sum(len(w.text) for w in words)
    if confidence < (0.7 if len(text) > 2 else 0.95):
        return None
    strip = Strip((start + end) / 2, (row[0].y + row[-1].y) / 2, end - start, row[0].height, 0)
    return Reading(strip, text, confidence, min(word.weakest for word in words), words=tuple(extents))


def _words(row: list[Strip], letters: list[Pixels | None]) -> Iterator[tuple[list[Strip], Pixels]]:
    filled = [(at, letter) for at, letter in enumerate(letters) if letter is not None]
    for _, run in groupby(enumerate(filled), lambda one: one[1][0] - one[0]):
        places, pieces = zip(*(one for _, one in run), strict=True)
        line = np.hstack([np.pad(piece, ((0, 0), (_SPACING,) * 2), constant_values=255) for piece in pieces])
        rows = np.flatnonzero((line < 255 - _LEAST_CONTRAST).any(axis=1))
        margin = max(len(rows) // 5, (_HEIGHT // 2 - len(rows)) // 2)
        yield [row[at] for at in places], np.pad(line[rows[0] : rows[-1] + 1], margin, constant_values=255)
