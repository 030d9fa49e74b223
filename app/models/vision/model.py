"""Runs image models: vectors, class scores, and the text tower of a paired model."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
import numpy as np

from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.cache import cache_folder
from tidemill.models.hub import fetch
from tidemill.models.runtime.conversion import converted
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.networks import CompiledNetwork, Floats, Runner, unit_rows
from tidemill.models.vision.facts import ImageFacts, Purpose, TowerFacts
from tidemill.models.vision.inputs import Picture
from tidemill.system import activity
from tidemill.system.files import write_atomically

# From pictures to a row of outputs for each.
ImageNetwork = Callable[[Sequence[Picture]], Floats]


class ImageModel:
    """Converted on first use, on a GPU machine too: `prepare` and search need no torch after that."""

    def __init__(self, model: ModelRef, purpose: Purpose) -> None:
        self._model, self._purpose = model, purpose
        self._folder = converted(model, f"tidemill.models.vision.modules:convert_for_{purpose}")
        self.facts = msgspec.json.decode((self._folder / "facts.json").read_bytes(), type=ImageFacts)

    def network(self, device: Device) -> ImageNetwork:
        if not device.uses_torch:
            return partial(self._run, CompiledNetwork(self._folder / "image.xml", device))
        from tidemill.models.vision.gpu import TorchImageNetwork
        from tidemill.models.vision.modules import load

        return TorchImageNetwork(load(fetch(self._model), self._purpose).module, self.facts.fitting, device)

    def _run(self, network: Runner, pictures: Sequence[Picture]) -> Floats:
        images = [picture.fitted(self.facts.fitting) for picture in pictures]
        step = max(network.tokens_per_call // self.facts.fitting.patches, 1)
        calls = ([np.stack(images[at : at + step])] for at in range(0, len(images), step))
        return np.concatenate(network.map(calls))

    def text_tower(self, device: Device, *, one_call: bool = False) -> "TextTower":
        from tidemill.models.runtime.tokens import Tokenizer

        assert self.facts.tower
        network = CompiledNetwork(self._folder / "text.xml", device, one_call=one_call)
        return TextTower(self.facts.tower, Tokenizer(self._folder / "tokenizer").sequence, network)

    def text_vectors(self, texts: Sequence[str], device: Device) -> Floats:
        """Kept on disk, so that the text tower is loaded only for a new list."""
        key = hashlib.sha256(msgspec.json.encode([self._folder.name, texts])).hexdigest()
        path = cache_folder() / "labels" / key
        if not path.exists():
            with activity.loading("Embedding the labels, once"):
                write_atomically(path, self.text_tower(device).embed(texts).tobytes())
        return np.fromfile(path, "<f4").reshape(len(texts), -1)


class TextTower:
    def __init__(self, facts: TowerFacts, tokenize: Callable[[str, int], list[int]], network: Runner) -> None:
        self._facts, self._tokenize, self._network = facts, tokenize, network

    def embed(self, texts: Sequence[str]) -> Floats:
        # These models were trained on rows padded to the full width, and read the padding too.
        ids = np.full((len(texts), 1, self._facts.tokens), self._facts.padding, np.int64)
        for row, text in zip(ids, texts, strict=True):
            sequence = self._tokenize(text, self._facts.tokens)
            row[0, : len(sequence)] = sequence
        return unit_rows(np.concatenate(self._network.map([row] for row in ids)))


def probabilities(logits: Floats, *, each_alone: bool) -> Floats:
    if each_alone:
        return np.exp(-np.logaddexp(0, -logits))
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return shares
