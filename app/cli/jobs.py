"""Following and steering jobs."""

import time
from typing import TYPE_CHECKING

import click
import msgspec

from tidemill.cli.common import client, detach_option, duration, json_option, say, say_json
from tidemill.cli.progress import (
    ProgressDisplay,
    conclude,
    counts,
    list_problems,
    phases,
    see_through,
    seeing_reopened_jobs_through,
)

if TYPE_CHECKING:
    from tidemill.client.interface import Client
    from tidemill.jobs.progress import Progress
    from tidemill.pipeline.timings import Timing

_WATCH_SECONDS = 0.5


@click.command()
@click.argument("job_id", metavar="[JOB]", type=int, required=False)
@click.option("--watch", is_flag=True, help="Keep showing it until nothing is running.")
@json_option
def status(job_id: int | None, watch: bool, as_json: bool) -> None:
    """Show the latest jobs and the workers, or one job with its failures."""
    mill = client()
    while watch and (running := [job for job in _jobs(mill, job_id) if job.state == "running"]):
        with ProgressDisplay() as display:
            while (progress := mill.job(running[0].job).progress()).state == "running":
                display(progress)
                time.sleep(_WATCH_SECONDS)
    jobs, workers = _jobs(mill, job_id), mill.workers()
    if as_json:
        one_job = (
            None if job_id is None else msgspec.to_builtins(jobs[0]) | {"timings": mill.job(job_id).timings()}
        )
        say_json(one_job or {"jobs": jobs, "workers": workers})
        return
    for job in jobs:
        say(f"Job {job.job}  {job.state}  {counts(job)}  {duration(job.seconds)}  {job.description}")
        if job.stopped and job_id is None:
            say(f"  It stopped early: `tidemill status {job.job}` says why.")
        elif job.state == "paused" and not job.stopped:
            say(f"  The same ingest goes on from here, or `tidemill cancel {job.job}` ends it.")
        for note in filter(None, (phases(job), job.activity, job.waiting)):
            say(f"  {note}")
    if job_id is not None:
        list_problems(mill.job(job_id), jobs[0], err=False)
        _show_timings(mill.job(job_id).timings(), jobs[0].seconds)
    elif not jobs:
        say("No jobs yet. Start one with `tidemill ingest FOLDER`.")
    for worker in workers:
        queues = ", ".join(worker.offer.queues) or "stopping"
        say(f"Worker {worker.node}  {worker.offer.processes} × {worker.offer.device}  {queues}")


def _show_timings(timings: "list[Timing]", job_seconds: float) -> None:
    for timing in timings:
        if timing.seconds >= timings[0].seconds / 100:
            name = timing.stage if timing.step == timing.stage else f"{timing.step} {timing.stage}"
            say(f"  {name:24} {duration(timing.seconds):>12}  batches: {timing.batches:,}")
    if inferring := sum(timing.seconds for timing in timings if timing.stage == "infer"):
        share = inferring / max(job_seconds, 0.001)
        say(f"  Devices were busy {share:.0%} of the time. Each device can add 100%.")


def _jobs(mill: "Client", job_id: int | None) -> "list[Progress]":
    return mill.jobs() if job_id is None else [mill.job(job_id).progress()]


@click.command()
@click.argument("job_id", metavar="JOB", type=int)
def cancel(job_id: int) -> None:
    """End a job's unfinished items. Finished results are kept, and work that another job needs goes on."""
    say(f"Job {job_id}: {client().job(job_id).cancel():,} cancelled.", err=True)


@click.command()
@click.argument("job_id", metavar="[JOB]", type=int, required=False)
@click.option("--code", help="Only the items that failed with this error code.")
@detach_option
@json_option
def retry(job_id: int | None, code: str | None, detach: bool, as_json: bool) -> int:
    """Run a job's failed items again. With no JOB, takes the latest job that has any."""
    started, mill = time.monotonic(), client()
    if job_id is None:
        job_id = next((job.job for job in reversed(mill.jobs()) if job.failed), None)
    with seeing_reopened_jobs_through(mill, detach=detach):
        count = 0 if job_id is None else mill.retry(job_id, code=code, detach=detach)
        say(f"Items to retry: {count:,}." if count else "There is nothing to retry.", err=True)
    if job_id is None:
        return 0
    job = mill.job(job_id)
    with ProgressDisplay() as display:
        progress = see_through(job, display, detach=detach)
    return conclude(job, progress, time.monotonic() - started, as_json)


COMMANDS = (status, cancel, retry)
