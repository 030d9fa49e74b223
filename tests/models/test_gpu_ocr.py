"""OCR's way on a GPU, with the processor in its place."""

import os
from functools import partial

import numpy as np
import psutil
import pytest
import torch
from PIL import Image, ImageDraw

from fixtures.ocr import report, sheet, write
from harness.capture import capture_strictly
from harness.doubling import double
from tidemill.media.images.scans import scan_of
from tidemill.models.layout.detector import Detector
from tidemill.models.layout.files import BUNDLED_FILE
from tidemill.models.ocr.files import BUNDLED, find_networks, pin_networks
from tidemill.models.ocr.graphs import detector_graph, recogniser_graphs
from tidemill.models.ocr.reader import Reader
from tidemill.models.ocr.recogniser import Recogniser
from tidemill.models.ocr.torch_networks import TorchNetworks
from tidemill.models.runtime.compiled import Network
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.torch_graph import TorchGraph
from tidemill.system.child_process import ChildProcess
from tidemill.system.process_pool import ProcessPool

pytestmark = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="CUDA needs Linux")


def test_the_folded_graphs_compute_what_openvino_does():
    files = find_networks(pin_networks(BUNDLED))
    batch = np.random.default_rng(0).integers(0, 256, (2, 32, 128, 3), np.uint8)
    for graph in (detector_graph(files), recogniser_graphs(files).body):
        expected = Network(graph, Device(), INFERENCE_PRECISION_HINT="f32")(batch)
        folded = TorchGraph(graph, "cpu")
        for found, wanted in zip(folded(torch.from_numpy(batch)), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=0.02)


def test_the_device_ranks_frames_as_the_cpu_does():
    files = find_networks(pin_networks(BUNDLED))
    graphs = recogniser_graphs(files)
    body, head = TorchGraph(graphs.body, "cpu"), TorchGraph(graphs.head, "cpu")
    on_cpu = Recogniser(
        lambda rows: [[one[0].numpy() for one in body(torch.from_numpy(row[None]))] for row in rows],
        lambda features: [head(torch.from_numpy(features))[0].numpy()],
        graphs.classes,
        graphs.common,
    )
    on_device = TorchNetworks(detector_graph(files), graphs, on_cpu._look_alike_columns, Device("torch-cpu"))
    row = Image.new("RGB", (256, 48), "white")
    pen = ImageDraw.Draw(row)
    pen.text((8, 6), "Sack 10", "black", font_size=32)
    # The character for a field, which is not among the common classes.
    for box in ((180, 8, 212, 40), (180, 8, 196, 40), (180, 8, 212, 24)):
        pen.rectangle(box, outline="black", width=2)

    [expected], [found] = on_cpu._ranked([np.array(row)]), on_device.rank([np.array(row)])

    assert set(expected[:, 0]) - set(graphs.common)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_helpers_read_each_page_as_the_worker_alone_does(monkeypatch, caplog):
    captured = capture_strictly(monkeypatch)
    texts = ["Four sacks of barley", "The ferry leaves at 9:40", "Mind the step"]
    pages = [sheet(480, 96) for _ in texts]
    for page, text in zip(pages, texts, strict=True):
        write(page, text, (20, 30))
    scans = list(map(scan_of, pages))
    reader = Reader(pin_networks(BUNDLED), Device("torch-cpu", 2))
    together = reader.read(scans)
    assert [page.lines[0].text for page in together] == texts
    assert reader.read(scans[1:2])[0].lines[0].confidence == pytest.approx(
        together[1].lines[0].confidence, abs=1e-4
    )
    assert captured == {"_odds", "_ranked"}
    assert "without CUDA graphs" not in caplog.text


def test_the_layout_detector_is_captured_and_finds_the_cpus_regions(monkeypatch, caplog):
    captured = capture_strictly(monkeypatch)
    on_device, on_cpu = (Detector(BUNDLED_FILE, device) for device in (Device("torch-cpu"), Device()))
    image = report()
    pixels = np.asarray(image.resize(on_cpu.size))
    expected = sorted(on_cpu.regions(pixels, *image.size))
    assert "table" in {region.kind for region in expected}
    for _ in range(3):
        for found, wanted in zip(sorted(on_device.regions(pixels, *image.size)), expected, strict=True):
            assert found.kind == wanted.kind
            # The CPU's runtime may compute in bf16.
            assert tuple(found.box) == pytest.approx(tuple(wanted.box), abs=10)
    assert captured
    assert "without CUDA graphs" not in caplog.text


def test_a_pool_outlives_a_bad_input_and_leaves_no_process():
    before = set(psutil.Process().children())
    pool = ProcessPool(2, start=partial(ChildProcess, shared_bytes=64 << 20))
    doubled = partial(pool.map, double, services={"double": lambda arrays: [2 * array for array in arrays]})
    # The last is too large for the shared memory.
    arrays = [np.arange(size) for size in (1, 5, 1000, 9_000_000)]
    with pytest.raises(ValueError, match="nothing to double"):
        doubled([*arrays[:3], None])
    with pytest.raises(RuntimeError, match="ended with status 3"):
        doubled([*arrays[:3], 3])
    assert all((found == 2 * array).all() for found, array in zip(doubled(arrays), arrays, strict=True))
    del pool, doubled
    assert set(psutil.Process().children()) <= before
