"""Finds the files for which a job need store nothing, since an earlier item of theirs says it all."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import starmap
from typing import Any

import msgspec
from pyroaring import BitMap64
from sqlalchemy import exists, func, select

from tidemill.datatypes.route import RouteStep
from tidemill.jobs.submit import Request
from tidemill.monitoring.counters import count_exact_reuse
from tidemill.pipeline.intake import failed_folders, found_within
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.pipeline.state.jobs import add_unchanged
from tidemill.sources.found import Found
from tidemill.store.columns import merged_meta, problem_columns
from tidemill.store.database import Transaction
from tidemill.store.queries.records import IS_SHOWN, source_key
from tidemill.store.queries.routes import Routes, load_route
from tidemill.store.schema.core import contents, items, jobs, needs, outputs, results, sources

_other = items.alias()
_IS_SUPERSEDED = results.c.superseded_at.is_not(None)
_HAS_SUPERSEDED = exists().where(
    needs.c.item_id == items.c.id, results.c.id == needs.c.result_id, _IS_SUPERSEDED
)
# A job that is still at work on the source would end later, and so have the last word.
_IS_BUSY = exists().where(_other.c.source_id == sources.c.id, _other.c.finished_at.is_(None) | _other.c.held)
_IS_THE_WHOLE_RECORD = ~exists().where(
    outputs.c.source_id == sources.c.id,
    outputs.c.state != "skipped",
    outputs.c.item_id.is_distinct_from(items.c.id),
)
_ITEMS = (
    select(
        *items.c["id", "job_id", "source_id", "status", "meta", "error_code", "error_message", "content_id"]
    )
    .add_columns(*sources.c["key", "content_id", "stamp", "meta", "last_run_failed"], contents.c.members)
    .add_columns(_IS_THE_WHOLE_RECORD)
    .join_from(sources, items, items.c.source_id == sources.c.id)
    .outerjoin(contents, contents.c.id == items.c.content_id)
    .where(items.c.status.in_(("done", "failed", "skipped")))
)
_NEEDS = select(*needs.c["item_id", "stop", "result_id"])
_SHOWN = (
    select(*outputs.c["source_id", "step", "job_id", "stop"], needs.c.result_id)
    .outerjoin(needs, IS_SHOWN)
    .where(outputs.c.state != "stale")
)


class _Item(msgspec.Struct, gc=False):
    """A row of `_ITEMS`, whose fields are many times quicker to read: an item, and then its source."""

    id: int
    job_id: int
    source_id: int
    status: str
    own_meta: str | None
    error_code: str | None
    error_message: str | None
    read: int | None
    key: bytes
    content_id: int | None
    stamp: str | None
    meta: str | None
    last_run_failed: bool
    members: bytes | None
    is_the_whole_record: bool


class ChangeDetector:
    """A file is unchanged if one of its items was asked the same, and a new one would change nothing."""

    def __init__(self, request: Request, job_id: int, *, has_passwords: bool = False) -> None:
        self._request, self._job_id = request, job_id
        self._retried = ("changed", "locked") if has_passwords else ("changed",)
        # Whether each earlier job was asked the same.
        self._is_alike = {job_id: False}
        self._unchanged = BitMap64()
        # By status.
        self.counts: Counter[str] = Counter()

    def changed(self, tx: Transaction, found: Sequence[Found]) -> list[Found]:
        """Notes the unchanged ones, and returns the rest. It only reads."""
        if self._request.force or self._request.staged:
            return list(found)
        query = _ITEMS
        if tx.first(select(results.c.id).where(_IS_SUPERSEDED).limit(1)):
            query = query.where(~_HAS_SUPERSEDED)
        if tx.first(
            select(jobs.c.id).where(jobs.c.state.in_(("running", "paused")), jobs.c.total > 0).limit(1)
        ):
            query = query.where(~_IS_BUSY)
        keys = [source_key(self._request.tenant, one.name) for one in found]
        by_key = dict(zip(keys, found, strict=True))
        if len(by_key) < len(keys):
            # What is named twice may be given two sets of metadata, which only admitting merges.
            by_key = {key: by_key[key] for key, count in Counter(keys).items() if count == 1}
        same = self._same(tx, query, by_key)
        # Admitting a file takes back the failure of a folder that could not be listed.
        if same and failed_folders(tx, self._request.tenant, found):
            return list(found)
        kept = [item for own in same.values() for item in own]
        self._unchanged.update([item.id for item in kept])
        self.counts.update(item.status for item in kept)
        return [one for key, one in zip(keys, found, strict=True) if key not in same]

    def commit(self, tx: Transaction) -> None:
        """Once all of the job's sources are listed."""
        if not self._unchanged or tx.scalar(select(jobs.c.state).filter_by(id=self._job_id)) == "cancelled":
            return
        # A source that was named twice may have got an item of the job's own.
        doubled = select(_other.c.id).where(
            items.c.job_id == self._job_id, _other.c.source_id == items.c.source_id
        )
        kept = self._unchanged - BitMap64(tx.scalars(doubled))
        add_unchanged(tx, self._job_id, kept)
        counts = tx.among(select(func.count()).select_from(needs), needs.c.item_id, kept)
        count_exact_reuse(tx, sum(count for (count,) in counts))

    def _same(self, tx: Transaction, query: Any, by_key: dict[bytes, Found]) -> dict[bytes, list[_Item]]:
        """For each that is unchanged, its item and those of all that it holds."""
        last = list(
            starmap(_Item, tx.among(query.where(items.c.id == sources.c.item_id), sources.c.key, by_key))
        )
        same = {
            item.key: item
            for item in self._asked_the_same(tx, last, by_key)
            if item.is_the_whole_record or item.last_run_failed
        }
        others = [item for item in last if item.key not in same and self._may_be_same(item, by_key[item.key])]
        if others:
            of_its_bytes = items.c.content_id.is_not_distinct_from(
                sources.c.content_id
            ) | items.c.content_id.is_(None)
            found = tx.among(query.where(of_its_bytes), sources.c.id, [item.source_id for item in others])
            earlier = self._asked_the_same(tx, list(starmap(_Item, found)), by_key)
            same |= {
                item.key: item for item in sorted(self._still_shown(tx, earlier), key=lambda item: item.id)
            }
        whole = {}
        for key, item in same.items():
            whole[key] = [item]
            if item.members:
                one = by_key[key]
                members = {
                    source_key(self._request.tenant, member.name): member._replace(meta=one.meta)
                    for member in found_within(one.name, item.members, one.depth + 1)
                }
                inner = self._same(tx, query, members)
                whole[key] += [member for own in inner.values() for member in own]
                if len(inner) < len(members):
                    del whole[key]
        return whole

    def _may_be_same(self, item: _Item, one: Found) -> bool:
        if one.outcome:
            return one.outcome.status == "skipped"
        return not item.last_run_failed and one.is_unchanged(item)

    def _asked_the_same(
        self, tx: Transaction, found: Sequence[_Item], by_key: dict[bytes, Found]
    ) -> list[_Item]:
        self._learn(tx, {item.job_id for item in found} - self._is_alike.keys())
        return [item for item in found if self._is_alike[item.job_id] and self._fits(item, by_key[item.key])]

    def _learn(self, tx: Transaction, job_ids: Collection[int]) -> None:
        asked = self._request.spec.work(), list(self._request.route)
        for job in tx.among(select(*jobs.c["id", "order"]), jobs.c.id, job_ids):
            self._is_alike[job.id] = (
                JobSpec.of(job).work() == asked[0] and load_route(tx, job.id).steps == asked[1]
            )

    def _fits(self, item: _Item, one: Found) -> bool:
        if one.meta and any(merged_meta(meta, one.meta) != meta for meta in (item.meta, item.own_meta)):
            return False
        if one.outcome:
            ending = {"error_code": item.error_code, "error_message": item.error_message}
            return (one.outcome.status, problem_columns(one.outcome.problem)) == (item.status, ending)
        return (
            item.read == item.content_id and one.is_unchanged(item) and item.error_code not in self._retried
        )

    def _still_shown(self, tx: Transaction, earlier: Sequence[_Item]) -> list[_Item]:
        """Those whose records have, for each of their steps, their very results or ones of more text."""
        routes, had, has = Routes(tx), defaultdict(set), defaultdict(set)
        for item_id, position, result_id in tx.among(_NEEDS, needs.c.item_id, [item.id for item in earlier]):
            had[item_id, position].add(result_id)
        asked = {}
        shown = tx.among(_SHOWN, outputs.c.source_id, {item.source_id for item in earlier})
        for source_id, step, job_id, position, result_id in shown:
            asked[source_id, step] = routes[job_id].steps[position]
            if result_id:
                has[source_id, step].add(result_id)

        def stands(item: _Item, position: int, own: RouteStep) -> bool:
            other = asked.get(key := (item.source_id, own.recipe.step))
            if not other or other.recipe != own.recipe:
                return False
            read = {step for step, at in own.reads.items() if (item.id, at) in had}
            is_of_more = read < {step for step in other.reads if (item.source_id, step) in has}
            return had.get((item.id, position)) == has.get(key) or is_of_more

        wanted = [(position, one) for position, one in enumerate(self._request.route) if not one.hidden]
        return [item for item in earlier if item.read is None or all(stands(item, *one) for one in wanted)]
