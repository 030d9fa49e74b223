"""OpenVINO itself, and the precision that it computes in on this processor."""

import functools
import sys
import threading
from types import ModuleType
from typing import Any

import numpy as np

_first_array = threading.Lock()


@functools.cache
def openvino() -> ModuleType:
    """The only way to import OpenVINO: with its telemetry package out of reach it reports nothing."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    # The first array that it meets sets up a table, and two threads that do so at once deadlock on the GIL.
    with _first_array:
        _ = openvino.Tensor(np.zeros(1, np.float32), shared_memory=True).data
    module: ModuleType = openvino
    return module


@functools.cache
def shared_core() -> Any:
    return openvino().Core()


@functools.cache
def own_type() -> Any:
    return shared_core().get_property("CPU", "INFERENCE_PRECISION_HINT")


def precision() -> str:
    return str(own_type().get_type_name())
