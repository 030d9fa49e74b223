"""Runs a graph in torch that is published only as ONNX: its nodes are turned into calls."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

# A node's attributes. Values are tensors on the device, but sizes and axes stay NumPy arrays on the host:
# no node waits for the device or copies to it, so a whole call can be captured.
Attributes = dict[str, Any]

_MOST_OUTPUTS = 8
_ALIASES = ("Identity", "Result")
_CONVOLUTIONS = ("Convolution", "GroupConvolution")


class Node(NamedTuple):
    compute: Callable[..., Any]
    inputs: list[int]


def can_run(graph: Any) -> bool:
    known = {*_OPERATIONS, *_ALIASES, "Parameter", "Constant", "VariadicSplit"}
    return all(node.get_type_name() in known for node in graph.get_ops())


class TorchGraph:
    """Folded as it loads: aliases go, what is constant is computed, and a convolution takes its bias."""

    def __init__(self, graph: Any, place: Any) -> None:
        self._constants: dict[int, Any] = {}
        self._nodes: dict[int, Node] = {}
        # For each node's name, the number of the value that it gives.
        numbers: dict[str, int] = {}
        for at, node in enumerate(graph.get_ordered_ops()):
            reads = [
                numbers[value.get_node().get_name()] + value.get_index() for value in node.input_values()
            ]
            at *= _MOST_OUTPUTS
            numbers[node.get_name()] = self._add(at, node, reads, place)
        self._input = numbers[graph.get_parameters()[0].get_name()]
        self._outputs = [numbers[node.get_name()] for node in graph.get_results()]
        last_reader = {value: at for at, node in self._nodes.items() for value in node.inputs}
        self._last_reads = {
            at: {value for value in node.inputs if last_reader[value] == at} - {*self._outputs}
            for at, node in self._nodes.items()
        }

    def __call__(self, batch: Any) -> list[Any]:
        values = self._constants | {self._input: batch}
        for at, node in self._nodes.items():
            values[at] = node.compute(*(values[value] for value in node.inputs))
            for value in self._last_reads[at]:
                del values[value]
        return [values[at] for at in self._outputs]

    def _add(self, at: int, node: Any, reads: list[int], place: Any) -> int:
        kind = node.get_type_name()
        if kind in _ALIASES:
            return reads[0]
        if kind == "Constant":
            data = node.get_data().copy()
            self._constants[at] = torch.from_numpy(data).to(place) if data.dtype.kind == "f" else data
        elif kind == "Interpolate":
            scales = self._constants[reads[1]].tolist()[2:]
            self._nodes[at] = Node(partial(_OPERATIONS[kind], {"scales": scales}), reads[:1])
        elif kind == "VariadicSplit":
            axis, start = int(self._constants[reads[1]]), 0
            for index, output in enumerate(node.outputs()):
                length = output.shape[axis]
                self._nodes[at + index] = Node(
                    partial(torch.narrow, dim=axis, start=start, length=length), reads[:1]
                )
                start += length
        elif kind == "Add" and self._is_bias(node, reads):
            convolution = self._nodes.pop(reads[0])
            self._nodes[at] = convolution._replace(inputs=[*convolution.inputs, reads[1]])
        elif kind != "Parameter":
            compute = partial(_OPERATIONS[kind], node.get_attributes())
            if all(value in self._constants for value in reads):
                self._constants[at] = compute(*(self._constants[value] for value in reads))
            else:
                self._nodes[at] = Node(compute, reads)
        return at

    def _is_bias(self, addition: Any, reads: list[int]) -> bool:
        source, bias = addition.input_value(0), self._constants.get(reads[1])
        if source.get_node().get_type_name() not in _CONVOLUTIONS or len(source.get_target_inputs()) > 1:
            return False
        return bias is not None and bias.shape == (1, source.get_partial_shape()[1].get_max_length(), 1, 1)


def _axes(array: NDArray[Any]) -> tuple[int, ...]:
    return tuple(array.ravel().tolist())


def _padded(given: Attributes, x: Any, kernel: Sequence[int], value: float = 0) -> tuple[Any, Sequence[int]]:
    """The input, and what is left for the operation to pad, which it can only do evenly."""
    before, after = given["pads_begin"], given["pads_end"]
    if given["auto_pad"] == "same_upper":
        sides = zip(x.shape[2:], kernel, given["strides"], strict=True)
        totals = [max(size - stride + -side % stride, 0) for side, size, stride in sides]
        before, after = [total // 2 for total in totals], [total - total // 2 for total in totals]
    if before == after:
        return x, before
    return functional.pad(x, (before[1], after[1], before[0], after[0]), value=value), (0, 0)


def _convolution(given: Attributes, x: Any, weights: Any, bias: Any = None) -> Any:
    groups = len(weights) if weights.ndim == 5 else 1
    weights = weights.reshape(-1, *weights.shape[-3:])
    x, padding = _padded(given, x, weights.shape[2:])
    bias = None if bias is None else bias.flatten()
    return functional.conv2d(x, weights, bias, given["strides"], padding, given["dilations"], groups)


def _max_pool(given: Attributes, x: Any) -> Any:
    x, padding = _padded(given, x, given["kernel"], -np.inf)
    return functional.max_pool2d(x, given["kernel"], given["strides"], padding)


def _slice(_: Attributes, x: Any, *limits: NDArray[Any]) -> Any:
    chosen = [slice(None)] * x.ndim
    for start, stop, step, axis in zip(*map(_axes, limits), strict=True):
        chosen[axis] = slice(start, stop, step)
    return x[tuple(chosen)]


def _reshape(given: Attributes, x: Any, shape: NDArray[Any]) -> Any:
    copies = given["special_zero"]
    return x.reshape([x.shape[at] if copies and not size else size for at, size in enumerate(_axes(shape))])


def _product(given: Attributes, a: Any, b: Any) -> Any:
    return (a.mT if given["transpose_a"] else a) @ (b.mT if given["transpose_b"] else b)


def _concat(given: Attributes, *parts: Any) -> Any:
    return (np.concatenate if isinstance(parts[0], np.ndarray) else torch.cat)(parts, given["axis"])


def _unsqueeze(_: Attributes, x: Any, axes: NDArray[Any]) -> Any:
    return x.reshape(np.expand_dims(np.broadcast_to(0, x.shape), _axes(axes)).shape)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda _, a, b: a + b,
    "AvgPool": lambda given, x: functional.avg_pool2d(x, given["kernel"], given["strides"]),
    "BatchNormInference": lambda given, x, gain, bias, mean, variance: functional.batch_norm(
        x, mean, variance, gain, bias, eps=given["epsilon"]
    ),
    "Concat": _concat,
    "Convert": lambda _, x: x.float(),
    "Convolution": _convolution,
    "ConvolutionBackpropData": lambda given, x, weights: functional.conv_transpose2d(
        x, weights, None, given["strides"], given["pads_begin"]
    ),
    "Divide": lambda _, a, b: a / b,
    "Gelu": lambda _, x: functional.gelu(x),
    "GroupConvolution": _convolution,
    "HardSigmoid": lambda _, x, slope, offset: (x * slope + offset).clamp(0, 1),
    "Interpolate": lambda given, x: functional.interpolate(x, scale_factor=given["scales"]),
    "MatMul": _product,
    "MaxPool": _max_pool,
    "Maximum": lambda _, a, b: torch.maximum(a, b),
    "Minimum": lambda _, a, b: torch.minimum(a, b),
    "Multiply": lambda _, a, b: a * b,
    "Power": lambda _, a, b: a**b,
    "Range": lambda _, start, stop, step: np.arange(start, stop, step),
    "ReduceMax": lambda given, x, axes: x.amax(_axes(axes), given["keep_dims"]),
    "ReduceMean": lambda given, x, axes: x.mean(_axes(axes), given["keep_dims"]),
    "Relu": lambda _, x: x.relu(),
    "Reshape": _reshape,
    "ShapeOf": lambda _, x: np.array(x.shape),
    "Sigmoid": lambda _, x: x.sigmoid(),
    "Slice": _slice,
    "Softmax": lambda given, x: x.softmax(given["axis"]),
    "Sqrt": lambda _, x: x.sqrt(),
    "Squeeze": lambda _, x, axes=None: x.squeeze() if axes is None else x.squeeze(_axes(axes)),
    "Subtract": lambda _, a, b: a - b,
    "Transpose": lambda _, x, order: x.permute(_axes(order)),
    "Unsqueeze": _unsqueeze,
}
