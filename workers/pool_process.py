"""The state of one process in a worker's pool."""

import functools
import logging
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from tidemill.datatypes.results import Recipe
from tidemill.errors import TidemillError
from tidemill.models.runtime.devices import Device
from tidemill.pipeline.heartbeat import Heartbeat
from tidemill.pipeline.leases import Holder
from tidemill.pipeline.runner import Runner
from tidemill.settings import Settings
from tidemill.steps import loader
from tidemill.steps.registry import step_for
from tidemill.store.store import Store
from tidemill.system.outages import retry_on_outage
from tidemill.system.startup import claim_process
from tidemill.workers.model_host import ModelHost

log = logging.getLogger(__name__)

_VARIABLE = "_TIDEMILL_ASSIGNMENT"
# Bulk work gives way to questions. A worker's main process does not, since it renews the leases.
_NICENESS = 10


class Assignment(msgspec.Struct):
    """What a worker tells its pool, through the environment."""

    device: str
    threads: int
    warm: list[Recipe] = []
    worker: str = ""

    def export(self) -> None:
        os.environ[_VARIABLE] = msgspec.json.encode(self).decode()

    @classmethod
    def inherited(cls) -> "Assignment | None":
        given = os.environ.get(_VARIABLE)
        return msgspec.json.decode(given, type=cls) if given else None


def heartbeat_path(settings: Settings, worker: str, pid: int) -> Path:
    return heartbeat_folder(settings) / f"{worker.replace('/', ',')},{pid}"


def heartbeat_folder(settings: Settings) -> Path:
    return settings.home / "run" / "pulses"


@functools.cache
def own_store() -> Store:
    return retry_on_outage(lambda: Store(Settings.load()))


@functools.cache
def _assignment() -> Assignment:
    assignment = Assignment.inherited()
    assert assignment, "only a worker's pool runs stages"
    return assignment


@functools.cache
def _host() -> ModelHost:
    return ModelHost(Device(_assignment().device, _assignment().threads))


@functools.cache
def runner() -> Runner:
    store, holder = own_store(), Holder(_assignment().worker, os.getpid())
    return Runner(store, holder, Heartbeat(heartbeat_path(store.settings, *holder)), _host())


def start() -> None:
    claim_process()
    os.nice(_NICENESS)
    loader.take_charge()
    # If the machine runs out of memory, the kernel should pick this process: its worker replaces it.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")
    # On Linux, Celery has the kernel do this.
    if sys.platform != "linux":
        threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    if _assignment().warm:
        threading.Thread(target=_warm, args=(_host(),), daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _warm(host: ModelHost) -> None:
    for recipe in _assignment().warm:
        try:
            host.get(step_for(recipe))
            log.warning("The model of %s is loaded on %s", recipe.step, host.device.name)
        except TidemillError as error:
            log.error("%s", error)
