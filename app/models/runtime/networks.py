"""One way to call a model, whichever runtime its device uses."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tidemill.errors import InputError
from tidemill.models.runtime.compiled import Network
from tidemill.models.runtime.devices import Device

Floats = NDArray[np.float32]


class Runner(Protocol):
    # How many tokens or image patches suit one call.
    tokens_per_call: int

    def map(self, calls: Iterable[Sequence[NDArray[Any]]]) -> list[Floats]:
        """The output for each call's inputs."""


class CompiledNetwork:
    # Small calls stay in the processor's cache.
    tokens_per_call = 512

    def __init__(self, model: Path, device: Device, *, one_call: bool = False) -> None:
        """With `one_call`, as for a query, every core works on the same call."""
        options = {"NUM_STREAMS": 1} if one_call else {}
        self._device = Device(threads=1 if one_call else device.threads)
        self._network = Network(model, device, **options)

    def map(self, calls: Iterable[Sequence[NDArray[Any]]]) -> list[Floats]:
        return self._device.map(lambda inputs: self._network(*inputs)[0], calls)


def overflow() -> InputError:
    """For scores that are not finite. What they would spell is no answer, and must not be kept as one."""
    return InputError("model_failed", "The model's numbers overflow on this input. Choose another model.")


def unit_rows(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    unit: Floats = (vectors / np.maximum(lengths, 1e-12)).astype("<f4", copy=False)
    return unit
