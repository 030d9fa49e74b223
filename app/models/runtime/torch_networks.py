"""The two uses of a torch module: run as it is on a GPU, or exported for the CPU's runtime."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tidemill.models.runtime.compiled import Network
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.openvino import openvino
from tidemill.models.runtime.torch_device import torch_device
from tidemill.system import activity

# A base-sized transformer in half precision needs about a tenth of this, which leaves room for other models.
_BYTES_PER_TOKEN = 300_000
# This fills the largest GPU. A larger call would mix more lengths, and keep it waiting for its inputs.
_MOST_TOKENS = 1 << 16


class TorchNetwork:
    def __init__(self, module: Any, device: Device) -> None:
        self._device = torch_device(device)
        self._dtype = self._device.dtype
        self._module = module.eval().to(self._device.place, self._dtype)
        self.tokens_per_call = min(self._device.memory // _BYTES_PER_TOKEN, _MOST_TOKENS)

    def map(self, calls: Iterable[Sequence[NDArray[Any]]]) -> list[NDArray[np.float32]]:
        return self.map_sent([self._device.send_array(array) for array in inputs] for inputs in calls)

    def map_sent(self, calls: Iterable[Sequence[Any]]) -> list[NDArray[np.float32]]:
        """Nothing is copied back until every call is queued, so the GPU works while the next is made."""
        with torch.inference_mode():
            queued = [(inputs, self._run(inputs).float()) for inputs in calls]
        outputs = self._device.fetch([output for _, output in queued])
        if self._dtype != torch.float32 and not all(np.isfinite(output).all() for output in outputs):
            # Some models' activations overflow half precision.
            self._module, self._dtype = self._module.float(), torch.float32
            with torch.inference_mode():
                return self._device.fetch([self._run(inputs) for inputs, _ in queued])
        return outputs

    def _run(self, inputs: Sequence[Any]) -> Any:
        activity.tick()
        try:
            return self._module(*inputs)
        except torch.OutOfMemoryError:
            if len(inputs[0]) == 1:
                raise
        self.tokens_per_call = max(self.tokens_per_call // 2, 1)
        halves = zip(*(tensor.chunk(2) for tensor in inputs), strict=True)
        return torch.cat([self._run(half) for half in halves])


def exported(module: Any, *example: Any, free_axes: int = 1) -> Any:
    """The module as an OpenVINO model that takes any size on each input's first `free_axes` axes."""
    axes = dict.fromkeys(range(free_axes), torch.export.Dim.DYNAMIC)
    with torch.no_grad():
        program = torch.export.export(module.eval(), example, dynamic_shapes=[axes] * len(example))
    shapes = [[-1 if axis in axes else size for axis, size in enumerate(one.shape)] for one in example]
    model = openvino().convert_model(program, input=shapes)
    # A graph can come out wrong, or fixed to the example's sizes, with no error. So try it on other sizes.
    trial = [one[(slice(-1),) * free_axes] for one in example]
    with torch.no_grad():
        expected = module(*trial)
    found = torch.from_numpy(Network(model, Device())(*(one.numpy() for one in trial))[0])
    if not torch.cosine_similarity(expected, found).min() > 0.99:
        raise ValueError("its converted form gives other results")
    return model
