"""Feeds a job its sources, while the workers already work on the first of them."""

import functools
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from tidemill.job import Job, Watcher
from tidemill.outages import patiently
from tidemill.pipeline import control
from tidemill.pipeline.confining import confined, listed_again
from tidemill.pipeline.intake import Found, admit
from tidemill.pipeline.jobs import as_carried
from tidemill.pipeline.reach import Reach
from tidemill.pipeline.submit import Request, close_submission, hand_over, in_chunks, open_job
from tidemill.pipeline.unchanged import Sifter
from tidemill.pipeline.walk import walk
from tidemill.producer import Producer, log
from tidemill.store.database import Transaction

_REPORT_SECONDS = 0.25


def submit(
    producer: Producer,
    request: Request,
    found: Iterable[Found],
    passwords: Sequence[str] = (),
    on_progress: Watcher | None = None,
) -> Job:
    job = Job(producer, request.tenant, producer.commit(lambda tx: open_job(tx, request)))
    sifter = Sifter(request, job.id, has_passwords=bool(passwords))

    def close(tx: Transaction) -> None:
        sifter.commit(tx)
        close_submission(tx, job.id)

    with job.paused_if_interrupted():
        feed(producer, job, found, passwords, request.force, on_progress, sifter)
        producer.commit(close)
    if request.detach:
        job.detach()
    return job


def feed(
    producer: Producer,
    job: Job,
    found: Iterable[Found],
    passwords: Sequence[str] = (),
    force: bool = False,
    on_progress: Watcher | None = None,
    sifter: Sifter | None = None,
) -> None:
    def sifted(chunk: list[Found]) -> list[Found]:
        with producer.store.read() as tx:
            return sifter.sift(tx, chunk) if sifter else chunk

    def admit_all(chunk: list[Found]) -> None:
        ready = patiently(
            lambda: hand_over(producer.store, job.tenant, chunk, passwords, force, reach), log.warning
        )
        producer.commit(lambda tx: admit(tx, job.id, ready))

    report_due, reach = 0.0, patiently(job.order, log.warning).reach
    for chunk in in_chunks(confined(found, reach)):
        changed = patiently(functools.partial(sifted, chunk), log.warning)
        if sifter:
            sifter.renew_if_many(producer.commit)
        if changed:
            admit_all(changed)
        elif time.monotonic() < report_due:
            continue
        report_due = time.monotonic() + _REPORT_SECONDS
        progress = patiently(job.progress, log.warning)
        if progress.state == "cancelled":
            return
        if progress.ended < progress.total:
            producer.ensure_workers(job.id)
        if on_progress:
            # The job takes on what it carries only when all is listed.
            ahead = as_carried(sifter.counts if sifter else {}, 1)
            counts = {name: getattr(progress, name) + count for name, count in ahead.items()}
            on_progress(replace(job.as_attended(progress), **counts))


def retry(
    producer: Producer,
    job: Job,
    code: str | None,
    detach: bool,
    own_folders: Collection[Path],
    reach: Reach | None = None,
) -> int:
    """`reach` is set for a caller over HTTP."""
    by_job = producer.commit(lambda tx: control.retry(tx, job.id, code, guarded=bool(reach)))
    for job_id, failed in by_job.items():
        again = Job(producer, job.tenant, job_id)
        # A job that came over HTTP is confined as it is fed.
        bounds = None if again.order().reach else reach
        # The file may have been mended, while workers have only the copy that was stored.
        found = (
            one._replace(meta=item.meta)
            for item in failed
            if item.name.startswith(b"/") and not item.depth
            for one in (
                listed_again(item.name, item.stamp, bounds, own_folders)
                if bounds
                else walk([item.name], own_folders, patterns=False)
            )
            if not (one.outcome and item.upload)
        )
        feed(producer, again, found)
        if detach:
            again.detach()
    return len(by_job.get(job.id, ()))
