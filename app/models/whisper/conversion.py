"""Converts Whisper for the CPU: its encoder, one step of its decoder, and the choice of a token."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer, WhisperForConditionalGeneration

from tidemill.models.runtime.openvino import openvino
from tidemill.models.runtime.quantisation import shrink_weights
from tidemill.models.whisper.base import Vocabulary
from tidemill.models.whisper.decoder_graph import decoder_graph
from tidemill.models.whisper.rules import NEVER, TokenRules


def convert(source: Path, target: Path) -> None:
    model = WhisperForConditionalGeneration.from_pretrained(source, dtype=torch.float32, use_safetensors=True)
    model.config.to_json_file(target / "config.json", use_diff=False)
    tokenizer = AutoTokenizer.from_pretrained(source).backend_tokenizer
    tokenizer.save(str(target / "tokenizer.json"))
    _save_encoder(model.eval(), target / "encoder.xml")
    _save_decoder(model, Vocabulary(tokenizer), target)


class _Encoder(torch.nn.Module):  # type: ignore[misc]
    """Whisper's encoder on chosen positions, each of which may stand for several.

    It also gives the mean of each pair of neighbours, and the squared distance between them.
    """

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, mel: Any, frames: Any, positions: Any, log_weights: Any) -> Any:
        gelu, encoder = torch.nn.functional.gelu, self.encoder
        heard = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).transpose(1, 2)
        states = heard.index_select(1, frames) + encoder.embed_positions(positions)
        for layer in encoder.layers:
            states = states + self._attend(layer.self_attn, layer.self_attn_layer_norm(states), log_weights)
            states = states + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(states))))
        states = encoder.layer_norm(states)[0]
        even, odd = states[0::2], states[1::2]
        # As a share of the distance between any two positions.
        distances = (even - odd).square().sum(1) / (2 * (states - states.mean(0)).square().sum(1).mean())
        return states, (even + odd) / 2, distances

    @staticmethod
    def _attend(attention: Any, states: Any, log_weights: Any) -> Any:
        query, key, value = (
            project(states).view(1, -1, attention.num_heads, attention.head_dim).transpose(1, 2)
            for project in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        mixed = torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=log_weights)
        return attention.out_proj(mixed.transpose(1, 2).reshape(1, -1, attention.embed_dim))


def _save_encoder(model: Any, path: Path) -> None:
    bands, some = model.config.num_mel_bins, torch.arange(10)
    example = torch.zeros(1, bands, 24), some, some.clone(), torch.zeros(1, 1, 1, 10)
    shapes = [[1, bands, -1], [-1], [-1], [1, 1, 1, -1]]
    openvino().save_model(_exported(_Encoder(model.model.encoder), example, shapes), path)


class _Head(torch.nn.Module):  # type: ignore[misc]
    """From hidden states to the next tokens, their log probabilities, and the probability of no speech."""

    def __init__(self, model: Any, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.project, self.no_speech = model.proj_out, vocabulary.no_speech
        suppressed = model.generation_config.suppress_tokens or ()
        self.rules = TokenRules(vocabulary, model.config.vocab_size, suppressed)

    def forward(self, hidden: Any, banned: Any, last: Any, before_last: Any, highest: Any) -> Any:
        logits = self.project(hidden)
        chosen = self.rules(logits.scatter(1, banned, NEVER), last, before_last, highest)
        return *chosen, logits.softmax(1)[:, self.no_speech]


def _save_decoder(model: Any, vocabulary: Vocabulary, folder: Path) -> None:
    decoder, width = model.model.decoder, model.config.d_model
    np.save(folder / "tokens.npy", decoder.embed_tokens.weight.detach().half().numpy())
    np.save(folder / "positions.npy", decoder.embed_positions.weight.detach().numpy())
    tokens = [torch.zeros(shape, dtype=torch.int64) for shape in ((2, 3), 2, 2, 2)]
    shapes = [[-1, width], [-1, -1], [-1], [-1], [-1]]
    head = _exported(_Head(model, vocabulary), (torch.zeros(2, width), *tokens), shapes)
    for name, graph in (("decoder.xml", decoder_graph(decoder)), ("head.xml", head)):
        shrink_weights(graph)
        openvino().save_model(graph, folder / name)


def _exported(module: Any, example: tuple[Any, ...], shapes: list[list[int]]) -> Any:
    """As an OpenVINO model whose inputs have these shapes, in which -1 is any size."""
    free = [{axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(one) if size < 0} for one in shapes]
    with torch.no_grad():
        program = torch.export.export(module.eval(), example, dynamic_shapes=free)
    return openvino().convert_model(program, input=shapes)
