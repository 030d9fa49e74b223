"""Tells the sources that a job can carry from those that need an item."""

import functools
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import msgspec
from sqlalchemy import exists, select

from tidemill.pipeline.carrying import carry
from tidemill.pipeline.intake import Found, failed_folders, source_key
from tidemill.pipeline.order import Order
from tidemill.pipeline.submit import Request
from tidemill.store.carried import Span, holds, include, joined
from tidemill.store.columns import meta_column, meta_of, problem_columns
from tidemill.store.database import Transaction
from tidemill.store.renewing import renew
from tidemill.store.routes import load_route
from tidemill.store.tables import contents, items, jobs, needs, recency, results, sources

_RENEWED_AT_ONCE = 10_000

_later = items.alias()
# The newest item of a source, if it has ended and answers searches.
_STANDING = items.c.live & items.c.finished_at.is_not(None)
_STANDING &= ~exists().where(
    _later.c.source_id == items.c.source_id, _later.c.id != items.c.id, recency(_later) > recency()
)
# One that may become the newest again.
_RESTING = items.c.finished_at.is_not(None) & ~items.c.outworn
_IS_SUPERSEDED = results.c.superseded_at.is_not(None)
_IS_CURRENT = ~exists().where(
    needs.c.item_id == items.c.id, results.c.id == needs.c.result_id, _IS_SUPERSEDED
)
_ITEM = (
    *items.c["id", "job_id", "source_id", "status", "meta", "error_code", "error_message"],
    items.c.content_id.label("read"),
    *sources.c["key", "content_id", "stamp", "container_id"],
    contents.c.members.is_not(None).label("has_members"),
)
_OF_SOURCE = sources.outerjoin(contents, contents.c.id == sources.c.content_id)


class _Item(msgspec.Struct):
    """A row of `_ITEM`, whose fields are many times quicker to read."""

    id: int | None
    job_id: int
    source_id: int
    status: str
    meta: str | None
    error_code: str | None
    error_message: str | None
    read: int | None
    key: bytes
    content_id: int | None
    stamp: str | None
    container_id: int | None
    has_members: bool


