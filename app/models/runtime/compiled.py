"""The CPU runtime: OpenVINO, at the lowest floating-point precision that the processor has."""

import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.openvino import openvino, own_type, precision, shared_core


def in_own_precision(path: Path, *, inputs: Sequence[int] = (), outputs: Sequence[int] = ()) -> Any:
    """The model with these ends in the precision that it computes in, so that no call converts them."""
    processor = openvino().preprocess.PrePostProcessor(shared_core().read_model(path))
    for end in (*map(processor.input, inputs), *map(processor.output, outputs)):
        end.tensor().set_element_type(own_type())
    return processor.build()


def own_precision_tensor(array: NDArray[Any]) -> Any:
    """A view for such an input. NumPy has no bf16, and holds its bits as another type of that size."""
    return openvino().Tensor(array, array.shape, own_type())


def has_fast_integers() -> bool:
    """Every processor with bf16 also sums 8-bit products without overflow, which older ones do not."""
    return precision() == "bf16"


class Network:
    """A compiled model that each thread of `Device.map` can call at once."""

    def __init__(self, model: Path | Any, device: Device, **options: object) -> None:
        config = {
            "NUM_STREAMS": device.threads,
            "INFERENCE_NUM_THREADS": device.threads,
            # The CPU pool shares these cores, so the kernel must be free to move threads.
            "ENABLE_CPU_PINNING": False,
        }
        self._compiled = shared_core().compile_model(model, "CPU", config | options)
        self._local = threading.local()
        _networks.add(self)

    def release_buffers(self) -> None:
        """They stay as large as the largest input so far. The next call makes them anew."""
        self._local = threading.local()
        # It refuses while a call is running, as when a model is being warmed.
        with suppress(RuntimeError):
            self._compiled.release_memory()

    def __call__(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        outputs = self._request().infer([np.ascontiguousarray(array) for array in inputs])
        return list(outputs.to_tuple())

    def fresh_request(self) -> Any:
        """For a model that remembers earlier calls: this thread's request, with none remembered."""
        request = self._request()
        request.reset_state()
        return request

    def _request(self) -> Any:
        local = self._local
        if not hasattr(local, "request"):
            local.request = self._compiled.create_infer_request()
        return local.request


_networks: weakref.WeakSet[Network] = weakref.WeakSet()


def release_buffers() -> None:
    for network in list(_networks):
        network.release_buffers()
