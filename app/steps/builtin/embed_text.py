"""Cuts an item's text into chunks that fit the model, and gives each a vector."""

from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from tidemill.datatypes.media_info import MediaInfo
from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import SetupError, UsageError
from tidemill.media.text.headings import Heading, Outline
from tidemill.models.hub import pin, read_json
from tidemill.models.runtime.devices import Device
from tidemill.steps.base import Earlier, File, Input, Output, Segment, Step
from tidemill.steps.builtin.chunk import passage_inputs
from tidemill.steps.builtin.text_embedders import LocalEmbedder, Piece, ServedEmbedder
from tidemill.steps.chunks import Chunk, Chunker

if TYPE_CHECKING:
    from tidemill.generation.router import Router
    from tidemill.models.runtime.networks import Floats
    from tidemill.steps.model_choice import Choice

_FEWEST_TOKENS = 16
# A model that can read whole chapters still finds more with chunks of this size.
_MOST_TOKENS_UNASKED = 512
# Of what the model reads, the most that goes to the headings above a chunk.
_SHARE_OF_HEADINGS = 0.25


class EmbedTextParams(msgspec.Struct, frozen=True):
    # In `unit`, and never more than the model reads.
    chunk_size: Annotated[int, msgspec.Meta(ge=_FEWEST_TOKENS)] | None = None
    overlap: Annotated[int, msgspec.Meta(ge=0)] = 0
    unit: Literal["tokens", "characters"] = "tokens"
    # Whether each heading opens a chunk, however short the one before.
    every_heading: bool = False
    # Unset, the model's own prompts are used.
    document_prefix: str | None = None
    query_prefix: str | None = None

    def __post_init__(self) -> None:
        if self.unit == "characters" and not self.chunk_size:
            raise ValueError("unit=characters needs a chunk_size")
        size = self.chunk_size or _MOST_TOKENS_UNASKED
        if self.overlap > size // 2:
            raise ValueError("overlap must be at most half of chunk_size")
        if len(self.document_prefix or "") > 2 * size:
            raise ValueError("document_prefix leaves too little of chunk_size for the text")


