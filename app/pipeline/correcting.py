"""Puts corrections in force. Results never change, so an item is pointed at a corrected copy of one.

Rows, the word index and later steps then read that copy as they read any result.
"""

import hashlib
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import exists, select

from tidemill import codec
from tidemill.media.content import Part
from tidemill.steps.amending import Amendment, amended
from tidemill.steps.base import Placed
from tidemill.store import words
from tidemill.store.changes import note_items
from tidemill.store.columns import output_of
from tidemill.store.corrections import corrections
from tidemill.store.database import Transaction
from tidemill.store.routes import StoredRoute, load_route
from tidemill.store.tables import items, jobs, needs, results

_IS_ABOUT_IT = (corrections.c.tenant == jobs.c.tenant) & (corrections.c.content_id == items.c.content_id)
CORRECTED_ITEMS = (
    select(items.c.id).join(jobs, jobs.c.id == items.c.job_id).where(exists().where(_IS_ABOUT_IT))
)


class Reading(NamedTuple):
    """One of an item's texts as a step gave it."""

    stop: int
    ordinal: int
    result: Any
    placed: Placed
    # The result that the item shows for it.
    shown: Any


class _Change(NamedTuple):
    reading: Reading
    # Of the corrected copy that should be shown. Unset if the original should.
    input_hash: bytes | None
    placed: Placed


def has_corrections(tx: Transaction, tenant: str) -> bool:
    return tx.first(select(corrections.c.id).filter_by(tenant=tenant).limit(1)) is not None


def readings_of(tx: Transaction, item_id: int, route: StoredRoute) -> list[Reading]:
    stops = [at for at, stop in enumerate(route.stops) if route.gives_text[at] and not stop.hidden]
    met = tx.rows(
        select(*needs.c["stop", "ordinal", "part"], results)
        .join(results, results.c.id == needs.c.result_id)
        .where(needs.c.item_id == item_id, needs.c.stop.in_([*stops, *(~at for at in stops)]))
        .where(results.c.output.is_not(None))
        .order_by(needs.c.stop, needs.c.ordinal)
    )
    set_aside = {(~row.stop, row.ordinal): row for row in met if row.stop < 0}
    originals = [(row, set_aside.get((row.stop, row.ordinal), row)) for row in met if row.stop >= 0]
    return [
        Reading(row.stop, row.ordinal, own, Placed(codec.decode(row.part, Part), output_of(own.output)), row)
        for row, own in originals
    ]


def is_in_force(tx: Transaction, item_id: int) -> bool:
    return not _changes(tx, item_id)[1]


def put_in_force(tx: Transaction, item_id: int, *, replan: bool = True) -> tuple[set[int], bool]:
    """Make the item show its tenant's corrections as they stand now, and no others.

    With `replan`, it also loses the needs that were planned from the old text, for `advance` to make anew.
    Returns the results that it has let go of, and whether its route has such needs to make.
    """
    route, changes = _changes(tx, item_id)
    released = set()
    for reading, input_hash, placed in changes:
        own = {"item_id": item_id, "ordinal": reading.ordinal}
        tx.run(needs.delete().filter_by(**own).where(needs.c.stop.in_((reading.stop, ~reading.stop))))
        at_stop = {reading.stop: reading.result.id}
        if input_hash:
            copy = _corrected_copy(tx, item_id, reading.result, input_hash, placed)
            at_stop = {reading.stop: copy, ~reading.stop: reading.result.id}
        part = codec.encode(placed.part)
        tx.insert(needs, [own | {"stop": at, "result_id": id, "part": part} for at, id in at_stop.items()])
        released.add(reading.shown.id)
    later = _readers(route, {change.reading.stop for change in changes}) if replan else ()
    planned = needs.delete().filter_by(item_id=item_id).returning(needs.c.result_id)
    released.update(result_id for (result_id,) in tx.among(planned, needs.c.stop, later))
    note_items(tx, [item_id] if changes else [])
    return released, bool(later)


def _changes(tx: Transaction, item_id: int) -> tuple[StoredRoute, list[_Change]]:
    item = tx.first(
        select(items.c.job_id, items.c.content_id, jobs.c.tenant)
        .where(items.c.id == item_id)
        .join(jobs, jobs.c.id == items.c.job_id)
    )
    own = select(corrections).filter_by(tenant=item.tenant, content_id=item.content_id)
    amendments = [
        Amendment(Part(row.page, start=row.start, end=row.end), row.text)
        for row in tx.rows(own.order_by(corrections.c.id))
    ]
    route = load_route(tx, item.job_id)
    readings = readings_of(tx, item_id, route)
    changes = []
    for reading, placed in zip(readings, amended([one.placed for one in readings], amendments), strict=True):
        input_hash = None
        if placed != reading.placed:
            input_hash = hashlib.sha256(
                codec.encode((item.tenant, reading.result.id, placed.output))
            ).digest()
        if (input_hash or reading.result.input_hash) != reading.shown.input_hash:
            changes.append(_Change(reading, input_hash, placed))
    return route, changes


def _corrected_copy(tx: Transaction, item_id: int, original: Any, input_hash: bytes, placed: Placed) -> int:
    """It has no fingerprint and no real input's hash, so nothing else is ever answered from it."""
    identity = {"input_hash": input_hash, "recipe_id": original.recipe_id}
    known: int | None = tx.scalar(select(results.c.id).filter_by(**identity, superseded_at=None))
    if known:
        return known
    [result_id] = tx.new_ids(results, 1)
    alike = {name: getattr(original, name) for name in ("status", "artifact", "error_code", "error_message")}
    own = {"id": result_id, "item_id": item_id, "work": 0, "sequence": tx.next_sequence()}
    tx.insert(results, [identity | alike | own | {"output": codec.encode(placed.output)}])
    words.add(tx, words.entries(result_id, placed.output))
    return result_id


def _readers(route: StoredRoute, stops: Collection[int]) -> set[int]:
    """The stops that build on these stops' text. One that gives text itself, as OCR does, reads the file."""
    later: set[int] = set()
    for position, stop in enumerate(route.stops):
        if not route.gives_text[position] and not {*stops, *later}.isdisjoint(stop.reads.values()):
            later.add(position)
    return later
