"""Reads pages with the OCR networks, on the runtime that a device uses."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from tidemill.datatypes.model_ref import ModelRef
from tidemill.media.images.scans import Pixels, Scan
from tidemill.media.layout.pages import needs_model
from tidemill.models.layout.detector import Detector as LayoutDetector
from tidemill.models.ocr.detector import Detector
from tidemill.models.ocr.files import find_networks
from tidemill.models.ocr.graphs import RecogniserGraphs, detector_graph, recogniser_graphs
from tidemill.models.ocr.page import Page, PageReader
from tidemill.models.ocr.recogniser import Outputs, Recogniser
from tidemill.models.ocr.sheet import level_pixels
from tidemill.models.runtime.compiled import Network
from tidemill.models.runtime.devices import Device

Read = Callable[[Sequence[Scan]], list[Page]]


class Reader:
    def __init__(self, model: ModelRef, device: Device) -> None:
        files = find_networks(model)
        runtime = _on_torch if device.uses_torch else _on_openvino
        self._read = runtime(detector_graph(files), recogniser_graphs(files), device)
        self._device, self._layout = device, LayoutDetector(files.layout, device)

    def read(self, scans: Sequence[Scan]) -> list[Page]:
        pages = self._read(scans)
        self._device.map(self._find_regions, zip(scans, pages, strict=True))
        return pages

    def _find_regions(self, read: tuple[Scan, Page]) -> None:
        scan, (_, angle, sheet, _) = read
        if sheet and scan.plain and needs_model(sheet):
            pixels = level_pixels(scan, angle, self._layout.size)
            sheet.regions = self._layout.regions(pixels, sheet.width, sheet.height)


def _on_openvino(detector: Any, graphs: RecogniserGraphs, device: Device) -> Read:
    body = Network(graphs.body, device)
    # Rows have a pool of their own, so that a batch's last page still uses every core.
    pool = ThreadPoolExecutor(device.threads, thread_name_prefix="ocr")

    def read_rows(rows: list[Pixels]) -> list[Outputs]:
        return list(pool.map(lambda row: [output[0] for output in body(row[None])], rows))

    # Each stream of the detector holds a tile's activations, which are large.
    detect = Network(detector, device, NUM_STREAMS=min(device.threads, 3))
    recogniser = Recogniser(read_rows, Network(graphs.head, device), graphs.classes, graphs.common)
    return partial(device.map, PageReader(Detector(detect), recogniser).page)


def _on_torch(detector: Any, graphs: RecogniserGraphs, device: Device) -> Read:
    from tidemill.models.ocr.gpu import gpu_reader
    from tidemill.models.runtime.torch_graph import can_run

    runtime = gpu_reader if can_run(detector) and can_run(graphs.body) else _on_openvino
    return runtime(detector, graphs, device)
