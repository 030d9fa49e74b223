"""Scores evidence against a question: by words, by meaning and by looks, on one scale as a search does."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tidemill.asking import subprocess_calls
from tidemill.asking.event_stream import EventStream
from tidemill.asking.evidence import Evidence
from tidemill.asking.preparation import Preparer
from tidemill.asking.resources import Resources
from tidemill.asking.subjects import INPUTS_AT_ONCE, Subject
from tidemill.asking.threads import side_by_side
from tidemill.datatypes.results import Input, Output
from tidemill.errors import TidemillError
from tidemill.search.terms import Terms
from tidemill.steps.registry import step_for
from tidemill.store.words import words

PASSAGE_CHARACTERS = 1000
# Words that agree this far are taken for forms of one, unless they hold a digit.
_STEM = 5
_SUREST = 0.85


def by_words(query: str, texts: Sequence[str]) -> list[float]:
    """From 0 to 1: how much of the query each text holds, with rare words counting for more."""
    wanted = set(map(_stem, Terms.of(query).words))
    held = [wanted.intersection(map(_stem, set(words(text)))) for text in texts]
    holders = Counter(stem for stems in held for stem in stems)
    weights = {stem: math.log((len(texts) + 1) / count) for stem, count in holders.items()}
    whole = sum(weights.values()) or 1
    return [sum(weights[stem] for stem in stems) / whole for stems in held]


def _stem(word: str) -> str:
    return word[:_STEM] if word.isalpha() else word


class Ranker:
    def __init__(self, resources: Resources, preparer: Preparer, stream: EventStream) -> None:
        self._resources, self._preparer, self._stream = resources, preparer, stream

    def scored(self, query: str, evidence: Sequence[Evidence]) -> dict[Evidence, float]:
        """Pictures and short stretches of the passages, in the order of `evidence`."""
        near = self._closeness(query, "embed-text", [one for one in evidence if one.text])
        near |= self._closeness(query, "embed-image", [one for one in evidence if not one.text])
        closeness: dict[Evidence, float] = {}
        for one in evidence:
            closeness |= near.get(one) or dict.fromkeys(one.cut(len, PASSAGE_CHARACTERS), 0)
        worded = by_words(query, [one.text or "" for one in closeness])
        return {
            one: 1 - (1 - _SUREST * close) * (1 - _SUREST * words)
            for (one, close), words in zip(closeness.items(), worded, strict=True)
        }

    def _closeness(
        self, query: str, name: str, evidence: Sequence[Evidence]
    ) -> dict[Evidence, dict[Evidence, float]]:
        if not evidence:
            return {}
        try:
            recipe = self._resources.route([name])[-1].recipe
            by_subject: dict[Subject, list[Evidence]] = defaultdict(list)
            for one in evidence:
                by_subject[one.subject].append(one)

            def embedded(subject: Subject) -> list[tuple[Evidence, Output]]:
                own = by_subject[subject]
                inputs = [
                    Input(one.place, one.text, work=len(one.text) / 1000 if one.text else 1) for one in own
                ]
                ends = self._preparer.outputs(subject, step_for(recipe), inputs)
                if problem := next((end.problem for end in ends if end.failed), None):
                    self._without(name, problem.message if problem else "")
                return [(one, end.output) for one, end in zip(own, ends, strict=True) if end.output]

            found = [pair for own in side_by_side(embedded, list(by_subject), INPUTS_AT_ONCE) for pair in own]
            vectors = b"".join(output.vectors or b"" for _, output in found)
            allowance = self._stream.allowance(None)
            scores = self._resources.inferrer.call(
                allowance, subprocess_calls.relevances, recipe, query, vectors
            )
        except TidemillError as error:
            self._without(name, self._stream.worded(error))
            return {}
        remaining = iter(scores or ())
        return {
            one: {part: next(remaining, 0) for part in _parts(one, output)}
            for one, output in found
            if output.vectors
        }

    def _without(self, name: str, cause: str) -> None:
        self._stream.may_be_cached = False
        self._stream.notes.append(f"Some evidence was ranked without {name}. {cause}")


def _parts(one: Evidence, output: Output) -> list[Evidence]:
    """One for each of its vectors."""
    return [replace(one, text=segment.text) for segment in output.segments] if one.text else [one]
