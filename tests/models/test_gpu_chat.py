"""A generative model's way on a GPU, with the processor in its place."""

import pytest
import torch

from fixtures.tiny_chat import tiny_llama, written
from tidemill.errors import InputError
from tidemill.models.chat import gpu
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.torch_device import _do_without_compiler

STAND_IN = Device("torch-cpu")


def test_a_model_that_overflows_half_precision_goes_on_in_full(tmp_path, monkeypatch):
    model = tiny_llama(tmp_path, gain=300)
    expected = written(model, STAND_IN)
    monkeypatch.setattr(gpu, "precision_for", lambda _: torch.float16)
    assert written(model, STAND_IN) == expected


def test_scores_that_are_no_numbers_in_any_precision_give_no_answer(tmp_path):
    with pytest.raises(InputError, match="overflow"):
        written(tiny_llama(tmp_path, gain=torch.nan), STAND_IN)


def test_a_question_takes_the_cpu_if_its_gpu_cannot_be_used(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("tidemill.models.chat.cpu.can_convert", lambda _: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    model = tiny_llama(tmp_path)
    assert written(model, Device("cuda:99", borrowed="GPU-a")) == written(model, Device())
    assert "runs on the CPU" in caplog.text


def test_no_kernel_is_left_that_torch_would_compile():
    native = pytest.importorskip("torch.backends.python_native")
    _do_without_compiler()
    assert not any(getattr(native, language).enabled for language in native.available_dsls)
