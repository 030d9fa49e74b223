"""Whether two texts are drafts or readings of one, rather than two forms filled in from one template."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

import numpy as np

from tidemill.reuse.pairs import Tokens
from tidemill.store.words import words

_SAMPLE = 256
_FEWEST_PHRASES = 8
_LEAST_SHARED = 0.55
# A page is no draft of the book that quotes it.
_LEAST_LENGTH = 0.3
# An amount, a date or a time counts once.
_NUMBER = re.compile(r"\d+(?:[.,:/-]\d+)*")
_NOT_DIGITS = re.compile(r"\D")


class Wording(NamedTuple):
    """The lowest hashes of a text's word pairs and numbers. Any two texts are sampled alike."""

    phrases: Tokens
    numbers: Tokens
    length: int

    @classmethod
    def of(cls, text: str) -> "Wording | None":
        """None if it is too short to tell by."""
        single = _hashes(words(text))
        phrases = np.unique(_mixed(_mixed(single[:-1]) + single[1:]))
        numbers = np.unique(_mixed(_hashes(_NOT_DIGITS.sub("", found) for found in _NUMBER.findall(text))))
        if len(phrases) < _FEWEST_PHRASES:
            return None
        return cls(phrases[:_SAMPLE].copy(), numbers[:_SAMPLE].copy(), len(phrases))

    def resembles(self, other: "Wording", leeway: float = 1) -> bool:
        """`leeway` multiplies how many of their numbers may differ."""
        shorter, longer = sorted((self.length, other.length))
        shared, fewer = _overlap(self.phrases, other.phrases)
        if shorter < _LEAST_LENGTH * longer or shared < _LEAST_SHARED * max(fewer, _FEWEST_PHRASES):
            return False
        # Two receipts of one shop share most words, but each has numbers that the other lacks.
        shared, fewer = _overlap(self.numbers, other.numbers)
        return fewer - shared <= leeway * max(1, fewer / 10, shorter / 100)


def _overlap(one: Tokens, other: Tokens) -> tuple[int, int]:
    """How many they share, and how many the smaller has, in the range of hashes that both samples cover."""
    limit = min((sample[-1] for sample in (one, other) if len(sample) == _SAMPLE), default=0xFFFFFFFF)
    one, other = one[one <= limit], other[other <= limit]
    return len(np.intersect1d(one, other, assume_unique=True)), min(len(one), len(other))


def _hashes(strings: Iterable[str]) -> Tokens:
    return np.fromiter(map(crc32, map(str.encode, strings)), np.uint32)


def _mixed(hashes: Tokens) -> Tokens:
    spread = hashes * np.uint32(0x9E3779B1)
    return np.asarray(spread ^ spread >> 15, np.uint32)
