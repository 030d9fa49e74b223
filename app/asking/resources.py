"""What stays warm from one question to the next: helper processes, models and routes."""

import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from tidemill.datatypes.route import Route
from tidemill.generation.writer import Writer
from tidemill.jobs.defaults import Defaults, Work, absolute_models
from tidemill.models.runtime.device_choice import device_for_questions
from tidemill.pipeline.execution.model_calls import resident_router
from tidemill.steps.route import build_route
from tidemill.store.store import Store
from tidemill.system.child_process import ChildProcess
from tidemill.system.hardware import core_count
from tidemill.system.process_pool import ProcessPool

_MOST_READERS = 8
_SPARE_READERS = 4
# More answers of a local model at once would only share the same cores, and take more memory.
LOCAL_CALLS = 2
_EMBEDDING = "embed-text", "embed-image"
_ROUTE_SECONDS = 30
# As in a worker, where each of these would start a thread for every core.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS"), "1")


class Resources:
    """Any number of threads and tenants may share it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.at_once = min(core_count(), _MOST_READERS)
        self.router = resident_router(store, device_for_questions(store.settings.device))
        start = partial(ChildProcess, store.settings.environment() | _ONE_THREAD)
        pool = partial(ProcessPool, stall_seconds=store.settings.stall_seconds, start=start)
        self.readers = pool(self.at_once, spare=_SPARE_READERS)
        # One process holds the steps' models, as an inference worker does.
        self.inferrer = pool(1)
        self._local_calls = threading.Semaphore(LOCAL_CALLS)
        self._routes: dict[tuple[object, ...], tuple[float, Route]] = {}
        self._used: set[str] = set()

    def close(self) -> None:
        self.readers.close()
        self.inferrer.close()

    def route(self, steps: Sequence[str]) -> Route:
        """The recipes that `ingest --steps` would run now, so that each reuses the other's results."""
        key = tuple(steps)
        made_at, route = self._routes.get(key, (None, ()))
        if steps and (made_at is None or time.monotonic() - made_at > _ROUTE_SECONDS):
            work = Defaults(self.store.settings).work(steps, None, None)
            route = build_route(work.steps, absolute_models(work.models), work.params, self.store.settings)
            self._routes[key] = time.monotonic(), route
        return route

    def ranking_settings(self) -> Work:
        """What decides the evidence of middle fusion, found without a look at any model."""
        return Defaults(self.store.settings).work(_EMBEDDING, None, None, runs_here=False)

    def is_first_use(self, writer: Writer) -> bool:
        is_new = writer.name not in self._used
        self._used.add(writer.name)
        return is_new

    def turn_of(self, writer: Writer) -> AbstractContextManager[object]:
        return nullcontext() if writer.model.on_server else self._local_calls
