"""Any chat model that transformers knows, on a GPU or the CPU."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, GenerationConfig
from transformers.utils import logging

from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.chat.decoding import Writing
from tidemill.models.chat.tokens import ChatTokens, Encoded
from tidemill.models.hub import fetch
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.networks import overflow
from tidemill.models.runtime.torch_device import torch_device


class _Overflow(Exception):
    pass


class TorchChat:
    def __init__(self, model: ModelRef, device: Device, tokens: ChatTokens) -> None:
        logging.disable_progress_bar()
        self._tokens, self._where = tokens, torch_device(device).place if device.is_gpu else "cpu"
        self._folder, self._precision = fetch(model), precision_for(device)
        self._loading = threading.Lock()
        self._model: Any = None
        self._loaded()

    def _loaded(self) -> Any:
        with self._loading:
            if self._model is None or self._model.dtype != self._precision:
                # Two copies might not fit.
                self._model = None
                kind = AutoModelForImageTextToText if self._tokens.sees else AutoModelForCausalLM
                model = kind.from_pretrained(self._folder, dtype=self._precision, use_safetensors=True)
                # The model's own defaults would sample, and so change answers from run to run.
                model.generation_config = GenerationConfig(pad_token_id=self._tokens.padding)
                self._model = model.to(self._where).eval()
            return self._model

    def write(self, batch: Sequence[Writing]) -> None:
        """Memory can run out late, and then each half goes on alone. After an overflow, all go on in fp32."""
        parts = [batch]
        try:
            return self._write(batch)
        except _Overflow:
            self._precision = torch.float32
        except torch.OutOfMemoryError as error:
            if len(batch) == 1:
                return batch[0].end(error.with_traceback(None))
            parts = [batch[::2], batch[1::2]]
        for part in parts:
            if going := [one for one in part if not one.is_over]:
                self.write(going)
        return None

    def _write(self, batch: Sequence[Writing]) -> None:
        model = self._loaded()

        def choose(_: Any, scores: Any) -> Any:
            for writing, is_finite in zip(batch, scores.amax(1).isfinite().tolist(), strict=True):
                if not (is_finite or writing.is_over):
                    if model.dtype == torch.float16:
                        raise _Overflow
                    writing.end(overflow())
            for row, writing in enumerate(batch):
                if not (writing.is_over or writing.takes_the_likeliest):
                    scores[row, writing.choose(scores[row].cpu().numpy())] = torch.inf
            return scores

        def note(ids: Any, *_: Any, **__: Any) -> Any:
            for writing, token in zip(batch, ids[:, -1].tolist(), strict=True):
                if not writing.is_over:
                    writing.add(token)
            return torch.tensor([writing.is_over for writing in batch], device=ids.device)

        inputs = {
            key: value.to(self._where, model.dtype if value.is_floating_point() else None)
            for key, value in _together(batch, self._tokens.padding).items()
        }
        with torch.inference_mode():
            model.generate(
                **inputs,
                max_new_tokens=max(one.most for one in batch),
                logits_processor=[choose],
                stopping_criteria=[note],
            )


def precision_for(device: Device) -> Any:
    if device.is_gpu:
        has_bf16 = torch.cuda.get_device_capability(torch_device(device).place) >= (8, 0)
        return torch.bfloat16 if has_bf16 else torch.float16
    is_fast = device.name == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if is_fast else torch.float32


def _together(batch: Sequence[Writing], padding: int) -> dict[str, Any]:
    """Each prompt, with what has been written of its answer."""
    prompts = [Encoded(one.prompt.ids + one.ids, one.prompt.others) for one in batch]
    longest = max(len(one.ids) for one in prompts)

    def on_the_right(rows: Sequence[list[int]], filler: int) -> Any:
        return torch.tensor([[filler] * (longest - len(row)) + row for row in rows])

    inputs = {
        "input_ids": on_the_right([one.ids for one in prompts], padding),
        "attention_mask": on_the_right([[1] * len(one.ids) for one in prompts], 0),
    }
    for key in {key for one in prompts for key in one.others}:
        if key.endswith("token_type_ids"):
            rows: list[list[int]] = [
                one.prompt.others[key][0].tolist() + [0] * len(one.ids) if key in one.prompt.others else []
                for one in batch
            ]
            inputs[key] = on_the_right(rows, 0)
        else:
            inputs[key] = _stacked([one.others[key] for one in prompts if key in one.others])
    return inputs


def _stacked(tensors: Sequence[Any]) -> Any:
    """Prompts have different numbers of tiles. A model leaves out one that is all zeros."""
    if tensors[0].ndim < 2:
        return torch.cat(list(tensors))
    most = max(one.shape[1] for one in tensors)
    return torch.cat(
        [torch.cat([one, one.new_zeros(len(one), most - one.shape[1], *one.shape[2:])], 1) for one in tensors]
    )
