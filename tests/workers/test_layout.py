import pytest

from tidemill.errors import UsageError
from tidemill.system import hardware
from tidemill.workers.layout import lay_out


def test_each_gpu_has_a_core_of_its_own_and_the_pool_has_the_rest():
    pool, first, second = lay_out("auto", None, ["GPU-a", "GPU-b"], range(4, 20), 16)
    assert (first.gpu, first.cores, second.gpu, second.cores) == ("GPU-a", (4,), "GPU-b", (5,))
    assert (pool.processes, pool.threads, pool.cores) == (14, 1, tuple(range(6, 20)))


def test_under_a_quota_the_pool_is_sized_to_it_and_nothing_is_pinned():
    pool, inference = lay_out("auto", ["ocr"], [], range(64), 4)
    assert (pool.processes, inference.threads, inference.device) == (4, 4, "cpu")
    assert pool.cores == inference.cores == ()
    assert inference.queue == "tidemill.infer.ocr"


@pytest.mark.parametrize("device", ["cuda", "cuda:0", "tpu"])
def test_a_device_that_is_not_there_is_refused(device):
    with pytest.raises(UsageError, match="no device"):
        lay_out(device, None, [], range(2), 2)


def test_a_containers_limits_count(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(hardware, "allowed_cores", lambda: list(range(64)))
    (tmp_path / "cpu.max").write_text("250000 100000\n")
    (tmp_path / "memory.max").write_text("1048576\n")
    assert (hardware.core_count(), hardware.memory_bytes()) == (3, 1048576)