class Sifter:
    """An item is carried if a new one would come out the same: same bytes, recipes, results and metadata.

    Sifting only reads. One that another command's item has since overtaken must then be renewed.
    Of a source that is named twice, the later naming counts.
    """

    def __init__(self, request: Request, job_id: int, *, has_passwords: bool = False) -> None:
        self._request, self._job_id = request, job_id
        self._job_meta = meta_column(request.meta)
        self._retried = ("changed", "locked") if has_passwords else ("changed",)
        # For each earlier job that was ordered alike, its metadata.
        self._alike: dict[int, str | None] = {}
        self._seen = {job_id}
        self._spans: list[Span] = []
        # By its key, a source's items that have yet to be renewed: its own and its members'.
        self._overtaken: dict[bytes, list[int]] = {}
        # By status.
        self.counts: Counter[str] = Counter()

    def sift(self, tx: Transaction, found: Sequence[Found]) -> list[Found]:
        """Notes what can be carried, and returns the rest."""
        if self._request.force or self._request.staged:
            return list(found)
        by_key = {source_key(self._request.tenant, one.name): one for one in found}
        for key in by_key:
            self._overtaken.pop(key, None)
        may_be_superseded = tx.first(select(results.c.id).where(_IS_SUPERSEDED).limit(1)) is not None
        query = _standing(may_be_superseded)
        standing = [_Item(*row) for row in tx.among(query, sources.c.key, by_key)]
        same = self._same_among(tx, standing, by_key)
        settled = {item.source_id for item in same}
        earlier = self._earlier(tx, [item for item in standing if item.source_id not in settled], by_key)
        # Admitting a file takes back the failure of a folder that could not be listed.
        if (same or earlier) and failed_folders(tx, self._request.tenant, found):
            return list(found)
        include(self._spans, _ids(self._keep(tx, query, same, by_key)))
        by_job = defaultdict(list)
        for item in earlier:
            by_job[item.job_id].append(item)
        for job_id, own in by_job.items():
            self._overtaken |= self._keep(
                tx, _with(_RESTING & _IS_CURRENT & (items.c.job_id == job_id)), own, by_key
            )
        return list(by_key.values())

    def renew_if_many(self, commit: Callable[[Callable[[Transaction], None]], None]) -> None:
        """So that no transaction is long. `commit` makes a change."""
        if sum(map(len, self._overtaken.values())) >= _RENEWED_AT_ONCE:
            commit(lambda tx: renew(tx, self._job_id, _ids(self._overtaken)))
            include(self._spans, _ids(self._overtaken))
            self._overtaken.clear()

    def commit(self, tx: Transaction) -> None:
        renewed = _ids(self._overtaken)
        renew(tx, self._job_id, renewed)
        request = self._request
        # Where the sources lie, rather than their names, so that `ingest folder/*` stays in its series.
        place = os.path.commonpath([b"/" + name for name in request.sources] or [b"/"])
        asked = request.tenant, place, request.route, request.selection, request.limit
        series = hashlib.sha256(msgspec.json.encode(asked, order="sorted")).digest()[:8]
        carry(tx, self._job_id, series, joined([*self._spans, *((one, one) for one in renewed)]))

    def _same_among(self, tx: Transaction, found: Sequence[_Item], by_key: dict[bytes, Found]) -> list[_Item]:
        self._learn(tx, {item.job_id for item in found if item.id} - self._seen)
        return [item for item in found if self._is_same(item, by_key[item.key])]

    def _earlier(self, tx: Transaction, others: Sequence[_Item], by_key: dict[bytes, Found]) -> list[_Item]:
        """For each of these sources that the job has yet to take, its last item that would do, if any."""
        unchanged = [
            one.source_id
            for one in others
            if ((now := by_key[one.key]).outcome or now.is_unchanged(one))
            and not holds(self._spans, one.id or 0)
        ]
        if not unchanged:
            return []
        # A reindex keeps metadata on its items.
        may_be_alike = exists().where(
            jobs.c.id == items.c.job_id, jobs.c.meta.is_not_distinct_from(self._job_meta) | jobs.c.staged
        )
        is_taken = exists().where(_later.c.source_id == sources.c.id, _later.c.job_id == self._job_id)
        query = _with(_RESTING & may_be_alike & _IS_CURRENT).where(~is_taken).order_by(items.c.id)
        found = [_Item(*row) for row in tx.among(query, sources.c.id, unchanged)]
        return list({item.source_id: item for item in self._same_among(tx, found, by_key)}.values())

    def _keep(
        self, tx: Transaction, query: Any, same: Sequence[_Item], by_key: dict[bytes, Found]
    ) -> dict[bytes, list[int]]:
        """Carry these, each container only with all of its members, and take them out of `by_key`."""
        members = self._members(tx, query, [item for item in same if item.has_members])
        kept = {
            item.key: [item, *members.get(item.source_id, ())]
            for item in same
            if not item.has_members or item.source_id in members
        }
        for key in kept:
            del by_key[key]
        self.counts.update(item.status for own in kept.values() for item in own)
        return {key: [item.id for item in own if item.id] for key, own in kept.items()}

    def _learn(self, tx: Transaction, job_ids: set[int]) -> None:
        ordered = self._request.order.work()
        for job in tx.among(select(*jobs.c["id", "order", "meta"]), jobs.c.id, job_ids):
            if Order.of(job).work() == ordered and load_route(tx, job.id).stops == list(self._request.route):
                self._alike[job.id] = job.meta
        self._seen |= job_ids

    def _is_same(self, item: _Item, one: Found) -> bool:
        if item.job_id not in self._alike or not self._has_stood(item):
            return False
        meta = self._alike[item.job_id], item.meta
        # As text, since 1 and true are equal in Python.
        if meta != (asked := (self._job_meta, one.meta)) and _merged(*meta) != _merged(*asked):
            return False
        if one.outcome:
            ending = {"error_code": item.error_code, "error_message": item.error_message}
            return (one.outcome.status, problem_columns(one.outcome.problem)) == (item.status, ending)
        return item.read == item.content_id and one.is_unchanged(item)

    def _has_stood(self, item: _Item) -> bool:
        return item.id is not None and item.status != "cancelled" and item.error_code not in self._retried

    def _members(self, tx: Transaction, query: Any, containers: Sequence[_Item]) -> dict[int, list[_Item]]:
        """All that lies in each container, for those whose members all stand as its own job left them."""
        members: dict[int, list[_Item]] = {container.source_id: [] for container in containers}
        outermost = {container.source_id: container for container in containers}
        while outermost:
            found = [_Item(*row) for row in tx.among(query, sources.c.container_id, outermost)]
            inner = {}
            for item in found:
                container = outermost[item.container_id or 0]
                if item.job_id != container.job_id or not self._has_stood(item):
                    members.pop(container.source_id, None)
                elif container.source_id in members:
                    members[container.source_id].append(item)
                    if item.has_members:
                        inner[item.source_id] = container
            outermost = inner
        return members


def _ids(by_source: dict[bytes, list[int]]) -> list[int]:
    return list(chain.from_iterable(by_source.values()))


def _merged(*columns: str | None) -> str | None:
    return meta_column(meta_of(*columns))


@functools.cache
def _standing(may_be_superseded: bool) -> Any:
    return _with(_STANDING & _IS_CURRENT if may_be_superseded else _STANDING)


def _with(is_wanted: Any) -> Any:
    """Each source that is not gone, with its wanted items. One that has none gives a row with no `id`."""
    joins = _OF_SOURCE.outerjoin(items, (items.c.source_id == sources.c.id) & is_wanted)
    return select(*_ITEM).select_from(joins).where(sources.c.gone.is_(None))
