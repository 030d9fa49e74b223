"""The stage that commits a batch's results, and moves on the items that awaited them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import select

from tidemill.datatypes import codec
from tidemill.datatypes.results import Output
from tidemill.errors import Problem
from tidemill.pipeline.execution import scratch
from tidemill.pipeline.execution.context import Commit, StageRun, step_of
from tidemill.pipeline.needs import advance, waiting_on
from tidemill.pipeline.state.jobs import add_counts
from tidemill.steps.base import AnyStep
from tidemill.steps.text_properties import properties_column
from tidemill.store import artifacts, words
from tidemill.store.columns import output_of, problem_columns
from tidemill.store.database import Transaction
from tidemill.store.purge import Storing
from tidemill.store.queries import mentions, pieces
from tidemill.store.queries.copies import Evidence
from tidemill.store.schema.core import recipes, results
from tidemill.store.schema.reuse import reuses
from tidemill.store.switches import keeps_indexes
from tidemill.system.hardware import return_free_memory

_LARGE_BYTES = 16 << 20


class Settled(NamedTuple):
    """How a result ends: with an output, or else with a problem."""

    result_id: int
    output: Output | None = None
    problem: Problem | None = None
    artifact: str | None = None


def store(run: StageRun) -> Commit:
    storage = run.store.storage
    entries = scratch.read(storage, run.batch.id, "store")
    storing = Storing(run.store)
    keys = artifacts.write(
        storage, {one.result_id: one.output.artifact for one in entries if one.output and one.output.artifact}
    )
    ends = {
        one.result_id: Settled(one.result_id, one.output, one.problem, keys.get(one.result_id))
        for one in entries
    }
    own_pieces = {one.result_id: one.pieces for one in entries}
    # Each is a view of all the bytes that were read.
    del entries
    with run.store.read() as tx:
        gives_text = tx.scalar(select(recipes.c.gives_text).filter_by(id=run.batch.recipe_id))
        is_indexed = keeps_indexes(tx)
        members = tx.rows(select(*results.c["id", "copy_of", "item_id"]).filter_by(batch_id=run.batch.id))
        copies = {result_id: original for result_id, original, _ in members if original}
        originals = tx.among(select(results).filter_by(status="done"), results.c.id, set(copies.values()))
        recorded = tx.among(select(reuses.c.result_id, reuses.c.evidence), reuses.c.result_id, copies)
        # Of the copies that were proven from their originals, rather than being twins of them.
        sizes = {copy: size for copy, evidence in recorded if (size := Evidence.from_json(evidence).size)}
        step = step_of(tx, run.batch) if sizes else None
    computed = set(ends)
    known = ends | {
        row.id: Settled(row.id, output_of(row.output, row.vectors), None, row.artifact) for row in originals
    }
    computed_for = {row.id: row.item_id for row in (*members, *originals)}
    # A copy whose original has gone, or cannot serve it, stays pending and is dispatched again.
    for copy, original in copies.items():
        if original in known and (end := _for_copy(step, known[original], sizes.get(copy))):
            ends[copy] = end._replace(result_id=copy)
    rows = {result_id: _row(end, run.batch.step) for result_id, end in ends.items()}
    # The rows hold the texts now. A large one is freed at each turn, as the database makes two copies more.
    for output in filter(None, (end.output for end in ends.values())):
        output.segments = []
    is_large = sum(len(row["output"] or b"") for row in rows.values()) > _LARGE_BYTES
    passages = _passages(_restored(rows)) if gives_text and is_indexed else {}

    def commit(tx: Transaction) -> None:
        owners = dict(tx.rows(select(results.c.id, results.c.job_id).filter_by(batch_id=run.batch.id)))
        held = sorted(owners.keys() & rows)
        for job_id, count in Counter(
            owners[result_id] for result_id in held if result_id in computed
        ).items():
            add_counts(tx, job_id, {"computed": count})
        tx.update(
            results, [{"item_id": computed_for[copies[copy]], "id": copy} for copy in held if copy in copies]
        )
        # The index may have been turned on since, or this may be a second try.
        found = passages or (_passages(_restored(rows)) if gives_text and keeps_indexes(tx) else {})
        words.add(tx, [entry for result_id in held for entry in found.get(result_id, ())])
        found.clear()
        if is_large:
            return_free_memory()
        mentions.add(tx, [(one, output.mentions) for one in held if (output := ends[one].output)])
        pieces.add(tx, [(result_id, own_pieces[result_id]) for result_id in held if result_id in computed])
        stored = {key for result_id in held if (key := ends[result_id].artifact)}
        storing.confirm(tx, keys.values())
        artifacts.register(tx, stored)
        passing = [result_id for result_id in held if _is_passing(ends[result_id])]
        tx.among(results.update().values(superseded_at=tx.now), results.c.id, passing)
        _end(tx, [rows[result_id] for result_id in held])

    return commit


def _restored(rows: Mapping[int, dict[str, Any]]) -> dict[int, Settled]:
    return {key: Settled(key, output_of(row["output"], None)) for key, row in rows.items() if row["output"]}


def _is_passing(end: Settled) -> bool:
    """A fallback's answer, or a model's failure, serves only the items that await it."""
    if end.problem:
        return end.problem.code in ("model_failed", "fallback_failed")
    return bool(end.output and end.output.provisional)


def _passages(ends: Mapping[int, Settled]) -> dict[int, list[dict[str, int | str]]]:
    return {result_id: words.entries(result_id, end.output) for result_id, end in ends.items() if end.output}


def _for_copy(step: AnyStep | None, original: Settled, size: tuple[int, int] | None) -> Settled | None:
    """A twin would fare just as its original did. Any other copy takes only a whole output."""
    if not (step and size):
        return original
    if original.output is None or original.output.unread:
        return None
    return original._replace(output=step.for_copy(original.output, *size))


def settle(tx: Transaction, ends: Sequence[Settled], step: AnyStep) -> None:
    """End pending results that are in no batch, with outputs that have no artifact."""
    found = _passages({end.result_id: end for end in ends}) if step.gives_text else {}
    words.add(tx, [entry for entries in found.values() for entry in entries])
    _end(tx, [_row(end, step.recipe.step) for end in ends])


def fail_result(tx: Transaction, result_id: int, problem: Problem) -> None:
    _end(tx, [_row(Settled(result_id, problem=problem))])


def _end(tx: Transaction, rows: Sequence[dict[str, Any]]) -> None:
    order = {"sequence": tx.next_sequence()}
    tx.update(results, [order | row for row in rows])
    advance(tx, waiting_on(tx, [row["id"] for row in rows]))


def _row(end: Settled, step: str = "") -> dict[str, Any]:
    output = end.output
    problem = Problem("partial", output.unread) if output and output.unread else end.problem
    has_bulk = output and (output.vectors is not None or output.artifact)
    return {
        "status": "failed" if output is None else "done",
        "job_id": None,
        "batch_id": None,
        "input": None,
        # Ahead of the output, so that its copy of the text is gone by then.
        "properties": properties_column(step, output),
        "output": output
        and codec.encode(replace(output, vectors=None, artifact=None) if has_bulk else output),
        "vectors": (output and output.vectors) or None,
        "artifact": end.artifact,
        **problem_columns(problem),
        "traceback": problem and problem.traceback,
        "id": end.result_id,
    }
