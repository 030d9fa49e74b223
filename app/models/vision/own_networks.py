"""Runs a user's torch model of pictures on the runtimes that the built-in steps use."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tidemill.models.cache import cache_folder
from tidemill.models.runtime.conversion import filled_once
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.networks import CompiledNetwork, Floats, Runner
from tidemill.models.runtime.openvino import openvino

_PIXELS_PER_TOKEN = 16**2


def picture_network(
    build: Callable[[], Any],
    device: Device,
    key: str,
    size: tuple[int, int],
    mean: Sequence[float],
    std: Sequence[float],
) -> Callable[[Sequence[Any]], Floats]:
    """`key` names what `build` gives. On a CPU it is called only the first time that a machine meets it."""

    def module() -> Any:
        from tidemill.models.vision.modules import FromBytes

        return FromBytes(build(), mean, std)

    network: Runner
    if device.uses_torch:
        from tidemill.models.runtime.torch_networks import TorchNetwork

        network = TorchNetwork(module(), device)
    else:
        network = CompiledNetwork(_converted(module, key, size), device)

    def run(pictures: Sequence[Any]) -> Floats:
        step = max(network.tokens_per_call * _PIXELS_PER_TOKEN // (size[0] * size[1]), 1)
        calls = ([_stacked(pictures[at : at + step], size)] for at in range(0, len(pictures), step))
        return np.concatenate(network.map(calls))

    return run


def _stacked(pictures: Sequence[Any], size: tuple[int, int]) -> Any:
    stack = np.stack([np.asarray(picture) for picture in pictures])
    if stack.dtype != np.uint8 or stack.shape[1:] != (size[1], size[0], 3):
        raise ValueError(f"the network takes RGB pictures of {size}, as they are read or as arrays of uint8")
    return stack


def _converted(module: Callable[[], Any], key: str, size: tuple[int, int]) -> Path:
    def convert(folder: Path) -> None:
        import torch

        from tidemill.models.runtime.torch_networks import exported

        ramp = np.asarray(Image.radial_gradient("L").resize(size).convert("RGB"))
        model = exported(module().eval(), torch.from_numpy(np.stack([ramp] * 2)))
        openvino().save_model(model, folder / "network.xml")

    target = cache_folder() / "models" / f"own-{key}"
    return (target if target.is_dir() else filled_once(target, "a step's model", convert)) / "network.xml"
