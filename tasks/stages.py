"""A task for each stage. It takes a batch's id, and a label that is there to be read in Flower."""

from collections.abc import Callable
from typing import Any, get_args

from tidemill.broker.publish import publish
from tidemill.pipeline.leases import Stage
from tidemill.system.hardware import return_free_memory
from tidemill.workers.pool_process import runner


def _task(stage: Stage) -> Callable[..., str]:
    def run_stage(task: Any, batch_id: int, label: str) -> str:
        passed, tickets = runner().run(batch_id, stage)
        if not passed:
            task.request.chain = None
        publish(task.app, tickets)
        if stage == "prepare":
            return_free_memory()
        return "passed" if passed else "handed back, or a repeat"

    return run_stage


TASKS = {f"tidemill.{stage}": _task(stage) for stage in get_args(Stage)}
