import os

import pytest

from tidemill.errors import SetupError, UsageError
from tidemill.system import hardware
from tidemill.workers import layout
from tidemill.workers.layout import lay_out, workers_here

TWO_GPUS = "GPU 0: H100 (UUID: GPU-a)\nGPU 1: H100 (UUID: GPU-b)"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen cores, and an nvidia-smi that prints `listing`. torch can use all but the `broken` GPUs."""

    def set_up(listing, broken=()):
        (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(hardware, "allowed_cores", lambda: list(range(16)))
        monkeypatch.setattr(hardware, "core_count", lambda: 16)
        monkeypatch.setattr(os, "cpu_count", lambda: 16)
        monkeypatch.setattr(layout, "fault_of", lambda name, gpu: gpu in broken and f"{name} is too old.")

    return set_up


def test_each_gpu_has_a_core_of_its_own_and_the_pool_has_the_rest(machine):
    machine(TWO_GPUS)
    pool, first, second = workers_here("auto", None)
    assert (first.gpu, first.cores, second.gpu, second.cores) == ("GPU-a", (0,), "GPU-b", (1,))
    assert (pool.processes, pool.threads, pool.cores) == (14, 1, tuple(range(2, 16)))


@pytest.mark.parametrize("by_variable", [False, True])
def test_commands_for_different_gpus_share_no_core(machine, monkeypatch, by_variable):
    machine(TWO_GPUS)
    for number in (0, 1):
        if by_variable:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", str(number))
        pool, gpu = workers_here("auto" if by_variable else f"cuda:{number}", None)
        assert (*gpu.cores, *pool.cores) == tuple(range(8 * number, 8 * number + 8))
        assert pool.processes == 7


@pytest.mark.parametrize(("devices", "left"), [("auto", "cuda:1"), ("cuda:0,cpu", "cpu")])
def test_an_unusable_gpu_is_left_out(machine, caplog, devices, left):
    machine(TWO_GPUS, broken={"GPU-a"})
    assert [spec.device for spec in workers_here(devices, None, on_demand=True)[1:]] == [left]
    assert "cuda:0 is too old" in caplog.text


def test_a_worker_with_no_usable_device_says_why(machine):
    machine(TWO_GPUS, broken={"GPU-a", "GPU-b"})
    with pytest.raises(SetupError, match="too old"):
        workers_here("auto", None)


def test_a_gpu_that_is_cut_into_slices_is_used_by_the_slice(machine):
    slices = "  MIG 1g.10gb Device 0: (UUID: MIG-x)\n  MIG 1g.10gb Device 1: (UUID: MIG-y)"
    machine(f"{TWO_GPUS}\n{slices}")
    assert [spec.gpu for spec in workers_here("auto", None)[1:]] == ["GPU-a", "MIG-x", "MIG-y"]


def test_under_a_quota_the_pool_is_sized_to_it_and_nothing_is_pinned():
    pool, inference = lay_out(["cpu"], ["ocr"], [], range(64), 4)
    assert (pool.processes, inference.threads, inference.device) == (4, 4, "cpu")
    assert pool.cores == inference.cores == ()
    assert inference.queue == "tidemill.infer.ocr"


@pytest.mark.parametrize("device", ["cuda", "cuda:0", "tpu"])
def test_a_device_that_is_not_there_is_refused(machine, device):
    machine("")
    with pytest.raises(UsageError, match="no device"):
        workers_here(device, None)


def test_a_containers_limits_count(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(hardware, "allowed_cores", lambda: list(range(64)))
    (tmp_path / "cpu.max").write_text("250000 100000\n")
    (tmp_path / "memory.max").write_text("1048576\n")
    assert (hardware.core_count(), hardware.memory_bytes()) == (3, 1048576)
