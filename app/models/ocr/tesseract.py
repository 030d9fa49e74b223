"""Reads lines with the `tesseract` program, where it is installed."""

import os
import shutil
import subprocess
import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np

from tidemill.errors import SetupError
from tidemill.media.images.scans import Pixels, in_grey
from tidemill.models.ocr.geometry import Strip, crop
from tidemill.models.ocr.recogniser import Reading
from tidemill.system import activity

_HEIGHT, _MARGIN = 56, 24
# The detector's strips are snug, and would cut off the marks above and below the letters.
_TALLER = 1.55
_LONGEST = 30_000
_LINES_PER_CALL = 100
_ONE_LINE, _RAW_LINE = "7", "13"
_COLUMNS, _WORD_LEVEL = 12, "5"
_OPTIONS = ("tessedit_create_tsv=1", "tessedit_create_txt=1", "page_separator=")
# Its table parts each letter of these from the next, and only its plain text says where the spaces are.
# Asked to keep the spaces of Arabic or Hebrew in this way, it loses some.
_UNSPACED = {"Thai", "tha", "Hangul", "kor", "Lao", "lao", "Khmer", "khm", "Myanmar", "mya"}
# Marks of direction, which it puts around Latin words within Arabic, and the micro sign for Greek's mu.
_MENDS = str.maketrans({"\u200e": None, "\u200f": None, "µ": "μ"})


class _Word(NamedTuple):
    text: str
    left: int
    right: int
    confidence: float


def installed_models() -> dict[str, str]:
    """Each model's name, and the path that `-l` takes. Not cached: a running worker is to see a new one."""
    if not shutil.which("tesseract"):
        return {}
    return {path.rpartition("/")[2]: path for path in _run(["--list-langs"]).splitlines()[1:]}


def read(pixels: Pixels, strips: Sequence[Strip], model: str, english: str | None = None) -> list[Reading]:
    """Its own analysis of a line reads best, but spoils or rejects a few. Those are read again, raw.

    With `english`, lines that are still in doubt get that model's help, for the names in them.
    """
    readings = glance(pixels, strips, model)
    for models, mode in [(model, _RAW_LINE), *([(f"{model}+{english}", _ONE_LINE)] if english else [])]:
        doubtful = [at for at, reading in enumerate(readings) if reading.confidence < 0.87]
        for at, again in zip(
            doubtful, _read(pixels, [strips[at] for at in doubtful], models, mode), strict=True
        ):
            readings[at] = max(readings[at], again, key=lambda reading: reading.confidence)
    return readings


def glance(pixels: Pixels, strips: Sequence[Strip], model: str) -> list[Reading]:
    return _read(pixels, strips, model, _ONE_LINE)


def _read(pixels: Pixels, strips: Sequence[Strip], model: str, mode: str) -> list[Reading]:
    name = model.partition("+")[0].rpartition("/")[2]
    spacing = f"preserve_interword_spaces={int(name in _UNSPACED)}"
    options = [part for option in (*_OPTIONS, spacing) for part in ("-c", option)]
    readings = []
    for first in range(0, len(strips), _LINES_PER_CALL):
        some = strips[first : first + _LINES_PER_CALL]
        lines = [_line(pixels, strip) for strip in some]
        pages = cv2.imencodemulti(".tiff", lines)[1].tobytes()
        output = _run(["-", "-", "-l", model, "--psm", mode, "--dpi", "300", *options], pages)
        for strip, line, (words, text) in zip(some, lines, _parsed(output), strict=True):
            reading = _reading(strip, line.shape[1] - 2 * _MARGIN, words, text)
            readings.append(reading._replace(model=name))
    return readings


def _run(arguments: list[str], given: bytes = b"") -> str:
    activity.tick()
    # Pages are read side by side already, and OpenMP's threads spin.
    one_thread = os.environ | {"OMP_THREAD_LIMIT": "1"}
    ended = subprocess.run(["tesseract", *arguments], input=given, env=one_thread, capture_output=True)
    if ended.returncode:
        said = " ".join(ended.stderr.decode(errors="replace").split())[-300:]
        raise SetupError(f"Tesseract failed: {said} Install it and its languages again, or remove it.")
    return ended.stdout.decode(errors="replace")


def _line(pixels: Pixels, strip: Strip) -> Pixels:
    """Dark on light, between margins."""
    width = min(max(1, round(strip.length / strip.height / _TALLER * _HEIGHT)), _LONGEST)
    line = in_grey(crop(pixels, strip._replace(height=strip.height * _TALLER), width, _HEIGHT))
    if np.median(line) < line.mean():
        line = 255 - line
    return np.pad(line, ((0, 0), (_MARGIN, _MARGIN)), constant_values=np.median(line))


def _parsed(output: str) -> list[tuple[list[_Word], list[str]]]:
    """For each page it prints the rows of a table, and then the text."""
    pages: list[tuple[list[_Word], list[str]]] = []
    for row in output.split("\n")[1:]:
        cells = row.split("\t")
        if len(cells) < _COLUMNS:
            pages[-1][1].extend(row.split())
        elif cells[0] == "1":
            pages.append(([], []))
        elif cells[0] == _WORD_LEVEL and (text := "".join(cells[11].split())):
            left = int(cells[6]) - _MARGIN
            pages[-1][0].append(_Word(text, left, left + int(cells[8]), float(cells[10]) / 100))
    return pages


def _reading(strip: Strip, width: int, found: list[_Word], spaced: list[str]) -> Reading:
    owners = [word for word in found for _ in word.text]
    if not owners:
        return Reading(strip, "")
    words, extents = [], []
    for text, end in zip(spaced, accumulate(map(len, spaced)), strict=True):
        own = owners[end - len(text) : end] or owners[-1:]
        if text := unicodedata.normalize("NFC", text.translate(_MENDS)):
            left, right = min(word.left for word in own), max(word.right for word in own)
            words.append(text)
            extents.append((min(max(left / width, 0), 1), min(max(right / width, 0), 1)))
    chances = [word.confidence for word in owners]
    return Reading(strip, " ".join(words), float(np.mean(chances)), min(chances), words=tuple(extents))
