"""One step of Whisper's decoder as an OpenVINO graph, which keeps its own keys and values between calls.

Attention to the sound usually reads keys and values that were projected for each layer: 37 MB for each token
of whisper-base, so memory sets the pace. Here the query goes through the key weights instead, and the value
weights come last. All layers then read the encoder's own output, which stays in the processor's cache.
"""

from typing import Any

import numpy as np

from tidemill.models.runtime.openvino import openvino


def decoder_graph(decoder: Any) -> Any:
    """From each row's embedded token to its last hidden state. `decoder` is that of transformers."""
    ov = openvino()
    ops = ov.opset13
    config = decoder.config
    width, heads = config.d_model, config.decoder_attention_heads
    depth = width // heads
    embedded = ops.parameter([-1, 1, width], np.float32, "embedded")
    # For each row, its row in the call before.
    rows = ops.parameter([-1], np.int32, "rows")
    by_position = ops.parameter([-1, -1, width], np.float32, "by_position")
    by_channel = ops.parameter([-1, width, -1], np.float32, "by_channel")
    log_weights = ops.parameter([-1, -1, 1], np.float32, "log_weights")
    no_past = ops.broadcast(np.float32(0), ops.concat([ops.shape_of(rows), np.array([heads, 0, depth])], 0))
    sinks: list[Any] = []

    def with_past(new: Any) -> Any:
        info = ov.op.util.VariableInfo()
        info.data_shape, info.data_type = ov.PartialShape([-1, heads, -1, depth]), ov.Type.f32
        info.variable_id = f"past{len(sinks)}"
        variable = ov.op.util.Variable(info)
        whole = ops.concat([ops.gather(ops.read_value(no_past, variable), rows, 0), new], 2)
        sinks.append(ops.assign(whole, variable))
        return whole

    def attend_to_text(attention: Any, states: Any) -> Any:
        query, key, value = (
            ops.reshape(_linear(project, states), [0, heads, 1, depth], True)
            for project in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        mixed = ops.scaled_dot_product_attention(query, with_past(key), with_past(value))
        return _linear(attention.out_proj, ops.reshape(mixed, [0, 1, width], True))

    def attend_to_sound(attention: Any, states: Any) -> Any:
        keys = _array(attention.k_proj.weight).reshape(heads, depth, width) * depth**-0.5
        values = _array(attention.v_proj.weight).reshape(heads, depth, width).transpose(0, 2, 1).copy()
        query = ops.reshape(_linear(attention.q_proj, states), [0, heads, depth], True)
        probes = ops.transpose(_product(ops.transpose(query, [1, 0, 2]), keys), [1, 2, 0])
        # The sound is always on the left, where the runtime reads it without repacking it.
        scores = ops.add(_product(by_position, probes), log_weights)
        heard = _product(by_channel, ops.softmax(scores, 1))
        mixed = ops.transpose(_product(ops.transpose(heard, [2, 0, 1]), values), [1, 0, 2])
        mixed = ops.add(ops.reshape(mixed, [0, 1, width], True), _array(attention.v_proj.bias))
        return _linear(attention.out_proj, mixed)

    states = embedded
    for layer in decoder.layers:
        states = ops.add(states, attend_to_text(layer.self_attn, _norm(layer.self_attn_layer_norm, states)))
        normed = _norm(layer.encoder_attn_layer_norm, states)
        states = ops.add(states, attend_to_sound(layer.encoder_attn, normed))
        widened = ops.gelu(_linear(layer.fc1, _norm(layer.final_layer_norm, states)), "erf")
        states = ops.add(states, _linear(layer.fc2, widened))
    inputs = [embedded, rows, by_position, by_channel, log_weights]
    return ov.Model([ops.result(_norm(decoder.layer_norm, states))], sinks, inputs)


def _array(parameter: Any) -> Any:
    return parameter.detach().numpy()


def _product(left: Any, right: Any) -> Any:
    return openvino().opset13.matmul(left, right, False, False)


def _linear(layer: Any, states: Any) -> Any:
    ops = openvino().opset13
    product = ops.matmul(states, _array(layer.weight), False, True)
    return product if layer.bias is None else ops.add(product, _array(layer.bias))


def _norm(layer: Any, states: Any) -> Any:
    ops = openvino().opset13
    normed = ops.mvn(states, np.array([2]), True, layer.eps, "inside_sqrt")
    return ops.add(ops.multiply(normed, _array(layer.weight)), _array(layer.bias))
