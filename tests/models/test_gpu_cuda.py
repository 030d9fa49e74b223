"""What only a real GPU can show. These skip without one, and download no model."""

import copy
import io

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from transformers import (
    BertConfig,
    BertForTokenClassification,
    WhisperConfig,
    WhisperForConditionalGeneration,
)

from fixtures.ocr import page, photographed, report, scene
from fixtures.tiny_chat import tiny_llama, written
from tidemill.media.images.scans import scan_of
from tidemill.models.layout.detector import Detector
from tidemill.models.layout.files import BUNDLED_FILE
from tidemill.models.ocr.files import BUNDLED, pin_networks
from tidemill.models.ocr.reader import Reader
from tidemill.models.runtime.device_choice import device_for_questions, fault_of
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.padding import padded_calls
from tidemill.models.runtime.torch_device import torch_device
from tidemill.models.runtime.torch_networks import TorchNetwork
from tidemill.models.runtime.torch_replay import Replayer
from tidemill.models.text.tagger_modules import TaggingModule
from tidemill.models.vision.gpu import TorchImageNetwork
from tidemill.models.vision.inputs import Picture, coded
from tidemill.models.vision.resizing import Fitting
from tidemill.models.whisper.gpu_decoder import Steps
from tidemill.system.hardware import gpus

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = Device("cuda:0")
NUMBERS = np.arange(1024).reshape(-1, 2)


class Wasteful(torch.nn.Module):
    """Gives its input back, by way of 16 MiB for each row."""

    def forward(self, numbers):
        return numbers.half()[:, :, None].repeat(1, 1, 1 << 22).amax(2)


@pytest.fixture
def one_gib():
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (1 << 30)
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_copies_beside_queued_work_arrive_whole():
    device = torch_device(GPU)
    arrays = np.random.default_rng(0).integers(0, 256, (8, 1 << 23), np.uint8)
    square, sums = torch.ones(4096, 4096, device=device.place), []
    for array in [*arrays] * 10:
        sent = device.send_array(array)
        torch.mm(square, square)
        sums.append(sent.sum())
    assert list(map(int, device.fetch(sums))) == arrays.sum(1).tolist() * 10


def test_a_call_that_runs_out_of_memory_is_halved(one_gib):
    network = TorchNetwork(Wasteful(), GPU)
    usual = network.tokens_per_call
    assert (network.map([[NUMBERS]])[0] == NUMBERS).all()
    assert network.tokens_per_call < usual


def test_a_model_that_overflows_half_precision_goes_on_in_full():
    large = torch.nn.Sequential(torch.nn.Embedding(1024, 4), torch.nn.Linear(4, 4))
    for weights in large.parameters():
        torch.nn.init.constant_(weights, 300)
    assert (TorchNetwork(large, GPU).map([[NUMBERS]])[0] == 4 * 300 * 300 + 300).all()


def test_padded_texts_give_what_each_does_alone_in_full_precision(tmp_path):
    torch.manual_seed(0)
    config = BertConfig(hidden_size=128, num_hidden_layers=2, num_attention_heads=2, initializer_range=0.1)
    BertForTokenClassification(config).save_pretrained(tmp_path)
    module = TaggingModule(tmp_path).eval().requires_grad_(False)
    rows = [torch.randint(30_000, (length,)) for length in (100, 97, 40, 17, 1)]
    network = TorchNetwork(copy.deepcopy(module), GPU)
    calls = network.map(padded_calls([row.tolist() for row in rows], 400, 512, 0))
    for row, found in zip(rows, (one for call in calls for one in call), strict=True):
        expected = module(row[None], torch.ones_like(row)[None])[0].numpy()
        assert relative_error(found[: len(row)], expected) < 0.02


def test_a_graph_that_does_not_fit_is_done_without(one_gib, caplog):
    def doubled(values):
        return [2 * values.repeat(150 << 20).amax(0, keepdim=True)]

    device = torch_device(GPU)
    replayer, one = Replayer(device), torch.ones(1, device=device.place)
    assert [replayer(doubled, at * one)[0].item() for at in range(4)] == [0, 2, 4, 6]
    assert caplog.text.count("without CUDA graphs") == 1


