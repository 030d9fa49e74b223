"""A device as torch sees it. With `torch_replay`, this holds every call that only CUDA has."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tidemill.errors import SetupError
from tidemill.models.runtime.devices import Device
from tidemill.system.tracebacks import one_line

# The processor, in place of a GPU, passes for a very small one.
_STAND_IN_MEMORY = 1 << 30


class TorchDevice:
    def __init__(self, device: Device) -> None:
        self.is_gpu = device.is_gpu
        self.abilities = device.abilities
        self.place = torch.device("cuda", _number_of(device)) if self.is_gpu else torch.device("cpu")
        self.dtype = torch.float16 if self.is_gpu else torch.float32
        self.memory = _STAND_IN_MEMORY
        if self.is_gpu:
            _do_without_compiler()
            self._require_kernels(device)
            # What is free, since other programs may share it.
            self.memory = torch.cuda.mem_get_info(self.place)[0]
            self._side = torch.cuda.Stream(self.place)
            # An H100 would prefer cuDNN's attention, which builds a plan for each batch size and length.
            torch.backends.cuda.enable_cudnn_sdp(False)
        self.abilities.memory = self.memory

    def _require_kernels(self, device: Device) -> None:
        """Weights load onto a GPU that torch has no kernels for. Each input would then crash the worker."""
        try:
            torch.ones(1, device=self.place).item()
        except (AssertionError, RuntimeError) as error:
            raise SetupError(
                f"torch {torch.__version__} cannot use {device.name}: {one_line(error)}. "
                "Install a build of torch that suits this GPU and its driver, or set TIDEMILL_DEVICE=cpu."
            ) from error

    def staging(self, shape: Sequence[int], dtype: Any) -> Any:
        """Memory to fill for `send`. It is pinned, so that the GPU can fetch it unattended."""
        kind = torch.from_numpy(np.empty(0, dtype)).dtype
        return torch.empty(tuple(shape), dtype=kind, pin_memory=self.is_gpu)

    def send(self, staged: Any) -> Any:
        """The copy runs beside the work that is already queued, and the caller waits for neither."""
        with self.aside() as handed_over:
            handed_over.append(staged.to(self.place, non_blocking=True))
        return handed_over[0]

    def send_array(self, array: NDArray[Any]) -> Any:
        staged = self.staging(array.shape, array.dtype)
        staged.numpy()[...] = array
        return self.send(staged)

    def send_rows(self, rows: Sequence[NDArray[Any]], count: int) -> Any:
        """Stacked, with zeros up to `count` rows."""
        staged = self.staging((count, *rows[0].shape), rows[0].dtype)
        np.stack(rows, out=staged.numpy()[: len(rows)])
        staged[len(rows) :] = 0
        return self.send(staged)

    @contextmanager
    def aside(self) -> Iterator[list[Any]]:
        """Work in here does not wait for what is queued. List the tensors that later work will read."""
        handed_over: list[Any] = []
        if not self.is_gpu:
            yield handed_over
            return
        usual = torch.cuda.current_stream()
        with torch.cuda.stream(self._side):
            yield handed_over
        usual.wait_stream(self._side)
        for tensor in handed_over:
            # Or its memory could be given to the next work aside while this is still to be read.
            tensor.record_stream(usual)

    def finish(self) -> None:
        """Wait for the current stream, asleep: CUDA's usual wait spins, on the worker's only core."""
        if self.is_gpu:
            ended = torch.cuda.Event(blocking=True)
            ended.record()
            ended.synchronize()

    def fetch(self, tensors: Sequence[Any]) -> list[NDArray[Any]]:
        # With `non_blocking`, torch copies into pinned memory.
        copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
        self.finish()
        return [copy.numpy() for copy in copies]


def _number_of(device: Device) -> int:
    """CUDA numbers the GPUs as CUDA_VISIBLE_DEVICES lists them, or else by their speed."""
    if not device.borrowed:
        return 0
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return int(device.name.removeprefix("cuda:"))
    count = torch.cuda.device_count()
    ids = [str(torch.cuda.get_device_properties(at).uuid) for at in range(count)]
    return next((at for at, own in enumerate(ids) if device.borrowed.endswith(own)), 0)


def _do_without_compiler() -> None:
    """Newer releases of torch build some kernels on first use, with a C compiler that few machines have."""
    with suppress(ImportError):
        from torch.backends import python_native

        for language in python_native.available_dsls:
            getattr(python_native, language).disable()


@functools.cache
def torch_device(device: Device) -> TorchDevice:
    return TorchDevice(device)


def rounded_rows(count: int) -> int:
    """Kernels are chosen, and graphs captured, for each batch size. So sizes come in steps."""
    return 1 << (count - 1).bit_length() if count < 32 else count + -count % 32
