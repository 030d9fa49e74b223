"""The log-mel spectrogram that Whisper reads."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tidemill.media.audio.source import RATE

FFT = 400
HOP = 160
WINDOW_SAMPLES = 30 * RATE
# The encoder has one position for each two frames.
POSITION_SAMPLES = 2 * HOP
POSITIONS = WINDOW_SAMPLES // POSITION_SAMPLES

Floats = NDArray[np.float32]

_HANN = np.hanning(FFT + 1)[:-1].astype(np.float32)


@functools.cache
def mel_filters(bands: int) -> Floats:
    """Triangles of equal area on Slaney's scale, which is linear below 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(FFT, 1 / RATE)
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clip(0)
    return np.asarray(triangles * 2 / (high - low), np.float32)


def log_mel(samples: NDArray[np.int16], bands: int, frames: int) -> Floats:
    """The first `frames` columns for `samples` followed by silence."""
    wave = np.zeros(frames * HOP, np.float32)
    wave[: len(samples)] = samples / np.float32(2**15)
    pieces = sliding_window_view(np.pad(wave, FFT // 2, "reflect"), FFT)[::HOP][:frames]
    power = np.square(np.abs(np.fft.rfft(pieces * _HANN))).T.copy()
    # Band by band, since the filters are nearly all zeros and a matrix product would wake BLAS's threads.
    mel = np.stack([(power[row > 0] * row[row > 0, None]).sum(0) for row in mel_filters(bands)])
    logs = np.log10(np.maximum(mel, 1e-10))
    return np.asarray((np.maximum(logs, logs.max() - 8) + 4) / 4, np.float32)
