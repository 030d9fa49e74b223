"""Turns channels into the tracks to transcribe, so that no voice cancels, drowns or is heard twice."""

import numpy as np

from tidemill.media.audio.source import RATE, Samples

_BLOCK = RATE // 2
# Microphones in one room hear a voice within this many samples of each other.
_LAG = RATE // 50
_LOUDNESS_FRAME = RATE // 20


def tracks(channels: Samples) -> list[Samples]:
    """Both channels if each has sound of its own, as the two sides of a call do; else their mix."""
    channels = _centred(channels)
    if len(channels) == 1:
        return [channels[0]]
    left, right = channels
    if _independent(channels):
        return [left, right]
    opposed = np.einsum("i,i", left, right) < 0
    return [(left - right if opposed else left + right) / 2]


def downmixed(block: Samples) -> Samples:
    """Many channels, a column each, as one: their mean, or the loudest where they would cancel."""
    total, powers = block.sum(1, keepdims=True), np.square(block).sum(0)
    if np.square(total).sum() < powers.max() / 4:
        return block[:, [powers.argmax()]]
    return np.asarray(total / block.shape[1], np.float32)


def _centred(channels: Samples) -> Samples:
    """A recorder's constant offset would pass for loudness, and faint speech on it would not be raised."""
    if not channels.size:
        return channels
    offsets = channels.mean(1, keepdims=True)
    # Sound with none to speak of stays as it is, so that its silence is still zero.
    offsets[np.abs(offsets) < channels.std(1, keepdims=True) / 4] = 0
    return channels - offsets if offsets.any() else channels


def _independent(channels: Samples) -> bool:
    """Neither their loudness nor, at any small delay, their waves move together."""
    if channels.shape[1] < 2 * _BLOCK:
        return False
    power = _framed(channels, _LOUDNESS_FRAME).var(2)
    loudness = np.log(power + power.max() * 1e-5 + 1e-20)
    if loudness.std(1).min() < 1e-3 or np.corrcoef(loudness)[0, 1] > 0.6:
        return False
    blocks = _framed(channels, _BLOCK)
    energy = blocks.var(2).astype(np.float64) * _BLOCK
    loud = energy.sum(0) >= np.median(energy.sum(0))
    left, right = np.fft.rfft(blocks[:, loud])
    peaks = np.abs(np.roll(np.fft.irfft(left * right.conj()), _LAG, 1)[:, : 2 * _LAG]).max(1)
    return bool(np.median(peaks / (np.sqrt(energy[:, loud].prod(0)) + 1e-12)) < 0.35)


def _framed(channels: Samples, size: int) -> Samples:
    return channels[:, : channels.shape[1] // size * size].reshape(len(channels), -1, size)
