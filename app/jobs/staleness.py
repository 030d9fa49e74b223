"""Compares the records with the files that are there now, and with today's models and steps."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import starmap
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from pyroaring import BitMap64
from sqlalchemy import case, select

from tidemill.datatypes.route import Route
from tidemill.errors import InputError, UsageError
from tidemill.jobs.reindex_specs import PROFILE, LostStep, Wanted, Wants
from tidemill.pipeline.state import watches
from tidemill.pipeline.state.job_spec import JobSpec, mounted_now
from tidemill.sources.confinement import confined
from tidemill.sources.fetch import hash_file, is_url, reading_source
from tidemill.sources.found import Found
from tidemill.sources.selection import Selection
from tidemill.sources.walk import Walker, base_of, is_within, objects_named, walk
from tidemill.store.columns import joined_changes, printable
from tidemill.store.database import chunked
from tidemill.store.queries.deletions import with_containers
from tidemill.store.queries.records import is_tenants, may_lie_within, source_key
from tidemill.store.schema.core import contents, items, sources
from tidemill.store.store import Store

_PAGE = 2000
_KIND, _HAS_MEMBERS = case((contents.c.verdict.is_(None), contents.c.kind)), contents.c.members.is_not(None)
_RECORDS = (
    select(*sources.c["id", "name", "stamp", "content_id", "status", "error_code", "last_run_failed"])
    .add_columns(*items.c["job_id", "stamp", "size"], _KIND, _HAS_MEMBERS, PROFILE)
    .join_from(sources, items, items.c.id == sources.c.item_id)
    .outerjoin(contents, contents.c.id == sources.c.content_id)
    .where(sources.c.container_id.is_(None))
)
_container = sources.alias()
# Its container's last run did not get as far as it, or its bytes were lost.
_IS_UNREAD = case(
    (sources.c.error_code == "missing", True),
    (sources.c.content_id.is_(None), sources.c.status.in_(("pending", "cancelled"))),
    else_=sources.c.listing < _container.c.listing,
)
_MEMBERS = (
    select(
        sources.c.container_id, case((_HAS_MEMBERS, sources.c.id)), _IS_UNREAD, PROFILE, _KIND, _HAS_MEMBERS
    )
    .distinct()
    .join_from(sources, _container, _container.c.id == sources.c.container_id)
    .outerjoin(contents, contents.c.id == sources.c.content_id)
    .where(sources.c.gone.is_(None), ~sources.c.last_run_failed | (sources.c.error_code == "missing"))
)


class _Record(msgspec.Struct, gc=False):
    """A row of `_RECORDS`."""

    id: int
    name: bytes
    stamp: str | None
    content_id: int | None
    status: str
    error_code: str | None
    last_run_failed: bool
    # Of its last item.
    last_job_id: int
    last_stamp: str | None
    size: int
    kind: str | None
    has_members: bool
    profile: str | None

    @property
    def was_tried(self) -> bool:
        """Whether its last run failed and left nothing but its error."""
        return self.status == "failed" and (self.last_run_failed or self.content_id is None)


@dataclass
class Group:
    """The sources that are to go through one route."""

    spec: JobSpec
    route: Route
    new: list[Found] = field(default_factory=list)
    changed: list[Found] = field(default_factory=list)
    # By id, since a new model makes it every source.
    outdated: BitMap64 = field(default_factory=BitMap64)


class _Watch(msgspec.Struct):
    root: bytes
    selection: Selection
    spec: JobSpec
    meta: str | None


class Survey:
    """Of the sources under `scope`, or of all. It changes nothing."""

    def __init__(
        self,
        store: Store,
        tenant: str,
        scope: Sequence[bytes],
        own_folders: Collection[Path],
        overrides: JobSpec,
    ) -> None:
        self._store, self._tenant, self.scope, self._own_folders = store, tenant, scope, own_folders
        self._wants = Wants(store, overrides)
        self._groups: dict[str, Group] = {}
        self.deleted: set[int] = set()
        self.unavailable: set[int] = set()
        self._presence: dict[bytes, bool] = {}
        self._mounted = set(mounted_now())
        with store.read() as tx:
            self.began = tx.between_listings()
            stored = watches.stored(tx, tenant)
        self._watches: dict[int, _Watch] = {}
        self._by_root: dict[bytes, list[_Watch]] = defaultdict(list)
        for number, row in enumerate(stored):
            spec = JobSpec.of(row)
            [(root, selection)] = spec.selection_by_root().items()
            if self._starts(root) and self._wants.add_watch(number, row):
                self._watches[number] = _Watch(root, selection, spec, row.meta)
                self._by_root[base_of(root)].append(self._watches[number])
        roots = sorted({watch.root for watch in self._watches.values()})
        # What each of its jobs has besides the steps.
        self.spec = JobSpec(roots=roots, overrides=overrides if overrides != JobSpec() else None)
        self._examine_all(*self._walk())
        self._wants.check_overrides()
        self.groups = [
            group for group in self._groups.values() if group.new or group.changed or group.outdated
        ]

    def stale(self, group: Group) -> Iterator[Found]:
        """Everything of the group that must go through its route."""
        yield from group.changed
        yield from group.new
        last = select(*sources.c["id", "name", "stamp"], items.c.size).where(items.c.id == sources.c.item_id)
        for page in chunked(group.outdated, _PAGE):
            with self._store.read() as tx:
                found = tx.among(last.order_by(sources.c.id), sources.c.id, page)
            yield from map(self._as_last_read, found)

    def _as_last_read(self, record: Any) -> Found:
        unseen = record.id in self.unavailable
        return Found(record.name, record.size, record.stamp, as_last_read=True, out_of_reach=unseen)

    def spec_of(self, group: Group) -> JobSpec:
        mounts = sorted(self._wants.mounts | self._mounted)
        return replace(group.spec, roots=self.spec.roots, overrides=self.spec.overrides, mounts=mounts)

    def _starts(self, root: bytes) -> list[bytes]:
        """Where a root is walked from. If the scope is within it, that is only so much."""
        return [root] if self._covers(root) else [name for name in self.scope if is_within(name, root)]

    def _covers(self, name: bytes) -> bool:
        return not self.scope or any(is_within(name, folder) for folder in self.scope)

    def _walk(self) -> tuple[dict[int, tuple[int, ...]], dict[int, Found]]:
        """Notes the new files. Returns the watches over each known source, and the files that differ."""
        alike = defaultdict(list)
        for number, watch in self._watches.items():
            alike[watch.root, watch.selection, msgspec.json.encode(watch.spec.policy)].append(number)
        watched: dict[int, tuple[int, ...]] = {}
        differing: dict[int, Found] = {}
        new: dict[bytes, tuple[Found, tuple[int, ...]]] = {}
        for (root, selection, _), own in alike.items():
            walker, numbers = Walker(self._own_folders, selection), tuple(own)
            found = (
                one
                for start in self._starts(root)
                for one in walker.walk(start, None if start == root else root)
            )
            allowed = confined((one for one in found if not one.outcome), self._watches[own[0]].spec.policy)
            for chunk in chunked(allowed, _PAGE):
                by_key = {source_key(self._tenant, one.name): one for one in chunk}
                with self._store.read() as tx:
                    known = tx.among(select(*sources.c["key", "id", "stamp", "gone"]), sources.c.key, by_key)
                for key, source_id, stamp, gone in known:
                    if gone != "deleted" and (one := by_key.pop(key)) and not gone:
                        watched[source_id] = watched.get(source_id, ()) + numbers
                        if not one.has_stamp(stamp):
                            differing[source_id] = one
                for key, one in by_key.items():
                    new[key] = one, (new[key][1] if key in new else ()) + numbers
        for one, numbers in new.values():
            meta = None
            # A folder's own metadata overrules that of the folders above it.
            for number in sorted(numbers, key=lambda number: (len(self._watches[number].root), number)):
                meta = joined_changes(meta, self._watches[number].meta)
            if wanted := self._wants.of(None, tuple(sorted(numbers)), None, False):
                self._group(wanted).new.append(one._replace(meta=meta))
        return watched, differing

    def _group(self, wanted: Wanted) -> Group:
        return self._groups.setdefault(wanted.spec.as_column(), Group(wanted.spec, wanted.route))

    def _examine_all(self, watched: dict[int, tuple[int, ...]], differing: dict[int, Found]) -> None:
        own, after = _RECORDS.where(is_tenants(self._tenant), may_lie_within(sources.c.name, self.scope)), 0
        while True:
            with self._store.read() as tx:
                page = tx.rows(own.where(sources.c.id > after).order_by(sources.c.id).limit(_PAGE))
            if not page:
                return
            after = page[-1].id
            records = [record for record in starmap(_Record, page) if self._covers(record.name)]
            # That no listing showed an object says nothing if none could have.
            unlisted = (
                one.name for one in records if one.id not in watched and one.name.startswith(b"s3://")
            )
            objects = objects_named(name for name in unlisted if not self._is_listed(name))
            members = self._members([record.id for record in records if record.has_members])
            profiles = self._wants.shared([record.profile for record in records])
            for record in records:
                record.profile = profiles[record.profile]
                wanted = self._wanted(record, watched.get(record.id, ()))
                if record.id in watched:
                    now: Found | None = differing.get(record.id) or Found(
                        record.name, record.size, record.stamp
                    )
                else:
                    now = objects.get(record.name) or self._look_at(record)
                if wanted and record.id not in self.deleted:
                    self._examine(record, now, wanted, members.get(record.id, ()))

    def _wanted(self, record: _Record, numbers: tuple[int, ...]) -> Wanted | None:
        try:
            return self._wants.of(record.profile, tuple(sorted(numbers)), record.kind, record.has_members)
        except LostStep as lost:
            if record.content_id is None:
                return None
            raise UsageError(
                f"{lost} To do without it, ingest {printable(record.name)} and the other files that it read "
                "with the steps that you want."
            ) from None

    def _examine(self, record: _Record, now: Found | None, wanted: Wanted, members: Collection[Any]) -> None:
        """`now` is its file, if that can be looked at."""
        if now and self._has_changed(record, now) and not self._is_excluded(record, wanted):
            (self._group(wanted).changed if record.content_id else self._group(wanted).new).append(now)
            return
        lacks = wanted.lacks
        for is_unread, *standing in members:
            lacks = lacks or ("stale" if is_unread else self._wants.member_lacks(wanted, *standing))
        if not (lacks and record.content_id):
            return
        if record.was_tried and (
            not now or record.id in self.unavailable or self._wants.job(record.last_job_id)[1] == wanted.route
        ):
            # It would fail again or, with its file still out of reach, lose the error that says so.
            return
        group = self._group(wanted)
        if lacks == "outdated":
            group.outdated.add(record.id)
        else:
            (group.new if lacks == "missing" else group.changed).append(self._as_last_read(record))

    def _has_changed(self, record: _Record, now: Found) -> bool:
        """A failure is tried again only if something speaks for another outcome."""
        if not record.was_tried:
            return not now.has_stamp(record.stamp)
        if now.outcome and now.outcome.problem:
            return now.outcome.problem.code != record.error_code
        if record.error_code in ("missing", "unreadable") and not is_url(record.name):
            try:
                with reading_source():
                    return bool(hash_file(record.name))
            except InputError:
                self.unavailable.add(record.id)
                return False
        return not now.has_stamp(record.last_stamp)

    def _members(self, containers: Collection[int]) -> dict[int, set[Any]]:
        """For each, the different ways in which its members stand, however deep: as `_MEMBERS` gives them."""
        outermost, found = {one: one for one in containers}, defaultdict(set)
        while outermost:
            with self._store.read() as tx:
                members = tx.among(_MEMBERS, sources.c.container_id, outermost)
            for container_id, _, *standing in members:
                found[outermost[container_id]].add(tuple(standing))
            outermost = {member_id: outermost[one] for one, member_id, *_ in members if member_id}
        return found

    def _places(self, name: bytes) -> list[tuple[_Watch, bytes]]:
        """Each watch whose root holds `name`, with the path from there."""
        return [
            (watch, name[len(base) :])
            for base in {*with_containers(name), name + b"/"}
            for watch in self._by_root.get(base, ())
            if is_within(name, watch.root) or fnmatchcase(name, watch.root)
        ]

    def _is_listed(self, name: bytes) -> bool:
        """Whether a walk of the roots would have come upon it."""
        return any(path and watch.selection.selects(path) for watch, path in self._places(name))

    def _is_excluded(self, record: _Record, wanted: Wanted) -> bool:
        places = self._places(record.name)
        if not all(path and watch.selection.excludes(path) for watch, path in places):
            return False
        return wanted.spec.named <= {step for watch, _ in places for step in watch.spec.named}

    def _look_at(self, record: _Record) -> Found | None:
        """For a source that no walk came upon. A web address has no stamp, so it stands as it was read."""
        if record.name.startswith(b"s3://"):
            root = self._root_of(record.name)
            if root not in self._presence:
                self._presence[root] = not next(walk([root], ())).outcome
            (self.deleted if self._presence[root] else self.unavailable).add(record.id)
        elif is_url(record.name):
            pass
        elif os.path.isdir(record.name):
            # A folder has taken the name of a file.
            self.deleted |= {record.id} if record.content_id else set()
        elif not (now := next(walk([record.name], (), patterns=False))).outcome:
            return now
        elif (
            now.outcome.problem
            and now.outcome.problem.code == "missing"
            # A link that never led anywhere is still there.
            and (record.content_id or not os.path.lexists(record.name))
            and self._is_really_gone(record.name)
        ):
            self.deleted.add(record.id)
        elif record.content_id:
            self.unavailable.add(record.id)
        return None

    def _is_really_gone(self, name: bytes) -> bool:
        """Not if its whole folder is missing or empty, nor if it lay on a disk that is not mounted now."""
        folder = os.path.dirname(name)
        if folder not in self._presence:
            real = os.path.realpath(folder)
            is_unmounted = any(is_within(real, mount) for mount in self._wants.mounts - self._mounted)
            self._presence[folder] = not is_unmounted and _holds_something(self._root_of(name))
        return self._presence[folder]

    def _root_of(self, name: bytes) -> bytes:
        """A file from a list or a manifest has no ingested folder, so the one that is reindexed stands in."""
        roots = [watch.root for watch, _ in self._places(name) if is_within(name, watch.root)]
        named = [folder for folder in self.scope if folder != name and is_within(name, folder)]
        return max(roots or named, key=len, default=os.path.dirname(name))


def _holds_something(folder: bytes) -> bool:
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is not None
    except OSError:
        return False
