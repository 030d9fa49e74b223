"""What a reindex wants of each file: the steps of its record and of the watches over it, as one spec."""

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace
from sqlalchemy import Text, cast, func, select

from tidemill.datatypes.route import Route
from tidemill.errors import SetupError, UsageError
from tidemill.generation.selection import ROUTER
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.steps.registry import find, is_built_in, recall_folders, step_for
from tidemill.store.queries.routes import load_route
from tidemill.store.schema.core import jobs, outputs, route_steps, sources
from tidemill.store.store import Store

log = logging.getLogger("tidemill")

_Reason = Literal["missing", "stale", "outdated"]
_REASONS: tuple[_Reason, ...] = "missing", "stale", "outdated"
# For a query on sources: all that `Wants.of` needs of a record, as one text that many records share.
PROFILE = (
    select(
        func.aggregate_strings(
            cast(outputs.c.job_id, Text) + " " + cast(outputs.c.stop, Text) + " " + outputs.c.state, ","
        )
    )
    .where(outputs.c.source_id == sources.c.id)
    .scalar_subquery()
)
_ASKED = select(
    *jobs.c["id", "order"],
    select(
        func.aggregate_strings(
            cast(route_steps.c.position, Text) + " " + cast(route_steps.c.recipe_id, Text), ","
        )
    )
    .where(route_steps.c.job_id == jobs.c.id)
    .scalar_subquery(),
)


class Wanted(NamedTuple):
    spec: JobSpec
    route: Route
    # Why the record falls short of it, if it does.
    lacks: _Reason | None


class LostStep(Exception):
    """Every job that a record comes from has a step that has since been removed, renamed or broken."""


class _Asked(NamedTuple):
    """A step as a job or a watch asked for it."""

    job_id: int
    spec: JobSpec
    route: Route
    position: int
    state: str = "missing"


