"""The layout detector on a GPU."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.openvino import openvino
from tidemill.models.runtime.torch_device import torch_device
from tidemill.models.runtime.torch_graph import TorchGraph, can_run
from tidemill.models.runtime.torch_replay import Replayer


def on_gpu(graph: Any, device: Device) -> Callable[[NDArray[Any]], Sequence[NDArray[Any]]] | None:
    """None if it has operations that torch is not given. Its published shapes allow one page a call."""
    openvino()
    from openvino import passes

    manager = passes.Manager()
    manager.register_pass(passes.ConstantFolding())
    manager.run_passes(graph)
    if not can_run(graph):
        return None
    place, turn = torch_device(device), threading.Lock()
    network, replayer = TorchGraph(graph, place.place), Replayer(place)

    def run(pixels: NDArray[Any]) -> Sequence[NDArray[Any]]:
        with turn:
            return place.fetch(replayer(network.__call__, place.send_array(pixels)))

    return run
