"""Hears where people speak, with Silero VAD. It is small enough to run while inputs are prepared."""

import functools
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tidemill.media.audio.source import Samples
from tidemill.media.audio.windows import FRAME
from tidemill.models.runtime.compiled import Network
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.openvino import openvino

_CONTEXT = 64
# One fixed shape compiles once. The state carries over from call to call.
_FRAMES_A_CALL = 64
# The model is deaf to faint speech, so each frame is raised by the loudest sample this many frames around.
_LEVEL_REACH = 48
_MOST_GAIN = 500


def voice_probabilities(track: Samples) -> Samples:
    """For each `FRAME` samples, the probability that they hold speech."""
    count = -(-len(track) // FRAME)
    if not track.any():
        return np.zeros(count, np.float32)
    padded = np.pad(track, (_CONTEXT, -len(track) % (FRAME * _FRAMES_A_CALL)))
    frames = sliding_window_view(padded, _CONTEXT + FRAME)[::FRAME]
    peaks = np.pad(np.abs(frames).max(1), _LEVEL_REACH)
    gains = 0.5 / sliding_window_view(peaks, 2 * _LEVEL_REACH + 1).max(1).clip(0.5 / _MOST_GAIN)
    state = [np.zeros((1, 1, 128), np.float32)] * 2
    found = []
    for first in range(0, len(frames), _FRAMES_A_CALL):
        block = slice(first, first + _FRAMES_A_CALL)
        probabilities, *state = _network()(frames[block] * gains[block, None], *state)
        found.append(probabilities.ravel())
    return np.concatenate(found)[:count]


@functools.cache
def _network() -> Network:
    # Found by path, because importing the package imports torch.
    path = Path(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")))
    frontend = openvino().frontend.FrontEndManager().load_by_framework("onnx")
    model = frontend.convert(frontend.load(str(path)))
    model.reshape({"input": [_FRAMES_A_CALL, _CONTEXT + FRAME]})
    return Network(model, Device(), INFERENCE_PRECISION_HINT="f32")
