"""What a stage is: slow work outside any transaction, which then says what to commit."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from sqlalchemy import select

from tidemill.datatypes.results import Recipe
from tidemill.models.runtime.devices import Device
from tidemill.pipeline.heartbeat import Heartbeat
from tidemill.steps.base import AnyStep
from tidemill.steps.registry import step_for
from tidemill.store.database import Transaction
from tidemill.store.queries.routes import recipe_of
from tidemill.store.schema.core import recipes
from tidemill.store.store import Store

# A stage that goes input by input hands the rest back after this long, which bounds an urgent job's wait.
STAGE_SECONDS = 5.0

# Runs behind the fence, and runs again if the database drops it.
Commit = Callable[[Transaction], None]


class Models(Protocol):
    """The models of one process. The worker owns their lives; a stage only asks for one."""

    @property
    def device(self) -> Device: ...
    def get(self, step: AnyStep) -> Any: ...
    def free_memory(self, keep: AnyStep) -> bool: ...
    def loaded(self) -> list[AnyStep]: ...


class StageRun(NamedTuple):
    store: Store
    # The batch's row as it was claimed.
    batch: Any
    heartbeat: Heartbeat
    models: Models


def step_of(tx: Transaction, batch: Any) -> AnyStep:
    return step_for(recipe_of_batch(tx, batch))


def recipe_of_batch(tx: Transaction, batch: Any) -> Recipe:
    return recipe_of(tx.first(select(recipes.c.definition).filter_by(id=batch.recipe_id)))
