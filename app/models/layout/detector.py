"""A PicoDet layout detector, as PaddleOCR trains them: from a page's pixels to its regions."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidemill.errors import SetupError
from tidemill.media.layout.sheet import Box, Region
from tidemill.models.runtime.compiled import Network
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.openvino import openvino, shared_core

_STRIDES = (8, 16, 32, 64)
_LEAST_SCORE = 0.35
_MOST_OVERLAP = 0.5
_MEAN, _DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
# The names that the published models' classes have.
_KINDS = {
    "title": "title",
    "figure": "figure",
    "figure_caption": "caption",
    "table": "table",
    "table_caption": "caption",
    "header": "furniture",
    "footer": "furniture",
    "equation": "formula",
}


class Detector:
    def __init__(self, path: Path, device: Device) -> None:
        graph, self._kinds = _graph(path)
        _, height, width, _ = graph.input().shape
        self.size = width, height
        self._run = _runner(graph, device)
        self._strides = np.concatenate([np.full(-(-height // s) * -(-width // s), s) for s in _STRIDES])
        cells = [np.mgrid[: -(-height // s), : -(-width // s)].reshape(2, -1)[::-1].T for s in _STRIDES]
        self._centres = (np.concatenate(cells) + 0.5) * self._strides[:, None]

    def regions(self, pixels: NDArray[Any], width: float, height: float) -> list[Region]:
        """From BGR bytes of `size`, on a page of this width and height."""
        outputs = [output[0] for output in self._run(pixels[None])]
        scores, sides = np.concatenate(outputs[: len(_STRIDES)]), np.concatenate(outputs[len(_STRIDES) :])
        cells, classes = np.nonzero(scores > _LEAST_SCORE)
        # Each side's distance from the cell is given as odds over whole strides.
        odds = np.exp(sides[cells].reshape(len(cells), 4, sides.shape[1] // 4).astype(float))
        reach = odds @ np.arange(odds.shape[2]) / odds.sum(axis=2) * self._strides[cells, None]
        boxes = np.tile(self._centres[cells], 2) + reach * (-1, -1, 1, 1)
        boxes *= (width / self.size[0], height / self.size[1]) * 2
        order = np.argsort(-scores[cells, classes])
        kinds = np.array(self._kinds)[classes[order]]
        return list(_distinct(kinds, boxes[order], scores[cells, classes][order]))


def _distinct(kinds: NDArray[Any], boxes: NDArray[Any], scores: NDArray[Any]) -> Iterator[Region]:
    """From the surest down, each without those of its kind that mostly overlap it."""
    areas, left = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), np.ones(len(boxes), bool)
    while left.any():
        at = int(left.argmax())
        yield Region(str(kinds[at]), Box(*boxes[at].tolist()), float(scores[at]))
        sides = np.minimum(boxes[:, 2:], boxes[at, 2:]) - np.maximum(boxes[:, :2], boxes[at, :2])
        left &= (kinds != kinds[at]) | (
            sides.clip(0).prod(axis=1) <= _MOST_OVERLAP * np.minimum(areas, areas[at])
        )
        left[at] = False


def _graph(path: Path) -> tuple[Any, list[str]]:
    ov = openvino()
    try:
        graph = shared_core().read_model(path)
        names = graph.get_rt_info(["framework", "character"]).astype(str).split()
        if len(graph.outputs) != 2 * len(_STRIDES) or graph.input().shape[1] != len(_MEAN):
            raise RuntimeError
    except RuntimeError as error:
        raise SetupError(
            f"{path} is no PicoDet layout model with `character` metadata. Choose another with --model."
        ) from error
    processor = ov.preprocess.PrePostProcessor(graph)
    processor.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    processor.input().model().set_layout(ov.Layout("NCHW"))
    processor.input().preprocess().convert_element_type(ov.Type.f32).mean(_MEAN).scale(_DEVIATION)
    return processor.build(), [_KINDS.get(name.lower(), "text") for name in names]


def _runner(graph: Any, device: Device) -> Callable[[NDArray[Any]], Sequence[NDArray[Any]]]:
    if device.uses_torch:
        from tidemill.models.layout.gpu import on_gpu

        if run := on_gpu(graph, device):
            return run
    return Network(graph, device)
