"""The stage that runs the model, on a worker pinned to one device."""

from functools import partial

from sqlalchemy import select

from tidemill.datatypes import codec
from tidemill.pipeline.execution import scratch
from tidemill.pipeline.execution.context import Commit, StageRun, step_of
from tidemill.pipeline.execution.model_calls import generate, metered
from tidemill.pipeline.execution.piece_reuse import infer_by_piece
from tidemill.pipeline.execution.read_ahead import entries_to_infer
from tidemill.pipeline.execution.scratch import Entry
from tidemill.pipeline.execution.step_code import infer_inputs
from tidemill.pipeline.queues import note_loaded
from tidemill.steps.generative import GenerativeStep
from tidemill.steps.registry import confirm_assets
from tidemill.store.database import Transaction
from tidemill.store.schema.core import recipes, results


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
    compute = partial(infer_inputs, run.models, step)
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
