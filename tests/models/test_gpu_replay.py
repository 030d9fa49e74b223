"""What surrounds CUDA graphs and Whisper's static cache, with the processor in the GPU's place."""

import weakref

import pytest
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

from tidemill.errors import SetupError
from tidemill.models.chat import gpu as chat_gpu
from tidemill.models.runtime import torch_replay
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.torch_device import torch_device
from tidemill.models.whisper.gpu_decoder import Steps
from tidemill.steps import blame

DEVICE = torch_device(Device("torch-cpu"))


def doubled(values):
    return [2 * values]


def stale(function, inputs):
    return function(*inputs), lambda: None


def refused(function, inputs):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("capture", [None, stale, refused])
def test_results_are_right_whatever_becomes_of_the_graph(capture, monkeypatch, caplog):
    if capture:
        monkeypatch.setattr(torch_replay, "_imitate_capture", capture)
    replayer = torch_replay.Replayer(DEVICE)
    inputs = [torch.full((size,), float(value)) for value in range(5) for size in (1, 2)]
    outputs = [replayer(doubled, one)[0] for one in inputs]
    assert [one.tolist() for one in outputs] == [(2 * one).tolist() for one in inputs]
    assert caplog.text.count("without CUDA graphs") == bool(capture)


def test_graphs_are_freed_once_a_capture_has_failed(monkeypatch):
    held = []

    def capture_once(function, inputs):
        held.append(weakref.ref(inputs[0]))
        return (refused if len(held) > 1 else stale)(function, inputs)

    monkeypatch.setattr(torch_replay, "_imitate_capture", capture_once)
    replayer = torch_replay.Replayer(DEVICE)
    for size in (1, 2):
        replayer(doubled, torch.ones(size))
    assert held[0]() is None


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that can use no GPU")
@pytest.mark.parametrize("load", [torch_device, lambda device: chat_gpu.TorchChat(None, device, None)])
def test_a_gpu_that_torch_cannot_use_is_named_before_a_model_loads(load):
    with pytest.raises(SetupError, match=r"cannot use cuda:1: .*TIDEMILL_DEVICE=cpu"):
        load(Device("cuda:1"))


@pytest.mark.parametrize(
    ("message", "is_lost"),
    [
        ("CUDA error: an illegal memory access was encountered", True),
        ("CUDA error: out of memory", False),
        ("mat1 is on cpu (when checking argument in method wrapper_CUDA_addmm)", False),
    ],
)
def test_only_a_fault_of_the_gpu_ends_its_worker(message, is_lost, monkeypatch):
    exits = []
    monkeypatch.setattr(blame.os, "_exit", exits.append)
    blame.exit_if_gpu_is_lost(RuntimeError(message), Device("cuda:0"))
    assert bool(exits) == is_lost


def test_steps_give_the_logits_of_transformers_also_after_rows_are_dropped():
    torch.manual_seed(0)
    config = WhisperConfig(
        d_model=48, encoder_layers=1, decoder_layers=2, encoder_ffn_dim=32, decoder_ffn_dim=32, init_std=0.3
    )
    model = WhisperForConditionalGeneration(config).eval().requires_grad_(False)
    states, tokens = torch.randn(4, 1500, 48), torch.randint(50_000, (4, 8))
    expected = model(encoder_outputs=(states,), decoder_input_ids=tokens).logits
    steps, rows = Steps(model, DEVICE), torch.arange(4)
    steps.begin(states)
    for place in range(8):
        if place == 4:
            steps.keep(rows := torch.tensor([3, 0]))
        torch.testing.assert_close(
            steps.logits(tokens[rows, place], place), expected[rows, place], atol=1e-3, rtol=0
        )
