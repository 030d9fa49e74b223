"""Chunks as other stores want them: pieces of text, each with an id and its place."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Table, null, select, true

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import Part
from tidemill.datatypes.passages import located
from tidemill.datatypes.results import Placed
from tidemill.store.columns import meta_of, output_of, printable
from tidemill.store.database import Transaction
from tidemill.store.queries.routes import load_route
from tidemill.store.schema.core import contents, items, needs, outputs, recipes, results, sources

# The one step whose segments are chunks though they have no vectors.
_WITHOUT_VECTORS = "chunk"


class Chunk(msgspec.Struct, gc=False):
    # A UUID that depends only on the source, the text, and how often the source has had that text before.
    id: str
    source: str
    text: str
    page: int | None
    start: float | None
    end: float | None
    # Among its source's chunks, from 0.
    position: int
    sha256: str
    meta: dict[str, Any]
    step: str
    model: str | None
    # Vectors can be compared if this is the same.
    recipe: str
    vector: Sequence[float] | None = None
    # Those above it, outermost first. None if its step did not say.
    headings: list[str] | None = None


class _Maker(NamedTuple):
    step: str
    model: str | None
    recipe: str


def _described(own: Table, is_its_source: ColumnElement[bool]) -> Any:
    facts = own.c.id, own.c.meta, sources.c.name, *contents.c["sha256", "size"]
    return select(*facts).where(is_its_source, contents.c.id == own.c.content_id)


# A row for each item or record, which `ChunkReader` takes.
CHUNKED_ITEMS = _described(items, sources.c.id == items.c.source_id).add_columns(items.c.job_id)
CHUNKED_RECORDS = _described(sources, true())
_PLACES = (
    select(*outputs.c["source_id", "item_id", "job_id", "stop"])
    .join(recipes, recipes.c.id == outputs.c.recipe_id)
    .where(outputs.c.state == "done", ~recipes.c.gives_text)
)


class ChunkReader:
    """Gives chunks by their item's or source's id. They are put together later, outside the transaction."""

    def __init__(self, *, vectors: bool) -> None:
        self._makers: dict[int, dict[int, _Maker]] = {}
        is_chunked: ColumnElement[bool] = results.c.vectors.is_not(None)
        if not vectors:
            is_chunked |= (results.c.recipe_id + 0).in_(select(recipes.c.id).filter_by(step=_WITHOUT_VECTORS))
        self._outputs = (
            select(*needs.c["item_id", "stop", "part"], results.c.output)
            .add_columns(results.c.vectors if vectors else null())
            .join_from(needs, results, results.c.id == needs.c.result_id)
            .where(is_chunked, results.c.output.is_not(None))
            .order_by(*needs.c["item_id", "stop", "ordinal"])
        )

    def of_items(self, tx: Transaction, found: Sequence[Any]) -> dict[int, Iterator[Chunk]]:
        self._learn(tx, {item.job_id for item in found})
        return self._read(
            tx,
            found,
            [(one[0], one[0], one[-1], position) for one in found for position in self._makers[one[-1]]],
        )

    def of_records(self, tx: Transaction, found: Sequence[Any]) -> dict[int, Iterator[Chunk]]:
        places = tx.among(_PLACES, outputs.c.source_id, [source[0] for source in found])
        self._learn(tx, {place[2] for place in places})
        return self._read(tx, found, places)

    def _learn(self, tx: Transaction, job_ids: set[int]) -> None:
        self._makers = {job_id: self._makers.get(job_id) or _makers_of(tx, job_id) for job_id in job_ids}

    def _read(
        self, tx: Transaction, found: Sequence[Any], places: Sequence[Any]
    ) -> dict[int, Iterator[Chunk]]:
        given = defaultdict(list)
        # The sum keeps SQLite from probing once for each step.
        wanted = self._outputs.where((needs.c.stop + 0).in_({place[3] for place in places}))
        for item_id, position, *output in tx.among(
            wanted, needs.c.item_id, sorted({place[1] for place in places})
        ):
            given[item_id, position].append(output)
        made: dict[int, list[_Made]] = defaultdict(list)
        for at, item_id, job_id, position in places:
            made[at].append((self._makers[job_id][position], given.get((item_id, position), ())))
        return {one[0]: _chunks(one[1], one[2], one[3], made[one[0]]) for one in found}


_Made = tuple[_Maker, Iterable[list[Any]]]


def _makers_of(tx: Transaction, job_id: int) -> dict[int, _Maker]:
    route = load_route(tx, job_id)
    return {
        at: _Maker(recipe.step, recipe.model.name if recipe.model else None, recipe.key().hex()[:16])
        for at, recipe in enumerate(route_step.recipe for route_step in route.steps)
        if not (route.steps[at].hidden or route.gives_text[at])
    }


def _chunks(meta_column: str | None, name: bytes, content: bytes, made: list[_Made]) -> Iterator[Chunk]:
    source, sha256, meta = printable(name), content.hex(), meta_of(meta_column)
    repeats: dict[str, int] = {}
    position = 0
    # So that a chunk has the same id and position in an export with vectors as in one without.
    for maker, given in sorted(made, key=lambda one: (one[0].step == _WITHOUT_VECTORS, one[0].step)):
        for packed_part, packed, vectors in given:
            part, output = part_of(packed_part), output_of(packed)
            numbers = vectors and memoryview(vectors).cast("f")
            width = len(numbers) // len(output.segments) if numbers and output.segments else 0
            for at, segment in enumerate(output.segments):
                text = segment.text
                repeat = repeats[text] = repeats.get(text, -1) + 1
                has_own_place = segment.page is not None or segment.start is not None
                place = located(Placed(part, output), segment) if has_own_place else part
                yield Chunk(
                    chunk_id(source, text, repeat),
                    source,
                    text,
                    place.page,
                    place.start,
                    place.end,
                    position,
                    sha256,
                    meta,
                    *maker,
                    numbers[at * width : (at + 1) * width] if width else None,
                    segment.headings,
                )
                position += 1


@functools.lru_cache(4096)
def part_of(packed: bytes) -> Part:
    return codec.decode(packed, Part)


def chunk_id(source: str, text: str, repeat: int = 0) -> str:
    """In the form of a version 8 UUID, since some vector stores take no other text as an id."""
    digits = hashlib.sha256(f"{source}\0{repeat}\0{text}".encode()).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-8{digits[13:16]}-a{digits[17:20]}-{digits[20:32]}"
