"""Text for a recording that is still growing. It is a preview: the stored transcript is made as any other."""

import functools
import threading
from typing import Literal, NamedTuple

import numpy as np
import soxr

from tidemill.datatypes.model_ref import ModelRef
from tidemill.media.audio.source import RATE, Samples
from tidemill.media.audio.windows import FRAME, FRAME_SECONDS, windows
from tidemill.models.runtime.devices import Device
from tidemill.models.whisper.base import Whisper
from tidemill.models.whisper.loader import load_whisper
from tidemill.models.whisper.transcription import Transcript, transcribe
from tidemill.models.whisper.voice_activity import voice_probabilities
from tidemill.sources.recordings import Recording

# So much new sound is worth another look.
_STEP_SECONDS = 0.5
_IS_VOICE = 0.35
_PAUSE_FRAMES = round(0.45 / FRAME_SECONDS)
_LEAD_SECONDS = 0.5
# Speech with no pause is settled at this length, so that reading it again stays quick.
_LONGEST_OPEN_SECONDS = 10
# One pass reads no more. What a slow model has left beyond it is skipped.
_MOST_SECONDS = 25
# Less speech than this takes the language of what came before it.
_SURE_SECONDS = 4
_DEVICE = Device("cpu", 2)

_loading = threading.Lock()


class Caption(NamedTuple):
    # A `partial` stands until the next `partial` or `final`.
    type: Literal["partial", "final", "skipped"]
    start: float
    end: float
    text: str | None = None


def warm_whisper(model: ModelRef) -> Whisper:
    with _loading:
        return _loaded(model)


@functools.lru_cache(2)
def _loaded(model: ModelRef) -> Whisper:
    whisper = load_whisper(model, _DEVICE)
    # The first call of each network is the slow one.
    voice_probabilities(np.ones(RATE, np.float32))
    whisper.languages(whisper.encode([np.zeros(RATE, np.int16)], exact=False))
    return whisper


class Captioner:
    """It holds no sound, and each pass reads up to the present, so neither memory nor delay builds up."""

    def __init__(self, recording: Recording, model: Whisper, language: str | None) -> None:
        self._recording, self._model = recording, model
        self._language, self._last_language = language, language
        self._settled = self._heard = 0.0
        self._has_partial = False

    @property
    def is_due(self) -> bool:
        return self._recording.seconds - self._heard >= _STEP_SECONDS

    def advance(self, *, is_last: bool = False) -> list[Caption]:
        now = self._heard = self._recording.seconds
        captions = []
        if now - self._settled > _MOST_SECONDS:
            captions.append(Caption("skipped", self._settled, now - _LONGEST_OPEN_SECONDS))
            self._settled = captions[0].end
        start, track = self._settled, self._track(self._settled, now)
        voice = voice_probabilities(track)
        cut = len(voice) if is_last else _cut(voice)
        is_final = cut is not None or not (voice >= _IS_VOICE).any()
        if cut is not None:
            track, voice = track[: cut * FRAME], voice[:cut]
            self._settled = min(now, start + cut * FRAME_SECONDS)
        elif is_final:
            self._settled = max(start, now - _LEAD_SECONDS)
        text = " ".join(phrase.text for phrase in self._transcript(track, voice).phrases)
        if text or (is_final and self._has_partial):
            captions.append(
                Caption("final" if is_final else "partial", start, start + len(track) / RATE, text)
            )
            self._has_partial = not is_final
        return captions

    def _track(self, start: float, end: float) -> Samples:
        track = (np.frombuffer(self._recording.read(start, end), "<i2") / 2**15).astype(np.float32)
        rate = self._recording.label.rate
        return track if rate == RATE else np.asarray(soxr.resample(track, rate, RATE), np.float32)

    def _transcript(self, track: Samples, voice: Samples) -> Transcript:
        if not (speech := windows(track, voice, 0)):
            return Transcript()
        is_sure = (voice >= _IS_VOICE).sum() * FRAME_SECONDS >= _SURE_SECONDS
        [transcript] = transcribe(self._model, [speech], self._language if is_sure else self._last_language)
        if is_sure and transcript.languages:
            self._last_language = transcript.languages.most_common(1)[0][0]
        return transcript


def _cut(voice: Samples) -> int | None:
    """The frame up to which text can be settled: in the last pause or, in a long run, the faintest place."""
    spoken = np.flatnonzero(voice >= _IS_VOICE)
    before_pauses = spoken[np.diff(spoken, append=len(voice)) > _PAUSE_FRAMES]
    if len(before_pauses):
        return int(before_pauses[-1]) + _PAUSE_FRAMES // 2
    if not len(spoken) or len(voice) * FRAME_SECONDS < _LONGEST_OPEN_SECONDS:
        return None
    half = len(voice) // 2
    return half + int(np.convolve(voice[half:], np.ones(5), "valid").argmin()) + 2
