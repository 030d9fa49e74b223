"""Which items answer a search.

A source answers with every item that read its present content, so that `--steps thumbnail` after
`--steps ocr` hides no text. An item is retired once a later one has run all of its steps.
"""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import ColumnElement, exists, func, select, text

from tidemill.store.changes import note_items, note_sources
from tidemill.store.database import Transaction
from tidemill.store.tables import items, jobs, recency, recipes, sources, stops

# For a query on jobs. Spelled as the partial index is, so that SQLite uses it.
HAS_LIVE_ITEM = exists().where(items.c.job_id == jobs.c.id, text("tidemill_items.live IS TRUE"))
_IS_GONE = exists().where(sources.c.id == items.c.source_id, sources.c.gone.is_not(None))


def is_searchable(tenant: str) -> ColumnElement[bool]:
    """For a query that joins items and their sources."""
    return (sources.c.tenant == tenant) & (sources.c.content_id == items.c.content_id) & items.c.live


def searchable_recipes(tx: Transaction, tenant: str) -> list[int]:
    used = select(stops.c.recipe_id).distinct().join(jobs, jobs.c.id == stops.c.job_id)
    return tx.scalars(used.where(jobs.c.tenant == tenant, ~stops.c.hidden, HAS_LIVE_ITEM))


def _retire_overtaken(tx: Transaction, job_id: int, item_ids: Collection[int]) -> None:
    """These items of one job have ended, maybe after those of a later job.

    One that failed does not retire one that read the same well.
    """
    other = items.alias()
    is_later = (recency(other) > recency()) & (other.c.content_id == sources.c.content_id)
    is_earlier = (
        (other.c.job_id < job_id)
        & (
            (func.coalesce(other.c.renewed, 0) < recency())
            | other.c.content_id.is_distinct_from(items.c.content_id)
        )
        & (items.c.content_id.is_not(None) | other.c.content_id.is_(None))
    )
    beside = select(
        *items.c["id", "status"],
        *other.c["id", "status", "job_id"],
        other.c.content_id == items.c.content_id,
        is_later,
    ).where(
        sources.c.id == items.c.source_id,
        other.c.source_id == items.c.source_id,
        other.c.id != items.c.id,
        other.c.live,
        is_later | is_earlier,
    )
    found = tx.among(beside, items.c.id, item_ids)
    steps: dict[int, set[str]] = defaultdict(set)
    named = select(stops.c.job_id, recipes.c.step).join(recipes, recipes.c.id == stops.c.recipe_id)
    for one, step in tx.among(
        named, stops.c.job_id, {job_id, *(row.job_id for row in found)} if found else ()
    ):
        steps[one].add(step)
    retired = []
    for own_id, own_status, other_id, other_status, other_job, is_same, other_is_later in found:
        pair = (own_id, own_status, steps[job_id]), (other_id, other_status, steps[other_job])
        (old_id, old_status, old_steps), (_, status, new_steps) = pair if other_is_later else pair[::-1]
        if not is_same or (status in ("done", old_status) and old_steps <= new_steps):
            retired.append(old_id)
    tx.among(items.update().values(live=False), items.c.id, retired)


def publish(tx: Transaction, job_id: int, item_ids: Collection[int], *, staged: bool) -> None:
    """Let ended items answer. A reindex's item waits for its job, if an earlier one covers its content."""
    note_items(tx, item_ids)
    if staged:
        other = items.alias()
        is_covered = exists().where(
            other.c.source_id == items.c.source_id, other.c.content_id == items.c.content_id, other.c.live
        )
        uncovered = items.update().where(~is_covered).values(live=True).returning(items.c.id)
        item_ids = [item_id for (item_id,) in tx.among(uncovered, items.c.id, item_ids)]
    let_answer(tx, job_id, item_ids)


def let_answer(tx: Transaction, job_id: int, item_ids: Collection[int]) -> None:
    """These items, with the job's steps, have been made live."""
    _retire_overtaken(tx, job_id, item_ids)
    # Its source was found deleted while it ran.
    tx.among(items.update().where(_IS_GONE).values(live=False), items.c.id, item_ids)


def publish_staged(tx: Transaction, job_id: int) -> None:
    """A reindex is whole: its items take over in one commit, unless a later one would have retired them."""
    later = items.alias()
    steps = select(recipes.c.step).join(stops, stops.c.recipe_id == recipes.c.id)
    own_steps = set(tx.scalars(steps.where(stops.c.job_id == job_id)))
    in_common = steps.with_only_columns(func.count(recipes.c.step.distinct())).where(
        stops.c.job_id == later.c.job_id, recipes.c.step.in_(own_steps)
    )
    has_all_steps = in_common.correlate(later).scalar_subquery() == len(own_steps)
    is_overtaken = exists().where(
        later.c.source_id == items.c.source_id,
        later.c.live,
        (later.c.job_id > job_id) | (later.c.renewed > recency()),
        later.c.content_id.is_distinct_from(items.c.content_id) | has_all_steps,
    )
    waiting = items.update().where(
        items.c.job_id == job_id, items.c.status != "cancelled", ~items.c.live, ~is_overtaken, ~_IS_GONE
    )
    item_ids = tx.scalars(waiting.values(live=True).returning(items.c.id))
    _retire_overtaken(tx, job_id, item_ids)
    note_items(tx, item_ids)


def mark_gone(tx: Transaction, source_ids: Collection[int], how: str) -> None:
    """Sources, with their members, leave search and export. Ingesting one again brings it back."""
    while source_ids:
        tx.among(sources.update().values(gone=how), sources.c.id, source_ids)
        tx.among(items.update().where(items.c.live).values(live=False), items.c.source_id, source_ids)
        note_sources(tx, source_ids)
        members = select(sources.c.id).where(sources.c.gone.is_(None))
        source_ids = [member for (member,) in tx.among(members, sources.c.container_id, source_ids)]
