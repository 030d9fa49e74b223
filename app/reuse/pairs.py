"""Pairs the things that share tokens, in time that grows with their number and not its square."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.uint32]

# Among all that hold one token, each is paired with just the next few. A template's tokens then cost little.
_NEXT = 3
_PARTNERS = 4
_TOKENS_AT_ONCE = 4_000_000


def likely_pairs(held: Sequence[Tokens], least: float) -> list[tuple[int, int]]:
    """Positions in `held`, each with its best few partners. A token that only two hold scores 1."""
    if len(held) < 2:
        return []
    passes = 1 + sum(map(len, held)) // _TOKENS_AT_ONCE
    entries = np.concatenate([tokens.astype(np.uint64) << 32 | at for at, tokens in enumerate(held)])
    entries.sort()
    bounds = np.searchsorted(entries, entries[len(entries) * np.arange(1, passes) // passes] >> 32 << 32)
    pairs, scores = _summed(*map(np.concatenate, zip(*map(_scored, np.split(entries, bounds)), strict=True)))
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= least)]
    partners, found = [0] * len(held), []
    for pair in pairs[order].tolist():
        one, other = divmod(pair, 1 << 32)
        if min(partners[one], partners[other]) < _PARTNERS:
            partners[one], partners[other] = partners[one] + 1, partners[other] + 1
            found.append((one, other))
    return found


def _scored(entries: NDArray[np.uint64]) -> tuple[np.ndarray, np.ndarray]:
    entries = np.unique(entries)
    tokens, owners = entries >> 32, entries & 0xFFFFFFFF
    counts = np.unique(tokens, return_counts=True)[1]
    weights = np.repeat((2 / counts) ** 0.5, counts).astype(np.float32)
    pairs, scores = [], []
    for step in range(1, _NEXT + 1):
        at = np.flatnonzero(tokens[step:] == tokens[:-step])
        pairs.append(owners[at] << 32 | owners[at + step])
        scores.append(weights[at])
    return _summed(np.concatenate(pairs), np.concatenate(scores))


def _summed(pairs: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, positions = np.unique(pairs, return_inverse=True)
    return distinct, np.bincount(positions, scores, len(distinct))
