"""Brings the store up to date with today's files, models and steps."""

import functools

from tidemill.jobs.defaults import Defaults
from tidemill.jobs.feeder import submit
from tidemill.jobs.forecast import Forecast, Forecaster
from tidemill.jobs.job import Job, Watcher
from tidemill.jobs.producer import Producer
from tidemill.jobs.staleness import Survey
from tidemill.jobs.submit import Request
from tidemill.pipeline.state import records, watches
from tidemill.store.database import chunked
from tidemill.system.hardware import core_count


class Reindex:
    """What is stale. Nothing changes until `start`."""

    def __init__(self, producer: Producer, tenant: str, survey: Survey) -> None:
        self._producer, self._tenant, self._survey = producer, tenant, survey
        self.new = sum(len(group.new) for group in survey.groups)
        self.changed = sum(len(group.changed) for group in survey.groups)
        # Unchanged, but read with a recipe that is no longer the one asked for.
        self.outdated = sum(len(group.outdated) for group in survey.groups)
        self.deleted = len(survey.deleted)
        # Out of reach, as on a disk that is not mounted. They stay as they are.
        self.unavailable = len(survey.unavailable)

    def forecast(self) -> Forecast:
        forecaster = Forecaster(self._producer.store, self._tenant, core_count())
        for group in self._survey.groups:
            forecaster.add(group.route, self._survey.stale(group))
        return forecaster.forecast

    def start(
        self,
        *,
        priority: int = 0,
        detach: bool = False,
        max_failures: int | str | None = None,
        on_progress: Watcher | None = None,
    ) -> list[Job]:
        """A job for each set of steps that has anything stale, and none if nothing is."""
        survey, started = self._survey, []
        tolerated = Defaults(self._producer.store.settings).max_failures(max_failures)
        for group in survey.groups:
            request = Request(
                self._tenant,
                survey.scope or survey.spec.roots,
                survey.spec_of(group),
                group.route,
                priority=priority,
                detach=detach,
                staged=True,
                max_failures=tolerated,
                # New files may all be bad, while those that were read before should be again.
                may_stop=len(group.outdated) > len(group.new) + len(group.changed),
                began=survey.began,
            )
            started.append(submit(self._producer, request, survey.stale(group), on_progress=on_progress))
        if survey.spec.overrides and not started:
            self._producer.commit(lambda tx: watches.apply_overrides(tx, self._tenant, survey.spec))
        # The first of many copies goes last, or the rows of all the rest would change each time.
        for chunk in chunked(sorted(survey.deleted, reverse=True), 2000):
            self._producer.commit(
                functools.partial(records.remove, source_ids=chunk, how="deleted", listing=survey.began)
            )
        return started
