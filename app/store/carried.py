"""A job's items are its own, and the earlier ones that it carries because their sources were unchanged.

Carried items are held as spans of ids, which are never reused. Repeats of one command form a series, and each
is an edition of it: a span is written when it first appears and closed when it no longer does, so the
table grows with the change. A series only saves room. Nothing else depends on which one a job is in.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import ColumnElement, FromClause, func, select

from tidemill.store.database import Transaction
from tidemill.store.tables import items, jobs, spans

# The first and the last id.
Span = tuple[int, int]

_AT_ONCE = 500
_SHORT_SPAN = 100


def joined(parts: Iterable[Span]) -> list[Span]:
    """The same ids in the fewest spans, in order."""
    whole: list[Span] = []
    for first, last in sorted(parts):
        if whole and first <= whole[-1][1] + 1:
            whole[-1] = whole[-1][0], max(last, whole[-1][1])
        else:
            whole.append((first, last))
    return whole


def include(whole: list[Span], item_ids: Collection[int]) -> None:
    """Add ids to spans that are in order and do not overlap, without going through those."""
    for first, last in joined((one, one) for one in item_ids):
        start, end = (
            bisect_left(whole, first, key=itemgetter(1)),
            bisect_right(whole, last, key=itemgetter(0)),
        )
        whole[start:end] = joined([*whole[start:end], (first, last)])


def holds(whole: Sequence[Span], item_id: int) -> bool:
    at = bisect_left(whole, item_id, key=itemgetter(1))
    return at < len(whole) and whole[at][0] <= item_id


def without(whole: Iterable[Span], item_ids: Collection[int]) -> list[Span]:
    ordered, left = sorted(item_ids), []
    for first, last in whole:
        for item_id in _within(ordered, first, last):
            left.append((first, item_id - 1))
            first = item_id + 1
        left.append((first, last))
    return [(first, last) for first, last in left if first <= last]


def _within(ordered: Sequence[int], first: int, last: int) -> Sequence[int]:
    return ordered[bisect_left(ordered, first) : bisect_right(ordered, last)]


def _in_edition(series: Any, edition: Any) -> Any:
    is_open = spans.c.until.is_(None) | (spans.c.until > edition)
    return (spans.c.series == series) & (spans.c.since <= edition) & is_open


def _of_job(tx: Transaction, job_id: int) -> ColumnElement[bool] | None:
    job = tx.first(select(jobs.c.series, jobs.c.edition).filter_by(id=job_id))
    return _in_edition(*job) if job and job.edition else None


def spans_of(
    tx: Transaction, job_id: int, after: int | None = None, descending: bool = False
) -> Iterator[Span]:
    """What the job carries, in order, from the span that reaches past `after`."""
    if (own := _of_job(tx, job_id)) is None:
        return
    query = select(spans.c.first_item, spans.c.last_item).where(own).limit(_AT_ONCE)
    query = query.order_by(spans.c.last_item.desc() if descending else spans.c.last_item)
    while True:
        is_past = (
            ()
            if after is None
            else (spans.c.first_item < after if descending else spans.c.last_item > after,)
        )
        found = tx.rows(query.where(*is_past))
        yield from ((first, last) for first, last in found)
        if len(found) < _AT_ONCE:
            return
        after = found[-1].first_item if descending else found[-1].last_item


def record(tx: Transaction, job_id: int, series: bytes, carried: Sequence[Span]) -> None:
    """Have the job carry just these."""
    edition = None
    if carried:
        [edition] = tx.new_ids(spans, 1)
        latest = select(*spans.c["first_item", "last_item", "id"]).filter_by(series=series, until=None)
        before = {(first, last): span_id for first, last, span_id in tx.rows(latest)}
        tx.update(spans, [{"until": edition, "id": before[span]} for span in before.keys() - set(carried)])
        new = [span for span in carried if span not in before]
        tx.insert(
            spans,
            [
                {"id": span_id, "series": series, "first_item": first, "last_item": last, "since": edition}
                for span_id, (first, last) in zip(tx.new_ids(spans, len(new)), new, strict=True)
            ],
        )
    tx.update(jobs, [{"series": series, "edition": edition, "id": job_id}])


def conditions(whole: Iterable[Span], column: Any = items.c.id) -> Iterator[ColumnElement[bool]]:
    """Together they select these ids, in order. Each is quick by itself."""
    few: list[int] = []
    for first, last in whole:
        is_long = last - first >= _SHORT_SPAN
        if few and (is_long or len(few) >= _AT_ONCE):
            yield column.in_(few)
            few = []
        if is_long:
            yield column.between(first, last)
        else:
            few += range(first, last + 1)
    if few:
        yield column.in_(few)


def carried_page(
    tx: Transaction, job_id: int, query: Any, after: int | None, limit: int, descending: bool = False
) -> list[Any]:
    """As `page`, of the carried items alone."""
    found: list[Any] = []
    # Cut short, since SQLite would go by the span's start rather than by `after`.
    ahead = (
        (first, last)
        if after is None
        else (first, min(last, after - 1))
        if descending
        else (max(first, after + 1), last)
        for first, last in spans_of(tx, job_id, after, descending)
    )
    for condition in conditions(ahead):
        found += tx.rows(_ordered(query, descending).where(condition).limit(limit - len(found)))
        if len(found) == limit:
            break
    return found


def page(
    tx: Transaction, job_id: int, query: Any, after: int | None, limit: int, descending: bool = False
) -> list[Any]:
    """The first `limit` rows of a query on items that are the job's and lie past an id. It selects `id`."""
    own = _ordered(query, descending).where(items.c.job_id == job_id).limit(limit)
    if after is not None:
        own = own.where(items.c.id < after if descending else items.c.id > after)
    found = [*carried_page(tx, job_id, query, after, limit, descending), *tx.rows(own)]
    return sorted(found, key=lambda item: item.id, reverse=descending)[:limit]


