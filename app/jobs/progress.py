"""Where a job stands, as users are told it. It needs no database to import."""

from typing import Literal

import msgspec

from tidemill.datatypes.tolerance import allowed
from tidemill.generation.messages import Usage

Phase = Literal["pending", "transcribing", "summarizing", "formatting", "completed"]


class Progress(msgspec.Struct, frozen=True):
    job: int
    state: Literal["running", "paused", "finished", "cancelled"]
    description: str
    priority: int
    # Whether `total` is final, apart from the members of containers.
    submitted: bool
    total: int
    done: int
    failed: int
    skipped: int
    cancelled: int
    # Items that are done, and for which this job computed nothing.
    reused: int
    # Results computed: files, pages, passages and stretches of sound, once for each step.
    computed: int
    created_at: float
    seconds: float
    # For the last few items in progress: the pages or stretches of the steps under way.
    parts: int = 0
    parts_done: int = 0
    parts_are_pages: bool = False
    # What workers are setting up, such as a download.
    activity: str | None = None
    # Why it waits.
    waiting: str | None = None
    # Whether only a person can end that wait.
    needs_help: bool = False
    lacks_workers: bool = False
    # As it was given: a count, or a share with %.
    max_failures: str | None = None
    # Why it has stopped early. It is paused.
    stopped: str | None = None
    # If it makes minutes: how many items are in each phase, and the earliest of those.
    phases: dict[Phase, int] = {}
    phase: Phase | None = None
    # What its calls of generative models took, by model.
    spent: list[Usage] = []

    @property
    def ended(self) -> int:
        return self.done + self.failed + self.skipped + self.cancelled

    @property
    def is_ok(self) -> bool:
        """Whether no more items have failed than `max_failures` allows, and nothing was cut short."""
        return not (self.cancelled or self.stopped) and self.failed <= allowed(self.max_failures, self.total)
