"""Replays a function's kernels as one CUDA graph, since launching them one by one would idle a GPU."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tidemill.models.runtime.torch_device import TorchDevice

log = logging.getLogger(__name__)

Function = Callable[..., Sequence[Any]]
# Gives the outputs' tensors, and a call that fills them from what the inputs' tensors hold then.
Capture = Callable[[Function, Sequence[Any]], tuple[Sequence[Any], Callable[[], None]]]

_MOST_GRAPHS = 256


class _Graph(NamedTuple):
    inputs: list[Any]
    outputs: Sequence[Any]
    replay: Callable[[], None]

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        for own, given in zip(self.inputs, inputs, strict=True):
            own.copy_(given)
        self.replay()
        # Graphs share their working memory, so the next one to run may overwrite these.
        return [output.clone() for output in self.outputs]


class Replayer:
    """Calls a function of tensors, which must never wait for the device and must bear being called twice.

    Each set of shapes is captured on its first call. On its second, the graph must give what the function
    gives for those new inputs. After any failure the function is simply called.

    Never use it in inference mode: in some releases of torch, one capture there fails all later ones outside.
    """

    def __init__(self, device: TorchDevice) -> None:
        self._capture: Capture | None = _CudaCapture() if device.is_gpu else _imitate_capture
        self._graphs: dict[tuple[Any, ...], _Graph] = {}
        self._proven: set[tuple[Any, ...]] = set()

    def __call__(self, function: Function, *inputs: Any) -> Sequence[Any]:
        key = (function.__qualname__, *(tensor.shape for tensor in inputs))
        if self._capture and key in self._proven:
            return self._graphs[key](inputs)
        if not self._capture:
            return function(*inputs)
        # The graph goes first, so that what the function writes elsewhere has the last word.
        replayed = self._graphs[key](inputs) if key in self._graphs else None
        outputs = function(*inputs)
        if replayed is None:
            self._add(self._capture, key, function, inputs)
        elif all(map(_agree, replayed, outputs)):
            self._proven.add(key)
        else:
            self._give_up("one gave other results")
        return outputs

    def _add(self, capture: Capture, key: tuple[Any, ...], function: Function, inputs: Sequence[Any]) -> None:
        if len(self._graphs) < _MOST_GRAPHS:
            own = [tensor.clone() for tensor in inputs]
            try:
                self._graphs[key] = _Graph(own, *capture(function, own))
            except RuntimeError as error:
                self._give_up(str(error).partition("\n")[0])

    def _give_up(self, reason: str) -> None:
        log.warning("This model runs without CUDA graphs, and so more slowly: %s", reason)
        self._capture = None
        # Their memory may be just what ran out, and the plain calls need it.
        self._graphs.clear()


def _agree(found: Any, expected: Any) -> bool:
    slack = 1e-2 if found.is_floating_point() else 0
    return bool(torch.allclose(found, expected, slack, slack, equal_nan=True))


class _CudaCapture:
    """Not `torch.cuda.graph`, which empties the allocators' caches and keeps its stream if it fails."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        # Its own, since freeing a graph frees the cuBLAS workspace that all graphs of its stream write to.
        self._stream = torch.cuda.Stream()

    def __call__(self, function: Function, inputs: Sequence[Any]) -> tuple[Sequence[Any], Callable[[], None]]:
        graph, stream = torch.cuda.CUDAGraph(), self._stream
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            # cuBLAS and cuDNN set themselves up for a stream on first use, which cannot be captured.
            function(*inputs)
            stream.synchronize()
            # Another thread may be loading a model meanwhile.
            graph.capture_begin(pool=self._pool, capture_error_mode="thread_local")
            try:
                outputs = function(*inputs)
            finally:
                graph.capture_end()
        return outputs, graph.replay


def _imitate_capture(function: Function, inputs: Sequence[Any]) -> tuple[Sequence[Any], Callable[[], None]]:
    """For the processor, so that all but the capture itself runs there too."""
    outputs = [output.clone() for output in function(*inputs)]

    def replay() -> None:
        for own, fresh in zip(outputs, function(*inputs), strict=True):
            own.copy_(fresh)

    return outputs, replay
