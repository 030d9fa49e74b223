"""Has Tesseract read again the lines that PP-OCR has no letters for."""

import math
from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher
from statistics import fmean
from typing import NamedTuple

from tidemill.media.images.scans import Pixels, Scan
from tidemill.models.ocr import tesseract
from tidemill.models.ocr.legibility import unread_lines
from tidemill.models.ocr.recogniser import Reading
from tidemill.models.ocr.scripts import SCRIPTS, Language, Script, misspelt_language, package_for_neighbour

# Lines, and the length of each in its heights.
_SAMPLE, _SAMPLE_LENGTH = 3, 22
# No other script is tried after one that reads this well.
_CLEAR_MARGIN = 0.12
# One line may read this much worse than the sample must. Below that, it may be in yet another script.
_LINE_SLACK = 0.08
_LEAST_TO_RESPELL = 0.5
# Tesseract's Romanian has the cedilla of old fonts in place of the comma.
_COMMAS = str.maketrans("şţŞŢ", "șțȘȚ")


class _Trial(NamedTuple):
    # Of Tesseract's confidence, over the least that the script needs.
    margin: float
    script: Script
    model: str
    # In quarters.
    turn: int


class Reread(NamedTuple):
    readings: list[Reading]
    # Those that are still illegible.
    lost: list[Reading]
    angle: float
    # Set if letters are known to be wrong: why, and what to install.
    lacks: str | None = None


def reread(scan: Scan, readings: list[Reading], angle: float, alphabet: Collection[str]) -> Reread:
    """A page that PP-OCR has read well starts no process."""
    language = misspelt_language(" ".join(one.text for one in readings if one.confidence > 0.7), alphabet)
    lost = unread_lines(scan, readings)
    models = untried = tesseract.installed_models() if language or lost else {}
    while lost and (found := _in_other_script(scan.pixels, readings, lost, angle, untried)):
        readings, angle, script = found
        untried = {name: path for name, path in untried.items() if name not in script.models(models)}
        lost = unread_lines(scan, readings)
        rest = " ".join(one.text for one in readings if one.confidence > 0.7 and not one.model)
        language = misspelt_language(rest, alphabet)
        model = next((one.model for one in readings if script.letters_in(one.text)), "")
        if package := package_for_neighbour(" ".join(one.text for one in readings), model):
            return Reread(readings, lost, angle, _lacking(f"a language in the {script.name} script", package))
    if not language:
        return Reread(readings, lost, angle)
    if name := next((name for name in language.models if name in models), None):
        english = models.get("eng") if name == "ell" else None
        left = [one for one in readings if not one.model]
        again = tesseract.read(scan.pixels, [one.strip for one in left], models[name], english)
        readings = [one for one in readings if one.model]
        readings += [_respelt(old, new, language) for old, new in zip(left, again, strict=True)]
        return Reread(readings, unread_lines(scan, readings), angle)
    # What is made of an unknown script may look like anything.
    is_garbage = 2 * len(lost) > len(readings) and language.name != "Greek"
    package = next(filter(str.islower, language.models))
    return Reread(readings, lost, angle, None if is_garbage else _lacking(language.name, package))


def _lacking(language: str, package: str) -> str:
    return (
        f"This is {language}, and some of its letters were misread. Install Tesseract's model for it "
        f"(on Debian, tesseract-ocr and tesseract-ocr-{package}) and ingest the file again."
    )


def _in_other_script(
    pixels: Pixels, readings: list[Reading], lost: Sequence[Reading], angle: float, models: Mapping[str, str]
) -> tuple[list[Reading], float, Script] | None:
    """The readings and the page's angle, if one of the models can read the longest of the `lost` lines."""
    longest = sorted(lost, key=lambda reading: -reading.strip.length / reading.strip.height)[:_SAMPLE]
    sample = [reading.strip.facing(angle) for reading in longest]
    sample = [one._replace(length=min(one.length, _SAMPLE_LENGTH * one.height)) for one in sample]
    # Unless most of the page has been read, nothing has shown which way up it is.
    legible = sum(1 for one in readings if one.model or (one.confidence > 0.95 and one.crowding > 0.25))
    turns = (0, 2) if 2 * len(lost) > legible else (0,)

    def trial(script: Script, name: str, turns: Sequence[int]) -> _Trial:
        read = tesseract.glance(pixels, [one.turned(turn) for turn in turns for one in sample], models[name])
        halves = zip(turns, (read[: len(sample)], read[len(sample) :]), strict=False)
        # The model of a whole script reads English words too.
        credit = 0.02 * (name == script.name) - script.least_confidence
        return max(_Trial(_score(half, script) + credit, script, name, turn) for turn, half in halves)

    trials = []
    for script in SCRIPTS:
        if names := script.models(models):
            trials.append(trial(script, names[0], turns))
            if trials[-1].margin > _CLEAR_MARGIN:
                break
    best = max(trials, default=None)
    if best and best.margin > -_CLEAR_MARGIN:
        best = max([best, *(trial(best.script, one, [best.turn]) for one in best.script.models(models)[1:])])
    if not best or best.margin < 0:
        return None
    angle += best.turn * math.pi / 2
    # Every line, since PP-OCR is sure of a short word that looks like a Latin one.
    strips = [reading.strip.facing(angle) for reading in readings]
    english = None if best.model == best.script.name else models.get("eng")
    pairs = zip(readings, tesseract.read(pixels, strips, models[best.model], english), strict=True)
    chosen = [new if _is_better(new, old, old in lost, best.script) else old for old, new in pairs]
    return chosen, angle, best.script


def _score(sample: Sequence[Reading], script: Script) -> float:
    """A script's model reads English too, and a smudged line of that is no sign of the script."""
    own = sorted(one.confidence for one in sample if 3 * script.letters_in(one.text) > len(one.text))
    return fmean(own[-2:]) if own else 0


def _is_better(new: Reading, old: Reading, was_lost: bool, script: Script) -> bool:
    if not script.letters_in(new.text) or new.confidence < script.least_confidence - _LINE_SLACK:
        return False
    if old.model:
        return new.confidence > old.confidence
    has_more = len(new.text) > 1.3 * len(old.text) + 1
    return was_lost or has_more or old.confidence < 0.93 or new.confidence > 0.85


def _respelt(old: Reading, new: Reading, language: Language) -> Reading:
    """PP-OCR is the better at figures and plain letters, so only words that gain a marked letter change."""
    if new.confidence < _LEAST_TO_RESPELL:
        return old
    theirs, ours = new.text.split(), old.text.split()
    words: list[tuple[str, tuple[float, float]]] = []
    for _, start, end, their_start, their_end in SequenceMatcher(None, ours, theirs, False).get_opcodes():
        own = list(zip(ours[start:end], old.words[start:end], strict=True))
        other = list(zip(theirs[their_start:their_end], new.words[their_start:their_end], strict=True))
        pairs = (
            [([a], [b]) for a, b in zip(own, other, strict=True)]
            if len(own) == len(other)
            else [(own, other)]
        )
        for first, second in pairs:
            had, has = _marked(first), _marked(second)
            words += second if has != had and len(has) >= len(had) else first
    text, extents = " ".join(word for word, _ in words), tuple(extent for _, extent in words)
    text = text.translate(_COMMAS) if language.name == "Romanian" else text
    return old if text == old.text else new._replace(text=text, words=extents)


def _marked(words: Sequence[tuple[str, tuple[float, float]]]) -> str:
    letters = (letter for word, _ in words for letter in word if letter.isalpha() and not letter.isascii())
    return "".join(letters).translate(_COMMAS)
