"""Builds one snapshot. Its labels are the ids of results, whose stored vectors are then ranked."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import select

from tidemill.errors import Outage
from tidemill.models.runtime.faiss import faiss
from tidemill.search.index.vectors import Block, read_block
from tidemill.store.columns import output_of
from tidemill.store.schema.core import results
from tidemill.store.store import Store

# Up to this many vectors, a snapshot holds them as they are.
MOST_EXACT = 10_000
_SAMPLES_PER_LIST = 40
_TRAINING_ROUNDS = 8
_PAGE_BYTES = 16 << 20

# The id of a result, and the size of its vectors.
Member = tuple[int, int]


def build(store: Store, members: Sequence[Member], path: Path, on_progress: Callable[[], None]) -> None:
    width = _width(store, members)
    count = sum(size for _, size in members) // (4 * width)
    if count <= MOST_EXACT:
        index = faiss().index_factory(width, "IDMap,Flat", faiss().METRIC_INNER_PRODUCT)
    else:
        index = _trained(store, members, width, count)
    for block in _blocks(store, members, width):
        on_progress()
        index.add_with_ids(block.vectors, block.owners)
    try:
        faiss().write_index(index, str(path))
    except RuntimeError as error:
        raise Outage(f"An index cannot be written in {path.parent}. Make room there.") from error


def _trained(store: Store, members: Sequence[Member], width: int, count: int) -> Any:
    """Inverted lists of one bit a dimension make a shortlist, which codes of six bits then sort."""
    lists = math.isqrt(count)
    metric = faiss().METRIC_INNER_PRODUCT
    # The rotation spreads the few large dimensions that some models have over all the bits.
    rough = faiss().index_factory(width, f"RR{width},IVF{lists},RaBitQ", metric)
    training = faiss().extract_index_ivf(rough).cp
    training.niter, training.min_points_per_centroid = _TRAINING_ROUNDS, 1
    index = faiss().IndexIDMap(faiss().IndexRefine(rough, faiss().index_factory(width, "SQ6", metric)))
    share = min(1, lists * _SAMPLES_PER_LIST / count)
    sample = sorted(random.Random(0).sample(members, math.ceil(share * len(members))))
    vectors = np.concatenate([block.vectors for block in _blocks(store, sample, width)])
    # A few results of very unequal size can give a sample with fewer vectors than lists.
    index.train(np.resize(vectors, (max(len(vectors), lists), width)))
    return index


def _width(store: Store, members: Sequence[Member]) -> int:
    with store.read() as tx:
        for result_id, size in members:
            try:
                output = output_of(tx.scalar(select(results.c.output).filter_by(id=result_id)) or b"")
            except msgspec.DecodeError:
                continue
            width, rest = divmod(size, 4 * max(len(output.segments), 1))
            if not rest:
                return width
    return 1


def _blocks(store: Store, members: Sequence[Member], width: int) -> Iterator[Block]:
    """A page to a transaction, so that a long build holds nothing open."""
    pages = np.cumsum([size for _, size in members]) // _PAGE_BYTES
    for page in np.split([result_id for result_id, _ in members], np.flatnonzero(np.diff(pages)) + 1):
        with store.read() as tx:
            block = read_block(tx, page.tolist(), width)
        yield block._replace(vectors=np.nan_to_num(block.vectors))
