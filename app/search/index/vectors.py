"""Reads vectors from the results, which are the truth that every index is derived from."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from tidemill.store.database import Transaction
from tidemill.store.schema.core import results

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]

VECTORS = select(results.c.id, results.c.vectors).where(results.c.vectors.is_not(None))


class Block(NamedTuple):
    """Vectors, each with the id of its result. Those of one result lie together, in order."""

    owners: Ids
    vectors: Floats

    @classmethod
    def of(cls, rows: Sequence[Any], width: int) -> Self:
        """A row of the wrong length is left out: it is damage for `check` to report."""
        rows = [row for row in rows if len(row[1]) % (4 * width) == 0]
        ids = np.array([row[0] for row in rows], np.int64)
        vectors = np.frombuffer(b"".join([row[1] for row in rows]), "<f4").reshape(-1, width)
        return cls(ids.repeat([len(row[1]) // (4 * width) for row in rows]), vectors)

    def cosines(self, query: Floats) -> Floats:
        # Row by row, since a matrix product would wake threads that then spin beside the next query's model.
        cosines: Floats = np.nan_to_num(np.vecdot(self.vectors, query), nan=-1)
        return cosines


def read_block(tx: Transaction, result_ids: Iterable[int], width: int) -> Block:
    return Block.of(tx.among(VECTORS, results.c.id, result_ids), width)
