"""Finds what a changed file, model or step has made stale, and which sources are gone."""

import functools
import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from sqlalchemy import exists, func, select

from tidemill.errors import UsageError
from tidemill.generation.choosing import ROUTER
from tidemill.pipeline.fetching import is_url
from tidemill.pipeline.intake import Found, known_sources, source_key
from tidemill.pipeline.order import Order, mounted_now
from tidemill.pipeline.selection import Selection
from tidemill.pipeline.stamps import UNLOCKED
from tidemill.pipeline.walk import Walker, base_of, is_within, objects_named, walk
from tidemill.steps.registry import find, is_built_in, recall_folders
from tidemill.steps.route import Route
from tidemill.store.columns import UNFINISHED, meta_column, meta_of, printable
from tidemill.store.database import Transaction, chunked
from tidemill.store.routes import load_route
from tidemill.store.store import Store
from tidemill.store.tables import items, jobs, sources
from tidemill.store.visibility import HAS_LIVE_ITEM

log = logging.getLogger("tidemill")

_PAGE = 2000


@dataclass
class Group:
    """The live items of all the jobs that were ordered alike."""

    order: Order
    route: Route
    # For each job, whether its recipes are still the ones that the order gives, and its metadata.
    is_current: dict[int, bool] = field(default_factory=dict)
    meta: dict[int, str | None] = field(default_factory=dict)
    # The job that last named each root.
    roots: dict[bytes, int] = field(default_factory=dict)
    selections: dict[bytes, Selection] = field(default_factory=dict)
    mounts: set[bytes] = field(default_factory=set)
    # What the survey found.
    new: list[Found] = field(default_factory=list)
    changed: list[Found] = field(default_factory=list)
    outdated: int = 0

    @property
    def steps(self) -> set[str]:
        return {stop.recipe.step for stop in self.route}

    def next_order(self) -> Order:
        order = self.order.within({root: self.selections[root] for root in sorted(self.roots)})
        return replace(order, mounts=sorted(self.mounts | set(mounted_now())))

    def places(self, name: bytes) -> list[tuple[Selection, bytes]]:
        """For each root that holds `name`, its selection and the path from there."""
        roots = [root for root in self.roots if is_within(name, root) or fnmatchcase(name, root)]
        return [(self.selections[root], name[len(base_of(root)) :]) for root in roots]

    def lists(self, name: bytes) -> bool:
        """Whether a walk of the roots would have come upon it."""
        return any(path and selection.selects(path) for selection, path in self.places(name))

    def excludes(self, name: bytes) -> bool:
        places = self.places(name) if any(self.selections.values()) else []
        return bool(places) and all(path and selection.excludes(path) for selection, path in places)


