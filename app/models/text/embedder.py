"""Embeds text with a sentence-transformers model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.hub import fetch
from tidemill.models.runtime.compiled import has_fast_integers
from tidemill.models.runtime.conversion import converted
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.networks import CompiledNetwork, Floats, Runner, unit_rows
from tidemill.models.runtime.padding import Ids, padded_calls
from tidemill.models.runtime.tokens import Tokenizer

FLOAT_FILE = "text.xml"
INTEGER_FILE = "integers.xml"


class TextFacts(msgspec.Struct):
    max_tokens: int
    padding: int
    query_prefix: str
    document_prefix: str
    unrelated_cosine: float


class TextModel:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.facts = msgspec.json.decode((folder / "facts.json").read_bytes(), type=TextFacts)

    @classmethod
    def of(cls, model: ModelRef) -> Self:
        """Converted on first use, on a GPU machine too: chunking and search need no torch after that."""
        return cls(converted(model, "tidemill.models.text.embedder_conversion:convert"))

    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._folder / "tokenizer")

    def network(self, model: ModelRef, device: Device) -> Runner:
        if not device.uses_torch:
            in_integers = (self._folder / INTEGER_FILE).exists() and has_fast_integers()
            return CompiledNetwork(self._folder / (INTEGER_FILE if in_integers else FLOAT_FILE), device)
        from tidemill.models.runtime.torch_networks import TorchNetwork
        from tidemill.models.text.embedder_modules import SentenceModule

        return TorchNetwork(SentenceModule(fetch(model)), device)

    def query_network(self, device: Device) -> Runner:
        return CompiledNetwork(self._folder / FLOAT_FILE, device, one_call=True)

    def embed(self, network: Runner, sequences: Sequence[Ids]) -> Floats:
        """A unit vector for each sequence. Those of like length share a call, so little is padding."""
        order = sorted(range(len(sequences)), key=lambda at: -len(sequences[at]))
        sizes = network.tokens_per_call, self.facts.max_tokens, self.facts.padding
        calls = padded_calls([sequences[at] for at in order], *sizes)
        return unit_rows(np.concatenate(network.map(calls))[np.argsort(order)])
