"""The stage that runs the model, on a worker pinned to one device."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlalchemy import select

from tidemill import activity, codec
from tidemill.errors import Problem
from tidemill.pipeline import scratch
from tidemill.pipeline.blame import blame_input, exit_if_gpu_is_lost
from tidemill.pipeline.generating import generate, metered
from tidemill.pipeline.lanes import note_loaded
from tidemill.pipeline.piecing import infer_by_piece
from tidemill.pipeline.read_ahead import entries_to_infer
from tidemill.pipeline.scratch import Entry
from tidemill.pipeline.stage import Commit, Models, StageRun, step_of
from tidemill.steps.base import AnyStep, Output
from tidemill.steps.generative import GenerativeStep
from tidemill.steps.registry import confirm_assets
from tidemill.store.database import Transaction
from tidemill.store.tables import recipes, results

# The most inputs that each step's model is given at once, since more ran out of memory.
_ceilings: dict[AnyStep, int] = {}


def infer(run: StageRun) -> Commit:
    batch = run.batch
    with run.store.read() as tx:
        step = step_of(tx, batch)
        originals = set(tx.scalars(select(results.c.id).filter_by(batch_id=batch.id, copy_of=None)))
    entries = entries_to_infer(run)
    ended = [entry for entry in entries if entry.has_ended]
    wanted = [entry for entry in entries if not entry.has_ended and entry.result_id in originals]
    kind = step.prepared_type()
    inputs = {entry.result_id: codec.decode(entry.prepared, kind) for entry in wanted}
    confirm_assets(step)
    compute = partial(_infer, run.models, step)
    with metered(run, step):
        if isinstance(step, GenerativeStep):
            ended += generate(run, step, inputs)
        elif step.reuses_pieces:
            ended += infer_by_piece(run.store, step, inputs, compute)
        else:
            ended += map(Entry.ended, inputs, compute(list(inputs.values())))
    confirm_assets(step)
    scratch.write(run.store.storage, batch.id, "store", ended)
    own = run.models.device
    device = None if not wanted else "server" if step.calls_server else f"{own.name} {own.precision}"
    abilities = own.abilities

    def commit(tx: Transaction) -> None:
        tx.among(results.update().values(device=device), results.c.id, [entry.result_id for entry in wanted])
        keys = [step.recipe.key() for step in run.models.loaded()]
        loaded = [found for (found,) in tx.among(select(recipes.c.id), recipes.c.key, keys)]
        note_loaded(tx, batch.holder, loaded, abilities)

    return commit


def _infer(models: Models, step: AnyStep, inputs: Sequence[Any]) -> list[Output | Problem]:
    """A call that raises is halved, until what raises stands alone."""
    ends: list[Output | Problem] = []
    while len(ends) < len(inputs):
        some = inputs[len(ends) : len(ends) + _ceilings.get(step, len(inputs))]
        attempt = _attempt(models, step, some)
        if isinstance(attempt, list):
            ends += attempt
        elif attempt.code == "out_of_memory" and len(some) > 1:
            _ceilings[step] = (len(some) + 1) // 2
            models.free_memory(keep=step)
        elif len(some) > 1:
            ends += _infer(models, step, some[: len(some) // 2]) + _infer(
                models, step, some[len(some) // 2 :]
            )
        elif not (attempt.code == "out_of_memory" and models.free_memory(keep=step)):
            ends.append(attempt)
            # It was this input, not the batch's size.
            _ceilings.pop(step, None)
    return ends


def _attempt(models: Models, step: AnyStep, inputs: Sequence[Any]) -> list[Output] | Problem:
    """Returns no exception, whose traceback would keep the model's tensors in memory."""
    model = models.get(step)
    try:
        outputs = step.run(model, inputs)
        return codec.decode(codec.encode(outputs), list[Output])
    except Exception as error:
        problem = blame_input(error, step)
        exit_if_gpu_is_lost(error, models.device)
        return problem
    finally:
        activity.tick()
