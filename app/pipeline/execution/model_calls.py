"""The infer stage of a step that calls a generative model. No answer that has come is asked for again."""

import fcntl
import functools
import gc
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

from sqlalchemy import select

from tidemill.datatypes import codec
from tidemill.datatypes.results import Output
from tidemill.errors import SetupError
from tidemill.generation.messages import Usage
from tidemill.generation.router import Router
from tidemill.generation.selection import Preferences
from tidemill.generation.writer import Writer
from tidemill.models.runtime.devices import Device
from tidemill.pipeline.execution.context import StageRun
from tidemill.pipeline.execution.scratch import Entry
from tidemill.pipeline.execution.shared_limits import SharedLimiter
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.steps.base import AnyStep
from tidemill.steps.blame import blame_input, exit_if_gpu_is_lost
from tidemill.steps.generative import GenerativeStep
from tidemill.store.queries.spending import add_spending
from tidemill.store.schema.core import jobs, results
from tidemill.store.store import Store
from tidemill.system import activity
from tidemill.system.files import open_file
from tidemill.system.outages import retry_on_outage

# After this long no further input is begun, and the rest go back. That bounds what a crash wastes.
_BEGINNING_SECONDS = 10
_CPU_INPUTS, _GPU_INPUTS = 16, 256


def resident_router(store: Store, device: Device) -> Router:
    """For a process that answers people. It keeps within the same rate limits as the workers."""
    return Router(store.settings, device, SharedLimiter(store), urgent=True)


@functools.lru_cache(1)
def _worker_router(store: Store, device: Device) -> Router:
    return Router(store.settings, device, SharedLimiter(store))


@contextmanager
def metered(run: StageRun, step: AnyStep) -> Iterator[None]:
    """Calls within it keep to the shared limits, and are charged to the job however the stage ends."""
    if not (step.calls_server or isinstance(step, GenerativeStep)):
        yield
        return
    router = _worker_router(run.store, run.models.device)
    with (
        _charged(run.store, router, run.batch.job_id),
        router.as_current(),
        _vouching(step),
        _one_stand_in(run.store, router),
    ):
        yield


def generate(run: StageRun, step: GenerativeStep[Any, Any], inputs: Mapping[int, Any]) -> list[Entry]:
    """Within `metered`. An input that is left out stays pending, and is dispatched again."""
    with run.store.read() as tx:
        owners = select(results.c.id, jobs.c.id.label("job_id"), jobs.c.order).join(
            jobs, jobs.c.id == results.c.job_id
        )
        members = tx.rows(owners.where(results.c.batch_id == run.batch.id).order_by(results.c.id))
    by_job = defaultdict(list)
    for member in members:
        if member.id in inputs:
            by_job[member.job_id].append(member)
    router, calls = Router.current(), _Calls(step, run.models.device)
    writers = {}
    for job_id, [first, *_] in by_job.items():
        # Who may stand in is no part of the recipe, so each job says it for its own inputs.
        spec = JobSpec.of(first)
        name = spec.models.get(step.recipe.step) or step.default_model or ""
        writers[job_id] = router.writer_of(step.model, step.task, name, Preferences.among(spec.params))
    if writers and not step.calls_server:
        try:
            run.models.get(step)
        except SetupError:
            if not all(writer.has_fallback for writer in writers.values()):
                raise
    spent: dict[int, list[Usage]] = {job_id: [] for job_id in writers}
    for job_id, writer in writers.items():
        writer.spend = spent[job_id].append
    try:
        work = [(one.id, writers[one.job_id], inputs[one.id]) for one in members if one.id in inputs]
        return calls.answer_all(work) if work else []
    finally:
        _charge(run.store, spent)


class _Calls:
    def __init__(self, step: GenerativeStep[Any, Any], device: Device) -> None:
        self._step, self._device = step, device
        self._fault: SetupError | None = None
        self._ended: list[Entry] = []
        self._deadline = 0.0

    def answer_all(self, work: list[tuple[int, Writer, Any]]) -> list[Entry]:
        local = _GPU_INPUTS if self._device.is_gpu else _CPU_INPUTS
        at_once = work[0][1].entry.concurrency if self._step.calls_server else local
        self._deadline = time.monotonic() + _BEGINNING_SECONDS
        with ThreadPoolExecutor(at_once, "inputs") as pool:
            for future in wait([pool.submit(self._answer, *one) for one in work]).done:
                future.result()
        if self._fault and not self._ended:
            raise self._fault
        return self._ended

    def _answer(self, result_id: int, writer: Writer, prepared: Any) -> None:
        if self._fault or time.monotonic() > self._deadline:
            return
        try:
            output = self._step.accounted(writer, prepared)
            self._ended.append(Entry.ended(result_id, codec.decode(codec.encode(output), Output)))
        except Exception as error:
            exit_if_gpu_is_lost(error, self._device)
            try:
                self._ended.append(Entry.ended(result_id, blame_input(error, self._step)))
            except SetupError as fault:
                self._fault = fault


@contextmanager
def _charged(store: Store, router: Router, job_id: int) -> Iterator[None]:
    spent: list[Usage] = []
    router.spend = spent.append
    try:
        yield
    finally:
        _charge(store, {job_id: spent})


def _charge(store: Store, spent: Mapping[int, list[Usage]]) -> None:
    """Outside the fence, since a call costs the same if its answer is dropped."""

    def write() -> None:
        with store.write() as tx:
            for job_id, usages in spent.items():
                add_spending(tx, job_id, usages)

    if any(spent.values()):
        retry_on_outage(write)


@contextmanager
def _one_stand_in(store: Store, router: Router) -> Iterator[None]:
    """A machine has several calling processes, but memory for only one to load a local fallback at a time."""
    has_loaded = threading.Event()
    with open_file(store.local_folder("run") / "fallback.lock", "ab") as lock:

        def make_room() -> None:
            fcntl.flock(lock, fcntl.LOCK_EX)
            has_loaded.set()

        router.make_room = make_room
        try:
            yield
        finally:
            if has_loaded.is_set():
                router.unload()
                gc.collect()


@contextmanager
def _vouching(step: AnyStep) -> Iterator[None]:
    """Every wait for a server has a time limit of its own, so a long one is no stall."""
    is_over = threading.Event()

    def tick() -> None:
        while not is_over.wait(0.2):
            activity.tick()

    if step.calls_server:
        threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
