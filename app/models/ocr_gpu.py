"""Reads pages with the networks on a GPU, and all the rest on cores borrowed from the pool."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidemill import activity
from tidemill.media.scans import Pixels, Scan
from tidemill.models.devices import Device, SpareCores
from tidemill.models.ocr import Page, PageReader
from tidemill.models.ocr_crew import Ask, Crew
from tidemill.models.ocr_detector import Detector
from tidemill.models.ocr_graphs import RecogniserGraphs
from tidemill.models.ocr_recogniser import Recogniser

# The worker's own core cannot serve more. The pool needs the other cores to decode the next pages.
_MOST_HELPERS = 10


class _AskingRecogniser(Recogniser):
    """Its body gives frames that are ranked already, so it has no use for a head."""

    def __init__(self, ask: Ask, classes: list[str], common: list[int]) -> None:
        super().__init__(partial(ask, "rank"), lambda _: [], classes, common)

    @property
    def look_alike_columns(self) -> list[int]:
        return self._look_alike_columns

    def _ranked(self, rows: list[Pixels]) -> Iterable[NDArray[Any]]:
        return (np.asarray(frames, float) for frames in self._body(rows)) if rows else ()


def _page_reader(classes: list[str], common: list[int], ask: Ask) -> Callable[[Scan], Page]:
    detector = Detector(lambda tiles: [ask("detect", [tiles[0]])[0][None]])
    return PageReader(detector, _AskingRecogniser(ask, classes, common)).page


def gpu_reader(
    detector: Any, graphs: RecogniserGraphs, device: Device
) -> Callable[[Sequence[Scan]], list[Page]]:
    from tidemill.models.ocr_torch import TorchNetworks

    def ask(name: str, inputs: list[Any]) -> list[Any]:
        activity.tick()
        return services[name](inputs)

    columns = _AskingRecogniser(ask, graphs.classes, graphs.common).look_alike_columns
    networks = TorchNetworks(detector, graphs, columns, device)
    services = {"detect": networks.detect, "rank": networks.rank}
    recruit = partial(_page_reader, graphs.classes, graphs.common)
    alone = recruit(ask)
    size = min(max(SpareCores.inherited().count * 2 // 3, device.threads), _MOST_HELPERS)
    crew = Crew(size, recruit, services)
    # One page would only wait for a helper to start.
    return lambda scans: crew.map(scans) if min(size, len(scans)) > 1 else list(map(alone, scans))
