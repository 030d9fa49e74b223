"""The part of the client that follows and steers jobs."""

from sqlalchemy import select

from tidemill.client.local.base import ClientBase
from tidemill.jobs.feeder import retry
from tidemill.jobs.progress import Progress
from tidemill.jobs.status import progress_of
from tidemill.pipeline.queues import Worker, live_workers
from tidemill.sources.access_policy import AccessPolicy
from tidemill.store.schema.core import jobs


class Controlling(ClientBase):
    def ensure_workers(self) -> None:
        """Start workers if some running job, of any tenant, has none. They stay until this is closed."""
        with self._store.read() as tx:
            running = tx.scalars(select(jobs.c.id).filter_by(state="running").order_by(jobs.c.id).limit(8))
        for job_id in running:
            self._producer.ensure_workers(job_id)

    def jobs(self, limit: int = 20) -> list[Progress]:
        """Every unfinished job and the latest `limit`, oldest first."""
        own = select(jobs).filter_by(tenant=self.tenant)
        with self._store.read() as tx:
            latest = tx.rows(own.order_by(jobs.c.id.desc()).limit(limit))
            unfinished = tx.rows(own.where(jobs.c.state.in_(("running", "paused"))))
            return [
                progress_of(tx, job)
                for _, job in sorted({job.id: job for job in (*latest, *unfinished)}.items())
            ]

    def workers(self) -> list[Worker]:
        with self._store.read() as tx:
            return live_workers(tx)

    def retry(self, job_id: int, *, code: str | None = None, detach: bool = False) -> int:
        """Run a job's failed items again, or just those with the error `code`. Returns how many."""
        return retry(self._producer, self.job(job_id), code, detach, self.own_folders())

    def accept_retry(self, job_id: int, *, code: str | None = None) -> int:
        """Retry for a caller over HTTP: detached, and within what the operator allows now."""
        from tidemill.jobs.http_submission import renew_policy

        job, policy = self.job(job_id), AccessPolicy.of(self.settings)
        renew_policy(self._store, job.id, policy)
        return retry(self._producer, job, code, True, self.own_folders(), policy)
