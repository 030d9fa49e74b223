"""Converts a Llama decoder, and SmolVLM's eyes, for OpenVINO. It runs in a process of its own.

The decoder is built by hand, in the shapes that the CPU plug-in fuses: rotary positions, and attention with a
cache that stays inside the request. Weights are 8-bit, since writing a token reads every one of them.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from tidemill.models.runtime.openvino import openvino

ov = openvino()
op = ov.opset13

_ROWS_AT_ONCE = 64


def convert(source: Path, target: Path) -> None:
    sees = hasattr(AutoConfig.from_pretrained(source), "vision_config")
    kind = AutoModelForImageTextToText if sees else AutoModelForCausalLM
    whole = kind.from_pretrained(source, dtype="auto", use_safetensors=True).eval().requires_grad_(False)
    text = whole.model.text_model if sees else whole.model
    np.save(target / "words.npy", text.embed_tokens.weight.half().numpy())
    np.save(target / "frequencies.npy", text.rotary_emb.inv_freq.float().numpy())
    ov.save_model(_Decoder(text, whole.lm_head).model, target / "decoder.xml", compress_to_fp16=False)
    if sees:
        eyes = _Eyes(whole.model.vision_model.float(), whole.model.connector.float())
        ov.save_model(ov.convert_model(torch.export.export(eyes, (eyes.blank,))), target / "eyes.xml")


class _Eyes(torch.nn.Module):  # type: ignore[misc]
    """One square tile, as the vectors that stand for it among the words."""

    def __init__(self, vision: Any, connector: Any) -> None:
        super().__init__()
        self.vision, self.connector = vision, connector
        side, patches = vision.config.image_size, vision.config.image_size // vision.config.patch_size
        self.blank = torch.zeros(1, 3, side, side)
        everywhere = torch.ones(1, patches, patches, dtype=torch.bool)
        self.register_buffer("places", vision.embeddings(self.blank, everywhere) - self._patches(self.blank))

    def forward(self, tile: Any) -> Any:
        hidden = self.vision.encoder(inputs_embeds=self._patches(tile) + self.places).last_hidden_state
        return self.connector(self.vision.post_layernorm(hidden))

    def _patches(self, tile: Any) -> Any:
        return self.vision.embeddings.patch_embedding(tile).flatten(2).transpose(1, 2)


class _Decoder:
    """Takes new tokens' vectors, their angles, a mask and the rows to keep. Gives the last one's logits."""

    def __init__(self, text: Any, head: Any) -> None:
        config = text.config
        self._heads, self._shared = config.num_attention_heads, config.num_key_value_heads
        self._width = text.layers[0].self_attn.head_dim
        hidden = vectors = op.parameter([-1, -1, config.hidden_size], np.float32, "vectors")
        self._cos = op.parameter([-1, 1, -1, self._width], np.float32, "cos")
        self._sin = op.parameter([-1, 1, -1, self._width], np.float32, "sin")
        self._mask = op.parameter([-1, 1, -1, -1], np.float32, "mask")
        self._rows = op.parameter([-1], np.int32, "beam_idx")
        self._batch = op.gather(op.shape_of(vectors), _ints(0), 0)
        self._sinks: list[Any] = []
        for layer in text.layers:
            hidden = op.add(hidden, self._attention(_norm(hidden, layer.input_layernorm), layer.self_attn))
            normed, mlp = _norm(hidden, layer.post_attention_layernorm), layer.mlp
            gated = op.multiply(op.swish(_linear(normed, mlp.gate_proj)), _linear(normed, mlp.up_proj))
            hidden = op.add(hidden, _linear(gated, mlp.down_proj))
        logits = _linear(_norm(op.gather(hidden, _ints(-1), 1), text.norm), head)
        inputs = [vectors, self._cos, self._sin, self._mask, self._rows]
        self.model = ov.Model([op.result(logits)], self._sinks, inputs)

    def _attention(self, hidden: Any, weights: Any) -> Any:
        query = self._turned(self._by_head(_linear(hidden, weights.q_proj), self._heads))
        key = self._turned(self._by_head(_linear(hidden, weights.k_proj), self._shared))
        value = self._by_head(_linear(hidden, weights.v_proj), self._shared)
        seen = op.scaled_dot_product_attention(
            query, self._with_past(key), self._with_past(value), self._mask
        )
        joined = op.reshape(
            op.transpose(seen, _ints(0, 2, 1, 3)), _ints(0, 0, self._heads * self._width), True
        )
        return _linear(joined, weights.o_proj)

    def _by_head(self, values: Any, heads: int) -> Any:
        return op.transpose(op.reshape(values, _ints(0, 0, heads, self._width), True), _ints(0, 2, 1, 3))

    def _turned(self, values: Any) -> Any:
        half = self._width // 2
        first = op.slice(values, _ints(0), _ints(half), _ints(1), _ints(3))
        second = op.slice(values, _ints(half), _ints(np.iinfo(np.int64).max), _ints(1), _ints(3))
        swapped = op.concat([op.multiply(second, np.float32(-1)), first], -1)
        return op.add(op.multiply(values, self._cos), op.multiply(swapped, self._sin))

    def _with_past(self, new: Any) -> Any:
        about = ov.op.util.VariableInfo()
        about.data_shape = ov.PartialShape([-1, self._shared, -1, self._width])
        about.data_type, about.variable_id = ov.Type.f32, f"past{len(self._sinks)}"
        variable = ov.op.util.Variable(about)
        empty = op.broadcast(np.float32(0), op.concat([self._batch, _ints(self._shared, 0, self._width)], 0))
        both = op.concat([op.gather(op.read_value(empty, variable), self._rows, 0), new], 2)
        self._sinks.append(op.assign(both, variable))
        if self._heads == self._shared:
            return both
        ones = op.constant(np.ones((1, 1, self._heads // self._shared, 1, 1), np.float32))
        repeated = op.multiply(op.unsqueeze(both, _ints(2)), ones)
        return op.reshape(repeated, _ints(0, self._heads, -1, self._width), True)


def _linear(values: Any, layer: Any) -> Any:
    rows = len(layer.weight)
    levels, scales = np.empty(layer.weight.shape, np.uint8), np.empty((rows, 1), np.float32)
    # A few rows at a time, so that no float copy of a whole layer is made.
    for at in range(0, rows, _ROWS_AT_ONCE):
        some = slice(at, at + _ROWS_AT_ONCE)
        weights = layer.weight[some].float().numpy()
        scales[some] = np.abs(weights).max(1, keepdims=True).clip(1e-8) / 127
        levels[some] = (weights / scales[some]).round() + 128
    stored = op.convert(op.constant(levels, shared_memory=True), np.float32)
    middle = op.convert(op.constant(np.full((rows, 1), 128, np.uint8)), np.float32)
    return op.matmul(values, op.multiply(op.subtract(stored, middle), scales), False, True)


def _norm(values: Any, layer: Any) -> Any:
    mean = op.reduce_mean(op.power(values, np.float32(2)), _ints(-1), True)
    inverse = op.power(op.sqrt(op.add(mean, np.float32(layer.variance_epsilon))), np.float32(-1))
    return op.multiply(layer.weight.float().numpy()[None, None], op.multiply(values, inverse))


def _ints(*values: int) -> Any:
    return op.constant(np.array(values, np.int64))
