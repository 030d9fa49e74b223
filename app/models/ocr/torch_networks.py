"""The OCR networks on a GPU. Inputs of one shape run together, and only what the reader needs comes back."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from tidemill.models.ocr.graphs import RecogniserGraphs
from tidemill.models.ocr.recogniser import RARE_MARGIN, SPACE
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.torch_device import torch_device
from tidemill.models.runtime.torch_graph import TorchGraph
from tidemill.models.runtime.torch_replay import Function, Replayer

# Each count of rows, at each of their sizes, is a CUDA graph to capture. So the counts are few.
_ROW_COUNTS = (2, 8, 32)
# The widest row needs about a quarter of this, mostly for the logits of every class.
_BYTES_PER_ROW = 256 << 20


class TorchNetworks:
    """In float32, which cuDNN runs as TF32: they are small, and would gain little by the risk of overflow."""

    def __init__(
        self, detector: Any, graphs: RecogniserGraphs, look_alikes: list[int], device: Device
    ) -> None:
        self._device = torch_device(device)
        place = self._device.place
        self._detector, self._body, self._head = (
            TorchGraph(graph, place) for graph in (detector, graphs.body, graphs.head)
        )
        self._common = torch.tensor(graphs.common, device=place)
        self._look_alikes = torch.tensor(look_alikes, dtype=torch.int64, device=place)
        most_rows = max(self._device.memory // _BYTES_PER_ROW, _ROW_COUNTS[0])
        self._row_counts = [count for count in _ROW_COUNTS if count <= most_rows]
        self._replayer = Replayer(self._device)

    def detect(self, tiles: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        # Pages seldom share a shape, and one tile is work enough for a call.
        return self._each(self._odds, tiles, [1])

    def rank(self, rows: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        return self._each(self._ranked, rows, self._row_counts)

    def _each(self, function: Function, arrays: Sequence[NDArray[Any]], counts: list[int]) -> list[Any]:
        alike = defaultdict(list)
        for at, array in enumerate(arrays):
            alike[array.shape].append(at)
        most = counts[-1]
        calls = [same[at : at + most] for same in alike.values() for at in range(0, len(same), most)]
        queued: list[Any] = []
        for call in calls:
            count = next(count for count in counts if count >= len(call))
            queued += self._replayer(function, self._device.send_rows([arrays[at] for at in call], count))
        found: dict[int, NDArray[Any]] = {}
        for call, outputs in zip(calls, self._device.fetch(queued), strict=True):
            found.update(zip(call, outputs, strict=False))
        return [found[at] for at in range(len(arrays))]

    def _odds(self, tiles: Any) -> Sequence[Any]:
        return self._detector(tiles)

    def _ranked(self, rows: Any) -> Sequence[Any]:
        """As `Recogniser._ranked`. It ranks all classes in every frame, since to pick frames would stall."""
        logits, highest, features = self._body(rows)
        odds = logits.softmax(2)
        chance, column = odds.max(2)
        best = self._common[column]
        best = torch.where((best == 0) & (odds[..., -1] > SPACE), self._common[-1:], best)
        rare_chance, rare = self._head(features)[0].softmax(2).max(2)
        is_rare = highest > logits.amax(2) + RARE_MARGIN
        pair = torch.where(is_rare, rare, best).float(), torch.where(is_rare, rare_chance, chance)
        return [torch.cat([torch.stack(pair, 2), odds[..., self._look_alikes]], 2)]
