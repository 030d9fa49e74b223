"""What `embed-text` must know of a model, whether it runs here or on a server."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.runtime.devices import Device
from tidemill.models.text import unrelated_texts

if TYPE_CHECKING:
    from tidemill.generation.router import Router
    from tidemill.models.runtime.networks import Floats, Runner


class Piece(msgspec.Struct, array_like=True):
    """A chunk on its way to the model. A local one reads `ids`, and a server `context` and `text`."""

    text: str
    ids: list[int]
    context: str = ""
    headings: list[str] = []


class LocalEmbedder:
    def __init__(self, model: ModelRef, document_prefix: str | None, query_prefix: str | None) -> None:
        from tidemill.models.text.embedder import TextModel

        self._ref, self._model = model, TextModel.of(model)
        self._tokenizer, facts = self._model.tokenizer(), self._model.facts
        self._prefix = facts.document_prefix if document_prefix is None else document_prefix
        self._query_prefix = facts.query_prefix if query_prefix is None else query_prefix
        self._query_network: Runner | None = None
        self.max_tokens, self.unrelated_cosine = facts.max_tokens, facts.unrelated_cosine

    def count(self, text: str) -> int:
        return len(self._tokenizer(text))

    def piece(self, text: str, context: str = "") -> tuple[Piece, int]:
        """With its length in tokens, prefix, context and marks included."""
        ids = self._tokenizer.sequence(self._prefix + context + text)
        return Piece(text, ids), len(ids)

    def as_read(self, piece: Piece) -> Piece:
        return Piece("", piece.ids)

    def load(self, device: Device) -> "Runner":
        return self._model.network(self._ref, device)

    def embed(self, network: Any, pieces: Sequence[Piece]) -> "Floats":
        return self._model.embed(network, [piece.ids for piece in pieces])

    def embed_query(self, text: str, device: Device, router: "Router | None") -> "Floats | None":
        """It runs on the CPU, which starts sooner than a GPU."""
        if self._query_network is None:
            self._query_network = self._model.query_network(device)
        ids = self._tokenizer.sequence(self._query_prefix + text, self.max_tokens)
        vector: Floats = self._model.embed(self._query_network, [ids])[0]
        return vector


class ServedEmbedder:
    """A server tells nothing of its tokenizer, its prompts or its scale of cosines."""

    def __init__(self, model: ModelRef, document_prefix: str | None, query_prefix: str | None) -> None:
        from tidemill.generation.chat import estimated_tokens

        self._ref, self._prefix, self._query_prefix = model, document_prefix or "", query_prefix or ""
        self.count, self.max_tokens = estimated_tokens, model.context
        self._unrelated_cosine: float | None = None

    @property
    def unrelated_cosine(self) -> float:
        """It is measured along with the first query."""
        return self._unrelated_cosine or 0

    def piece(self, text: str, context: str = "") -> tuple[Piece, int]:
        return Piece(text, [], context), self.count(self._prefix + context + text) + 2

    def as_read(self, piece: Piece) -> Piece:
        return Piece(piece.context + piece.text, [])

    def load(self, device: Device) -> None:
        return None

    def embed(self, network: Any, pieces: Sequence[Piece]) -> "Floats":
        return self._embed(
            [piece.context + piece.text for piece in pieces], [self._prefix] * len(pieces), None
        )

    def embed_query(self, text: str, device: Device, router: "Router | None") -> "Floats | None":
        # Servers refuse an empty text.
        if not text:
            return None
        while text and self.count(self._query_prefix + text) + 2 > self.max_tokens:
            text = text[: len(text) * 3 // 4]
        queries, passages = [text], []
        if self._unrelated_cosine is None:
            queries, passages = [text, *unrelated_texts.QUERIES], unrelated_texts.PASSAGES
        prefixes = [self._query_prefix] * len(queries) + [self._prefix] * len(passages)
        vectors = self._embed([*queries, *passages], prefixes, router)
        if passages:
            cosines = vectors[1 : len(queries)] @ vectors[len(queries) :].T
            self._unrelated_cosine = min(float(cosines.mean()), 0.99)
        vector: Floats = vectors[0]
        return vector

    def _embed(self, texts: Sequence[str], prefixes: Sequence[str], router: "Router | None") -> "Floats":
        from tidemill.generation.router import Router

        return (router or Router.current()).embedder_of(self._ref).embed(texts, prefixes)