class Wants:
    """`overrides` has the models and parameters that take the place of those that were named."""

    def __init__(self, store: Store, overrides: JobSpec) -> None:
        self._store, self._overrides = store, overrides
        self._unused = {*overrides.models, *(key.rpartition(".")[0] for key in overrides.params)} - {ROUTER}
        self._routes: dict[str, Route] = {}
        self._warned: set[str] = set()
        self._watched: dict[int, dict[str, _Asked]] = {}
        self._stand_ins: dict[int, int] = {}
        self._first_asked: dict[tuple[str, ...], int] = {}
        # What was mounted when any of those jobs ran.
        self.mounts: set[bytes] = set()
        self.of = functools.lru_cache(4096)(self._of)
        self.job = functools.lru_cache(4096)(self._job)
        self._is_lost = functools.cache(self._find_lost)

    def add_watch(self, number: int, watch: Any) -> bool:
        """Returns whether it can still run."""
        spec, (_, route) = JobSpec.of(watch), self.job(watch.job_id)
        self.mounts.update(spec.mounts)
        asked = {
            route_step.recipe.step: _Asked(watch.job_id, spec, route, at)
            for at, route_step in enumerate(route)
            if not route_step.hidden
        }
        try:
            self._merged(asked)
        except LostStep:
            return False
        except (UsageError, SetupError) as error:
            if self._overrides.of_steps(asked) != JobSpec():
                raise
            self._warn(f"{error} What job {watch.job_id} ordered is passed over.")
            return False
        self._watched[number] = asked
        return True

    def check_overrides(self) -> None:
        """Once every record has been seen."""
        if self._unused:
            raise UsageError(
                f"Nothing here was ingested with {min(self._unused)}. To add a step, run ingest with --steps."
            )

    def _of(
        self, profile: str | None, watches: Sequence[int], kind: str | None, has_members: bool
    ) -> Wanted | None:
        """`watches` come oldest first. `kind` is that of a file that steps can read."""
        asked = {step: one for number in watches for step, one in self._watched[number].items()}
        if not (asked := asked | self._in_record(profile)):
            return None
        spec, route = self._merged(asked)
        return Wanted(spec, route, _lack(asked, route, kind, has_members))

    def member_lacks(
        self, wanted: Wanted, profile: str | None, kind: str | None, has_members: bool
    ) -> _Reason | None:
        """A member is to have what is wanted of its container."""
        return _lack(self._in_record(profile), wanted.route, kind, has_members)

    def shared(self, profiles: Sequence[str | None]) -> dict[str | None, str | None]:
        """Each with one job in place of all that were asked the same, so that many small jobs cost little."""
        entries = {
            profile: [entry.partition(" ") for entry in profile.split(",")]
            for profile in set(profiles)
            if profile
        }
        unknown = {int(entry[0]) for own in entries.values() for entry in own} - self._stand_ins.keys()
        with self._store.read() as tx:
            for job_id, *asked in tx.among(_ASKED, jobs.c.id, unknown):
                self._stand_ins[job_id] = self._first_asked.setdefault(tuple(asked), job_id)
        return {None: None} | {
            profile: ",".join(f"{self._stand_ins[int(job_id)]} {rest}" for job_id, _, rest in own)
            for profile, own in entries.items()
        }

    def _in_record(self, profile: str | None) -> dict[str, _Asked]:
        asked = {}
        for job_id, position, state in map(str.split, profile.split(",") if profile else ()):
            spec, route = self.job(int(job_id))
            asked[route[int(position)].recipe.step] = _Asked(int(job_id), spec, route, int(position), state)
        return asked

    def _merged(self, asked: Mapping[str, _Asked]) -> tuple[JobSpec, Route]:
        """Each step has the model and the parameters that its own job gave it."""
        usable = {step: one for step, one in asked.items() if not self._is_lost(step)}
        causes = [
            next(filter(None, map(self._is_lost, sorted(one.spec.named))), None) for one in asked.values()
        ]
        if all(causes):
            raise LostStep(causes[0])
        models: dict[str, str] = {}
        params: dict[str, Any] = {}
        policy = None
        for step, one in sorted(usable.items(), key=lambda pair: pair[1].job_id):
            own = one.spec.of_steps((step, ROUTER))
            models, params, policy = models | own.models, params | own.params, one.spec.policy or policy
        self._unused -= usable.keys()
        # A step that only came along is left to do so again, since it may take its model from another.
        named = {step for one in usable.values() for step in one.spec.named} & usable.keys()
        spec = JobSpec(sorted(named or usable), models, params, policy=policy).overridden(
            self._overrides, usable
        )
        try:
            if usable.keys() <= {route_step.recipe.step for route_step in self._route(spec)}:
                return spec, self._route(spec)
        except UsageError:
            if named == usable.keys():
                raise
        spec = replace(spec, steps=sorted(usable))
        return spec, self._route(spec)

    def _route(self, spec: JobSpec) -> Route:
        if (key := spec.work()) not in self._routes:
            self._routes[key] = spec.route(self._store.settings)
        return self._routes[key]

    def _job(self, job_id: int) -> tuple[JobSpec, Route]:
        with self._store.read() as tx:
            spec, route = (
                JobSpec.of(tx.first(select(jobs.c.order).filter_by(id=job_id))),
                load_route(tx, job_id).steps,
            )
        recall_folders(route_step.recipe for route_step in route)
        self.mounts.update(spec.mounts)
        return spec, route

    def _find_lost(self, step: str) -> str | None:
        """Why the step cannot be found, if it cannot."""
        try:
            if not is_built_in(step):
                find(step)
        except UsageError as error:
            if step in self._unused:
                raise
            self._warn(f"{error} What was ordered with it is passed over.")
            return str(error)
        return None

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message)


def _lack(asked: Mapping[str, _Asked], route: Route, kind: str | None, has_members: bool) -> _Reason | None:
    # What gave nothing for this file makes no difference to those that read it.
    idle = {step for step, one in asked.items() if one.state in ("empty", "skipped")}
    lacks = set()
    for at, route_step in enumerate(route):
        if route_step.hidden or not (has_members or kind in step_for(route_step.recipe).kinds):
            continue
        had = asked.get(route_step.recipe.step)
        if had is None or had.state in ("missing", "stale"):
            lacks.add(had.state if had else "missing")
        elif had.route[had.position].recipe != route_step.recipe or _basis(route, at, idle) - _basis(
            had.route, had.position, idle
        ):
            lacks.add("outdated")
    return next((one for one in _REASONS if one in lacks), None)


def _basis(route: Route, position: int, idle: set[str]) -> set[bytes]:
    """The recipes whose outputs a step builds on."""
    read = [at for at in route[position].reads.values() if route[at].recipe.step not in idle]
    return {route[at].recipe.key() for at in read}.union(*(_basis(route, at, idle) for at in read))