class Survey:
    """Compares the sources under `scope`, or all, with what is there now. It changes nothing."""

    def __init__(
        self,
        store: Store,
        tenant: str,
        scope: Sequence[bytes],
        own_folders: Collection[Path],
        models: Mapping[str, str],
        params: Mapping[str, Any],
    ) -> None:
        self._store, self._tenant, self._scope, self._own_folders = store, tenant, scope, own_folders
        self.deleted: set[int] = set()
        self.unavailable: set[int] = set()
        # The jobs with a step that has since been removed, renamed or broken, and what is said of it.
        self._lost: dict[int, str] = {}
        self.groups = self._group_jobs(models, params)
        self._pass_over_lost()
        self._steps_of_job = {job_id: group.steps for group in self.groups for job_id in group.is_current}
        self._steps_of_job |= {job_id: set() for job_id in self._lost}
        # The steps that a later order already runs on each new file.
        self._claimed: dict[bytes, set[str]] = {}
        self._changed: set[int] = set()
        self._presence: dict[bytes, bool] = {}
        self._mounted = set(mounted_now())
        for group in reversed(self.groups):
            self._examine(group)

    def stale(self, group: Group) -> Iterator[Found]:
        """Everything of the group that must go through its route again."""
        yield from group.changed
        yield from group.new
        for source in self._sources(
            group, [job for job, is_current in group.is_current.items() if not is_current]
        ):
            if source.id not in self._changed and source.id not in self.deleted and source.content_id:
                yield Found(
                    source.name, source.size, source.stamp, meta=_meta(group, source), as_last_read=True
                )

    def _group_jobs(self, models: Mapping[str, str], params: Mapping[str, Any]) -> list[Group]:
        # An order for an empty folder still stands, until a later one takes its place.
        stands = HAS_LIVE_ITEM | (jobs.c.total == 0)
        # A job that only carried items may still have named other folders or patterns.
        carriers = select(func.max(jobs.c.id)).where(
            jobs.c.tenant == self._tenant, jobs.c.edition.is_not(None)
        )
        with self._store.read() as tx:
            found = tx.rows(
                select(jobs, stands.label("stands"))
                .filter_by(tenant=self._tenant)
                .where(stands | jobs.c.id.in_(carriers.group_by(jobs.c.order).correlate(None)))
                .order_by(jobs.c.id)
            )
            routes = {job.id: load_route(tx, job.id).stops for job in found}
        recall_folders(stop.recipe for route in routes.values() for stop in route)
        groups: dict[str, Group] = {}
        unused = {*models, *(key.rpartition(".")[0] for key in params)} - {ROUTER}
        why_lost = functools.cache(_why_lost)
        for job in found:
            asked, steps = Order.of(job), {stop.recipe.step for stop in routes[job.id]}
            if cause := next(filter(None, map(why_lost, sorted(steps))), None):
                if steps & unused:
                    raise UsageError(cause)
                self._lost |= {job.id: cause} if job.stands else {}
                continue
            order = Order(
                asked.steps,
                asked.models | {step: model for step, model in models.items() if step in steps},
                asked.params
                | {key: value for key, value in params.items() if key.rpartition(".")[0] in {*steps, ROUTER}},
                reach=asked.reach,
            )
            if not job.stands and order.as_column() not in groups:
                continue
            unused -= steps
            # Put last, so that groups stand in the order of their latest jobs.
            group = groups.pop(order.as_column(), None) or Group(order, order.route(self._store.settings))
            groups[order.as_column()] = group
            group.is_current[job.id], group.meta[job.id] = list(routes[job.id]) == list(group.route), job.meta
            group.roots |= dict.fromkeys(asked.roots, job.id)
            group.selections |= asked.selection_by_root()
            group.mounts.update(asked.mounts)
        if unused:
            raise UsageError(
                f"Nothing here was ingested with {min(unused)}. To add a step, run ingest with --steps."
            )
        return list(groups.values())

    def _pass_over_lost(self) -> None:
        """Only if other jobs keep all of their sources up to date."""
        if not self._lost:
            return
        other = items.alias()
        is_kept_up = exists().where(
            other.c.source_id == items.c.source_id, other.c.live, (other.c.job_id + 0).not_in(self._lost)
        )
        alone = select(sources.c.name, items.c.job_id).where(
            sources.c.id == items.c.source_id, items.c.live, items.c.content_id.is_not(None), ~is_kept_up
        )
        with self._store.read() as tx:
            found = tx.among(alone, items.c.job_id, self._lost)
        for name, job_id in found:
            if self._covers(name):
                raise UsageError(
                    f"{self._lost[job_id]} To do without it, ingest {printable(name)} and the other files "
                    "that it read with the steps that you want."
                )
        for cause in sorted(set(self._lost.values())):
            log.warning("%s What was ordered with it is passed over.", cause)

    def _examine(self, group: Group) -> None:
        present, half_read = self._walk_roots(group), self._half_read(group)
        for page in chunked(self._sources(group, list(group.is_current)), _PAGE):
            # That no listing showed an object says nothing if none could have.
            unlisted = (one.name for one in page if one.id not in present and one.name.startswith(b"s3://"))
            objects = objects_named(name for name in unlisted if not group.lists(name))
            for source in page:
                if source.id in present:
                    now = present[source.id]
                elif is_url(source.name):
                    now = objects.get(source.name) or self._look_at_url(group, source)
                else:
                    now = self._look_at_path(group, source)
                if now and now.stamp == (source.stamp or "").removesuffix(UNLOCKED):
                    now = None
                # A stamp is kept once a job has looked at the file, and that job may have gone no further.
                is_behind = source.read not in (None, source.content_id) or source.at in half_read
                if is_behind and not (now or source.id in self.deleted or source.id in self.unavailable):
                    now = Found(source.name, source.size, source.stamp, as_last_read=True)
                self._note(group, source, now)

    def _half_read(self, group: Group) -> set[int]:
        """The items of containers with a member, however deep, that their job cancelled or has yet to end."""
        member = items.alias()
        around = select(items.c.id).where(
            sources.c.id == member.c.source_id,
            items.c.source_id == sources.c.container_id,
            items.c.job_id == member.c.job_id,
        )
        is_cut_short = member.c.status.in_((*UNFINISHED, "cancelled"))
        found: set[int] = set()
        with self._store.read() as tx:
            outer = tx.among(around.where(is_cut_short), member.c.job_id, group.is_current)
            while item_ids := {item_id for (item_id,) in outer}:
                found |= item_ids
                outer = tx.among(around, member.c.id, item_ids)
        return found

    def _note(self, group: Group, source: Any, now: Found | None) -> None:
        if now and not group.excludes(source.name):
            self._changed.add(source.id)
            group.changed.append(now._replace(meta=_meta(group, source)))
        elif not group.is_current[source.job_id] and source.id not in self.deleted and source.content_id:
            group.outdated += 1

    def _walk_roots(self, group: Group) -> dict[int, Found | None]:
        """Notes the new files. Returns each known source that is there, with how it is now if changed."""
        present: dict[int, Found | None] = {}
        for root, job_id in group.roots.items():
            # Where the scope is within a root, only that much is walked.
            starts = [root] if self._covers(root) else [name for name in self._scope if is_within(name, root)]
            walker = Walker(self._own_folders, group.selections[root])
            found = (one for start in starts for one in walker.walk(start, None if start == root else root))
            for chunk in chunked((one for one in found if not one.outcome), _PAGE):
                by_key = {source_key(self._tenant, one.name): one for one in chunk}
                with self._store.read() as tx:
                    known = known_sources(tx, by_key)
                    lacking = self._lacking_steps(
                        tx, group, [one.id for one in known.values() if one.content_id]
                    )
                for key, one in by_key.items():
                    source = known.get(key)
                    if source and not source.gone and source.has_live_item and source.id not in lacking:
                        present[source.id] = one if one.stamp != source.stamp else None
                    elif not (source and source.gone == "forgotten") and not group.steps <= self._claimed.get(
                        key, set()
                    ):
                        self._claimed[key] = group.steps | self._claimed.get(key, set())
                        group.new.append(one._replace(meta=group.meta[job_id]))
        return present

    def _lacking_steps(self, tx: Transaction, group: Group, source_ids: Collection[int]) -> set[int]:
        """Sources that only jobs with fewer steps have read since they were added or last changed."""
        if all(group.steps <= other.steps for other in self.groups):
            return set()
        steps: dict[int, set[str]] = defaultdict(set)
        live = select(items.c.source_id, items.c.job_id).where(items.c.live)
        for source_id, job_id in tx.among(live, items.c.source_id, source_ids):
            # A job that began during the survey is left to its work.
            steps[source_id] |= self._steps_of_job.get(job_id, group.steps)
        return {source_id for source_id, run in steps.items() if not group.steps <= run}

    def _sources(self, group: Group, job_ids: Sequence[int]) -> Iterator[Any]:
        """Each source with a live item in these jobs, once. Members come with their containers."""
        later = items.alias()
        is_repeated = exists().where(
            later.c.source_id == items.c.source_id,
            later.c.live,
            later.c.job_id > items.c.job_id,
            (later.c.job_id + 0).in_(list(group.is_current)),
        )
        live = (
            select(
                *sources.c["id", "name", "stamp", "content_id"],
                *items.c["job_id", "size", "meta"],
                items.c.content_id.label("read"),
                items.c.id.label("at"),
            )
            .join(sources, sources.c.id == items.c.source_id)
            .where(items.c.live, items.c.depth == 0, ~is_repeated)
            .order_by(items.c.id)
            .limit(_PAGE)
        )
        for job_id in job_ids:
            after = 0
            while True:
                with self._store.read() as tx:
                    page = tx.rows(live.where(items.c.job_id == job_id, items.c.id > after))
                if not page:
                    break
                after = page[-1].at
                yield from (source for source in page if self._covers(source.name))

    def _covers(self, name: bytes) -> bool:
        return not self._scope or any(is_within(name, folder) for folder in self._scope)

    def _look_at_url(self, group: Group, source: Any) -> Found | None:
        """A web address has no stamp, so it stands as it was read. An object is gone if unlisted."""
        if not source.name.startswith(b"s3://"):
            return None
        root = self._root_of(group, source.name)
        if root not in self._presence:
            self._presence[root] = not next(walk([root], ())).outcome
        (self.deleted if self._presence[root] else self.unavailable).add(source.id)
        return None

    def _look_at_path(self, group: Group, source: Any) -> Found | None:
        if os.path.isdir(source.name):
            # A folder has taken the name of a file.
            if source.content_id:
                self.deleted.add(source.id)
            return None
        [now] = walk([source.name], (), patterns=False)
        if not now.outcome:
            return now
        if (
            now.outcome.problem
            and now.outcome.problem.code == "missing"
            and self._is_really_gone(group, source.name)
        ):
            self.deleted.add(source.id)
        elif source.content_id:
            self.unavailable.add(source.id)
        return None

    def _is_really_gone(self, group: Group, name: bytes) -> bool:
        """Not if its whole folder is missing or empty, nor if it lay on a disk that is not mounted now."""
        folder = os.path.dirname(name)
        if folder not in self._presence:
            real = os.path.realpath(folder)
            is_unmounted = any(is_within(real, mount) for mount in group.mounts - self._mounted)
            self._presence[folder] = not is_unmounted and _holds_something(self._root_of(group, name))
        return self._presence[folder]

    def _root_of(self, group: Group, name: bytes) -> bytes:
        """A file from a list or a manifest has no ingested folder, so the one that is reindexed stands in."""
        roots = [root for root in group.roots if is_within(name, root)]
        named = [folder for folder in self._scope if folder != name and is_within(name, folder)]
        return max(roots or named, key=len, default=os.path.dirname(name))


def _why_lost(step: str) -> str | None:
    try:
        if not is_built_in(step):
            find(step)
    except UsageError as error:
        return str(error)
    return None


def _holds_something(folder: bytes) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(not entry.name.startswith(b".") for entry in entries)
    except OSError:
        return False


def _meta(group: Group, source: Any) -> str | None:
    return meta_column(meta_of(group.meta[source.job_id], source.meta))
