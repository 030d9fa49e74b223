"""Which devices a setting names, and whether torch can use them."""

import os
import re
import subprocess
import sys
from contextlib import suppress

from tidemill.errors import SetupError, UsageError
from tidemill.models.runtime.devices import Device
from tidemill.system import hardware

# Most of it is for importing torch from a slow disk.
_TRIAL_SECONDS = 300


def device_names(devices: str, gpu_count: int) -> list[str]:
    """`devices` is as `--device` takes it."""
    every_gpu = [f"cuda:{index}" for index in range(gpu_count)]
    names: list[str] = []
    for name in devices.split(","):
        if name == "auto":
            names += every_gpu or ["cpu"]
        elif name == "cuda" and every_gpu:
            names += every_gpu
        elif name in ("cpu", "torch-cpu", *every_gpu):
            names.append(name)
        elif re.fullmatch(r"cuda(:\d+)?", name):
            raise UsageError(
                f"There is no device {name}: nvidia-smi shows {gpu_count} usable GPUs. Use --device cpu."
            )
        elif name != "none":
            raise UsageError(f"There is no device {name!r}. Use auto, cpu, cuda, cuda:N or none.")
    return list(dict.fromkeys(names))


def device_for_questions(devices: str) -> Device:
    """The first that is named, beside any worker of its own. The CPU will always do."""
    gpus, name = hardware.gpus(), "cpu"
    with suppress(UsageError):
        name = next(iter(device_names(devices, len(gpus))), name)
    gpu = gpus[int(name.removeprefix("cuda:"))].id if name.startswith("cuda") else ""
    return Device(name, hardware.core_count(), borrowed=gpu)


def fault_of(name: str, gpu: str) -> str | None:
    """Why torch cannot use it. Found in another process, since one that has touched CUDA cannot fork."""
    command = [sys.executable, "-P", "-m", __name__, name]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": gpu}
    try:
        ended = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=_TRIAL_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"{name} has not answered in {_TRIAL_SECONDS} s. Check it with nvidia-smi."
    if not ended.returncode:
        return None
    return ended.stdout.strip() or f"torch crashed on {name}. Check it with nvidia-smi."


if __name__ == "__main__":
    from tidemill.models.runtime.torch_device import TorchDevice

    try:
        TorchDevice(Device(sys.argv[1]))
    except SetupError as error:
        print(error)
        sys.exit(1)
