"""What becomes of a batch whose stage never came back: it is split until the culprit stands alone."""

from typing import Any, NamedTuple

from sqlalchemy import select

from tidemill.datatypes.outcomes import Ending, Outcome
from tidemill.errors import Problem
from tidemill.monitoring.counters import count_incident
from tidemill.pipeline.leases import Origin, Ticket, dissolve, open_batch
from tidemill.pipeline.stages.store import fail_result
from tidemill.pipeline.state.jobs import end_items
from tidemill.steps.blame import OUT_OF_MEMORY
from tidemill.steps.registry import is_built_in
from tidemill.store.database import Transaction, chunked
from tidemill.store.schema.core import items, results

_PIECES = 4
_REMEDY = "Save it afresh and ingest that, or run `tidemill retry`."


class Incident(NamedTuple):
    problem: Problem
    # An input fails once it has been alone in this many incidents, since a single one may be bad luck.
    attempts: int


CRASH = Incident(Problem("crashed", f"Reading this file crashed its worker each time. {_REMEDY}"), 3)
HANG = Incident(
    Problem("timed_out", f"Reading this file stalled for TIDEMILL_STALL_SECONDS each time. {_REMEDY}"), 2
)
EXHAUSTION = Incident(OUT_OF_MEMORY, 2)
# Machines are lost for many reasons, and seldom for a file.
LOSS = Incident(Problem("crashed", f"Each worker that took this file was lost. {_REMEDY}"), 10)


def take_back(tx: Transaction, batch: Any, incident: Incident, suspect: int | None = None) -> list[Ticket]:
    """Replace the batch, which fences out whoever held it."""
    table = items if batch.recipe_id is None else results
    members = tx.rows(
        select(*table.c["id", "job_id", "attempts"]).filter_by(batch_id=batch.id).order_by(table.c.id)
    )
    dissolve(tx, [batch.id])
    count_incident(tx, batch, "lost" if incident is LOSS else incident.problem.code)
    ids = [member.id for member in members]
    if len(members) == 1:
        [member] = members
        tx.update(table, [{"attempts": member.attempts + 1, "id": member.id}])
        if member.attempts + 1 >= incident.attempts:
            if table is items:
                end_items(tx, [Ending(member.id, member.job_id, Outcome("failed", incident.problem))])
            else:
                fail_result(tx, member.id, _for_step(incident.problem, batch.step))
            return []
    if suspect is not None and suspect in ids:
        pieces = [[suspect], [other for other in ids if other != suspect]]
    else:
        pieces = list(chunked(ids, -(-len(ids) // _PIECES)))
    origin = Origin(batch.job_id, batch.priority, batch.urgent, batch.recipe_id, batch.step, batch.lane)
    return [open_batch(tx, origin, piece) for piece in pieces if piece]


def _for_step(problem: Problem, step: str) -> Problem:
    """A user's own step is likelier at fault than the file."""
    remedy = _REMEDY if is_built_in(step) else f"Try the step {step} on it with `tidemill.testing.run_step`."
    return Problem(problem.code, problem.message.replace(_REMEDY, remedy))
