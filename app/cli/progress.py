"""Shows a job's progress on standard error, and sums it up at the end."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from tidemill.cli.common import duration, say, say_json

if TYPE_CHECKING:
    from tidemill.client.interface import AnyJob, Client
    from tidemill.jobs.forecast import Forecast
    from tidemill.jobs.progress import Progress

_RATE_SECONDS = 60
_LOG_SECONDS = 10
_FAILURES_LISTED = 20


class ProgressDisplay:
    """A bar on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self.job_id: int | None = None
        self._history: deque[tuple[float, int]] = deque()
        self._reused = 0
        self._bar: Any = None
        self._log_due = time.monotonic() + _LOG_SECONDS
        self._told: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def __call__(self, progress: "Progress") -> None:
        self.job_id = progress.job
        if progress.waiting and progress.waiting not in self._told:
            self._told.add(progress.waiting)
            say(f"Waiting. {progress.waiting}", err=True)
        if progress.ended == progress.total and (progress.submitted or not progress.total):
            return
        line = self._line(progress)
        if sys.stderr.isatty():
            self._draw(progress, line)
            return
        download = (progress.activity or "").partition(":")[0]
        is_news = download.startswith(("Downloading", "Converting")) and download not in self._told
        if is_news or time.monotonic() > self._log_due:
            self._told.add(download)
            self._log_due = time.monotonic() + _LOG_SECONDS
            say(line, err=True)

    def _line(self, progress: "Progress") -> str:
        now = time.monotonic()
        # Unchanged files end as they are listed, and would flatter the rate.
        if not progress.submitted and progress.reused > self._reused:
            self._history.clear()
        self._reused = progress.reused
        self._history.append((now, progress.ended))
        while now - self._history[0][0] > _RATE_SECONDS:
            self._history.popleft()
        then, ended_then = self._history[0]
        parts = [f"{progress.ended:,}/{progress.total:,}{'' if progress.submitted else '+'}"]
        if progress.ended > ended_then:
            rate = (progress.ended - ended_then) / (now - then)
            parts += [
                f"{rate:,.{int(rate < 100)}f}/s",
                f"{duration((progress.total - progress.ended) / rate)} left",
            ]
        if progress.parts > progress.total - progress.ended:
            unit = "pages" if progress.parts_are_pages else "parts"
            parts.append(f"{progress.parts_done:,}/{progress.parts:,} {unit}")
        parts += [f"{progress.reused:,} reused", f"{progress.failed:,} failed"]
        return " · ".join(filter(None, (*parts, phases(progress), progress.activity)))

    def _draw(self, progress: "Progress", line: str) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

            columns = SpinnerColumn(), BarColumn(20), TextColumn("{task.description}", markup=False)
            self._bar = Progress(
                *columns,
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=4,
            )
            self._bar.add_task(line)
            self._bar.start()
        self._bar.update(
            self._bar.task_ids[0], description=line, completed=progress.ended, total=progress.total
        )


def describe(forecast: "Forecast") -> str:
    fates = {name: getattr(forecast, name) for name in ("new", "reused", "failed", "skipped", "unknown")}
    items = ", ".join(f"{count:,} {name}" for name, count in fates.items() if count)
    if not forecast.inputs:
        return (
            f"Nothing to compute{f': {items}' if items else ''}."
            if not forecast.new + forecast.unknown
            else f"Items: {items}."
        )
    inputs = ", ".join(f"{count:,} for {step}" for step, count in forecast.inputs.items())
    return (
        f"Items: {items}. Inputs to compute: {inputs}. That takes about {duration(max(1, forecast.seconds))}."
    )


def counts(progress: "Progress") -> str:
    shown = [f"{progress.done:,} done" + (f" ({progress.reused:,} reused)" if progress.reused else "")]
    others = {name: getattr(progress, name) for name in ("failed", "skipped", "cancelled")}
    others["pending"] = progress.total - progress.ended
    return ", ".join(shown + [f"{count:,} {name}" for name, count in others.items() if count])


def phases(progress: "Progress") -> str:
    if progress.total == 1:
        return progress.phase or ""
    return ", ".join(f"{count:,} {phase}" for phase, count in progress.phases.items())


def list_problems(job: "AnyJob", progress: "Progress", *, err: bool) -> None:
    for row in islice(job.results(status="failed"), min(progress.failed, _FAILURES_LISTED)):
        say(
            f"  failed  {row.source}\n          {row.error and f'{row.error.code}: {row.error.message}'}",
            err=err,
        )
    if progress.failed > _FAILURES_LISTED:
        say(
            f"  … and {progress.failed - _FAILURES_LISTED:,} more: `tidemill export {job.id}` has them all.",
            err=err,
        )
    if progress.skipped:
        causes = job.error_counts("skipped")
        say(f"  skipped {', '.join(f'{count:,} {code}' for code, count in causes.items())}", err=err)
    for one in progress.spent:
        tokens = f"{one.input_tokens:,} tokens in, {one.output_tokens:,} out"
        say(
            f"  {one.model}: {one.calls:,} calls, {tokens}{f', cost {one.cost:.4g}' if one.cost else ''}",
            err=err,
        )
    if progress.stopped:
        say(
            f"{progress.stopped}\nNothing is lost. Mend the cause and run `tidemill retry {job.id}`, or go on"
            " regardless by running the same command with --max-failures 100%.",
            err=err,
        )


def conclude(job: "AnyJob", progress: "Progress", seconds: float, as_json: bool) -> int:
    """Print the closing summary, and return the exit status."""
    if progress.state == "running":
        say(
            f"Job {progress.job} goes on with {progress.total:,} items. "
            f"See `tidemill status {progress.job} --watch`.",
            err=True,
        )
        if progress.waiting:
            say(progress.waiting, err=True)
    else:
        say(f"Job {progress.job}: {counts(progress)}, in {duration(seconds)}.", err=True)
        list_problems(job, progress, err=True)
    if as_json:
        names = "job", "done", "failed", "skipped", "cancelled", "reused"
        say_json({name: getattr(progress, name) for name in names} | {"seconds": round(seconds, 3)})
    return int(not progress.is_ok)


def see_through(job: "AnyJob", display: ProgressDisplay, *, detach: bool) -> "Progress":
    if detach:
        return job.as_attended(job.progress())
    from tidemill.jobs.job import StoppedEarly

    with job.paused_if_interrupted():
        try:
            return job.wait(on_progress=display)
        except StoppedEarly as stop:
            return stop.progress


@contextmanager
def seeing_reopened_jobs_through(mill: "Client", *, detach: bool = False) -> Iterator[None]:
    unfinished = {job.job for job in mill.jobs(0)}
    yield
    for reopened in (job.job for job in mill.jobs(0) if job.job not in unfinished):
        with ProgressDisplay() as display:
            see_through(mill.job(reopened), display, detach=detach)
