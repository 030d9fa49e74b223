"""Whether two recordings are one, in whatever codec."""

from collections import Counter

import numpy as np

from tidemill.datatypes.results import File
from tidemill.media.audio.reader import read_sound
from tidemill.media.audio.source import RATE
from tidemill.reuse.pairs import Tokens

# From the middle, since many recordings open and close alike.
_SECONDS = 40
_FRAME, _HOP = 4096, 320
_BITS = 26
_BAND_EDGES = np.geomspace(250, 3400, _BITS + 2) * _FRAME // RATE
_FEWEST_MOMENTS = 25
# Unrelated sounds differ in half.
_MOST_DIFFERING_BITS = 0.25


def moments_of(file: File) -> Tokens:
    """For each moment, a bit for how the energy moves between each pair of bands. Zero stands for silence."""
    start = max(0, ((file.shape.seconds or 0) - _SECONDS) / 2)
    samples = read_sound(file.path, file.shape, start, start + _SECONDS).channels.mean(0)
    if len(samples) < _FRAME + 2 * _HOP:
        return np.zeros(0, np.uint32)
    frames = np.lib.stride_tricks.sliding_window_view(samples, _FRAME)[::_HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME).astype(np.float32))) ** 2
    bands = np.add.reduceat(power, _BAND_EDGES.astype(int), axis=1)[:, :-1]
    slopes = np.diff(bands, axis=1)
    bits = (slopes[2:] > slopes[:-2]) @ (1 << np.arange(_BITS))
    energy = bands.sum(1)[2:]
    return np.where(energy > energy.mean() / 1000, bits, 0).astype(np.uint32)


def sound_alike(one: Tokens, other: Tokens) -> bool:
    places = {token: at for at, token in enumerate(other.tolist()) if token}
    shifts = Counter(places[token] - at for at, token in enumerate(one.tolist()) if token in places)
    if not shifts:
        return False
    [(shift, _)] = shifts.most_common(1)
    here, there = one[max(-shift, 0) :], other[max(shift, 0) :]
    here, there = here[: len(there)], there[: len(here)]
    heard = (here != 0) & (there != 0)
    if heard.sum() < max(_FEWEST_MOMENTS, max(np.count_nonzero(one), np.count_nonzero(other)) / 2):
        return False
    return bool(np.bitwise_count(here ^ there)[heard].mean() < _MOST_DIFFERING_BITS * _BITS)
