"""What earlier jobs asked for, as far as a reindex must ask for it again."""

import functools
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from sqlalchemy import exists, func, select

from tidemill.errors import SetupError, UsageError
from tidemill.generation.choosing import ROUTER
from tidemill.pipeline.intake import Found
from tidemill.pipeline.order import Order
from tidemill.pipeline.selection import Selection
from tidemill.pipeline.walk import base_of, is_within
from tidemill.steps.registry import find, is_built_in, recall_folders
from tidemill.steps.route import Route
from tidemill.store.columns import printable
from tidemill.store.database import Transaction
from tidemill.store.routes import load_route
from tidemill.store.store import Store
from tidemill.store.tables import items, jobs, sources
from tidemill.store.visibility import HAS_LIVE_ITEM

log = logging.getLogger("tidemill")


@dataclass
class Group:
    """The live items of all the jobs that were ordered alike."""

    order: Order
    route: Route
    # For each job, whether its recipes are still the ones that the order gives, and its metadata.
    is_current: dict[int, bool] = field(default_factory=dict)
    meta: dict[int, str | None] = field(default_factory=dict)
    last_ingest: int = 0
    roots: dict[bytes, Selection] = field(default_factory=dict)
    mounts: set[bytes] = field(default_factory=set)
    # What the survey found.
    new: list[Found] = field(default_factory=list)
    changed: dict[int, Found] = field(default_factory=dict)
    outdated: int = 0

    @property
    def steps(self) -> set[str]:
        return steps_of(self.route)

    def places(self, name: bytes) -> list[tuple[Selection, bytes]]:
        """For each root that holds `name`, its selection and the path from there."""
        roots = [root for root in self.roots if is_within(name, root) or fnmatchcase(name, root)]
        return [(self.roots[root], name[len(base_of(root)) :]) for root in roots]

    def lists(self, name: bytes) -> bool:
        """Whether a walk of the roots would have come upon it."""
        return any(path and selection.selects(path) for selection, path in self.places(name))

    def excludes(self, name: bytes) -> bool:
        places = self.places(name) if any(self.roots.values()) else []
        return bool(places) and all(path and selection.excludes(path) for selection, path in places)


