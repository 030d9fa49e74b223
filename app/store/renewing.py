"""Puts a source's earlier item in front again, where a job would otherwise store its double."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import select

from tidemill.store.changes import note_items, note_turns
from tidemill.store.database import Transaction
from tidemill.store.tables import items, recipes, stops
from tidemill.store.visibility import let_answer


def renew(tx: Transaction, job_id: int, item_ids: Collection[int]) -> None:
    """They stand as if the job, which runs the same steps as they did, had just ended them."""
    if not item_ids:
        return
    with_chunks = _changing_chunks(tx, job_id, item_ids)
    [turn] = tx.new_ids(items, 1)
    tx.among(items.update().values(renewed=turn, live=True), items.c.id, item_ids)
    let_answer(tx, job_id, item_ids)
    note_items(tx, with_chunks)
    note_turns(tx, [item_id for item_id in item_ids if item_id not in with_chunks])


def _changing_chunks(tx: Transaction, job_id: int, item_ids: Collection[int]) -> set[int]:
    """Those that may take over a source's chunks: they were retired, or another item shares a step."""
    if not (own := _steps_after_text(tx, [job_id])[job_id]):
        return set()
    retired = select(items.c.id).where(~items.c.live, items.c.content_id.is_not(None))
    changing = {item_id for (item_id,) in tx.among(retired, items.c.id, item_ids)}
    other = items.alias()
    beside = select(items.c.id, other.c.job_id).where(
        other.c.source_id == items.c.source_id, other.c.id != items.c.id, other.c.live
    )
    found = tx.among(beside, items.c.id, item_ids)
    steps = _steps_after_text(tx, {other_job for _, other_job in found})
    return changing | {item_id for item_id, other_job in found if own & steps[other_job]}


def _steps_after_text(tx: Transaction, job_ids: Collection[int]) -> dict[int, set[str]]:
    """By job, its steps that give no text. Only those can give chunks."""
    named = select(stops.c.job_id, recipes.c.step).where(
        recipes.c.id == stops.c.recipe_id, ~recipes.c.gives_text
    )
    steps = defaultdict(set)
    for job_id, step in tx.among(named, stops.c.job_id, job_ids):
        steps[job_id].add(step)
    return steps
