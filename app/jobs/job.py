"""A job, as its user holds it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from tidemill.datatypes import tolerance
from tidemill.errors import Outage, SetupError
from tidemill.jobs import control
from tidemill.jobs.producer import Producer
from tidemill.jobs.progress import Progress
from tidemill.jobs.status import counts_of, error_counts, progress_of
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.pipeline.state.jobs import set_state
from tidemill.pipeline.timings import Timing, timings_of
from tidemill.store.database import Transaction
from tidemill.store.faults import is_nearly_full
from tidemill.store.queries.job_items import find_job
from tidemill.store.queries.rows import Row, rows_of_job
from tidemill.store.schema.core import jobs
from tidemill.system.outages import DISK_FULL

Watcher = Callable[[Progress], None]

# Each look takes processor time from the workers, so the pause grows with the wait.
_FIRST_POLL_SECONDS, _POLL_SHARE = 0.004, 0.01
_REPORT_SECONDS = 0.25


class StoppedEarly(SetupError):
    """Nearly everything failed. The job is paused, and `Job.resume` or a retry goes on with it."""

    def __init__(self, progress: Progress) -> None:
        super().__init__(progress.stopped)
        self.progress = progress


class Job:
    def __init__(self, producer: Producer, tenant: str, job_id: int) -> None:
        self.id = job_id
        self.tenant = tenant
        self._producer, self._store = producer, producer.store

    def __repr__(self) -> str:
        return f"<Job {self.id}>"

    def spec(self) -> JobSpec:
        with self._store.read() as tx:
            return JobSpec.of(find_job(tx, self.tenant, self.id))

    def counts(self) -> Progress:
        """Cheaper than `progress`, since it says nothing of what the job waits for."""
        with self._store.read() as tx:
            return counts_of(tx, find_job(tx, self.tenant, self.id))

    def progress(self) -> Progress:
        with self._store.read() as tx:
            progress = progress_of(tx, find_job(tx, self.tenant, self.id))
        # On a full disk no worker can write down why it waits.
        if progress.state == "running" and is_nearly_full(self._store.settings.home):
            return replace(progress, waiting=DISK_FULL, needs_help=False, lacks_workers=False)
        return progress

    def wait(self, timeout: float | None = None, on_progress: Watcher | None = None) -> Progress:
        """Until every item has ended. Starts workers if none serve, and goes on with a paused job.

        Raises `TimeoutError` after `timeout` seconds, and `SetupError` if this client's own workers cannot
        go on, or as `StoppedEarly` if nearly everything fails. Nothing is lost in any case.
        """
        started = time.monotonic()
        deadline = started + (float("inf") if timeout is None else timeout)
        last, report_due = self.progress(), 0.0
        while last.state in ("running", "paused"):
            if time.monotonic() > deadline:
                raise TimeoutError(f"Job {self.id} has not finished after {timeout} s.")
            try:
                if time.monotonic() > report_due:
                    report_due = time.monotonic() + _REPORT_SECONDS
                    last = self.see_to(self.progress())
                    if on_progress:
                        on_progress(last)
                time.sleep(
                    min(_FIRST_POLL_SECONDS + _POLL_SHARE * (time.monotonic() - started), _REPORT_SECONDS)
                )
                last = self.counts()
            except Outage as outage:
                if on_progress:
                    on_progress(replace(last, waiting=str(outage)))
                time.sleep(_REPORT_SECONDS)
        if on_progress:
            on_progress(last)
        return last

    def see_to(self, progress: Progress) -> Progress:
        """One turn of `wait`: go on with it if it is paused, and start workers if none serve."""
        if progress.state == "paused":
            if progress.stopped:
                raise StoppedEarly(progress)
            if not progress.submitted and progress.ended == progress.total:
                raise SetupError(
                    f"Job {self.id} stopped while its sources were listed. Run the same ingest again."
                )
            self._producer.commit(lambda tx: set_state(tx, self.id, "running"))
        if progress.state not in ("running", "paused"):
            return progress
        self._producer.ensure_workers(self.id)
        return self.as_attended(progress)

    def as_attended(self, progress: Progress) -> Progress:
        """A client with workers of its own need not ask for any, and stops if they cannot go on."""
        if not self._producer.supervisor_lock.is_held:
            return progress
        if progress.needs_help:
            # So that it neither holds back a job that shares its work, nor stops the next command.
            self.pause()
            raise SetupError(f"{progress.waiting} Nothing is lost: the same command goes on from here.")
        return replace(progress, waiting=None) if progress.lacks_workers else progress

    def results(
        self, *, vectors: bool = False, status: str | None = None, unique: bool = False
    ) -> Iterator[Row]:
        """A row for each item, or for those that ended as `status`, in the order of submission.

        With `unique`, only the job's first of any exact or verified copies.
        """
        if unique:
            from tidemill.reuse.duplicates.verified import verify_all

            verify_all(self._store, self.tenant)
        return rows_of_job(self._store, self.id, vectors=vectors, status=status, unique=unique)

    def error_counts(self, status: str = "failed") -> dict[str, int]:
        """How many items ended as `status` with each code, commonest first."""
        with self._store.read() as tx:
            return error_counts(tx, self.id, status)

    def timings(self) -> list[Timing]:
        """Where its workers' time went, the longest stage first."""
        with self._store.read() as tx:
            return timings_of(tx, self.id)

    def detach(self) -> None:
        """Let it go on after this process has ended."""
        self._producer.commit(lambda tx: control.detach(tx, self.id))
        if self.progress().state == "running":
            self._producer.ensure_workers(self.id, for_good=True)

    def pause(self) -> None:
        """Dispatch no more of it until `wait` is called or the same sources are ingested."""
        self._producer.commit(lambda tx: control.pause(tx, self.id))

    def resume(self, *, max_failures: int | str | None = None) -> None:
        """Go on with a job that is paused or has stopped early. With "100%", it will not stop again."""
        tolerated = tolerance.checked(max_failures)

        def go_on(tx: Transaction) -> None:
            job = find_job(tx, self.tenant, self.id)
            tx.update(jobs, [{"max_failures": tolerated or job.max_failures, "id": self.id}])
            if job.state == "paused":
                set_state(tx, self.id, "running")

        self._producer.commit(go_on)

    def cancel(self) -> int:
        """End its unfinished items as `cancelled`, and return how many. Finished results are kept."""
        return self._producer.commit(lambda tx: control.cancel(tx, self.id))

    @contextmanager
    def paused_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            with suppress(SetupError), self._store.write() as tx:
                control.pause(tx, self.id)
            raise
