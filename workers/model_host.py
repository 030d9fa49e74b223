"""The models of one inference process. Each loads on first use and stays while there is room."""

import gc
import threading
from typing import Any

from tidemill.errors import SetupError
from tidemill.models.runtime.devices import Device
from tidemill.steps.base import AnyStep
from tidemill.steps.blame import is_out_of_memory
from tidemill.system import activity
from tidemill.system.hardware import return_free_memory
from tidemill.system.outages import as_outage
from tidemill.system.tracebacks import one_line

# Twice the default steps, so that a worker that lives for months does not keep every recipe it ever met.
_MOST_MODELS = 10


class ModelHost:
    def __init__(self, device: Device) -> None:
        self.device = device
        # The one used longest ago comes first.
        self._models: dict[AnyStep, Any] = {}
        # Warming runs beside the first batch.
        self._lock = threading.RLock()

    def get(self, step: AnyStep) -> Any:
        if self._models and step is not self.loaded()[-1]:
            from tidemill.models.runtime.compiled import release_buffers

            # One model works at a time, so only one need hold its working memory.
            release_buffers()
            return_free_memory()
        if step not in self._models:
            with activity.loading(f"Loading the model of {step.recipe.step}"), self._lock:
                if step not in self._models:
                    if len(self._models) == _MOST_MODELS:
                        del self._models[next(iter(self._models))]
                    self._models[step] = self._load(step)
        model = self._models[step] = self._models.pop(step)
        return model

    def free_memory(self, keep: AnyStep) -> bool:
        """Drop every other model. False if there was none."""
        others = [step for step in self.loaded() if step is not keep]
        for step in others:
            del self._models[step]
        gc.collect()
        return bool(others)

    def loaded(self) -> list[AnyStep]:
        return list(self._models)

    def _load(self, step: AnyStep) -> Any:
        try:
            return step.load(self.device)
        except SetupError as error:
            if not self._has_made_room(step, error.__cause__ or error):
                raise
        except Exception as error:
            if not self._has_made_room(step, error):
                raise as_outage(error) or self._unloadable(step, error) from error
        # Not in the handler, whose traceback holds the weights that did fit.
        return self._load(step)

    def _has_made_room(self, step: AnyStep, error: BaseException) -> bool:
        return is_out_of_memory(error) and self.free_memory(keep=step)

    def _unloadable(self, step: AnyStep, error: Exception) -> SetupError:
        cause = one_line(error)
        remedy = (
            "Choose another with --model, or another device with TIDEMILL_DEVICE"
            if step.is_built_in
            else "Give the workers what it lacks, or mend the step, cancel the job and run ingest again"
        )
        return SetupError(
            f"The model of {step.recipe.step} cannot be loaded on {self.device.name}: {cause}. {remedy}."
        )
