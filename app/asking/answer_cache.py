"""One question's use of the store. It reads at once and writes afterwards, so it waits for no writer."""

import hashlib
import logging
import threading
import time
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec
from sqlalchemy import func, select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import WHOLE, MediaInfo, Part
from tidemill.datatypes.results import Recipe
from tidemill.errors import Outage
from tidemill.pipeline.intake import known_sources
from tidemill.pipeline.plan import Finished
from tidemill.sources.found import Found
from tidemill.store.columns import output_of, problem_of
from tidemill.store.queries.deletions import last_deletion
from tidemill.store.queries.records import SHOWN, is_tenants, source_key
from tidemill.store.queries.refusals import disputed_by
from tidemill.store.schema.core import contents, needs, recipes, results, sources
from tidemill.store.schema.questions import cached_answers
from tidemill.store.store import Store
from tidemill.upkeep.question_results import KEPT_SECONDS, Computed, keep

T = TypeVar("T")

log = logging.getLogger("tidemill")

# Bounds the work that an interruption wastes.
_UNSAVED_SECONDS = 5
_ENDED = results.c["status", "output", "vectors", "error_code", "error_message"]
_TEXTS = (
    SHOWN.add_columns(recipes.c.step, needs.c.part, *_ENDED)
    .where(contents.c.id == sources.c.content_id, recipes.c.gives_text)
    .order_by(sources.c.item_id.desc(), needs.c.ordinal)
)


class AnswerCache:
    def __init__(self, store: Store, tenant: str) -> None:
        self._store, self._tenant = store, tenant
        with store.read() as tx:
            self._since = last_deletion(tx, tenant)
        self._lock = threading.Lock()
        self._sources: set[tuple[bytes, bytes]] = set()
        self._computed: list[Computed] = []
        self._noted: dict[bytes, bytes] = {}
        self._saved_at = time.monotonic()

    def key(self, *facts: object) -> bytes:
        return hashlib.sha256(msgspec.msgpack.encode((self._tenant, facts), order="sorted")).digest()

    def recall(self, key: bytes, kind: type[T]) -> T | None:
        with self._store.read() as tx:
            is_young = cached_answers.c.created_at > tx.now - KEPT_SECONDS
            packed = tx.scalar(select(cached_answers.c.value).where(cached_answers.c.key == key, is_young))
        try:
            return codec.decode(packed, kind) if packed else None
        except msgspec.DecodeError:
            return None

    def note(self, key: bytes, value: object) -> None:
        with self._lock:
            self._noted[key] = codec.encode(value)

    def note_source(self, name: bytes, sha256: bytes) -> None:
        with self._lock:
            self._sources.add((name, sha256))

    def note_results(self, computed: Collection[Computed]) -> None:
        with self._lock:
            self._computed += computed
        if time.monotonic() - self._saved_at > _UNSAVED_SECONDS:
            self.save()

    def save(self) -> None:
        """An answer is worth more than its copy, so an outage loses only that."""
        with self._lock:
            named, computed, noted = set(self._sources), self._computed, self._noted
            self._computed, self._noted, self._saved_at = [], {}, time.monotonic()
        try:
            if computed or noted:
                with self._store.write() as tx:
                    if last_deletion(tx, self._tenant) == self._since:
                        keep(tx, self._tenant, named, computed, noted)
        except Outage as outage:
            log.warning("What was computed for this question is not kept. %s", outage)

    def content_of(self, found: Found) -> tuple[bytes, MediaInfo] | None:
        """What an ingested source holds, if it is unchanged."""
        with self._store.read() as tx:
            for source in known_sources(tx, [source_key(self._tenant, found.name)]).values():
                if found.is_unchanged(source):
                    row = tx.first(select(*contents.c["sha256", "shape"]).filter_by(id=source.content_id))
                    return (row.sha256, codec.decode(row.shape, MediaInfo)) if row.shape else None
        return None

    def ingested(self, sha256: bytes, shape: MediaInfo) -> tuple[int | None, dict[str, list[Finished]]]:
        """The last item of the tenant's records of this content, and each step's text as it is shown."""
        is_own = (
            is_tenants(self._tenant) & (contents.c.sha256 == sha256) & (contents.c.format == shape.format)
        )
        newest = select(func.max(sources.c.item_id)).where(is_own, contents.c.id == sources.c.content_id)
        by_step: dict[str, list[Finished]] = {}
        givers: dict[str, int] = {}
        with self._store.read() as tx:
            item_id = tx.scalar(newest)
            for row in tx.rows(_TEXTS.where(is_own)) if item_id else ():
                if givers.setdefault(row.step, row.source_id) == row.source_id:
                    by_step.setdefault(row.step, []).append(_finished(row, codec.decode(row.part, Part)))
        return item_id, by_step

    def results(
        self, recipe: Recipe, input_hashes: Collection[bytes], sha256: bytes
    ) -> dict[bytes, Finished]:
        """Those that have an output, for the content `sha256`. What failed for a job may well work now."""
        query = (
            select(results.c.input_hash, *_ENDED)
            .join(recipes, recipes.c.id == results.c.recipe_id)
            .where(
                recipes.c.key == recipe.key(), results.c.superseded_at.is_(None), results.c.status == "done"
            )
        )
        with self._store.read() as tx:
            if sha256 in disputed_by(tx, self._tenant):
                query = query.where(results.c.copy_of.is_(None))
            return {
                row.input_hash: _finished(row) for row in tx.among(query, results.c.input_hash, input_hashes)
            }


def _finished(row: Any, part: Part = WHOLE) -> Finished:
    output = output_of(row.output, row.vectors) if row.output else None
    return Finished(part, row.status == "failed", problem_of(row), output)
