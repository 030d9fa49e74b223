"""Reads pages with the networks on a GPU, and all the rest on cores borrowed from the pool.

Finding boxes, cutting lines and judging them takes a core far longer than the GPU takes over the networks.
So child processes do that, and bring their networks' inputs to the GPU's worker.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidemill.media.images.scans import Pixels, Scan
from tidemill.models.ocr.detector import Detector
from tidemill.models.ocr.graphs import RecogniserGraphs
from tidemill.models.ocr.page import Page, PageReader
from tidemill.models.ocr.recogniser import Recogniser
from tidemill.models.runtime.devices import Device, SpareCores
from tidemill.system import activity
from tidemill.system.child_process import ChildProcess, request
from tidemill.system.process_pool import ProcessPool

Ask = Callable[[str, list[Any]], list[Any]]

# The worker's own core cannot serve more. The pool needs the other cores to decode the next pages.
_MOST_HELPERS = 10
_SHARED_BYTES = 64 << 20

# Of a child process.
_reader: Callable[[Scan], Page]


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


def _start_child(classes: list[str], common: list[int]) -> ChildProcess:
    child = ChildProcess(shared_bytes=_SHARED_BYTES)
    # From here, so that even its imports stay off this worker's core.
    SpareCores.inherited().enter(child.pid)
    child.send("setup", (_set_up_child, (classes, common)))
    return child


def _set_up_child(classes: list[str], common: list[int]) -> None:
    global _reader
    _reader = _page_reader(classes, common, request)


def _read_in_child(scan: Scan) -> Page:
    return _reader(scan)


def gpu_reader(
    detector: Any, graphs: RecogniserGraphs, device: Device
) -> Callable[[Sequence[Scan]], list[Page]]:
    from tidemill.models.ocr.torch_networks import TorchNetworks

    def ask(name: str, inputs: list[Any]) -> list[Any]:
        activity.tick()
        return services[name](inputs)

    columns = _AskingRecogniser(ask, graphs.classes, graphs.common).look_alike_columns
    networks = TorchNetworks(detector, graphs, columns, device)
    services = {"detect": networks.detect, "rank": networks.rank}
    alone = _page_reader(graphs.classes, graphs.common, ask)
    size = min(max(SpareCores.inherited().count * 2 // 3, device.threads), _MOST_HELPERS)
    pool = ProcessPool(size, start=partial(_start_child, graphs.classes, graphs.common))

    def read(scans: Sequence[Scan]) -> list[Page]:
        # One page would only wait for a process to start.
        if min(size, len(scans)) < 2:
            return list(map(alone, scans))
        return pool.map(_read_in_child, scans, services)

    return read
