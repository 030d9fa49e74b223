"""Packs sequences of token ids into a model's calls."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = Sequence[int] | NDArray[np.int32]
# The runtime builds kernels for each new shape, so widths are rounded up to a few.
_WIDTH_STEP = 16


def padded_calls(
    longest_first: Sequence[Ids], tokens: int, widest: int, padding: int
) -> Iterator[Sequence[NDArray[Any]]]:
    """The ids and the mask of each call, which holds about `tokens`."""
    start = 0
    while start < len(longest_first):
        longest = len(longest_first[start])
        width = min(longest + -longest % _WIDTH_STEP, widest)
        rows = longest_first[start : start + max(tokens // width, 1)]
        mask = np.arange(width) < np.array([len(row) for row in rows])[:, None]
        ids = np.full(mask.shape, padding, np.int64)
        ids[mask] = np.concatenate(rows)
        yield ids, mask.astype(np.int64)
        start += len(rows)
