"""How an item ended."""

from typing import Literal, NamedTuple

from tidemill.errors import InputError, Problem, SkippedInput


class Outcome(NamedTuple):
    status: Literal["done", "failed", "skipped", "cancelled"]
    problem: Problem | None = None

    @classmethod
    def of(cls, error: InputError) -> "Outcome":
        return cls("skipped" if isinstance(error, SkippedInput) else "failed", error.problem)


class Ending(NamedTuple):
    item_id: int
    job_id: int
    outcome: Outcome
    reused: bool = False
