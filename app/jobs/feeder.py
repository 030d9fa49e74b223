"""Feeds a job its sources, while the workers already work on the first of them."""

import functools
import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tidemill.jobs import control
from tidemill.jobs.change_detector import ChangeDetector
from tidemill.jobs.job import Job, Watcher
from tidemill.jobs.producer import Producer, log
from tidemill.jobs.submit import Request, close_submission, hand_over, in_chunks, open_job
from tidemill.pipeline.intake import admit
from tidemill.pipeline.state.jobs import as_unchanged
from tidemill.sources.access_policy import AccessPolicy
from tidemill.sources.confinement import confined, listed_again
from tidemill.sources.found import Found
from tidemill.sources.walk import walk
from tidemill.store.blobs.storage import own_folders
from tidemill.store.database import Transaction
from tidemill.store.purge import Storing, until_stored
from tidemill.system.outages import retry_on_outage

_REPORT_SECONDS = 0.25


def submit(
    producer: Producer,
    request: Request,
    found: Iterable[Found],
    passwords: Sequence[str] = (),
    on_progress: Watcher | None = None,
) -> Job:
    job = Job(producer, request.tenant, producer.commit(lambda tx: open_job(tx, request)))
    detector = ChangeDetector(request, job.id, has_passwords=bool(passwords))

    def close(tx: Transaction) -> None:
        detector.commit(tx)
        close_submission(tx, job.id)

    with job.paused_if_interrupted():
        feed(producer, job, request.with_meta(found), passwords, request.force, on_progress, detector)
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
    detector: ChangeDetector | None = None,
) -> None:
    def changed_among(chunk: list[Found]) -> list[Found]:
        with producer.store.read() as tx:
            return detector.changed(tx, chunk) if detector else chunk

    def admit_all(chunk: list[Found], storing: Storing) -> None:
        ready = hand_over(producer.store, job.tenant, chunk, passwords, force, policy)

        def commit(tx: Transaction) -> None:
            storing.confirm_contents(tx, (one.upload for one in ready))
            admit(tx, job.id, ready)

        producer.commit(commit)

    report_due, policy = 0.0, retry_on_outage(job.spec, log.warning).policy
    for chunk in in_chunks(confined(found, policy)):
        changed = retry_on_outage(functools.partial(changed_among, chunk), log.warning)
        if changed:
            retry_on_outage(
                functools.partial(until_stored, producer.store, functools.partial(admit_all, changed)),
                log.warning,
            )
        elif time.monotonic() < report_due:
            continue
        report_due = time.monotonic() + _REPORT_SECONDS
        progress = retry_on_outage(job.progress, log.warning)
        if progress.state == "cancelled":
            return
        if progress.ended < progress.total:
            producer.ensure_workers(job.id)
        if on_progress:
            # The job counts its unchanged files only when all is listed.
            ahead = as_unchanged(detector.counts if detector else {})
            counts = {name: getattr(progress, name) + count for name, count in ahead.items()}
            on_progress(replace(job.as_attended(progress), **counts))


def retry(
    producer: Producer, job: Job, code: str | None, detach: bool, policy: AccessPolicy | None = None
) -> int:
    """`policy` is set for a caller over HTTP."""
    failed = producer.commit(lambda tx: control.retry(tx, job.id, code, guarded=bool(policy)))
    # A job that came over HTTP is confined as it is fed.
    bounds = None if job.spec().policy else policy
    own = own_folders(producer.store.settings)
    # The file may have been mended, while workers have only the copy that was stored.
    found = (
        # A folder that could not be listed hands its metadata on.
        one if one.name == item.name else one._replace(meta=item.meta)
        for item in failed
        if item.name.startswith(b"/") and not item.depth
        for one in (
            listed_again(item.name, item.stamp, bounds, own)
            if bounds
            else walk([item.name], own, patterns=False)
        )
        if not (one.outcome and item.upload)
    )
    if failed:
        feed(producer, job, found)
        if detach:
            job.detach()
    return len(failed)