class StandingOrders:
    """A tenant's jobs in groups, with `models` and `params` in place of those that they named."""

    def __init__(
        self, store: Store, tenant: str, models: Mapping[str, str], params: Mapping[str, Any]
    ) -> None:
        self._store, self._tenant = store, tenant
        # The jobs with a step that has since been removed, renamed or broken, and what is said of it.
        self.lost: dict[int, str] = {}
        self._namers: dict[tuple[tuple[str, ...], bytes], Any] = {}
        self.groups = self._group_jobs(models, params)

    def namer(self, group: Group, root: bytes) -> Any:
        """The last ingest that named it with the group's steps. New files there get its metadata."""
        return self._namers.get((tuple(group.order.steps or ()), root))

    def _group_jobs(self, models: Mapping[str, str], params: Mapping[str, Any]) -> list[Group]:
        own = jobs.c.tenant == self._tenant
        # One with no items of its own may still have named other folders, patterns or metadata.
        latest = select(func.max(jobs.c.id)).where(
            own,
            HAS_LIVE_ITEM | (jobs.c.state == "finished") | (jobs.c.total == 0) | jobs.c.edition.is_not(None),
        )
        with self._store.read() as tx:
            found = tx.rows(
                select(jobs, HAS_LIVE_ITEM.label("is_live"))
                .where(own, HAS_LIVE_ITEM | jobs.c.id.in_(latest.group_by(jobs.c.order).correlate(None)))
                .order_by(jobs.c.id)
            )
            routes = {job.id: load_route(tx, job.id).stops for job in found}
        orders = {job.id: Order.of(job) for job in found}
        standing = {job.id for job in found if job.is_live} | _last_for_some_root(orders, routes)
        recall_folders(stop.recipe for route in routes.values() for stop in route)
        groups: dict[str, Group] = {}
        overridden = {*models, *(key.rpartition(".")[0] for key in params)} - {ROUTER}
        unused = set(overridden)
        why_lost = functools.cache(_why_lost)
        for job in found:
            asked, steps = orders[job.id], steps_of(routes[job.id])
            if not asked.repeats:
                self._namers |= {(tuple(asked.steps or ()), root): job for root in asked.roots}
            if cause := next(filter(None, map(why_lost, sorted(steps))), None):
                if job.is_live and steps & unused:
                    raise UsageError(cause)
                self.lost |= {job.id: cause} if job.is_live else {}
                continue
            order = Order(
                asked.steps,
                asked.models | {step: model for step, model in models.items() if step in steps},
                asked.params
                | {key: value for key, value in params.items() if key.rpartition(".")[0] in {*steps, ROUTER}},
                reach=asked.reach,
            )
            if job.id not in standing and order.as_column() not in groups:
                continue
            try:
                # Put last, so that an order with a new model stands after the one that it replaces.
                group = groups.pop(order.as_column(), None) or Group(order, order.route(self._store.settings))
            except (UsageError, SetupError) as error:
                if job.is_live or steps & overridden:
                    raise
                log.warning("%s What job %s ordered is passed over.", error, job.id)
                continue
            unused -= steps
            groups[order.as_column()] = group
            group.is_current[job.id], group.meta[job.id] = list(routes[job.id]) == list(group.route), job.meta
            group.last_ingest = max(group.last_ingest, asked.repeats or job.id)
            group.roots |= asked.selection_by_root()
            group.mounts.update(asked.mounts)
        if unused:
            raise UsageError(
                f"Nothing here was ingested with {min(unused)}. To add a step, run ingest with --steps."
            )
        return sorted(groups.values(), key=lambda group: group.last_ingest)

    def pass_over_lost(self, covers: Callable[[bytes], bool]) -> None:
        """Only if other jobs keep all of their sources up to date."""
        if not self.lost:
            return
        other = items.alias()
        is_kept_up = exists().where(
            other.c.source_id == items.c.source_id, other.c.live, (other.c.job_id + 0).not_in(self.lost)
        )
        alone = select(sources.c.name, items.c.job_id).where(
            sources.c.id == items.c.source_id, items.c.live, items.c.content_id.is_not(None), ~is_kept_up
        )
        with self._store.read() as tx:
            found = tx.among(alone, items.c.job_id, self.lost)
        for name, job_id in found:
            if covers(name):
                raise UsageError(
                    f"{self.lost[job_id]} To do without it, ingest {printable(name)} and the other files "
                    "that it read with the steps that you want."
                )
        for cause in sorted(set(self.lost.values())):
            log.warning("%s What was ordered with it is passed over.", cause)


def stop_following(tx: Transaction, tenant: str, names: Collection[bytes]) -> None:
    """So that a reindex takes in no new files from these folders, or from ingested ones within them."""
    for job in tx.rows(select(jobs.c.order).distinct().filter_by(tenant=tenant)):
        order = Order.of(job)
        kept = {
            root: wanted
            for root, wanted in order.selection_by_root().items()
            if not any(is_within(root, name) for name in names)
        }
        if len(kept) < len(order.roots):
            alike = jobs.update().filter_by(tenant=tenant, order=job.order)
            tx.run(alike.values(order=order.within(kept).as_column()))


def steps_of(route: Route) -> set[str]:
    return {stop.recipe.step for stop in route}


def _last_for_some_root(orders: Mapping[int, Order], routes: Mapping[int, Route]) -> set[int]:
    """An order outlives its files, until a later one names its folders with all of its steps."""
    standing = set()
    later: dict[frozenset[str], set[bytes]] = defaultdict(set)
    for job_id in sorted(orders, key=lambda one: (orders[one].repeats or one, one), reverse=True):
        steps = frozenset(steps_of(routes[job_id]))
        taken = [roots for others, roots in later.items() if steps <= others]
        for root in orders[job_id].roots:
            if all(roots.isdisjoint(_with_folders(root)) for roots in taken):
                standing.add(job_id)
                break
        later[steps].update(orders[job_id].roots)
    return standing


def _with_folders(name: bytes) -> Iterator[bytes]:
    """It and every folder above it, with and without a closing slash."""
    yield name
    for slash in re.finditer(b"/", name):
        yield from (name[: slash.start()], name[: slash.end()])


def _why_lost(step: str) -> str | None:
    try:
        if not is_built_in(step):
            find(step)
    except UsageError as error:
        return str(error)
    return None
