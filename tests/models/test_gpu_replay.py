"""What surrounds CUDA graphs and Whisper's static cache, with the processor in the GPU's place."""

import pytest
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

from tidemill.models import torch_replay
from tidemill.models.devices import Device
from tidemill.models.torch_device import torch_device
from tidemill.models.whisper_steps import Steps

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
