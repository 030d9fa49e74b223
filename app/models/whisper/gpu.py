"""Whisper on a GPU: torch in half precision, with batches as large as the device's memory allows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoTokenizer, NoRepeatNGramLogitsProcessor, WhisperForConditionalGeneration

from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.hub import fetch
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.networks import overflow
from tidemill.models.runtime.torch_device import rounded_rows, torch_device
from tidemill.models.runtime.torch_replay import Replayer
from tidemill.models.whisper.base import MOST_TOKENS, Clip, Decoded, Vocabulary
from tidemill.models.whisper.features import FFT, HOP, WINDOW_SAMPLES, mel_filters
from tidemill.models.whisper.gpu_decoder import Steps
from tidemill.models.whisper.rules import TokenRules
from tidemill.system import activity

# Asking which clips have ended stalls the GPU, so it is asked only this often.
_CHECK_EVERY = 8
# With 1,500 positions each, this many clips fill the largest GPU.
_MOST_ENCODED = 64


class Encoded(NamedTuple):
    states: Any
    samples: int


class TorchWhisper:
    def __init__(self, model: ModelRef, device: Device) -> None:
        folder = fetch(model)
        self._device = torch_device(device)
        place = self._device.place
        network = WhisperForConditionalGeneration.from_pretrained(
            folder, dtype=self._device.dtype, use_safetensors=True
        )
        network.to(place).eval().requires_grad_(False)
        self.vocabulary = Vocabulary(AutoTokenizer.from_pretrained(folder).backend_tokenizer)
        suppressed = network.generation_config.suppress_tokens or ()
        self._rules = TokenRules(self.vocabulary, network.config.vocab_size, suppressed).to(place)
        self._encoder, self._steps = network.model.encoder, Steps(network, self._device)
        self._replayer = Replayer(self._device)
        self._filters = self._device.send_array(mel_filters(network.config.num_mel_bins))
        self._hann = torch.hann_window(FFT, device=place)

    def encode(self, clips: Sequence[Clip], *, exact: bool) -> list[Encoded]:
        encoded = []
        step = min(self._steps.rows, _MOST_ENCODED)
        for first in range(0, len(clips), step):
            batch = clips[first : first + step]
            features = self._log_mel(batch, min(rounded_rows(len(batch)), step))
            states = self._encoder(features.to(self._device.dtype)).last_hidden_state
            encoded += [Encoded(each, len(clip)) for each, clip in zip(states, batch, strict=False)]
            activity.tick()
        return encoded

    def languages(self, encoded: Sequence[Encoded]) -> list[dict[str, float]]:
        codes = self.vocabulary.languages
        columns = self._device.send_array(np.array(list(codes.values())))
        found: dict[int, dict[str, float]] = {}
        for batch in self._begun(encoded):
            logits = self._steps.logits(self._padded([self.vocabulary.start] * len(batch)), 0)
            [rows] = self._device.fetch([logits[:, columns].softmax(-1)])
            for index, row in zip(batch, rows.tolist(), strict=False):
                found[index] = dict(zip(codes, row, strict=True))
        return [found[index] for index in range(len(encoded))]

    def decode(
        self, encoded: Sequence[Encoded], languages: Sequence[str], *, no_repeat: int
    ) -> list[Decoded]:
        found: dict[int, Decoded] = {}
        for batch in self._begun(encoded):
            prompts = [self.vocabulary.prompt(languages[index]) for index in batch]
            found.update(zip(batch, self._generate(prompts, no_repeat), strict=True))
        return [found[index] for index in range(len(encoded))]

    def _log_mel(self, clips: Sequence[Clip], rows: int) -> Any:
        """As `whisper_features.log_mel`, on the device."""
        staged = self._device.staging((rows, max(map(len, clips))), np.int16).zero_()
        for row, clip in zip(staged.numpy(), clips, strict=False):
            row[: len(clip)] = clip
        waves = torch.nn.functional.pad(
            self._device.send(staged) / 2**15, (0, WINDOW_SAMPLES - staged.shape[1])
        )
        spectra = torch.stft(waves, FFT, HOP, window=self._hann, return_complex=True)[..., :-1]
        # Not `abs`, whose kernel for complex numbers CUDA must compile on the spot, and often cannot.
        power = spectra.real.square() + spectra.imag.square()
        logs = (self._filters @ power).clamp(min=1e-10).log10()
        return (torch.maximum(logs, logs.amax((1, 2), keepdim=True) - 8) + 4) / 4

    def _begun(self, encoded: Sequence[Encoded]) -> Iterator[list[int]]:
        """Each batch, once the decoder holds it. Clips of like length end at about the same token."""
        order = sorted(range(len(encoded)), key=lambda index: encoded[index].samples)
        for first in range(0, len(order), self._steps.rows):
            batch = order[first : first + self._steps.rows]
            self._steps.begin(torch.stack([encoded[index].states for index in batch]))
            yield batch

    def _padded(self, values: Sequence[Any]) -> Any:
        """On the device, with the last repeated to fill the decoder's rows."""
        spare = self._steps.width_for(len(values)) - len(values)
        return self._device.send_array(np.array([*values, *[values[-1]] * spare], np.int64))

    def _generate(self, prompts: list[list[int]], no_repeat: int) -> list[Decoded]:
        end, first = self.vocabulary.end, self.vocabulary.first_timestamp
        opening = self._padded(prompts).T
        logits = self._steps.logits(opening[0], 0)
        no_speech = logits.softmax(-1)[:, self.vocabulary.no_speech]
        for place in range(1, len(opening)):
            logits = self._steps.logits(opening[place], place)
        # The clip that each row of the decoder holds. Spare rows count as clips that have ended.
        clips = torch.arange(len(logits), device=logits.device)
        tokens = clips.new_full((len(clips), MOST_TOKENS), end)
        scores = logits.new_zeros(len(clips))
        last = torch.where(clips < len(prompts), first, end)
        state = torch.stack([last, last, torch.zeros_like(last)])
        for step in range(MOST_TOKENS):
            if no_repeat and step >= no_repeat:
                logits = NoRepeatNGramLogitsProcessor(no_repeat)(tokens[clips, :step], logits)
            state, score = self._replayer(self._choose, logits, state)
            tokens[clips, step] = state[0]
            scores.index_add_(0, clips, score)
            if (step + 1) % _CHECK_EVERY == 0:
                activity.tick()
                [ended] = self._device.fetch([state[0] == end])
                if ended.all():
                    break
                if (width := self._steps.width_for(int((~ended).sum()))) < len(clips):
                    kept = self._device.send_array(ended.argsort(kind="stable")[:width])
                    self._steps.keep(kept)
                    clips, state = clips[kept], state[:, kept]
            logits = self._steps.logits(state[0], len(opening) + step)
        found = [array[: len(prompts)] for array in self._device.fetch([tokens, scores, no_speech])]
        if np.isnan(found[1:]).any():
            raise overflow()
        return [
            Decoded(said := row[row != end].tolist(), float(score) / max(1, len(said)), float(silent))
            for row, score, silent in zip(*found, strict=True)
        ]

    def _choose(self, logits: Any, state: Any) -> Sequence[Any]:
        """The state is each row's last token, the one before, and its highest."""
        last, before_last, highest = state
        token, score = self._rules(logits, last, before_last, highest)
        has_ended = last == self.vocabulary.end
        token = torch.where(has_ended, last, token)
        return torch.stack([token, last, torch.maximum(highest, token)]), torch.where(has_ended, 0, score)
