"""Runs searches on one store."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from tidemill.errors import UsageError
from tidemill.search.channels import Begun, Channel, Closeness, Words
from tidemill.search.embedders import Embedder
from tidemill.search.examples import example_of
from tidemill.search.filters import Filters, Scope
from tidemill.search.hits import Hit, hits_of
from tidemill.search.index.extent import HAS_VECTORS
from tidemill.search.ranking import (
    Gathered,
    Ranked,
    first_depth,
    fuse_both,
    fuse_example,
    fuse_query,
    gather,
    gather_among,
)
from tidemill.search.terms import Terms
from tidemill.store.database import Transaction
from tidemill.store.queries.records import recipes_shown
from tidemill.store.queries.routes import recipe_of
from tidemill.store.schema.core import recipes
from tidemill.store.store import Store
from tidemill.store.switches import keeps_indexes

# No model reads further than this.
_LONGEST_QUERY = 4000
_MOST_HITS = 1 << 32
_NOTHING = Gathered({}, 0)


class Searcher:
    """Keeps models and indexes from one search to the next. Many threads and tenants may share it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._embedders: dict[bytes, Embedder] = {}

    def search(
        self, tenant: str, query: str, like: str | os.PathLike[str] | None, limit: int, filters: Filters
    ) -> list[Hit]:
        if limit < 1:
            raise UsageError("The limit must be 1 or more.")
        limit = min(limit, _MOST_HITS)
        query = query.replace("\0", " ").strip()[:_LONGEST_QUERY].encode(errors="replace").decode()
        if not (query or like or filters.narrows):
            return []
        if query or like:
            self._require_indexes()
        terms = Terms.of(query)
        text_recipes, embedders = self._recipes(tenant)
        example = example_of(self._store, tenant, like, embedders) if like else None
        words = Words(text_recipes, terms) if terms.terms else None
        channels = self._begin(words, query, list(embedders.values()) if query else [], first_depth(limit))
        for recipe_id, vectors in example.vectors.items() if example else ():
            channels.examples.append([embedders[recipe_id].near_example(vector) for vector in vectors])
        with self._store.read() as tx:
            scope = Scope(tx, tenant, filters, example.source_id if example else None)
            if not (query or like):
                return hits_of(tx, [Ranked(0, item, None) for item in scope.newest(limit)], ())
            return hits_of(tx, channels.rank(tx, scope, limit), terms.words)

    def _require_indexes(self) -> None:
        with self._store.read() as tx:
            if not keeps_indexes(tx):
                raise UsageError(
                    "The search indexes are turned off. Run `tidemill indexes on` to build them."
                )

    def _recipes(self, tenant: str) -> tuple[list[int], dict[int, Embedder]]:
        """Of those that answer now: the ones that give text, and the ones with vectors."""
        with self._store.read() as tx:
            described = select(recipes, HAS_VECTORS.label("has_vectors"))
            found = tx.among(described, recipes.c.id, recipes_shown(tx, tenant))
        for row in found:
            if row.has_vectors and row.key not in self._embedders:
                self._embedders.setdefault(row.key, Embedder(self._store, row.id, recipe_of(row)))
        embedders = {row.id: self._embedders[row.key] for row in found if row.has_vectors}
        return [row.id for row in found if row.gives_text], embedders

    def _begin(
        self, words: Words | None, query: str, embedders: Sequence[Embedder], depth: int
    ) -> "_Channels":
        """Each channel takes its first look side by side with the others, loading its model if need be."""

        def begun(channel: Channel | None) -> Begun | None:
            if channel is None:
                return None
            with self._store.read() as tx:
                return Begun(channel, depth, channel.find(tx, depth, None))

        with ThreadPoolExecutor(len(embedders) + 1) as pool:
            near = pool.map(lambda embedder: begun(embedder.near_query(query)), embedders)
            channels = _Channels(words, begun(words))
            for embedder, channel in zip(embedders, near, strict=True):
                if channel:
                    (channels.looks if embedder.sees_pictures else channels.meanings).append(channel)
        return channels


class _Channels:
    """Those of one search."""

    def __init__(self, words: Words | None, begun: Begun | None) -> None:
        self.words, self._begun = words, begun
        self.meanings: list[Channel] = []
        self.looks: list[Channel] = []
        self.examples: list[list[Closeness]] = []

    def rank(self, tx: Transaction, scope: Scope, limit: int) -> list[Ranked]:
        by_query, by_example = self._fused(tx, lambda channel: gather(tx, scope, channel, limit))
        if self.examples and (by_query or sum(map(len, self.examples)) > 1):
            # A source that one channel found may have just missed another's list.
            sources = {source for side in (by_query, by_example) for source, _ in _best(side, 3 * limit)}
            by_query, by_example = self._fused(tx, lambda channel: gather_among(tx, scope, channel, sources))
        has_query = self.words or self.meanings or self.looks
        fused = fuse_both(by_query, by_example) if has_query and self.examples else by_query or by_example
        return [ranked for _, ranked in _best(fused, limit)]

    def _fused(
        self, tx: Transaction, gathered: Callable[[Channel], Gathered]
    ) -> tuple[dict[int, Ranked], dict[int, Ranked]]:
        words = gathered(self._begun) if self._begun else _NOTHING
        trust = self.words.trust_in_closeness(tx) if self.words else 1
        by_query = fuse_query(words, [*map(gathered, self.meanings)], [*map(gathered, self.looks)], trust)
        return by_query, fuse_example([[*map(gathered, group)] for group in self.examples])


def _best(fused: dict[int, Ranked], count: int) -> list[tuple[int, Ranked]]:
    return sorted(fused.items(), key=lambda pair: (-pair[1].score, pair[1].holder.name))[:count]
