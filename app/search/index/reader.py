"""Finds a recipe's nearest vectors. The index only proposes results; their stored vectors decide."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tidemill.errors import SetupError
from tidemill.models.runtime.faiss import can_load_faiss
from tidemill.search.index import background, files
from tidemill.search.index.extent import between
from tidemill.search.index.lease import is_being_built
from tidemill.search.index.scanner import OpenSnapshot
from tidemill.search.index.snapshots import Snapshot, snapshots_of
from tidemill.search.index.vectors import VECTORS, Block, Floats, Ids, read_block
from tidemill.store.database import Transaction, chunked
from tidemill.store.store import Store

log = logging.getLogger("tidemill")

# Workers index a far shorter tail, so one of this size means that none is about.
LONG_TAIL_BYTES = 16 << 20
_MOST_REMEMBERED_BYTES = 64 << 20
_CANDIDATES_PER_NEIGHBOUR = 2
# So few results are read from the database sooner than they are picked out of the index.
_FEW_RESULTS = 1000
_PAGE_RESULTS = 1000
_RETRY_SECONDS = 60


class Neighbours(NamedTuple):
    """Nearest first."""

    result_ids: list[int]
    positions: list[int]
    cosines: Floats
    vectors: Floats
    # Whether there are no others; and whether every vector was looked at, so that the others are further.
    is_all: bool
    is_exhaustive: bool


class _Proposal(NamedTuple):
    owners: Ids
    cosines: Floats
    is_exhaustive: bool = True


class _Mapped(NamedTuple):
    path: Path
    stamp: bytes
    snapshot: OpenSnapshot


class _Tail(NamedTuple):
    after: int
    through: int
    block: Block


class IndexReader:
    """Holds one recipe's mapped snapshots and its tail between searches. Many threads may share it."""

    def __init__(self, store: Store, recipe_id: int) -> None:
        self._store, self._recipe_id = store, recipe_id
        self._lock = threading.Lock()
        self._mapped: dict[str, _Mapped] = {}
        self._failed_at: dict[str, float] = {}
        self._tail: _Tail | None = None
        self._mended_at = -math.inf

    def nearest(self, tx: Transaction, query: Floats, count: int, within: Ids | None = None) -> Neighbours:
        """With `within`, among just those results of this recipe, and none of them is passed over."""
        wanted = count * _CANDIDATES_PER_NEIGHBOUR
        if within is not None and len(within) <= _FEW_RESULTS:
            candidates, is_all, is_exhaustive = within, True, True
        else:
            proposals = list(self._proposals(tx, query, wanted, within))
            owners = np.concatenate([np.empty(0, np.int64), *(one.owners for one in proposals)])
            cosines = np.concatenate([np.empty(0, np.float32), *(one.cosines for one in proposals)])
            candidates = np.unique(owners[_best(cosines, wanted)])
            is_exhaustive = all(one.is_exhaustive for one in proposals)
            is_all = is_exhaustive and len(owners) < wanted
        block = read_block(tx, candidates.tolist(), len(query))
        cosines = block.cosines(query)
        best = _best(cosines, count)
        starts = np.flatnonzero(np.diff(block.owners, prepend=-1))
        positions = best - starts[np.searchsorted(starts, best, side="right") - 1]
        is_all = is_all and len(cosines) <= count
        found = block.owners[best].tolist(), positions.tolist(), cosines[best], block.vectors[best]
        return Neighbours(*found, is_all, is_exhaustive)

    def _proposals(
        self, tx: Transaction, query: Floats, count: int, within: Ids | None
    ) -> Iterator[_Proposal]:
        listed = snapshots_of(tx, self._recipe_id)
        for snapshot, index in zip(listed, self._indexes(listed), strict=True):
            if index is not None and index.width == len(query):
                yield _Proposal(*index.search(query, count, within))
                continue
            if can_load_faiss():
                self._have_mended(tx)
            for block in self._read(tx, snapshot.after, snapshot.through, len(query)):
                yield _from_block(block, query, count, within)
        tail_bytes = 0
        for block in self._tail_blocks(tx, listed[-1].through if listed else 0, len(query)):
            yield _from_block(block, query, count, within)
            if (tail_bytes := tail_bytes + block.vectors.nbytes) > LONG_TAIL_BYTES:
                self._have_mended(tx)

    def _indexes(self, listed: list[Snapshot]) -> list[OpenSnapshot | None]:
        """None stands for one that cannot be used."""
        with self._lock:
            found = {snapshot.key: self._map(snapshot) for snapshot in listed}
            self._mapped = {key: mapped for key, mapped in found.items() if mapped}
        return [mapped.snapshot if mapped else None for mapped in found.values()]

    def _map(self, snapshot: Snapshot) -> _Mapped | None:
        # A file that was overwritten in place must not be read through the old mapping.
        with suppress(OSError):
            if (known := self._mapped.get(snapshot.key)) and files.stamp(known.path) == known.stamp:
                return known
        failed_at = self._failed_at.get(snapshot.key, -math.inf)
        if not can_load_faiss() or time.monotonic() - failed_at < _RETRY_SECONDS:
            return None
        try:
            if path := files.verified_file(self._store, snapshot):
                stamp = files.stamp(path)
                return _Mapped(path, stamp, OpenSnapshot(path))
        except (SetupError, OSError, RuntimeError) as error:
            log.warning(f"An index cannot be opened, so search is slower: {error}")
        self._failed_at[snapshot.key] = time.monotonic()
        return None

    def _tail_blocks(self, tx: Transaction, after: int, width: int) -> Iterator[Block]:
        """Results never change, so what was read for one search serves the next."""
        tail, through = self._tail, tx.counter("sequence")
        if tail is None or tail.after != after:
            tail = _Tail(after, after, Block.of([], width))
        yield tail.block
        if through <= tail.through:
            return
        blocks, size = [tail.block], tail.block.vectors.nbytes
        for block in self._read(tx, tail.through, through, width):
            yield block
            if (size := size + block.vectors.nbytes) <= _MOST_REMEMBERED_BYTES:
                blocks.append(block)
        if size <= _MOST_REMEMBERED_BYTES:
            whole = Block(*map(np.concatenate, zip(*blocks, strict=True))) if blocks[1:] else tail.block
            self._tail = _Tail(after, through, whole)

    def _read(self, tx: Transaction, after: int, through: int, width: int) -> Iterator[Block]:
        rows = tx.stream(VECTORS.where(between(self._recipe_id, after, through)), _PAGE_RESULTS)
        return (Block.of(page, width) for page in chunked(rows, _PAGE_RESULTS))

    def _have_mended(self, tx: Transaction) -> None:
        with self._lock:
            if time.monotonic() - self._mended_at < _RETRY_SECONDS:
                return
            self._mended_at = time.monotonic()
        if not is_being_built(tx, self._recipe_id):
            with suppress(OSError):
                background.start(self._store, "mend")


def _best(cosines: Floats, count: int) -> Ids:
    top = np.argpartition(-cosines, count)[:count] if count < len(cosines) else np.arange(len(cosines))
    return top[np.argsort(-cosines[top], kind="stable")]


def _from_block(block: Block, query: Floats, count: int, within: Ids | None) -> _Proposal:
    owners, cosines = block.owners, block.cosines(query)
    if within is not None:
        allowed = np.isin(owners, within)
        owners, cosines = owners[allowed], cosines[allowed]
    best = _best(cosines, count)
    return _Proposal(owners[best], cosines[best])
