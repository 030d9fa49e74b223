"""Runs Whisper over windows of speech, checks what it says, and tries again where it looped or skipped."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from tidemill.media.audio.windows import Window
from tidemill.models.whisper.base import MOST_TOKENS, TIMESTAMP_SECONDS, Decoded, Vocabulary, Whisper

# A window has a language of its own only if the model is this sure of it, on this much speech.
_SURE_LANGUAGE = 0.8
_SURE_SECONDS = 3
# Whisper's authors take these two together for silence, and this compression for a loop.
_NO_SPEECH, _LOW_LOG_PROBABILITY = 0.6, -1.0
_LOOP_COMPRESSION = 2.4
# Nobody speaks faster.
_MOST_CHARACTERS_A_SECOND = 30
_SHORTEST_HALVED_SECONDS = 6
_NO_REPEAT = 4
# After a loop come the exact encoder, then each half alone, then a ban on repeating.
_HALVES_ATTEMPT, _LAST_ATTEMPT = 2, 3
_TIMESTAMP_SLACK = 0.5
# Speech that no phrase covers is read again if there is this much, or the second if Whisper said that
# more would follow.
_SKIPPED_SECONDS, _ANNOUNCED_SECONDS = 1.0, 0.3


class Phrase(NamedTuple):
    start: float
    end: float
    text: str
    confidence: float


@dataclass
class Transcript:
    phrases: list[Phrase] = field(default_factory=list)
    # Seconds of speech in each language.
    languages: Counter[str] = field(default_factory=Counter)
    # Speech that the model could not turn into text.
    failed: list[tuple[float, float]] = field(default_factory=list)


class _Try(NamedTuple):
    transcript: Transcript
    window: Window
    language: str
    # Counts the times that this sound has made the model loop.
    attempt: int = 0


def transcribe(
    model: Whisper, recordings: Sequence[Sequence[Window]], language: str | None
) -> list[Transcript]:
    """One transcript for each recording, which takes no language or text from the others."""
    transcripts = [Transcript() for _ in recordings]
    encoded = model.encode([window.samples for windows in recordings for window in windows], exact=False)
    language = language if model.vocabulary.multilingual else "en"
    guesses = iter([{language: 1.0}] * len(encoded) if language else model.languages(encoded))
    tries = [
        _Try(transcript, window, spoken)
        for transcript, windows in zip(transcripts, recordings, strict=True)
        for window, spoken in zip(windows, _languages(windows, [next(guesses) for _ in windows]), strict=True)
    ]
    waiting = _run(model, tries, encoded)
    del encoded
    # Each try leaves only shorter windows or later attempts, so this ends.
    while waiting:
        attempt = min(each.attempt for each in waiting)
        tries = [each for each in waiting if each.attempt == attempt]
        waiting = [each for each in waiting if each.attempt != attempt]
        waiting += _run(
            model, tries, model.encode([each.window.samples for each in tries], exact=attempt > 0)
        )
    for transcript in transcripts:
        transcript.phrases.sort()
    return transcripts


def _languages(windows: Sequence[Window], guesses: Sequence[dict[str, float]]) -> list[str]:
    """A short or unclear window takes the language of its recording."""
    votes: dict[str, float] = defaultdict(float)
    for window, guess in zip(windows, guesses, strict=True):
        for code, probability in guess.items():
            votes[code] += probability * window.seconds
    chosen = []
    for window, guess in zip(windows, guesses, strict=True):
        sure = max(guess.values()) >= _SURE_LANGUAGE and window.voiced_seconds(0, 30) >= _SURE_SECONDS
        tally = guess if sure else votes
        chosen.append(max(tally, key=tally.__getitem__))
    return chosen


def _run(model: Whisper, tries: Sequence[_Try], encoded: Sequence[Any]) -> list[_Try]:
    """Decode tries of one attempt. Returns those that must follow."""
    no_repeat = _NO_REPEAT if tries and tries[0].attempt == _LAST_ATTEMPT else 0
    results = model.decode(encoded, [each.language for each in tries], no_repeat=no_repeat)
    pairs = zip(tries, results, strict=True)
    return [following for each, decoded in pairs for following in _accept(each, decoded, model.vocabulary)]


def _accept(tried: _Try, decoded: Decoded, vocabulary: Vocabulary) -> list[_Try]:
    """Add what can be trusted to the transcript. Returns the tries that the rest needs."""
    transcript, window, language, attempt = tried
    if decoded.no_speech_probability > _NO_SPEECH and decoded.mean_log_probability < _LOW_LOG_PROBABILITY:
        return []
    phrases = _phrases(decoded, vocabulary, window.seconds)
    cut_short = len(decoded.tokens) >= MOST_TOKENS
    if _loops(phrases, window, cut_short) or (cut_short and len(phrases) < 2):
        if attempt == _LAST_ATTEMPT:
            transcript.failed.append((window.start, window.start + window.seconds))
            return []
        halve = attempt + 1 == _HALVES_ATTEMPT and window.seconds >= _SHORTEST_HALVED_SECONDS
        pieces = window.halves() if halve else [window]
        return [tried._replace(window=piece, attempt=attempt + 1) for piece in pieces]
    kept = [
        phrase._replace(end=min(phrase.end, window.seconds))
        for phrase in (phrases[:-1] if cut_short else phrases)
        if phrase.start < window.seconds
        and not window.is_voiceless(phrase.start - _TIMESTAMP_SLACK, phrase.end + _TIMESTAMP_SLACK)
    ]
    for phrase in kept:
        transcript.phrases.append(
            phrase._replace(start=window.start + phrase.start, end=window.start + phrase.end)
        )
        transcript.languages[language] += math.ceil(phrase.end - phrase.start)
    announced = cut_short or min(decoded.tokens[-2:], default=0) >= vocabulary.first_timestamp
    return [tried._replace(window=gap) for gap in _skipped(kept, window, announced)]


def _phrases(decoded: Decoded, vocabulary: Vocabulary, seconds: float) -> list[Phrase]:
    """The texts between timestamps. Text after the last one runs to the end of the window."""
    tokens, first = decoded.tokens, vocabulary.first_timestamp
    stamps = [(at, (token - first) * TIMESTAMP_SECONDS) for at, token in enumerate(tokens) if token >= first]
    confidence = math.exp(decoded.mean_log_probability)
    return [
        Phrase(start, max(start, end), text, confidence)
        for (opens, start), (closes, end) in pairwise([(0, 0.0), *stamps, (len(tokens), seconds)])
        if any(map(str.isalnum, text := vocabulary.text(tokens[opens:closes]).strip()))
    ]


def _loops(phrases: Sequence[Phrase], window: Window, cut_short: bool) -> bool:
    """People repeat themselves too, so a loop is repetition that the sound has no room for."""
    text = " ".join(phrase.text for phrase in phrases)
    if len(text.encode()) <= _LOOP_COMPRESSION * len(zlib.compress(text.encode())):
        return False
    overruns = phrases[-1].start >= window.seconds
    return cut_short or overruns or len(text) > _MOST_CHARACTERS_A_SECOND * window.seconds


def _skipped(phrases: Sequence[Phrase], window: Window, announced: bool) -> list[Window]:
    """The stretches of speech before, between and after the phrases."""
    if not phrases:
        return []
    gaps = [(0.0, phrases[0].start, _SKIPPED_SECONDS)]
    gaps += [(earlier.end, later.start, _SKIPPED_SECONDS) for earlier, later in pairwise(phrases)]
    gaps.append((phrases[-1].end, window.seconds, _ANNOUNCED_SECONDS if announced else _SKIPPED_SECONDS))
    found = [
        window.between(start, end) for start, end, least in gaps if window.voiced_seconds(start, end) >= least
    ]
    return [gap for gap in found if gap.seconds < window.seconds - _TIMESTAMP_SLACK]
