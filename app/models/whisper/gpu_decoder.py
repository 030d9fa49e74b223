"""Whisper's decoder, token by token, in tensors that never move or grow, so that steps can be replayed."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from tidemill.models.runtime.torch_device import TorchDevice
from tidemill.models.runtime.torch_replay import Replayer
from tidemill.models.whisper.base import MOST_TOKENS
from tidemill.models.whisper.features import POSITIONS

# Room for the prompt too, at a width that attention's kernels take without padding.
_PLACES = MOST_TOKENS + 16
_MOST_ROWS = 512
_SHARE_OF_MEMORY = 1 / 6


class Steps:
    """Holds the keys and values of up to `rows` clips. Rows past those in use hold leftovers, harmlessly."""

    def __init__(self, model: Any, device: TorchDevice) -> None:
        self._decoder, self._to_logits = model.model.decoder, model.proj_out
        config, self._replayer = model.config, Replayer(device)
        self._heads = config.decoder_attention_heads
        row_bytes = 2 * config.decoder_layers * (POSITIONS + _PLACES) * config.d_model * device.dtype.itemsize
        self.rows = min(max(int(device.memory * _SHARE_OF_MEMORY) // row_bytes, 1), _MOST_ROWS)
        self._heard, self._said = (
            torch.zeros(
                (config.decoder_layers, 2, self.rows, length, config.d_model),
                dtype=device.dtype,
                device=device.place,
            )
            for length in (POSITIONS, _PLACES)
        )
        self._places = torch.arange(_PLACES, device=device.place)

    def width_for(self, count: int) -> int:
        """The rows to step for that many clips. Each width is a graph, so they are few."""
        return min(1 << (count - 1).bit_length(), self.rows)

    def begin(self, states: Any) -> None:
        """Put the encoder's states for some clips in the first rows."""
        # A leftover that is not a number would show through the mask.
        self._said[:, :, : self.width_for(len(states))] = 0
        for layer, (keys, values) in zip(self._decoder.layers, self._heard, strict=True):
            keys[: len(states)] = layer.encoder_attn.k_proj(states)
            values[: len(states)] = layer.encoder_attn.v_proj(states)

    def keep(self, rows: Any) -> None:
        """Move these rows to the front."""
        for held in (*self._heard.flatten(0, 1), *self._said.flatten(0, 1)):
            held[: len(rows)] = held[rows]

    def logits(self, tokens: Any, place: int) -> Any:
        """Of what follows, given each row's token at this place."""
        return self._replayer(self._step, tokens, self._places[place : place + 1])[0]

    def _step(self, tokens: Any, place: Any) -> Sequence[Any]:
        hidden = (self._decoder.embed_tokens(tokens) + self._decoder.embed_positions.weight[place])[:, None]
        so_far = torch.where(self._places <= place, 0, -torch.inf).to(hidden.dtype).view(1, 1, 1, -1)
        caches = (held[:, :, : len(tokens)] for held in (self._said, self._heard))
        for layer, said, heard in zip(self._decoder.layers, *caches, strict=True):
            normal = layer.self_attn_layer_norm(hidden)
            said[0].index_copy_(1, place, layer.self_attn.k_proj(normal))
            said[1].index_copy_(1, place, layer.self_attn.v_proj(normal))
            hidden = hidden + self._attend(layer.self_attn, normal, said, so_far)
            hidden = hidden + self._attend(layer.encoder_attn, layer.encoder_attn_layer_norm(hidden), heard)
            hidden = hidden + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden))))
        return [self._to_logits(self._decoder.layer_norm(hidden[:, 0])).float()]

    def _attend(self, attention: Any, hidden: Any, held: Any, mask: Any = None) -> Any:
        query, keys, values = (
            one.unflatten(2, (self._heads, -1)).transpose(1, 2) for one in (attention.q_proj(hidden), *held)
        )
        mixed = scaled_dot_product_attention(query, keys, values, mask)
        return attention.out_proj(mixed.transpose(1, 2).flatten(2))
