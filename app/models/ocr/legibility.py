"""Tells text from things that look like it, and from print that the model could not read."""

import math
import re
from collections.abc import Sequence
from statistics import median

from tidemill.media.images.scans import Scan
from tidemill.media.text.writing_systems import is_wide
from tidemill.models.ocr.recogniser import Reading
from tidemill.models.ocr.sheet import measured_type

_REMEDY = "name a model for it with --model ocr=FOLDER."
# A model may know part of an alphabet and then drops the other letters without hesitating. For each such
# alphabet: what gives it away, and a letter that a model made for it would know.
_PARTLY_KNOWN = {
    "Greek": (re.compile("[α-ω]{4,}"), "ά"),
    "Vietnamese": (re.compile("[ươ]|đ[àáâãêóô]"), "ế"),
}


def judged(scan: Scan, readings: list[Reading], alphabet: Sequence[str]) -> tuple[list[Reading], str | None]:
    """The readings that are text, and why the page was not read in full, if it is one and was not."""
    lines, unread = _judged(scan, readings, alphabet)
    return lines, unread if is_page(scan, readings) and not scan.part.illustration else None


def is_page(scan: Scan, readings: Sequence[Reading]) -> bool:
    """Whether it was made for its print: a scan, a screenshot, or a photo that lines of text take up."""
    if scan.plain or scan.part.page:
        return True
    long = [r.strip for r in readings if r.strip.length >= 10 * r.strip.height]
    covered = sum(strip.length * strip.height for strip in long) / math.prod(scan.pixels.shape[:2])
    return len(long) >= 5 and covered > 0.04


def _judged(scan: Scan, readings: list[Reading], alphabet: Sequence[str]) -> tuple[list[Reading], str | None]:
    long = [reading for reading in readings if reading.strip.length >= 5 * reading.strip.height]
    illegible = {reading for reading in long if _is_illegible(scan, reading)}
    if _is_much(illegible, long, scan.plain):
        sure = [r for r in readings if r not in illegible and r.confidence >= 0.95 and _letters(r) > 1]
        return sure, _not_read(scan, illegible)
    if scan.plain and (foreign := _foreign(illegible, long)):
        return _credible([r for r in readings if r not in foreign], scan.plain), _not_read(scan, foreign)
    lines = _credible(readings, scan.plain)
    text = " ".join(line.text for line in lines)
    for name, (sign, letter) in _PARTLY_KNOWN.items():
        if len(sign.findall(text)) > max(1, len(text) / 300) and letter not in alphabet:
            return (
                lines,
                f"This is {name}, and the model lacks some of its letters. To read it in full, {_REMEDY}",
            )
    return lines, None


def _not_read(scan: Scan, lines: set[Reading]) -> str:
    count = "One line of print" if len(lines) == 1 else f"{len(lines)} lines of print"
    top, *_, bottom = sorted(round(100 * line.strip.y / len(scan.pixels)) for line in 2 * list(lines))
    place = f"{top}%" if top == bottom else f"{top}% to {bottom}%"
    return (
        f"{count} could not be read, {place} of the way down. If the print is unclear, scan it again; "
        f"if it is in a script that this model does not know, {_REMEDY}"
    )


def _foreign(illegible: set[Reading], long: list[Reading]) -> set[Reading]:
    """Lines of a few words in the type of a page that reads well. Smudges are shorter, fine print lower."""
    if not illegible or median(reading.confidence for reading in long) < 0.95:
        return set()
    usual = median(reading.strip.height for reading in long)
    return {r for r in illegible if r.strip.height > 0.8 * usual and r.strip.length > 8 * r.strip.height}


def _is_illegible(scan: Scan, reading: Reading) -> bool:
    """An unknown script gives either doubtful letters, or far fewer than there is ink for."""
    if reading.confidence >= 0.8 and reading.crowding > 0.25:
        return False
    # A line has about two letters for each of its heights that is inked.
    lettered = measured_type(scan, reading.strip).lettered / reading.strip.height
    return lettered >= 3 and (reading.confidence < 0.8 or _letters(reading) < 0.8 * lettered)


def _is_much(illegible: set[Reading], long: list[Reading], plain: bool) -> bool:
    """A signature or a smudge fails no page, and a foreign sign fails no photograph."""
    lost, whole = (sum(r.strip.length / r.strip.height for r in some) for some in (illegible, long))
    if plain:
        return (len(illegible) >= 3 and lost >= 50) or (lost >= 10 and lost > 0.3 * whole)
    return len(illegible) >= 5 and lost >= 50 and lost > 0.3 * whole


def _credible(readings: list[Reading], plain: bool) -> list[Reading]:
    """Specks, foliage and windows look like a letter or two. The less else there is, the more they need."""
    words = [reading for reading in readings if reading.confidence >= 0.9 and _letters(reading) >= 3]
    if len(words) < (1 if plain else 8):
        return [reading for reading in readings if _stands_alone(reading)]
    usual = median(reading.strip.height for reading in words)
    return [
        reading
        for reading in readings
        if reading.confidence >= 0.7
        and (len(reading.text) > 1 or (reading.confidence >= 0.75 and reading.strip.height > usual / 2))
    ]


def _stands_alone(reading: Reading) -> bool:
    characters = sum(map(str.isalnum, reading.text))
    return characters >= 2 and reading.confidence >= (0.85 if characters > 2 else 0.97)


def _letters(reading: Reading) -> int:
    """A character of Chinese or Japanese counts twice."""
    return sum(1 + is_wide(character) for character in reading.text if character.isalnum())