def _ordered(query: Any, descending: bool) -> Any:
    return query.order_by(items.c.id.desc() if descending else items.c.id)


def parts(tx: Transaction, job_id: int) -> list[ColumnElement[bool]]:
    """Conditions that together select the job's items, each once."""
    return [*conditions(spans_of(tx, job_id)), items.c.job_id == job_id]


def in_job(tx: Transaction, job_id: int, table: FromClause = items) -> ColumnElement[bool]:
    """For items that were found by other means. `page` and `parts` go through a job's."""
    is_own: ColumnElement[bool] = table.c.job_id == job_id
    if (own := _of_job(tx, job_id)) is None:
        return is_own
    held = items.alias()
    ids = select(held.c.id).where(own, held.c.id.between(spans.c.first_item, spans.c.last_item))
    return is_own | (table.c.id + 0).in_(ids)


def counts_in(tx: Transaction, whole: Iterable[Span]) -> Counter[str]:
    """By status."""
    counts: Counter[str] = Counter()
    for condition in conditions(whole):
        counts.update(
            dict(tx.rows(select(items.c.status, func.count()).where(condition).group_by(items.c.status)))
        )
    return counts


def counts_by_job(tx: Transaction) -> dict[int, Counter[str]]:
    """Of every job's items, by status. A span is counted once, however many jobs carry it."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    by_status = select(items.c.job_id, items.c.status, func.count()).group_by(items.c.job_id, items.c.status)
    for job_id, status, count in tx.rows(by_status):
        counts[job_id][status] = count
    in_span = (
        select(*spans.c["series", "since", "until"], items.c.status, func.count().label("count"))
        .join(items, items.c.id.between(spans.c.first_item, spans.c.last_item))
        .group_by(*spans.c["id", "series", "since", "until"], items.c.status)
        .subquery()
    )
    is_open = in_span.c.until.is_(None) | (in_span.c.until > jobs.c.edition)
    for job_id, status, count in tx.rows(
        select(jobs.c.id, in_span.c.status, func.sum(in_span.c["count"]))
        .where(in_span.c.series == jobs.c.series, in_span.c.since <= jobs.c.edition, is_open)
        .group_by(jobs.c.id, in_span.c.status)
    ):
        counts[job_id][status] += int(count)
    return counts


def carriers(tx: Transaction, item_ids: Collection[int]) -> dict[int, list[int]]:
    """The jobs that carry any of these items, with which. It costs nothing for new items."""
    ordered = sorted(item_ids)
    if not ordered:
        return {}
    near = select(*spans.c["id", "first_item", "last_item"]).where(
        spans.c.last_item >= ordered[0], spans.c.first_item <= ordered[-1]
    )
    held = {span_id: ids for span_id, first, last in tx.rows(near) if (ids := _within(ordered, first, last))}
    by_job: dict[int, list[int]] = defaultdict(list)
    holding = select(jobs.c.id, spans.c.id).where(_in_edition(jobs.c.series, jobs.c.edition))
    for job_id, span_id in tx.among(holding, spans.c.id, held):
        by_job[job_id] += held[span_id]
    return by_job
