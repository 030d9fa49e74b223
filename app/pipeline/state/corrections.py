"""Puts corrections in force. Results never change, so an item is pointed at a corrected copy of one.

Rows, the word index and later steps then read that copy as they read any result.
"""

import hashlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import exists, func, select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import Part
from tidemill.datatypes.results import Placed
from tidemill.steps.corrections import Amendment, amended
from tidemill.steps.text_properties import properties_column
from tidemill.store import words
from tidemill.store.columns import output_of
from tidemill.store.database import Transaction
from tidemill.store.queries.routes import Place, Routes, in_reading_order
from tidemill.store.schema.core import items, jobs, needs, outputs, results, sources
from tidemill.store.schema.corrections import corrections

_IS_ABOUT_IT = (corrections.c.tenant == jobs.c.tenant) & (corrections.c.content_id == items.c.content_id)
CORRECTED_ITEMS = (
    select(items.c.id).join(jobs, jobs.c.id == items.c.job_id).where(exists().where(_IS_ABOUT_IT))
)
CORRECTED_RECORDS = select(*sources.c["id", "tenant", "content_id"]).where(
    exists().where(corrections.c.tenant == sources.c.tenant, corrections.c.content_id == sources.c.content_id)
)
_MIXED = CORRECTED_RECORDS.where(
    select(func.count(outputs.c.item_id.distinct()))
    .where(outputs.c.source_id == sources.c.id)
    .scalar_subquery()
    > 1
)


class Reading(NamedTuple):
    """One text as a step gave it."""

    place: Place
    ordinal: int
    result: Any
    placed: Placed
    # The result that the item shows for it.
    shown: Any


class Amended(NamedTuple):
    # The results that are no longer shown.
    released: set[int]
    # Each item and position that built on a text that has changed.
    outdated: set[tuple[int, int]]


class _Change(NamedTuple):
    reading: Reading
    # Of the corrected copy that should be shown. Unset if the original should.
    input_hash: bytes | None
    placed: Placed


def has_corrections(tx: Transaction, tenant: str) -> bool:
    return tx.first(select(corrections.c.id).filter_by(tenant=tenant).limit(1)) is not None


def places_of(tx: Transaction, item_id: int) -> list[Place]:
    """Where the results are that are shown for an item. A source's last item stands for its record."""
    item = tx.first(
        select(items.c.job_id, sources.c.id, sources.c.item_id).where(
            items.c.id == item_id, sources.c.id == items.c.source_id
        )
    )
    if item and item.item_id == item_id:
        return _in_record(tx, Routes(tx), item.id)
    return _in_item(Routes(tx), item.job_id, item_id) if item else []


def _in_item(routes: Routes, job_id: int, item_id: int) -> list[Place]:
    return [Place(item_id, routes[job_id], position) for position, _ in routes[job_id].shown()]


def _in_record(tx: Transaction, routes: Routes, source_id: int) -> list[Place]:
    own = (
        select(*outputs.c["item_id", "job_id", "stop"])
        .filter_by(source_id=source_id)
        .where(outputs.c.item_id.is_not(None))
    )
    return in_reading_order(
        [Place(item_id, routes[job_id], position) for item_id, job_id, position in tx.rows(own)]
    )


def readings_of(tx: Transaction, places: Sequence[Place]) -> list[Reading]:
    readings = []
    for place in (one for one in places if one.route.gives_text[one.position]):
        met = tx.rows(
            select(*needs.c["stop", "ordinal", "part"], results)
            .join(results, results.c.id == needs.c.result_id)
            .where(needs.c.item_id == place.item_id, needs.c.stop.in_((place.position, ~place.position)))
            .where(results.c.output.is_not(None))
            .order_by(needs.c.ordinal)
        )
        set_aside = {row.ordinal: row for row in met if row.stop < 0}
        for row in (row for row in met if row.stop >= 0):
            own = set_aside.get(row.ordinal, row)
            placed = Placed(codec.decode(row.part, Part), output_of(own.output))
            readings.append(Reading(place, row.ordinal, own, placed, row))
    return readings


