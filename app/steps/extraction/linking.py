"""Finds the spellings of one entity. FAISS proposes those with nearly the same letters, and rules decide.

Nearness alone would join Austria with Australia, so only differences that seldom part two names count.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidemill.steps.extraction.names import ORGANISATION, PERSON, as_scanned, without_legal_form

_BITS = 256
# Two letters that have changed places alter six pairs of letters.
_RADIUS = 6
# In a shorter word, a letter more or less makes another name, as in Roberson and Robertson.
_LONG_WORD = 10


class Linker:
    """Over the keys of one type. What it links does not depend on their order."""

    def __init__(self, type: str, keys: Sequence[str], faiss: Any | None) -> None:
        """Without `faiss`, NumPy finds the same neighbours more slowly."""
        self._type, self._keys, self._known = type, keys, set(keys)
        self._codes = _codes([self._parted(key)[0] for key in keys])
        self._index = faiss and faiss.IndexBinaryFlat(_BITS)
        if self._index:
            self._index.add(self._codes)

    def group(self, key: str) -> frozenset[str]:
        """The known keys that name what this one names. It need not be known itself."""
        reached, unexamined = {key}, [key]
        for one in unexamined:
            own = self._parted(one)[0]
            for other in self._near(own):
                if other not in reached and is_same(own, self._parted(other)[0], self._type):
                    reached.add(other)
                    unexamined.append(other)
        forms = {one: self._parted(one)[1] for one in reached}
        # Merck KGaA is not Merck & Co, and where both are known, Merck alone may be either.
        if len(set(forms.values()) - {""}) > 1:
            reached = {one for one in reached if forms[one] == forms[key]}
        return frozenset(reached & self._known)

    def _parted(self, key: str) -> tuple[str, str]:
        return without_legal_form(key) if self._type == ORGANISATION else (key, "")

    def _near(self, name: str) -> list[str]:
        code = _codes([name])
        if self._index:
            found = self._index.range_search(code, _RADIUS + 1)[2]
        else:
            found = np.flatnonzero(np.bitwise_count(self._codes ^ code).sum(axis=1) <= _RADIUS)
        return [self._keys[at] for at in found.tolist()]


def is_same(one: str, other: str, type: str) -> bool:
    ours, theirs = one.split(), other.split()
    if len(ours) != len(theirs):
        # Li An is not Lian, Casa Blanca is not Casablanca, and Ward 1 12 is not Ward 11 2.
        is_safe = type == ORGANISATION or (type == PERSON and min(len(ours), len(theirs)) > 1)
        return is_safe and not re.search(r"\d \d", f"{one}|{other}") and "".join(ours) == "".join(theirs)
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    if len(differing) != 1:
        return not differing
    [(a, b)] = differing
    if len(ours) == 1 and min(len(a), len(b)) < 8 and (a + b).isalpha():
        return False
    if as_scanned(a) == as_scanned(b):
        return True
    # People and places differ by a letter all the time, and an organisation's first word is often one.
    is_description = type == ORGANISATION and ours[0] == theirs[0]
    return is_description and (a + b).isalpha() and max(len(a), len(b)) >= _LONG_WORD and _is_slip(a, b)


def _is_slip(one: str, other: str) -> bool:
    """A letter left out, or two in each other's place, away from the ends where names have their affixes."""
    short, long = sorted((one, other), key=len)
    if short[:2] != long[:2] or short[-2:] != long[-2:]:
        return False
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    return short in (long[:at] + long[at + 1 :], long[:at] + long[at : at + 2][::-1] + long[at + 2 :])


def _codes(names: Sequence[str]) -> NDArray[np.uint8]:
    """For each name, a bit for each pair of neighbouring letters."""
    codes = bytearray()
    for name in names:
        letters = map(ord, f" {''.join(map(as_scanned, name.split()))} ")
        bits = {(37 * first + second) % _BITS for first, second in pairwise(letters)}
        codes += sum(1 << bit for bit in bits).to_bytes(_BITS // 8)
    return np.frombuffer(codes, np.uint8).reshape(-1, _BITS // 8)
