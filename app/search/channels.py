"""The ways in which a passage can match. Each scores from 0, for no evidence, to nearly 1."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tidemill.search.terms import Terms, is_code
from tidemill.search.word_queries import Term, passage_count, passages_with
from tidemill.store.database import Transaction
from tidemill.store.words import POSITION_BITS

if TYPE_CHECKING:
    from tidemill.search.index.reader import IndexReader
    from tidemill.search.index.vectors import Floats

# Words that this many passages hold single none of them out.
_COMMON = 1000
# What a match is worth if no other passage has it. One that every passage has is worth the least.
_CODE, _PHRASE, _ONE_WORD, _SCATTERED, _SOME, _FILLERS = 0.98, 0.92, 0.8, 0.7, 0.65, 0.3
_LEAST = 0.1
_CODE_WEIGHT = 4
# Closeness is never as sure as the very words.
_CLOSENESS = 0.85
# Among many passages some are fairly near any query by chance, so only real nearness should look confident.
_TEXT_SHARPNESS = 1.5
_USUAL_EMPTINESS = 0.25
_FAINTEST = 0.005
# How much closeness counts for in a query with a code that few passages hold, and in one of codes alone.
_BESIDE_A_CODE, _FOR_CODES_ALONE = 0.45, 0.3


class Match(NamedTuple):
    score: float
    result_id: int
    # Which passage of a text's result, or which vector of an embedding's.
    position: int
    is_vector: bool


class Found(NamedTuple):
    """Best first."""

    matches: list[Match]
    has_more: bool
    # False if an approximate index may have passed over a match that is as good.
    is_exhaustive: bool = True


class Channel(Protocol):
    @property
    def recipe_ids(self) -> Sequence[int]:
        """The recipes whose results it finds."""

    def find(self, tx: Transaction, depth: int, within: Sequence[int] | None) -> Found:
        """The best `depth` matches, among the results `within` if given."""


class Begun(NamedTuple):
    """A channel whose first matches have been found already."""

    channel: Channel
    depth: int
    first: Found

    @property
    def recipe_ids(self) -> Sequence[int]:
        return self.channel.recipe_ids

    def find(self, tx: Transaction, depth: int, within: Sequence[int] | None) -> Found:
        return self.first if depth == self.depth and within is None else self.channel.find(tx, depth, within)


class Closeness(NamedTuple):
    """The vectors of one recipe that are near `vector`."""

    recipe_ids: Sequence[int]
    reader: "IndexReader"
    vector: "Floats"
    relevance: Callable[["Floats"], "Floats"]
    is_text: bool
    # The vector of an empty text.
    blank: "Floats | None" = None

    def find(self, tx: Transaction, depth: int, within: Sequence[int] | None) -> Found:
        import numpy as np

        near = self.reader.nearest(
            tx, self.vector, depth, None if within is None else np.array(within, np.int64)
        )
        relevances = self.relevance(near.cosines)
        # What is still to be found may score as much as the furthest of these.
        least = self._scores(relevances[-1:]).sum()
        has_more = not near.is_all and (least > _FAINTEST or not len(relevances))
        scores = self._scores(relevances - self._shared_emptiness(near.vectors)).tolist()
        matches = [
            Match(score, result_id, position, True)
            for score, result_id, position in zip(scores, near.result_ids, near.positions, strict=True)
            if score >= (least if has_more else _FAINTEST)
        ]
        return Found(sorted(matches, key=lambda match: -match.score), has_more, near.is_exhaustive)

    def _scores(self, relevances: "Floats") -> "Floats":
        scores: Floats = _CLOSENESS * relevances.clip(0, 1) ** (_TEXT_SHARPNESS if self.is_text else 1)
        return scores

    def _shared_emptiness(self, vectors: "Floats") -> "Floats | float":
        """Scraps that mean nothing, such as a misread sign, lie near the blank, as do vague queries."""
        if self.blank is None:
            return 0
        emptiness = ((self.relevance(vectors @ self.blank) - _USUAL_EMPTINESS) / (1 - _USUAL_EMPTINESS)).clip(
            0, 1
        )
        shared: Floats = emptiness * self.relevance(self.vector[None] @ self.blank)
        return shared


class Words:
    """The passages with the query's words. A match is worth more, the fewer passages share it."""

    def __init__(self, recipe_ids: Sequence[int], query: Terms) -> None:
        self.recipe_ids, self._query = recipe_ids, query
        self._passages = 0
        self._holders: dict[tuple[Term, ...], list[int]] = {}

    def find(self, tx: Transaction, depth: int, within: Sequence[int] | None) -> Found:
        self._passages = self._passages or max(passage_count(tx, _COMMON), 4)
        most = max(depth, _COMMON)
        scores = self._with_some(tx, most, within)
        every = passages_with(tx, self._query.terms, most, within, ranked=True)
        if within is None:
            self._holders[tuple(self._query.terms)] = every
        for passage, score in self._with_every(tx, every, most, within).items():
            scores[passage] = max(score, scores.get(passage, 0))
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:depth]
        matches = [Match(scores[passage], *divmod(passage, 1 << POSITION_BITS), False) for passage in best]
        return Found(matches, has_more=len(scores) >= depth)

    def trust_in_closeness(self, tx: Transaction) -> float:
        """One invoice's number is as close to another's as to itself. Call it after `find`."""
        codes = [term for term in self._query.terms if is_code(term)]
        if len(codes) == len(self._query.terms):
            return _FOR_CODES_ALONE
        rarities = [self._rarity(tx, (code,)) for code in codes if self._with(tx, (code,), _COMMON, None)]
        return 1 - (1 - _BESIDE_A_CODE) * max(rarities, default=0)

    def _with_every(
        self, tx: Transaction, ranked: list[int], most: int, within: Sequence[int] | None
    ) -> dict[int, float]:
        if not ranked:
            return {}
        terms, phrase = self._query.terms, ((self._query.phrase,),)
        is_one_word = len(terms) == 1 and len(self._query.pieces) == 1 and len(terms[0][0]) <= 2
        if self._query.only_fillers:
            ceiling = _FILLERS
        elif any(map(is_code, terms)):
            ceiling = _CODE
        else:
            ceiling = _ONE_WORD if is_one_word else _PHRASE if len(terms) == 1 else _SCATTERED
        worths = dict.fromkeys(ranked, self._worth(tx, tuple(terms), ceiling))
        if phrase[0][0] != terms[0][0]:
            in_a_row = self._with(tx, phrase, most, within)
            worth = max(worths[ranked[0]], self._worth(tx, phrase, max(ceiling, _PHRASE)) if in_a_row else 0)
            worths |= dict.fromkeys(in_a_row, worth)
        # The database's ranking, by how densely a passage holds the words, orders those of equal worth.
        return {
            passage: worth * (0.85 + 0.15 / (1 + rank / 4))
            for rank, (passage, worth) in enumerate(worths.items())
        }

    def _with_some(self, tx: Transaction, most: int, within: Sequence[int] | None) -> dict[int, float]:
        pieces = self._query.pieces
        if len(pieces) < 2 or self._query.only_fillers:
            return {}
        rarities = {piece: self._rarity(tx, (piece,)) for piece in pieces}
        weights = {
            piece: (_LEAST + rarity) * (_CODE_WEIGHT if is_code(piece) else 1)
            for piece, rarity in rarities.items()
        }
        held: dict[int, float] = defaultdict(float)
        rarest: dict[int, float] = {}
        for piece in sorted(pieces, key=rarities.__getitem__):
            passages, weight = self._with(tx, (piece,), most, within), weights[piece]
            rarest |= dict.fromkeys(passages, max(rarities[piece], _LEAST))
            for passage in passages:
                held[passage] += weight
        whole = sum(weights.values())
        return {
            passage: _SOME * rarest[passage] * (weight / whole) ** 1.5 for passage, weight in held.items()
        }

    def _with(
        self, tx: Transaction, terms: tuple[Term, ...], most: int, within: Sequence[int] | None
    ) -> list[int]:
        if within is not None or most > _COMMON:
            return passages_with(tx, terms, most, within)
        if terms not in self._holders:
            self._holders[terms] = passages_with(tx, terms, _COMMON, None)
        return self._holders[terms]

    def _rarity(self, tx: Transaction, terms: tuple[Term, ...]) -> float:
        """1 for what at most one passage holds, and 0 for what is common."""
        count = min(max(len(self._with(tx, terms, _COMMON, None)), 1), self._passages)
        return 1 - math.log(count) / math.log(self._passages + 1)

    def _worth(self, tx: Transaction, terms: tuple[Term, ...], ceiling: float) -> float:
        return _LEAST + (ceiling - _LEAST) * self._rarity(tx, terms)