def put_in_force(tx: Transaction, item_id: int) -> set[int]:
    """Make an unfinished item show its tenant's corrections. Returns the results that it has let go of.

    It loses the needs that were planned from the old text, for `advance` to make anew.
    """
    released, outdated = amend_item(tx, Routes(tx), item_id)
    planned = needs.delete().filter_by(item_id=item_id).returning(needs.c.result_id)
    return released | {
        one for (one,) in tx.among(planned, needs.c.stop, [position for _, position in outdated])
    }


def amend_item(tx: Transaction, routes: Routes, item_id: int) -> Amended:
    item = tx.first(
        select(*items.c["job_id", "content_id"], jobs.c.tenant).where(
            items.c.id == item_id, jobs.c.id == items.c.job_id
        )
    )
    return _amend(tx, _changes(tx, item.tenant, item.content_id, _in_item(routes, item.job_id, item_id)))


def amend_records(tx: Transaction, routes: Routes, tenant: str, source_ids: Collection[int]) -> list[Amended]:
    """Those whose texts may be several items', of which only one is to show each correction."""
    mixed = tx.among(_MIXED, sources.c.id, source_ids) if source_ids and has_corrections(tx, tenant) else ()
    return [_amend(tx, _changes(tx, tenant, one.content_id, _in_record(tx, routes, one.id))) for one in mixed]


def is_in_force(tx: Transaction, source: Any) -> bool:
    return not _changes(tx, source.tenant, source.content_id, _in_record(tx, Routes(tx), source.id))


def _amend(tx: Transaction, changes: Sequence[_Change]) -> Amended:
    done = Amended(set(), set())
    for reading, input_hash, placed in changes:
        item_id, route, position = reading.place
        own = {"item_id": item_id, "ordinal": reading.ordinal}
        tx.run(needs.delete().filter_by(**own).where(needs.c.stop.in_((position, ~position))))
        at_position = {position: reading.result.id}
        if input_hash:
            at_position = {
                position: _corrected_copy(tx, reading, input_hash, placed),
                ~position: reading.result.id,
            }
        part = codec.encode(placed.part)
        tx.insert(
            needs, [own | {"stop": at, "result_id": id, "part": part} for at, id in at_position.items()]
        )
        done.released.add(reading.shown.id)
        done.outdated.update((item_id, later) for later in route.readers([position]))
    return done


def _changes(tx: Transaction, tenant: str, content_id: int, places: Sequence[Place]) -> list[_Change]:
    own = select(corrections).filter_by(tenant=tenant, content_id=content_id)
    amendments = [
        Amendment(Part(row.page, start=row.start, end=row.end), row.text)
        for row in tx.rows(own.order_by(corrections.c.id))
    ]
    readings = readings_of(tx, places)
    changes = []
    for reading, placed in zip(readings, amended([one.placed for one in readings], amendments), strict=True):
        input_hash = None
        if placed != reading.placed:
            input_hash = hashlib.sha256(codec.encode((tenant, reading.result.id, placed.output))).digest()
        if (input_hash or reading.result.input_hash) != reading.shown.input_hash:
            changes.append(_Change(reading, input_hash, placed))
    return changes


def _corrected_copy(tx: Transaction, reading: Reading, input_hash: bytes, placed: Placed) -> int:
    """It has no fingerprint and no real input's hash, so nothing else is ever answered from it."""
    original, (item_id, route, position) = reading.result, reading.place
    identity = {"input_hash": input_hash, "recipe_id": original.recipe_id}
    known: int | None = tx.scalar(select(results.c.id).filter_by(**identity, superseded_at=None))
    if known:
        return known
    [result_id] = tx.new_ids(results, 1)
    alike = {name: getattr(original, name) for name in ("status", "artifact", "error_code", "error_message")}
    own = {"id": result_id, "item_id": item_id, "work": 0, "sequence": tx.next_sequence()}
    properties = properties_column(route.steps[position].recipe.step, placed.output)
    text = {"output": codec.encode(placed.output), "properties": properties}
    tx.insert(results, [identity | alike | own | text])
    words.add(tx, words.entries(result_id, placed.output))
    return result_id
