"""Finds what a changed file, model or step has made stale, and which sources are gone."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from sqlalchemy import exists, select

from tidemill.pipeline.fetching import is_url
from tidemill.pipeline.intake import Found, known_sources, source_key
from tidemill.pipeline.order import Order, mounted_now
from tidemill.pipeline.stamps import UNLOCKED
from tidemill.pipeline.standing_orders import Group, StandingOrders, steps_of
from tidemill.pipeline.walk import Walker, base_of, is_within, objects_named, walk
from tidemill.store.columns import UNFINISHED, meta_column, meta_of
from tidemill.store.database import Transaction, chunked
from tidemill.store.routes import load_route
from tidemill.store.store import Store
from tidemill.store.tables import items, jobs, recency, sources

_PAGE = 2000
_METAS = (
    select(items.c.source_id, jobs.c.meta, items.c.meta)
    .where(jobs.c.id == items.c.job_id, items.c.live)
    .order_by(recency())
)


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
        self._orders = StandingOrders(store, tenant, models, params)
        self._orders.pass_over_lost(self._covers)
        self.groups = self._orders.groups
        self._steps_of_job = {job_id: group.steps for group in self.groups for job_id in group.is_current}
        self._steps_of_job |= {job_id: set() for job_id in self._orders.lost}
        # The steps that a later order already runs on each new file.
        self._claimed: dict[bytes, set[str]] = {}
        # Sources that an order has yet to run on. Later ones run again, so that the last still gives the row.
        self._overtaken: set[int] = set()
        self._presence: dict[bytes, bool] = {}
        self._mounted = set(mounted_now())
        walked = [self._walk_roots(group) for group in reversed(self.groups)]
        for group in self.groups:
            present, lacking = walked.pop()
            self._examine(group, present)
            self._overtaken |= lacking

    def stale(self, group: Group) -> Iterator[Found]:
        """Everything of the group that must go through its route again.

        It will stand before an ingest that is still at work on a source, so it takes on that one's metadata.
        """
        with self._store.read() as tx:
            unfinished = select(*jobs.c["id", "meta"]).filter_by(
                tenant=self._tenant, staged=False, finished_at=None
            )
            rivals = {
                job.id: job.meta
                for job in tx.rows(unfinished)
                if group.steps <= steps_of(load_route(tx, job.id).stops)
            }
        later = items.alias()
        listed = select(sources.c.name, *items.c["job_id", "meta"]).where(
            items.c.source_id == sources.c.id,
            (items.c.job_id + 0).in_(rivals),
            ~exists().where(later.c.source_id == items.c.source_id, later.c.live, recency(later) > recency()),
        )
        for page in chunked(self._stale(group), _PAGE):
            keys = [source_key(self._tenant, one.name) for one in page] if rivals else []
            with self._store.read() as tx:
                metas = {
                    name: meta_column(meta_of(rivals[job_id], meta))
                    for name, job_id, meta in tx.among(listed.order_by(items.c.id), sources.c.key, keys)
                }
            yield from (one._replace(meta=metas.get(one.name, one.meta)) for one in page)

    def _stale(self, group: Group) -> Iterator[Found]:
        yield from group.changed.values()
        yield from group.new
        old_jobs = [job for job, is_current in group.is_current.items() if not is_current]
        for page in chunked(self._sources(group, old_jobs), _PAGE):
            # A later command's metadata must outlast its row, which this one's takes the place of.
            with self._store.read() as tx:
                found = tx.among(_METAS, items.c.source_id, [one.id for one in page])
            latest = {source_id: meta_of(*metas) for source_id, *metas in found}
            for source in page:
                if source.id not in group.changed and source.id not in self.deleted and source.content_id:
                    meta = meta_of(group.meta[source.job_id], source.meta) | latest.get(source.id, {})
                    yield Found(
                        source.name, source.size, source.stamp, meta=meta_column(meta), as_last_read=True
                    )

    def next_order(self, group: Group) -> Order:
        """It names no root apart from the scope, since a new model would then be for new files there too."""
        roots = {
            root: group.roots[root]
            for root in sorted(group.roots)
            if self._covers(root) or any(name.startswith(base_of(root)) for name in self._scope)
        }
        mounts = sorted(group.mounts | self._mounted)
        return replace(group.order.within(roots), mounts=mounts, repeats=group.last_ingest)

    def _examine(self, group: Group, present: Mapping[int, Found | None]) -> None:
        half_read = self._half_read(group)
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
                # Its last job could not reach it, as on a disk that was not mounted.
                is_back = source.is_unread and source.content_id and bool(now or source.id in present)
                if now and now.stamp == (source.stamp or "").removesuffix(UNLOCKED):
                    now = None
                # A stamp is kept once a job has looked at the file, and that job may have gone no further.
                is_behind = source.read not in (None, source.content_id) or source.at in half_read
                is_behind = is_behind or is_back or source.id in self._overtaken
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
            group.changed[source.id] = now._replace(meta=_meta(group, source))
        elif not group.is_current[source.job_id] and source.id not in self.deleted and source.content_id:
            group.outdated += 1

    def _walk_roots(self, group: Group) -> tuple[dict[int, Found | None], set[int]]:
        """Notes the new files. Returns each known source that is there, with how it is now if changed, and
        those that are new only to this group.
        """
        present: dict[int, Found | None] = {}
        new_here: set[int] = set()
        namers = {root: self._orders.namer(group, root) for root in group.roots}
        # The first root to come upon a file claims it.
        for root, namer in sorted(namers.items(), key=lambda pair: -pair[1].id if pair[1] else 0):
            # Where the scope is within a root, only that much is walked.
            starts = [root] if self._covers(root) else [name for name in self._scope if is_within(name, root)]
            walker = Walker(self._own_folders, group.roots[root])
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
                        group.new.append(one._replace(meta=namer and namer.meta))
                        if source:
                            new_here.add(source.id)
        return present, new_here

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
                ((items.c.status == "failed") & items.c.content_id.is_(None)).label("is_unread"),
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


def _holds_something(folder: bytes) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(not entry.name.startswith(b".") for entry in entries)
    except OSError:
        return False


def _meta(group: Group, source: Any) -> str | None:
    return meta_column(meta_of(group.meta[source.job_id], source.meta))