class EmbedText(Step[EmbedTextParams, list[Piece], Any]):
    version = "2"
    reads = "pages"
    default_model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    Params = EmbedTextParams
    # In thousands of characters.
    batch_work = 96

    @classmethod
    def choose_model(cls, name: str, choice: "Choice") -> ModelRef:
        if name not in choice.registry.listed:
            return cls.pin_model(name)
        from tidemill.generation.selection import Task, choose

        return choose(
            choice.registry, Task("embed-text", output="embeddings"), name, choice.preferences
        ).pinned()

    @classmethod
    def pin_model(cls, name: str) -> ModelRef:
        model = pin(name)
        if name != cls.default_model:
            config = read_json(model, "config.json") or {}
            if "vocab_size" not in config or "num_mel_bins" in config:
                raise UsageError(f"{name} does not embed text. Name a sentence-transformers model.")
        return model

    @classmethod
    def prepared_type(cls) -> Any:
        return list[Piece]

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        return passage_inputs(earlier)

    def prepare(self, input: Input, file: File | None) -> list[Piece] | Output:
        text, (_, spent) = input.text or "", self._embedder.piece("")
        room = self._most_tokens - spent
        if room < _FEWEST_TOKENS // 2:
            raise SetupError(
                "The prefix leaves no room for text. Shorten it, or raise embed-text.chunk_size."
            )
        context = cache(partial(self._context, most=int(room * _SHARE_OF_HEADINGS)))
        paths = Outline(text, input.before).paths
        reserved = max(self._embedder.count(context(path)) for path in paths) if any(paths) else 0

        @cache
        def piece(chunk: Chunk) -> tuple[Piece, int]:
            # It says itself those that it opens with.
            outer = tuple(one for one in chunk.headings if f"# {one.source}" not in chunk.text)
            return self._embedder.piece(chunk.text, context(outer))

        def fits(chunk: Chunk) -> bool:
            is_short = len(chunk.text) <= (self._most_characters or len(chunk.text))
            return is_short and piece(chunk)[1] <= self._most_tokens

        pieces = []
        for chunk in self._chunker(room - reserved).chunks(text, input.before, fits):
            own, headings = piece(chunk)[0], [one.text for one in chunk.headings]
            pieces.append(replace(own, ids=own.ids[: self._most_tokens], headings=headings))
        return pieces or Output()

    def load(self, device: Device) -> Any:
        return self._embedder.load(device)

    def infer(self, model: Any, batch: Sequence[list[Piece]]) -> Sequence[Output]:
        vectors = self._embedder.embed(model, [piece for text in batch for piece in text])
        outputs = []
        for text in batch:
            own, vectors = vectors[: len(text)], vectors[len(text) :]
            outputs.append(Output(_segments(text), vectors=own.tobytes()))
        return outputs

    def pieces(self, prepared: list[Piece]) -> Sequence[list[Piece]]:
        return [[self._embedder.as_read(piece)] for piece in prepared]

    def join(self, prepared: list[Piece], outputs: Sequence[Output]) -> Output:
        vectors = b"".join(output.vectors or b"" for output in outputs)
        return Output(_segments(prepared), vectors=vectors)

    def split(self, output: Output) -> Sequence[Output]:
        vectors, count = output.vectors, len(output.segments)
        if not (vectors and count) or len(vectors) % (4 * count):
            raise ValueError("the vectors do not match the chunks")
        size = len(vectors) // count
        return [Output(vectors=vectors[at : at + size]) for at in range(0, len(vectors), size)]

    def embed_query(self, text: str, device: Device, router: "Router | None" = None) -> "Floats | None":
        """A unit vector to compare with the chunks'."""
        return self._embedder.embed_query(text, device, router)

    def relevance(self, cosines: "Floats") -> "Floats":
        """From 0, for the cosine that this model gives unrelated texts, to 1."""
        floor = self._embedder.unrelated_cosine
        return ((cosines - floor) / (1 - floor)).clip(0, 1)

    def likeness(self, cosines: "Floats") -> "Floats":
        """Stored vectors are compared without asking their server."""
        return cosines.clip(0, 1) if self.model.on_server else self.relevance(cosines)

    @cached_property
    def _embedder(self) -> LocalEmbedder | ServedEmbedder:
        kind = ServedEmbedder if self.model.on_server else LocalEmbedder
        return kind(self.model, self.params.document_prefix, self.params.query_prefix)

    @property
    def _most_characters(self) -> int | None:
        return self.params.chunk_size if self.params.unit == "characters" else None

    @property
    def _most_tokens(self) -> int:
        limit = self._embedder.max_tokens
        return limit if self._most_characters else min(self.params.chunk_size or _MOST_TOKENS_UNASKED, limit)

    def _chunker(self, room: int) -> Chunker:
        """For chunks of `room` tokens. With a size in characters, whichever limit is nearer counts."""
        size = self._most_characters or room

        def in_characters(text: str) -> int:
            return max(len(text), -(-self._embedder.count(text) * size // room))

        count = in_characters if self._most_characters else self._embedder.count
        overlap = min(self.params.overlap, size // 2)
        return Chunker(count, size, overlap, every_heading=self.params.every_heading)

    def _context(self, headings: Sequence[Heading], most: int) -> str:
        """As many of them as fit in `most` tokens, the innermost first, to go ahead of a chunk."""
        lines: list[str] = []
        for heading in reversed(headings):
            if heading.text and self._embedder.count(" ".join([heading.text, *lines]) + "\n\n") <= most:
                lines.insert(0, heading.text)
        return "\n".join(lines) + "\n\n" if lines else ""


def _segments(pieces: Sequence[Piece]) -> list[Segment]:
    return [Segment(piece.text, headings=piece.headings) for piece in pieces]
