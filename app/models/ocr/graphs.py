"""PP-OCR's networks as OpenVINO graphs that take BGR bytes and give no more than the reader needs."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tidemill.errors import SetupError
from tidemill.models.ocr.files import ModelFiles
from tidemill.models.runtime.openvino import openvino

# Alphabets and their punctuation come before this code point; symbols and CJK after it.
_FIRST_RARE = "\u2200"


class RecogniserGraphs(NamedTuple):
    """Ranking 18,000 classes in each frame would take a third of the time, so `body` ranks the common ones.

    From [lines, height, width, 3] it gives each frame's logits for the `common` classes, its highest logit of
    all, and its features. Where that highest logit is not a common one, `head` turns the features into all.
    """

    body: Any
    head: Any
    classes: list[str]
    common: list[int]


def detector_graph(files: ModelFiles) -> Any:
    """From [1, height, width, 3] to [1, 1, height, width]: how likely each pixel is in the core of a line."""
    return _taking_bytes(_read(files.detector))


def recogniser_graphs(files: ModelFiles) -> RecogniserGraphs:
    ov = openvino()
    ops = ov.opset13
    graph = _read(files.recogniser)
    classes = _classes(files, graph)
    nodes = graph.get_ordered_ops()
    for node in nodes:
        if node.get_type_name() == "AvgPool" and node.get_attributes()["kernel"] == [3, 2]:
            # This pool alone ties the network to one height. A mean over rows is the same at that height.
            rows = ops.reduce_mean(node.input_value(0), np.array([2]), True)
            node.output(0).replace(ops.avg_pool(rows, [1, 2], [0, 0], [0, 0], [1, 2], True).output(0))

    product = [node for node in nodes if node.get_type_name() == "MatMul"][-1]
    features, weights = product.input_values()
    [addition] = product.output(0).get_target_inputs()
    weights, bias = weights.get_node().get_data(), addition.get_node().input_value(1).get_node().get_data()

    def logits(frames: Any, chosen: list[int] | slice) -> Any:
        return ops.add(ops.matmul(frames, weights[:, chosen].copy(), False, False), bias.ravel()[chosen])

    common = [index for index, name in enumerate(classes) if name < _FIRST_RARE]
    highest = ops.reduce_max(logits(features, slice(None)), np.array([2]))
    outputs = [logits(features, common).output(0), highest.output(0), features]
    body = ov.Model(outputs, graph.get_parameters())
    body.reshape([-1, 3, -1, -1])
    frames = ops.parameter([-1, len(weights)], np.float32)
    return RecogniserGraphs(
        _taking_bytes(body),
        ov.Model([logits(frames, slice(None))], [frames]),
        classes,
        common,
    )


def _read(path: Path) -> Any:
    try:
        return openvino().Core().read_model(path)
    except RuntimeError as error:
        raise SetupError(f"{path} is not an ONNX model. Choose another folder with --model.") from error


def _classes(files: ModelFiles, graph: Any) -> list[str]:
    if files.alphabet:
        alphabet = files.alphabet.read_text("utf-8")
    elif graph.has_rt_info(["framework", "character"]):
        alphabet = graph.get_rt_info(["framework", "character"]).astype(str)
    else:
        raise SetupError(f"{files.recogniser} holds no alphabet. Put its *dict*.txt file beside it.")
    classes = ["", *alphabet.removesuffix("\n").split("\n"), " "]
    if graph.get_output_partial_shape(0)[-1] != len(classes):
        raise SetupError(f"The alphabet does not fit {files.recogniser}. Use the one it was trained with.")
    return classes


def _taking_bytes(graph: Any) -> Any:
    """The networks were trained on planes in [-1, 1]."""
    ov = openvino()
    processor = ov.preprocess.PrePostProcessor(graph)
    processor.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    processor.input().model().set_layout(ov.Layout("NCHW"))
    processor.input().preprocess().convert_element_type(ov.Type.f32).mean(127.5).scale(127.5)
    return processor.build()
