"""Whisper's greedy decoding on the CPU, of a few clips at a time on one core."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemill.models.runtime.compiled import Network, in_own_precision, own_precision_tensor
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.openvino import precision
from tidemill.models.whisper.base import MOST_TOKENS, Decoded, Vocabulary
from tidemill.models.whisper.features import Floats

# Lengths are padded to a multiple of this, since the runtime builds kernels for each that it meets.
_POSITION_STEP = 64
_SOUND_INPUTS = (2, 3)
_UNHEARD = -1e4
# The head's logits need more than 16 bits to be ranked. Its products are in 8-bit integers instead.
_HEAD_OPTIONS = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 64}


class Encoded(NamedTuple):
    # A row for each position, in the runtime's own precision, which NumPy can only copy.
    states: NDArray[Any]
    # The logarithm of how many positions each row stands for.
    log_weights: Floats


class Decoder:
    def __init__(self, folder: Path, device: Device, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        body = in_own_precision(folder / "decoder.xml", inputs=_SOUND_INPUTS)
        self._body = Network(body, device, KV_CACHE_PRECISION=precision())
        self._head = Network(folder / "head.xml", device, **_HEAD_OPTIONS)
        self._tokens = np.load(folder / "tokens.npy", mmap_mode="r")
        self._positions = np.load(folder / "positions.npy")

    def languages(self, clips: Sequence[Encoded]) -> list[dict[str, float]]:
        codes = self._vocabulary.languages
        hidden = self._step(_Batch(self._body, clips), np.full(len(clips), self._vocabulary.start))
        logits = np.einsum("cw,lw->cl", hidden, self._tokens[list(codes.values())].astype(np.float32))
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return [dict(zip(codes, (row / row.sum()).tolist(), strict=True)) for row in odds]

    def decode(self, clips: Sequence[Encoded], prompts: Sequence[list[int]], no_repeat: int) -> list[Decoded]:
        end, first = self._vocabulary.end, self._vocabulary.first_timestamp
        batch = _Batch(self._body, clips)
        opening, *_ = hidden = [self._step(batch, tokens) for tokens in np.array(prompts).T]
        # Two timestamps stand before the first token, as the rules ask.
        said = np.full((len(clips), 2 + MOST_TOKENS), end)
        said[:, :2] = first
        no_speech = self._choose(opening, said[:, :2], 0)[2]
        scores, states = np.zeros(len(clips)), hidden[-1]
        for at in range(2, 2 + MOST_TOKENS):
            tokens, log_probabilities, _ = self._choose(states, said[batch.clips, :at], no_repeat)
            said[batch.clips, at] = tokens
            scores[batch.clips] += log_probabilities
            if (tokens == end).all():
                break
            batch.keep(tokens != end)
            states = self._step(batch, said[batch.clips, at])
        rows = [row[row != end].tolist() for row in said[:, 2:]]
        return [
            Decoded(row, score / max(1, len(row)), silent)
            for row, score, silent in zip(rows, scores.tolist(), no_speech.tolist(), strict=True)
        ]

    def _step(self, batch: "_Batch", tokens: NDArray[Any]) -> Floats:
        return batch.advance(self._tokens[tokens] + self._positions[batch.length])

    def _choose(self, hidden: Floats, said: NDArray[Any], no_repeat: int) -> list[NDArray[Any]]:
        banned = np.full((len(said), 1), self._vocabulary.start)
        if no_repeat and said.shape[1] >= 2 + no_repeat:
            runs = np.lib.stride_tricks.sliding_window_view(said[:, 2:], no_repeat, axis=1)
            would_repeat = (runs[..., :-1] == runs[:, -1:, 1:]).all(-1)
            banned = np.where(would_repeat, runs[..., -1], banned)
        return self._head(hidden, banned, said[:, -1], said[:, -2], said[:, 2:].max(1, initial=0))


class _Batch:
    """The clips that are still being decoded, laid out as the graph reads them."""

    def __init__(self, body: Network, clips: Sequence[Encoded]) -> None:
        self._request = body.fresh_request()
        positions = -(-max(len(clip.states) for clip in clips) // _POSITION_STEP) * _POSITION_STEP
        by_position = np.zeros((len(clips), positions, clips[0].states.shape[1]), clips[0].states.dtype)
        log_weights = np.full((len(clips), positions, 1), _UNHEARD, np.float32)
        for row, clip in enumerate(clips):
            by_position[row, : len(clip.states)] = clip.states
            log_weights[row, : len(clip.states), 0] = clip.log_weights
        self._sound: list[NDArray[Any]] = [by_position, by_position.transpose(0, 2, 1).copy(), log_weights]
        self.clips: NDArray[Any] = np.arange(len(clips))
        self._rows: NDArray[Any] = np.arange(len(clips), dtype=np.int32)
        self.length = 0

    def advance(self, embedded: Floats) -> Floats:
        by_position, by_channel, log_weights = self._sound
        sound = own_precision_tensor(by_position), own_precision_tensor(by_channel), log_weights
        hidden: Floats = self._request.infer([embedded[:, None], self._rows, *sound], share_inputs=True)[0]
        self._rows = np.arange(len(self.clips), dtype=np.int32)
        self.length += 1
        return hidden[:, 0]

    def keep(self, going: NDArray[np.bool_]) -> None:
        """The last rows move into the gaps, so that little is copied."""
        count = int(going.sum())
        gaps, movers = np.flatnonzero(~going[:count]), count + np.flatnonzero(going[count:])
        arrays: list[NDArray[Any]] = [self.clips, self._rows, *self._sound]
        for array in arrays:
            array[gaps] = array[movers]
        self.clips, self._rows, *self._sound = (array[:count] for array in arrays)
