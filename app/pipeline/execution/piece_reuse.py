"""Spares the model the pieces of an input that it has read before, in a current result or in this batch."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import select

from tidemill.datatypes import codec
from tidemill.datatypes.results import Output
from tidemill.errors import Problem
from tidemill.pipeline.execution.scratch import Entry
from tidemill.reuse.origins import Copy, without_refused
from tidemill.steps.base import AnyStep
from tidemill.steps.blame import blame_input
from tidemill.store.columns import output_of
from tidemill.store.database import Transaction
from tidemill.store.queries.copies import SAME_INPUT
from tidemill.store.queries.pieces import Place, places_of
from tidemill.store.schema.core import jobs, results
from tidemill.store.store import Store

_NAME_BYTES = 20


def infer_by_piece(
    store: Store,
    step: AnyStep,
    inputs: Mapping[int, Any],
    infer: Callable[[Sequence[Any]], Sequence[Output | Problem]],
) -> list[Entry]:
    """The ends of these prepared inputs, which come by their results' ids."""
    cut = {result_id: step.pieces(prepared) for result_id, prepared in inputs.items()}
    recipe = step.recipe.key()
    names = {
        (result_id, position): hashlib.sha256(recipe + codec.encode(piece)).digest()[:_NAME_BYTES]
        for result_id, pieces in cut.items()
        for position, piece in enumerate(pieces)
    }
    with store.read() as tx:
        origins, known = _origins(tx, step, names, inputs.keys())
    fresh = [place for place in names if place not in origins]
    ends: dict[Place, Output | Problem] = {
        **known,
        **dict(zip(fresh, infer([cut[result_id][position] for result_id, position in fresh]), strict=True)),
    }
    entries = {}
    for result_id, pieces in cut.items():
        places = [(result_id, position) for position in range(len(pieces))]
        own = [ends[origins.get(place, place)] for place in places]
        entries[result_id] = Entry.ended(result_id, _joined(step, inputs[result_id], own))
    for result_id, position in fresh:
        if entries[result_id].output:
            entries[result_id].pieces[names[result_id, position]] = position
    return list(entries.values())


def _origins(
    tx: Transaction, step: AnyStep, names: Mapping[Place, bytes], result_ids: Collection[int]
) -> tuple[dict[Place, Place], dict[Place, Output]]:
    """Where each piece that need not be computed comes from, and the outputs of those that are stored."""
    stored = places_of(tx, set(names.values()))
    known = _outputs(tx, step, {result_id for result_id, _ in stored.values()})
    first = {name: place for name, place in stored.items() if place in known}
    origins = {
        place: origin for place, name in names.items() if (origin := first.setdefault(name, place)) != place
    }
    if not origins:
        return {}, {}
    # A job with --force takes nothing from others.
    unforced = select(results.c.id).join(jobs, jobs.c.id == results.c.job_id).where(jobs.c.stale_through == 0)
    takers = {result_id for (result_id,) in tx.among(unforced, results.c.id, result_ids)}
    pairs = {(place[0], origin[0]) for place, origin in origins.items() if place[0] in takers}
    allowed = {copy[:2] for copy in without_refused(tx, [Copy(*pair, SAME_INPUT) for pair in pairs])}
    return {place: origin for place, origin in origins.items() if (place[0], origin[0]) in allowed}, known


def _outputs(tx: Transaction, step: AnyStep, result_ids: Collection[int]) -> dict[Place, Output]:
    outputs: dict[Place, Output] = {}
    for row in tx.among(select(*results.c["id", "output", "vectors"]), results.c.id, result_ids):
        # A damaged result gives nothing, and is left for `check` to report.
        with suppress(msgspec.DecodeError, ValueError):
            split = step.split(output_of(row.output or b"", row.vectors))
            outputs |= {(row.id, position): output for position, output in enumerate(split)}
    return outputs


def _joined(step: AnyStep, prepared: Any, ends: Sequence[Output | Problem]) -> Output | Problem:
    outputs = []
    for end in ends:
        if isinstance(end, Problem):
            return end
        outputs.append(end)
    try:
        return codec.decode(codec.encode(step.join(prepared, outputs)), Output)
    except Exception as error:
        return blame_input(error)
