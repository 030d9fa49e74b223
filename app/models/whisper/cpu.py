"""Whisper on the CPU: the encoder reads a clip at a time, and the decoder a few together."""

import json
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from tokenizers import Tokenizer

from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.runtime.compiled import Network, in_own_precision
from tidemill.models.runtime.conversion import converted
from tidemill.models.runtime.devices import Device
from tidemill.models.whisper.base import Clip, Decoded, Vocabulary
from tidemill.models.whisper.decoder import Decoder, Encoded
from tidemill.models.whisper.features import POSITION_SAMPLES, POSITIONS, log_mel

T = TypeVar("T")

# A clip keeps every position up to this far past its end, and on to the next of these few lengths.
_MARGIN_POSITIONS = 75
_KEPT_POSITIONS = (250, 376, 500, 750, 1000, 1124, 1250, 1376)
# At most these stand for all the rest of the 30 s, each for a run of at least the second.
_SILENT_POSITIONS, _SHORTEST_RUN = 250, 3
# The decoder hears two neighbours as one if they are closer than this.
_ALIKE = 0.15
# Clips are decoded together to share the reading of the weights, up to this many positions x width.
_BATCH_CELLS = 6_000_000


class CpuWhisper:
    def __init__(self, model: ModelRef, device: Device) -> None:
        folder = converted(model, "tidemill.models.whisper.conversion:convert", version=3)
        config = json.loads((folder / "config.json").read_bytes())
        self._bands: int = config["num_mel_bins"]
        self._batch_positions: int = _BATCH_CELLS // config["d_model"]
        self._device = device
        self.vocabulary = Vocabulary(Tokenizer.from_file(str(folder / "tokenizer.json")))
        self._encoder = Network(in_own_precision(folder / "encoder.xml", outputs=(0, 1)), device)
        self._decoder = Decoder(folder, device, self.vocabulary)

    def encode(self, clips: Sequence[Clip], *, exact: bool) -> list[Encoded]:
        return self._device.map(lambda clip: self._encode(clip, exact), clips)

    def languages(self, encoded: Sequence[Encoded]) -> list[dict[str, float]]:
        return self._in_batches(lambda batch: self._decoder.languages([encoded[i] for i in batch]), encoded)

    def decode(
        self, encoded: Sequence[Encoded], languages: Sequence[str], *, no_repeat: int
    ) -> list[Decoded]:
        def generate(batch: list[int]) -> list[Decoded]:
            prompts = [self.vocabulary.prompt(languages[index]) for index in batch]
            return self._decoder.decode([encoded[index] for index in batch], prompts, no_repeat)

        return self._in_batches(generate, encoded)

    def _encode(self, clip: Clip, exact: bool) -> Encoded:
        """Whisper was trained on 30 s, and errs if the silence after a short clip is cut off.

        But that silence is much alike throughout, so one position can stand for a run of them,
        provided that attention gives it the weight of the whole run.
        """
        needed = len(clip) // POSITION_SAMPLES + _MARGIN_POSITIONS
        kept = next((length for length in _KEPT_POSITIONS if length >= needed and not exact), POSITIONS)
        count = min(_SILENT_POSITIONS, (POSITIONS - kept) // _SHORTEST_RUN // 2 * 2)
        runs = np.linspace(kept, POSITIONS, count + 1).round().astype(np.int64)
        silent = (runs[:-1] + runs[1:]) // 2
        positions = np.r_[np.arange(kept), silent]
        # The last frame has an edge of the convolution in it; the one before is plain silence.
        frames = np.r_[np.arange(kept), np.full_like(silent, kept - 2)]
        log_weights = np.log(np.r_[np.ones(kept), np.diff(runs)]).astype(np.float32)
        mel = log_mel(clip, self._bands, 2 * kept)
        states, means, distances = self._encoder(mel[None], frames, positions, log_weights[None, None, None])
        alike = distances < (0 if exact else _ALIKE)
        apart = ~alike.repeat(2)
        pair_weights = np.logaddexp(log_weights[0::2], log_weights[1::2])
        return Encoded(np.r_[means[alike], states[apart]], np.r_[pair_weights[alike], log_weights[apart]])

    def _in_batches(self, run: Callable[[list[int]], list[T]], encoded: Sequence[Encoded]) -> list[T]:
        """Batches of like lengths and equal work, as many for each core, so that the cores end together."""
        lengths = np.array([len(each.states) for each in encoded], int)
        order, threads = np.argsort(-lengths), self._device.threads
        count = threads * -(-lengths.sum() // (self._batch_positions * threads))
        shares = (lengths[order].cumsum() - lengths[order] // 2) * count // lengths.sum()
        batches = [order[shares == share].tolist() for share in np.unique(shares)]
        answers = [answer for some in self._device.map(run, batches) for answer in some]
        return [answers[place] for place in np.argsort(order)]