def test_a_capture_that_cuda_refuses_spoils_no_later_work(caplog):
    def waiting(values):
        return [values * values.sum().item()]

    def squared(values):
        return [values * values]

    device = torch_device(GPU)
    for function in (waiting, squared):
        replayer, one = Replayer(device), torch.ones(1, device=device.place)
        assert [replayer(function, at * one)[0].item() for at in range(4)] == [0, 1, 4, 9]
    assert caplog.text.count("without CUDA graphs") == 1


def test_replayed_steps_give_the_logits_of_transformers_also_after_rows_are_dropped(caplog):
    torch.manual_seed(0)
    config = WhisperConfig(encoder_layers=1, decoder_layers=2, init_std=0.05)
    model = WhisperForConditionalGeneration(config).eval().requires_grad_(False)
    states, tokens = torch.randn(4, 1500, config.d_model), torch.randint(50_000, (4, 12))
    expected = model(encoder_outputs=(states,), decoder_input_ids=tokens).logits.numpy()
    device, rows = torch_device(GPU), [0, 1, 2, 3]
    steps = Steps(model.to(device.place, device.dtype), device)
    steps.begin(states.to(device.place, device.dtype))
    for place in range(12):
        if place == 6:
            steps.keep(torch.tensor(rows := [3, 0], device=device.place))
        [found] = device.fetch([steps.logits(tokens[rows, place].to(device.place), place)])
        assert relative_error(found, expected[rows, place]) < 0.02
    assert "without CUDA graphs" not in caplog.text


def test_nvjpeg_gives_pillows_pixels(monkeypatch):
    fitting, pictures = Fitting(224, 224, Image.Resampling.BICUBIC, 235), []
    for turn in range(1, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = turn
        image = scene(turn, (333, 251)).convert("RGB" if turn % 4 else "L")
        image.save(file := io.BytesIO(), "jpeg", exif=exif, subsampling=turn % 3 if turn % 4 else 0)
        pictures.append(coded(file.getvalue(), fitting))
    expected = np.stack([picture.fitted(fitting) for picture in pictures])
    network = TorchImageNetwork(torch.nn.Identity(), fitting, GPU)
    monkeypatch.delattr(Picture, "fitted")
    assert np.abs(network(pictures) - expected).mean((1, 2, 3)).max() < 2


def test_pages_are_read_as_on_the_cpu(caplog):
    # Three times, since a graph is trusted from its third call on.
    scans = [scan_of(image) for image in (page(), report(), photographed(page()))] * 3
    on_gpu, on_cpu = (
        [sorted(line.text for line in one.lines) for one in Reader(pin_networks(BUNDLED), device).read(scans)]
        for device in (GPU, Device())
    )
    assert on_gpu == on_cpu
    assert "without CUDA graphs" not in caplog.text


def test_regions_are_found_as_on_the_cpu(caplog):
    on_gpu, on_cpu = (Detector(BUNDLED_FILE, device) for device in (GPU, Device("torch-cpu")))
    for image in (report(), page()) * 2:
        pixels = np.asarray(image.resize(on_gpu.size))
        found, expected = (one.regions(pixels, *image.size) for one in (on_gpu, on_cpu))
        assert expected
        for ours, theirs in zip(found, expected, strict=True):
            assert ours.kind == theirs.kind
            assert tuple(ours.box) == pytest.approx(tuple(theirs.box), abs=2)
    assert "without CUDA graphs" not in caplog.text


@pytest.mark.parametrize(
    ("precision", "gain"), [(torch.bfloat16, 1), (torch.float16, 1), (torch.float16, 300)]
)
def test_a_generative_model_writes_as_in_full_precision(tmp_path, monkeypatch, precision, gain):
    model = tiny_llama(tmp_path, gain)
    expected = written(model, Device("torch-cpu"))
    monkeypatch.setattr("tidemill.models.chat.gpu.precision_for", lambda _: precision)
    assert written(model, GPU) == expected


def test_a_question_is_answered_on_the_gpu(tmp_path, caplog):
    device, model = device_for_questions("auto"), tiny_llama(tmp_path)
    assert device.is_gpu
    assert written(model, device) == written(model, Device("torch-cpu"))
    assert "runs on the CPU" not in caplog.text


def test_a_gpu_passes_its_trial_and_a_missing_one_does_not():
    assert fault_of("cuda:0", gpus()[0].id) is None
    assert "cannot use cuda:1" in fault_of("cuda:1", "GPU-00000000")
