"""What does an item need next, or how did it end? A pure function of its finished results."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.datatypes.outcomes import Outcome
from tidemill.datatypes.results import Input, Output, Placed
from tidemill.datatypes.route import Route
from tidemill.errors import Problem
from tidemill.steps.base import AnyStep

_MOST_PROBLEMS_NAMED = 10


class Finished(NamedTuple):
    """A need whose result has ended."""

    part: Part
    failed: bool
    problem: Problem | None
    # Only where a later step reads it.
    output: Output | None

    @classmethod
    def of(cls, part: Part, end: Output | Problem) -> "Finished":
        if isinstance(end, Problem):
            return cls(part, True, end, None)
        return cls(part, False, Problem("partial", end.unread) if end.unread else None, end)


class Need(NamedTuple):
    position: int
    input: Input


def plan(
    route: Route, steps: Sequence[AnyStep], shape: MediaInfo, finished: Mapping[int, Sequence[Finished]]
) -> list[Need] | Outcome:
    """`finished` holds every need that the item has so far, by its step's position on the route."""
    needs: list[Need] = []
    unfinished: set[int] = set()
    for position, (route_step, step) in enumerate(zip(route, steps, strict=True)):
        if position in finished or shape.kind not in step.kinds:
            continue
        if not unfinished.isdisjoint(route_step.reads.values()):
            unfinished.add(position)
            continue
        earlier = {
            name: [Placed(need.part, need.output) for need in finished.get(at, ()) if need.output is not None]
            for name, at in route_step.reads.items()
        }
        if inputs := step.inputs(shape, earlier):
            unfinished.add(position)
            needs += [Need(position, input) for input in inputs]
    return needs or _outcome(route, steps, shape, finished)


def input_hash(sha256: bytes, shape: MediaInfo, input: Input) -> bytes:
    """Names exactly what a step reads. Text and vectors are the same input whichever file they came from."""
    read = (sha256, shape.format, input.part) if input.reads_file else (input.text, input.vector)
    return hashlib.sha256(codec.encode(read) + (input.output or input.before.encode())).digest()


def _outcome(
    route: Route, steps: Sequence[AnyStep], shape: MediaInfo, finished: Mapping[int, Sequence[Finished]]
) -> Outcome:
    if not finished:
        message = f"None of the job's steps applies to this {shape.kind}. Name one that does with --steps."
        return Outcome("skipped", Problem("no_step", message))
    return outcome_of(
        [(route[at].recipe.step, need) for at in sorted(finished) for need in finished[at]], steps
    )


def outcome_of(finished: Sequence[tuple[str, Finished]], steps: Sequence[AnyStep]) -> Outcome:
    """Of needs that come with their steps' names. `steps` may make up for what others left unread."""
    problems = [
        (name, need.part, need.problem)
        for name, need in finished
        if need.problem and not any(step.makes_up_for(need.problem) for step in steps)
    ]
    if not problems:
        return Outcome("done")
    if all(need.failed for _, need in finished):
        return Outcome("failed", problems[0][2])
    named = [f"{step}{_place(part)}: {problem.message}" for step, part, problem in problems]
    if len(named) > _MOST_PROBLEMS_NAMED:
        rest = ", ".join(f"{step}{_place(part)}" for step, part, _ in problems[_MOST_PROBLEMS_NAMED:])
        named[_MOST_PROBLEMS_NAMED:] = [f"Also not read: {rest}."]
    return Outcome("failed", Problem("partial", " ".join(["Only part of this file was read.", *named])))


def _place(part: Part) -> str:
    if part.page is not None:
        several = part.last_page not in (None, part.page)
        return f", pages {part.page} to {part.last_page}" if several else f", page {part.page}"
    if part.start is not None:
        return f", from {part.start:.0f} s" + ("" if part.end is None else f" to {part.end:.0f} s")
    return ""
