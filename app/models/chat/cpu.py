"""Llama and SmolVLM models on the CPU, through OpenVINO."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.chat.decoding import Writing
from tidemill.models.chat.tokens import Encoded
from tidemill.models.hub import read_json
from tidemill.models.runtime.conversion import converted
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.networks import overflow
from tidemill.models.runtime.openvino import openvino, precision
from tidemill.system import activity

# A prompt is read this many tokens at a time, which bounds working memory and lets a caller give up.
_TOKENS_AT_ONCE = 512
_HIDDEN = -1e30


def can_convert(model: ModelRef) -> bool:
    config = read_json(model, "config.json")
    text = config.get("text_config", config)
    rope = text.get("rope_parameters") or text.get("rope_scaling") or {}
    return (
        config.get("model_type") in ("llama", "idefics3", "smolvlm")
        and text.get("model_type", "llama") == "llama"
        and text.get("hidden_act", "silu") == "silu"
        and rope.get("rope_type", rope.get("type", "default")) in ("default", "llama3")
        and not (text.get("attention_bias") or text.get("mlp_bias") or config.get("quantization_config"))
    )


class CpuChat:
    def __init__(self, model: ModelRef, device: Device) -> None:
        folder = converted(model, "tidemill.models.chat.graph:convert")
        core = openvino().Core()
        options: dict[str, object] = {
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": device.threads,
            "ENABLE_CPU_PINNING": False,
        }
        # These models' activations come near the limit of f16, which Arm processors would use.
        options |= {"INFERENCE_PRECISION_HINT": "bf16" if precision() == "bf16" else "f32"}
        self._decoder = core.compile_model(folder / "decoder.xml", "CPU", options)
        self._words = np.load(folder / "words.npy", mmap_mode="r")
        self._frequencies = np.load(folder / "frequencies.npy")
        self._image_token = read_json(model, "config.json").get("image_token_id")
        eyes = folder / "eyes.xml"
        self._eyes: Any = core.compile_model(eyes, "CPU", options) if eyes.exists() else None

    def write(self, batch: Sequence[Writing]) -> None:
        request = self._decoder.create_infer_request()
        length = max(one.length for one in batch)
        # Prompts end together, so each begins after its padding.
        starts = np.array([length - one.length for one in batch])
        vectors = np.zeros((len(batch), length, self._words.shape[1]), np.float32)
        for row, one in enumerate(batch):
            vectors[row, starts[row] :] = self._vectors(one.prompt)
        rows, step = list(range(len(batch))), max(_TOKENS_AT_ONCE // len(batch), 1)
        for at in range(0, length, step):
            if all(one.is_over for one in batch):
                return
            logits = self._read(request, vectors[:, at : at + step], at, starts, rows)
        while True:
            for one, scores in zip(batch, logits, strict=True):
                if not np.isfinite(scores.max()):
                    one.end(overflow())
                elif not one.is_over:
                    one.add(one.choose(scores))
            if not (rows := [row for row, one in enumerate(batch) if not one.is_over]):
                return
            batch, starts = [batch[row] for row in rows], starts[rows]
            logits = self._read(request, self._words[[one.ids[-1:] for one in batch],], length, starts, rows)
            length += 1

    def _read(
        self, request: Any, vectors: NDArray[Any], past: int, starts: NDArray[Any], rows: list[int]
    ) -> NDArray[Any]:
        """The logits after these tokens. `rows` says which of the last call's rows they continue."""
        new, every = np.arange(past, past + vectors.shape[1]), np.arange(past + vectors.shape[1])
        # Padding sees itself, since a token that saw nothing would give NaN.
        is_seen = (every <= new[:, None]) & (every >= np.minimum(starts[:, None, None], new[:, None]))
        angles = (new - starts[:, None])[:, None, :, None] * np.tile(self._frequencies, 2)
        floats = vectors, np.cos(angles), np.sin(angles), np.where(is_seen, 0, _HIDDEN)[:, None]
        inputs = [*(np.ascontiguousarray(one, np.float32) for one in floats), np.array(rows, np.int32)]
        logits: NDArray[Any] = request.infer(inputs, share_inputs=True, share_outputs=True)[0][:, 0]
        activity.tick()
        return logits

    def _vectors(self, prompt: Encoded) -> NDArray[Any]:
        vectors: NDArray[Any] = self._words[prompt.ids].astype(np.float32)
        if "pixel_values" in prompt.others:
            request, seen = self._eyes.create_infer_request(), []
            for tile in prompt.others["pixel_values"][0].numpy():
                seen.append(request.infer([tile[None]])[0][0])
                activity.tick()
            vectors[np.array(prompt.ids) == self._image_token] = np.concatenate(seen)
        return vectors
