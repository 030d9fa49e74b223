"""The recipes with vectors, as a search uses them. Vectors of different recipes are never compared."""

import functools
import logging
import threading
from typing import TYPE_CHECKING, Any

from tidemill.datatypes.results import Recipe
from tidemill.errors import TidemillError
from tidemill.models.runtime.devices import Device
from tidemill.search.channels import Closeness
from tidemill.steps.registry import at_installed_version, step_for
from tidemill.store.store import Store
from tidemill.system.hardware import core_count

if TYPE_CHECKING:
    from tidemill.generation.router import Router
    from tidemill.search.index.vectors import Floats

log = logging.getLogger("tidemill")

DEVICE = Device(threads=core_count())


class Embedder:
    """One recipe's model and index, kept from search to search.

    A step takes part by giving vectors. It may also have `embed_query(text, device)`; and `relevance` and
    `likeness`, which turn the cosines with a query and with an example into scores from 0 to 1.
    """

    def __init__(self, store: Store, recipe_id: int, recipe: Recipe) -> None:
        self._store, self.recipe_id, self.recipe = store, recipe_id, recipe
        # A model takes every core for one query, so queries lose nothing by taking turns.
        self._turn = threading.Lock()
        self._complaint = ""
        self._blank: Floats | None = None

    @property
    def sees_pictures(self) -> bool:
        return "document" not in getattr(self._step, "kinds", ("document",))

    @property
    def is_runnable(self) -> bool:
        return self._step is not None

    def near_query(self, query: str) -> Closeness | None:
        if not hasattr(self._step, "embed_query"):
            return None
        try:
            vector = self._embed(query)
        except Exception as error:
            self._complain(error)
            return None
        if vector is None:
            return None
        return self._near(vector, getattr(self._step, "relevance", _as_they_are))._replace(blank=self._blank)

    def near_example(self, vector: "Floats") -> Closeness:
        relevance = getattr(self._step, "relevance", _as_they_are)
        return self._near(vector, getattr(self._step, "likeness", relevance))

    def _embed(self, query: str) -> Any:
        if self.recipe.model and self.recipe.model.on_server:
            return self._step.embed_query(query, DEVICE, self.router)
        with self._turn:
            if self._blank is None and not self.sees_pictures:
                self._blank = self._step.embed_query("", DEVICE)
            return self._step.embed_query(query, DEVICE)

    @functools.cached_property
    def router(self) -> "Router":
        from tidemill.pipeline.execution.model_calls import resident_router

        return resident_router(self._store, DEVICE)

    def _near(self, vector: "Floats", relevance: Any) -> Closeness:
        import numpy as np

        return Closeness(
            [self.recipe_id],
            self._reader,
            np.ascontiguousarray(vector, np.float32),
            relevance,
            not self.sees_pictures,
        )

    @functools.cached_property
    def _reader(self) -> Any:
        from tidemill.search.index.reader import IndexReader

        return IndexReader(self._store, self.recipe_id)

    @functools.cached_property
    def _step(self) -> Any:
        try:
            return step_for(at_installed_version(self.recipe))
        except (TidemillError, ValueError) as error:
            self._complain(error)
            return None

    def _complain(self, error: Exception) -> None:
        if str(error) != self._complaint:
            self._complaint = str(error)
            log.warning(f"Search goes on without the vectors of one recipe of {self.recipe.step}. {error}")


def _as_they_are(cosines: "Floats") -> "Floats":
    return cosines.clip(0, 1)
