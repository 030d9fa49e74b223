"""A local model that writes text. Calls from many threads are run together, in batches."""

import functools
import logging
import os
import threading
import time
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import SetupError, TidemillError
from tidemill.models.runtime.devices import Device
from tidemill.system import activity
from tidemill.system.tracebacks import first_line

if TYPE_CHECKING:
    from tidemill.models.chat.decoding import Writing
    from tidemill.models.chat.tokens import ChatTokens, Encoded

log = logging.getLogger(__name__)

# Calls that come this close together start together.
_GATHERING_SECONDS = 0.03
# The most prompts in a batch, and the most tokens that they may grow to.
_CPU_BATCH, _GPU_BATCH = (8, 12_000), (64, 96_000)
# A batch is padded to its longest prompt, which costs a CPU as much as real tokens do.
_CPU_PADDING = 1.3

_shared: "weakref.WeakValueDictionary[tuple[str, str, Device], ChatModel]" = weakref.WeakValueDictionary()
_sharing = threading.Lock()


class Runtime(Protocol):
    def write(self, batch: Sequence["Writing"]) -> None:
        """Feed each writing until it is over."""


def shared_model(model: ModelRef, device: Device) -> "ChatModel":
    """One copy for all who hold it, whatever context and image size each asks for."""
    with _sharing:
        return _shared.setdefault(
            (model.name, model.revision, device), ChatModel(ModelRef(model.name, model.revision), device)
        )


class ChatModel:
    def __init__(self, model: ModelRef, device: Device) -> None:
        self._model, self._device = model, device
        self._loading = threading.RLock()
        self._loaded: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._waiting: list[Writing] = []
        self._is_working = self.has_written = False

    @property
    def tokens(self) -> "ChatTokens":
        from tidemill.models.chat.tokens import ChatTokens

        tokens: ChatTokens = self._once("tokens", functools.partial(ChatTokens, self._model))
        return tokens

    def load(self) -> Runtime:
        runtime: Runtime = self._once("runtime", self._runtime)
        return runtime

    def write(
        self,
        prompt: "Encoded",
        most: int,
        schema: dict[str, Any] | None,
        temperature: float,
        *,
        at_once: bool,
    ) -> "Writing":
        """With `at_once` it waits for no batch."""
        from tidemill.models.chat.decoding import Writing

        self.load()
        self.has_written = True
        writing = Writing(self.tokens, prompt, most, schema, temperature)
        if at_once:
            threading.Thread(target=self._run, args=([writing],), daemon=True).start()
            return writing
        with self._lock:
            self._waiting.append(writing)
            if not self._is_working:
                self._is_working = True
                threading.Thread(target=self._work, daemon=True).start()
        return writing

    def _runtime(self) -> Runtime:
        from tidemill.models.chat.cpu import CpuChat, can_convert

        if not self._device.uses_torch and can_convert(self._model):
            return CpuChat(self._model, self._device)
        from tidemill.models.chat.gpu import TorchChat

        try:
            return TorchChat(self._model, self._device, self.tokens)
        except (SetupError, RuntimeError) as error:
            if not self._device.borrowed:
                raise
            log.warning("%s runs on the CPU. %s", self._model.name, first_line(error))
        self._device = Device(threads=self._device.threads)
        return self._runtime()

    def _once(self, what: str, make: Any) -> Any:
        if what not in self._loaded:
            with self._loading, activity.loading(f"Loading {os.path.basename(self._model.name)}"):
                try:
                    if what not in self._loaded:
                        self._loaded[what] = make()
                except (TidemillError, MemoryError):
                    raise
                except Exception as error:
                    cause = first_line(error)
                    raise SetupError(
                        f"The model {self._model.name} cannot be loaded: {cause}. Name another with --model."
                    ) from error
        return self._loaded[what]

    def _work(self) -> None:
        while True:
            seen = -1
            while seen < (seen := len(self._waiting)):
                time.sleep(_GATHERING_SECONDS)
            with self._lock:
                batch = self._next_batch()
                if not batch:
                    self._is_working = False
                    return
            self._run(batch)

    def _next_batch(self) -> list["Writing"]:
        """The one that has waited longest, and those nearest to it in length."""
        most, budget = _GPU_BATCH if self._device.is_gpu else _CPU_BATCH
        batch = self._waiting[:1]
        for other in sorted(self._waiting[1:], key=lambda one: abs(one.length - batch[0].length)):
            grown = [*batch, other]
            longest = max(one.length for one in grown)
            is_even = longest * len(grown) <= _CPU_PADDING * sum(one.length + 16 for one in grown)
            fits = len(grown) <= most and len(grown) * (longest + max(one.most for one in grown)) <= budget
            if fits and (is_even or self._device.is_gpu):
                batch = grown
        self._waiting = [one for one in self._waiting if one not in batch]
        return batch

    def _run(self, batch: Sequence["Writing"]) -> None:
        """A batch that raises is halved, as long as nothing of it has been written."""
        failure = None
        try:
            self.load().write(batch)
        except Exception as error:
            # Its traceback would keep the tensors in memory.
            failure = error.with_traceback(None)
        if failure and len(batch) > 1 and not any(one.ids for one in batch):
            self._run(batch[: len(batch) // 2])
            self._run(batch[len(batch) // 2 :])
        for one in batch:
            one.end(failure)
