"""Where two texts differ, word by word."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

import msgspec

from tidemill.upkeep.corrections import Correction

# Comparing costs the square of this at worst.
_MOST_UNITS = 3000
_CONTEXT_CHARACTERS = 240


class Run(NamedTuple):
    """A stretch of two texts. `skipped` stands for a long one that is the same in both."""

    kind: Literal["same", "changed", "skipped"]
    one: str
    other: str


class Marked(Correction, frozen=True):
    changes: list[Run]


def marked(correction: Correction) -> Marked:
    return Marked(
        **msgspec.structs.asdict(correction), changes=text_differences(correction.original, correction.text)
    )


def text_differences(one: str, other: str) -> list[Run]:
    runs = []
    for by_line in _runs(one.splitlines(keepends=True), other.splitlines(keepends=True)):
        words = (re.findall(r"\s+|\S+", text) for text in by_line[1:])
        for run in _runs(*words) if by_line.kind == "changed" else [by_line]:
            runs += _shortened(run)
    return runs


def _runs(one: Sequence[str], other: Sequence[str]) -> Iterator[Run]:
    head = _shared_start(one, other)
    tail = _shared_start(one[head:][::-1], other[head:][::-1])
    here, there = one[head : len(one) - tail], other[head : len(other) - tail]
    if head:
        yield Run("same", *["".join(one[:head])] * 2)
    if max(len(here), len(there)) > _MOST_UNITS:
        yield Run("changed", "".join(here), "".join(there))
    else:
        for tag, first, last, start, end in SequenceMatcher(None, here, there).get_opcodes():
            yield Run(
                "same" if tag == "equal" else "changed", "".join(here[first:last]), "".join(there[start:end])
            )
    if tail:
        yield Run("same", *["".join(one[-tail:])] * 2)


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    unequal = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unequal, min(len(one), len(other)))


def _shortened(run: Run) -> list[Run]:
    if run.kind != "same" or len(run.one) < 4 * _CONTEXT_CHARACTERS:
        return [run]
    head, tail = run.one[:_CONTEXT_CHARACTERS], run.one[-_CONTEXT_CHARACTERS:]
    return [Run("same", head, head), Run("skipped", "", ""), Run("same", tail, tail)]
