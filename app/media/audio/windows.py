"""Cuts sound at its pauses into the windows that a speech model reads. Windows never overlap."""

from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.media.audio.reader import Sound, read_sound
from tidemill.media.audio.source import RATE, Samples

FRAME = 512
FRAME_SECONDS = FRAME / RATE

# Speech goes on while its probability is above the first, if it once reaches the second.
_MAY_BE_VOICE, _IS_VOICE = 0.15, 0.35
_MARGIN_SECONDS = 0.8
_SKIPPED_SECONDS = 2.5
# Long windows give the model context, without which it errs more.
_PIECE_SECONDS = (22, 29.9)
_SHORTEST_REST_SECONDS = 4
_PAUSE_FRAMES = 13
# Two parts meet at the quietest point this soon after their planned boundary.
_SEAM_SECONDS = 10


class Window(msgspec.Struct):
    # Seconds from the start of the part.
    start: float
    # int16, at `RATE`.
    samples: np.ndarray
    # For each `FRAME`, the probability of speech.
    voice: np.ndarray

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE

    def voiced_seconds(self, start: float, end: float) -> float:
        return float((self._voice(start, end) >= _IS_VOICE).sum()) * FRAME_SECONDS

    def is_voiceless(self, start: float, end: float) -> bool:
        return not (self._voice(start, end) >= _MAY_BE_VOICE).any()

    def _voice(self, start: float, end: float) -> Samples:
        return self.voice[max(0, _frames(start)) : max(0, _frames(end))]

    def between(self, start: float, end: float) -> Self:
        first, last = _frames(start), _frames(end)
        samples = self.samples[first * FRAME : last * FRAME]
        return type(self)(self.start + first * FRAME_SECONDS, samples, self.voice[first:last])

    def halves(self) -> list[Self]:
        third = len(self.voice) // 3
        cut = third + int(_busyness(self.samples[None], self.voice)[third : 2 * third + 1].argmin())
        return [self.between(0, cut * FRAME_SECONDS), self.between(cut * FRAME_SECONDS, self.seconds + 1)]


class Speech(msgspec.Struct):
    """All that is to be transcribed of one part."""

    # For each sound track that has speech.
    tracks: list[list[Window]]
    unread: str | None = None


def read_part(path: Path, shape: MediaInfo, part: Part, track: int = 0) -> tuple[float, Sound]:
    """The part's sound with each boundary moved on to a pause, and how far its start has moved.

    Neighbours find the same pause, because each decodes the seam from the same starting point.
    """
    channels, unread = read_sound(path, shape, part.start or 0, part.end, track)
    skipped = _seam(channels) if part.start else 0
    if part.start is not None and part.end is not None:
        following = read_sound(path, shape, part.end, part.end + _SEAM_SECONDS, track).channels
        if added := _seam(following):
            length = round((part.end - part.start) * RATE)
            joined = np.zeros((max(len(channels), len(following)), length + added), np.float32)
            joined[:, : channels.shape[1]] = channels
            joined[:, length:] = following[:, :added]
            channels = joined
    return skipped / RATE, Sound(channels[:, skipped:], unread)


def windows(track: Samples, voice: Samples, offset: float) -> list[Window]:
    """The speech in `track`, which begins at `offset` seconds."""
    found = []
    for first, last in _speech(voice):
        samples = track[first * FRAME : last * FRAME]
        cuts = _cuts(samples, voice[first:last])
        for start, end in zip([first, *(first + cuts)], [*(first + cuts), last], strict=True):
            if (piece := track[start * FRAME : end * FRAME]).any():
                found.append(
                    Window(float(offset + start * FRAME_SECONDS), _levelled(piece), voice[start:end])
                )
    return found


def _frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


def _speech(voice: Samples) -> list[tuple[int, int]]:
    """Ranges of frames that hold all the speech, with a margin. Only long gaps lie between them."""
    margin, skipped = _frames(_MARGIN_SECONDS), _frames(_SKIPPED_SECONDS)
    edges = np.flatnonzero(np.diff(voice >= _MAY_BE_VOICE, prepend=False, append=False))
    ranges: list[tuple[int, int]] = []
    for first, last in edges.reshape(-1, 2).tolist():
        if voice[first:last].max() >= _IS_VOICE:
            start = ranges.pop()[0] if ranges and first - margin < ranges[-1][1] + skipped else first - margin
            ranges.append((max(0, start), min(len(voice), last + margin)))
    return ranges


def _cuts(samples: Samples, voice: Samples) -> NDArray[np.int64]:
    cuts = [0]
    shortest, longest = map(_frames, _PIECE_SECONDS)
    if len(voice) > longest:
        busyness = _busyness(samples[None], voice)
        while len(voice) - cuts[-1] > longest:
            first = cuts[-1] + shortest
            last = min(cuts[-1] + longest, len(voice) - _frames(_SHORTEST_REST_SECONDS))
            cuts.append(first + int(busyness[first:last].argmin()))
    return np.array(cuts[1:], np.int64)


def _seam(channels: Samples) -> int:
    """The sample, near the start, at which one part hands over to the next."""
    # The last second is left out, since it depends on where decoding stopped.
    head = channels[:, : (_SEAM_SECONDS - 1) * RATE]
    return int(_busyness(head).argmin()) * FRAME if head.shape[1] >= RATE else 0


def _busyness(channels: NDArray[np.float32 | np.int16], voice: Samples | None = None) -> Samples:
    """For each frame, how bad a place it is for a cut: lowest in the middle of a long, quiet pause."""
    count = -(-channels.shape[1] // FRAME)
    padded = np.pad(channels.astype(np.float32), ((0, 0), (0, count * FRAME - channels.shape[1])))
    level = np.sqrt(padded.reshape(len(channels), count, FRAME).var(2).max(0))
    score = level / (level.mean() + 1e-12) + (0 if voice is None else voice[:count])
    weights = np.hanning(_PAUSE_FRAMES + 2)[1:-1]
    # What lies beyond the ends is unknown, so it counts as busy.
    score = np.pad(score, _PAUSE_FRAMES // 2, constant_values=1)
    return np.asarray(np.convolve(score, weights, "valid"), np.float32)


def _levelled(samples: Samples) -> NDArray[np.int16]:
    """Whisper's hearing depends on the level, so faint sound is raised. Ordinary sound is left as it is."""
    peak = float(np.abs(samples).max())
    gain = max(peak, 0.1) / max(peak, 1e-9)
    return np.asarray(np.rint(samples * np.float32(gain * 2**15)).clip(-(2**15), 2**15 - 1), np.int16)
