"""Tags the words of a text of any length with a token-classification model."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from tokenizers import Tokenizer

from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.hub import fetch
from tidemill.models.runtime.conversion import converted
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.networks import CompiledNetwork, Floats, Runner
from tidemill.models.runtime.padding import padded_calls
from tidemill.models.text.tagger_facts import FACTS_FILE, NETWORK_FILE, TOKENIZER_FILE, TagFacts

# Such models learn on sentences, and miss more names in longer windows.
_WINDOW = 128
# A token is judged by a window that shows at least this many others on each side, where the text has them.
_MARGIN = 10


class Tagged(NamedTuple):
    """A word, by its offsets in characters."""

    start: int
    end: int
    tag: str
    score: float


class Tagger:
    def __init__(self, model: ModelRef, device: Device) -> None:
        folder = converted(model, "tidemill.models.text.tagger_modules:convert")
        self._facts = msgspec.json.decode((folder / FACTS_FILE).read_bytes(), type=TagFacts)
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # A text that spells out [SEP] must not end the sequence.
        self._tokenizer.encode_special_tokens = True
        sample = self._tokenizer.encode("a")
        own = [at for at, added in enumerate(sample.special_tokens_mask) if not added]
        self._opening, self._closing = sample.ids[: own[0]], sample.ids[own[-1] + 1 :]
        self._room = min(_WINDOW, self._facts.max_tokens) - len(self._opening) - len(self._closing)
        self._network: Runner
        if device.uses_torch:
            from tidemill.models.runtime.torch_networks import TorchNetwork
            from tidemill.models.text.tagger_modules import TaggingModule

            self._network = TorchNetwork(TaggingModule(fetch(model)), device)
        else:
            self._network = CompiledNetwork(folder / NETWORK_FILE, device)

    def __call__(self, texts: Sequence[str]) -> list[list[Tagged]]:
        encodings = [self._tokenizer.encode(text, add_special_tokens=False) for text in texts]
        ids = [encoding.ids for encoding in encodings]
        windows = [(at, *window) for at, own in enumerate(ids) for window in self._windows(len(own))]
        rows = [
            [*self._opening, *ids[at][start : start + self._room], *self._closing]
            for at, start, _, _ in windows
        ]
        logits = [np.zeros((len(own), len(self._facts.tags)), np.float32) for own in ids]
        for (at, start, first, last), found in zip(windows, self._run(rows), strict=True):
            logits[at][first:last] = found[len(self._opening) + first - start :][: last - first]
        return [self._words(*pair) for pair in zip(encodings, logits, strict=True)]

    def _windows(self, count: int) -> Iterator[tuple[int, int, int]]:
        """Where each starts, and the tokens that it judges."""
        margin, first = min(_MARGIN, self._room // 4), 0
        while first < count:
            start = max(first - margin, 0)
            last = count if start + self._room >= count else start + self._room - margin
            yield start, first, last
            first = last

    def _run(self, rows: Sequence[Sequence[int]]) -> list[Floats]:
        order = sorted(range(len(rows)), key=lambda at: -len(rows[at]))
        sizes = self._network.tokens_per_call, self._facts.max_tokens, self._facts.padding
        outputs = self._network.map(padded_calls([rows[at] for at in order], *sizes)) if rows else []
        by_row = dict(zip(order, (row for output in outputs for row in output), strict=True))
        return [by_row[at] for at in range(len(rows))]

    def _words(self, encoding: Any, logits: Floats) -> list[Tagged]:
        """A word has the tag of its first token, which is the one that models are trained on."""
        best = logits.argmax(axis=1).tolist()
        scores = (1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)).tolist()
        words: list[Tagged] = []
        previous = None
        for word, (start, end), tag, score in zip(
            encoding.word_ids, encoding.offsets, best, scores, strict=True
        ):
            if words and word == previous:
                words[-1] = words[-1]._replace(end=end)
            else:
                words.append(Tagged(start, end, self._facts.tags[tag], score))
            previous = word
        return words
