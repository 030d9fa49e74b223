"""Finds the few pictures that a new one may be a copy of."""

from collections.abc import Mapping, Sequence
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from sqlalchemy import func, select

from tidemill.models.runtime.faiss import faiss
from tidemill.reuse.sketch import COARSE_SIDE, Sketch
from tidemill.store.database import Transaction
from tidemill.store.schema.reuse import sketches
from tidemill.store.store import Store

Key = TypeVar("Key", int, bytes)

_NEIGHBOURS = 48
# A kilobyte each, in every pool process that has looked for a copy.
_MOST_REMEMBERED = 100_000


class SketchIndex:
    """Coarse sketches, by the order in which they were added."""

    def __init__(self, *, approximate: bool = False) -> None:
        width, kind = COARSE_SIDE**2, faiss().ScalarQuantizer.QT_8bit_direct
        self._index = faiss().IndexScalarQuantizer(width, kind)
        if approximate:
            self._index = faiss().IndexHNSWSQ(width, kind, 24)
            self._index.hnsw.efSearch = 2 * _NEIGHBOURS
            self._index.train(np.zeros((1, width), np.float32))

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, coarse: Sequence[bytes]) -> None:
        if coarse:
            self._index.add(_vectors(coarse))

    def near(self, sketch: Sketch) -> list[int]:
        """Those that differ from it nowhere by more than copying could explain."""
        query = _vectors([sketch.coarse()])
        [found] = self._index.search(query, _NEIGHBOURS)[1]
        found = found[found >= 0]
        worst = np.abs(self._index.reconstruct_batch(found) - query).max(1, initial=0)
        return [int(at) for at in found[worst <= sketch.noise(COARSE_SIDE)]]


class _Remembered:
    def __init__(self) -> None:
        self.index, self.last_id = SketchIndex(), 0
        self.result_ids: list[int] = []


_remembered: WeakKeyDictionary[Store, dict[int, _Remembered]] = WeakKeyDictionary()


def results_near(store: Store, tx: Transaction, recipe_id: int, wanted: Sequence[Sketch]) -> list[list[int]]:
    """For each sketch, results of this recipe. Each process indexes the latest rows of the table."""
    by_recipe = _remembered.setdefault(store, {})
    if recipe_id not in by_recipe or len(by_recipe[recipe_id].index) > 1.2 * _MOST_REMEMBERED:
        by_recipe[recipe_id] = _Remembered()
    known = by_recipe[recipe_id]
    query = select(*sketches.c["id", "result_id", "coarse"]).filter_by(recipe_id=recipe_id)
    query = query.where(func.length(sketches.c.coarse) == COARSE_SIDE**2)
    new = tx.rows(
        query.where(sketches.c.id > known.last_id).order_by(sketches.c.id.desc()).limit(_MOST_REMEMBERED)
    )
    for start in range(0, len(new), 4096):
        some = new[start : start + 4096]
        known.index.add([row.coarse for row in some])
        known.result_ids += [row.result_id for row in some]
    known.last_id = new[0].id if new else known.last_id
    return [[known.result_ids[at] for at in known.index.near(sketch)] for sketch in wanted]


def worth_a_proof(copy: Sketch, near: Mapping[Key, Sketch]) -> list[Key]:
    """At most three of `near`, which is in order of arrival, likeliest first.

    The nearest is often not the original, but a variant that went through the same compression.
    """
    distances = {key: found for key, one in near.items() if (found := copy.distance_from(one)) is not None}
    if not distances:
        return []
    best = min(near[key].rank for key in distances)
    nearest = sorted(distances, key=lambda key: distances[key])
    finest = [next(key for key in order if near[key].rank == best) for order in (nearest, list(distances))]
    return list(dict.fromkeys(finest + nearest))[:3]


def _vectors(coarse: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(coarse), np.uint8).reshape(len(coarse), -1).astype(np.float32)
