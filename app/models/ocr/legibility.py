"""Tells text from things that look like it, and from print that the model could not read."""

import math
from collections.abc import Sequence
from statistics import median

from tidemill.media.images.scans import Scan
from tidemill.media.text.writing_systems import is_wide
from tidemill.models.ocr.recogniser import Reading
from tidemill.models.ocr.sheet import measured_type


def unread_lines(scan: Scan, readings: list[Reading]) -> list[Reading]:
    """The illegible lines, if they are more than a signature or a smudge."""
    long = [reading for reading in readings if reading.strip.length >= 5 * reading.strip.height]
    illegible = [reading for reading in long if _is_illegible(scan, reading)]
    return illegible if _is_much(illegible, long) else _foreign(illegible, long)


def judged(scan: Scan, readings: list[Reading], lost: list[Reading]) -> tuple[list[Reading], str | None]:
    """The readings that are text, and where the `lost` ones are, if there are any."""
    lines = [reading for reading in readings if reading not in lost]
    if 2 * len(lost) > sum(1 for line in lines if line.model or _is_words(line)):
        # What little was made of the short lines is as wrong.
        lines = [r for r in lines if r.model or (r.confidence >= 0.95 and _letters(r) > 1)]
    return _credible(lines, scan.plain), _not_read(scan, lost) if lost else None


def is_page(scan: Scan, readings: Sequence[Reading]) -> bool:
    """Whether it was made for its print: a scan, a screenshot, or a photo that lines of text take up."""
    if scan.plain or (scan.part.page and not scan.part.illustration):
        return True
    long = [r.strip for r in readings if r.strip.length >= 10 * r.strip.height]
    covered = sum(strip.length * strip.height for strip in long) / math.prod(scan.pixels.shape[:2])
    return len(long) >= 5 and covered > 0.04


def _not_read(scan: Scan, lines: list[Reading]) -> str:
    count = "One line of print" if len(lines) == 1 else f"{len(lines)} lines of print"
    top, *_, bottom = sorted(round(100 * line.strip.y / len(scan.pixels)) for line in 2 * lines)
    place = f"{top}%" if top == bottom else f"{top}% to {bottom}%"
    return (
        f"{count} could not be read, {place} of the way down. If the print is unclear, scan it again; "
        "if it is in another script, install Tesseract with that language (on Debian, tesseract-ocr and "
        "such as tesseract-ocr-rus, or tesseract-ocr-all) and ingest the file again."
    )


def _foreign(illegible: list[Reading], long: list[Reading]) -> list[Reading]:
    """Lines of a few words in the type of a page that reads well. Smudges are shorter, fine print lower."""
    if not illegible or median(1 if one.model else one.confidence for one in long) < 0.95:
        return []
    usual = median(reading.strip.height for reading in long)
    return [r for r in illegible if r.strip.height > 0.8 * usual and r.strip.length > 8 * r.strip.height]


def _is_illegible(scan: Scan, reading: Reading) -> bool:
    """An unknown script gives either doubtful letters, or far fewer than there is ink for."""
    if reading.model or (reading.confidence >= 0.8 and reading.crowding > 0.25):
        return False
    # A line has about two letters for each of its heights that is inked.
    lettered = measured_type(scan, reading.strip).lettered / reading.strip.height
    return lettered >= 3 and (reading.confidence < 0.8 or _letters(reading) < 0.8 * lettered)


def _is_much(illegible: list[Reading], long: list[Reading]) -> bool:
    lost, whole = (sum(r.strip.length / r.strip.height for r in some) for some in (illegible, long))
    return (len(illegible) >= 3 and lost >= 50) or (lost >= 10 and lost > 0.3 * whole)


def _is_words(reading: Reading) -> bool:
    return reading.confidence >= 0.9 and _letters(reading) >= 3


def _credible(readings: list[Reading], plain: bool) -> list[Reading]:
    """Specks, foliage and windows look like a letter or two. The less else there is, the more they need."""
    words = [reading for reading in readings if reading.model or _is_words(reading)]
    if len(words) < (1 if plain else 8):
        return [
            reading
            for reading in readings
            if (reading.model and reading.confidence > 0.7) or _stands_alone(reading)
        ]
    usual = median(reading.strip.height for reading in words)
    return [
        reading
        for reading in readings
        if (reading.model or reading.confidence >= 0.7)
        and (len(reading.text) > 1 or (reading.confidence >= 0.75 and reading.strip.height > usual / 2))
    ]


def _stands_alone(reading: Reading) -> bool:
    characters = sum(map(str.isalnum, reading.text))
    return characters >= 2 and reading.confidence >= (0.85 if characters > 2 else 0.97)


def _letters(reading: Reading) -> int:
    """A character of Chinese or Japanese counts twice."""
    return sum(1 + is_wide(character) for character in reading.text if character.isalnum())
