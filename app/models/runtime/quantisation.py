"""Rewrites a converted transformer's linear layers to use 8-bit integers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidemill.models.runtime.compiled import Network
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.openvino import openvino

_Floats = NDArray[np.float32]


def shrink_weights(model: Any) -> None:
    """The model then loads sooner and takes less memory. It still computes in floating point."""
    for layer in list(_linear_layers(model)):
        _replace(layer, layer.input_value(0), *_rounded(_weights(layer)))


def use_integer_products(model: Any, samples: Iterable[Sequence[NDArray[Any]]]) -> None:
    """Round the inputs of linear layers too, over the ranges that `samples` reach. Check the outcome."""
    ops = openvino().opset13
    readers: dict[Any, list[Any]] = {}
    for layer in _linear_layers(model):
        outputs, inputs = layer.get_input_shape(1)
        # A layer that narrows reads an activation function's output, whose long tail 8 bits cannot hold.
        if inputs <= outputs and len(layer.get_input_partial_shape(0)) == 3:
            readers.setdefault(layer.input_value(0), []).append(layer)
    for (tokens, layers), (low, high) in zip(readers.items(), _ranges(model, readers, samples), strict=True):
        matrices = [_weights(layer) for layer in layers]
        # A few channels run far larger than the rest. Inputs and weights each bear half of that spread.
        reach = np.maximum((high - low) / 2, 1e-2)
        balance = np.sqrt(reach / np.maximum(np.abs(np.concatenate(matrices)).max(axis=0), 1e-6))
        step = balance * (reach / balance).max() / 127
        centre = (low + high) / 2
        levels = ops.add(ops.multiply(tokens, 1 / step), 128 - centre / step)
        levels = ops.fake_quantize(levels, *[np.float32(0), np.float32(255)] * 2, levels=256)
        for layer, weights in zip(layers, matrices, strict=True):
            whole, scale = _rounded(weights * step)
            _replace(layer, levels, whole, scale, weights @ centre - 128 * (whole * scale).sum(axis=1))


def _linear_layers(model: Any) -> Iterator[Any]:
    for node in model.get_ordered_ops():
        if node.get_type_name() == "MatMul" and node.get_transpose_b() and not node.get_transpose_a():
            source = _constant(node)
            if source.get_type_name() == "Constant" and source.data.ndim == 2:
                yield node


def _constant(layer: Any) -> Any:
    source = layer.input_value(1).get_node()
    return source.input_value(0).get_node() if source.get_type_name() == "Convert" else source


def _weights(layer: Any) -> _Floats:
    return np.asarray(_constant(layer).data, np.float32)


def _rounded(weights: _Floats) -> tuple[NDArray[np.int8], _Floats]:
    scale = np.maximum(np.abs(weights).max(axis=1, keepdims=True), 1e-12) / 127
    return (weights / scale).round().astype(np.int8), scale


def _replace(layer: Any, input: Any, whole: NDArray[np.int8], scale: _Floats, bias: Any = None) -> None:
    ops = openvino().opset13
    weights = ops.multiply(ops.convert(ops.constant(whole), np.float32), scale)
    product = ops.matmul(input, weights, False, True)
    layer.output(0).replace((product if bias is None else ops.add(product, bias)).output(0))


def _ranges(model: Any, values: Iterable[Any], samples: Iterable[Sequence[NDArray[Any]]]) -> list[Any]:
    """The least and the greatest number that each channel of each value takes."""
    ops = openvino().opset13
    ends = [end(value, [0, 1]).output(0) for value in values for end in (ops.reduce_min, ops.reduce_max)]
    probe = Network(openvino().Model(ends, model.get_parameters()), Device())
    seen = list(zip(*(probe(*sample) for sample in samples), strict=True))
    return [(np.min(low, 0), np.max(high, 0)) for low, high in zip(seen[::2], seen[1::2], strict=True)]
