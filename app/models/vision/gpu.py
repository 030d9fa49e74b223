"""Runs an image model on a GPU, which also decodes the pictures that come as JPEGs."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.networks import Floats
from tidemill.models.runtime.torch_device import rounded_rows, torch_device
from tidemill.models.runtime.torch_networks import TorchNetwork
from tidemill.models.vision.inputs import Picture
from tidemill.models.vision.jpegs import JpegFitter
from tidemill.models.vision.resizing import Fitting

log = logging.getLogger(__name__)

# A call holds a whole number of JPEGs with sides up to this, a quarter as many up to twice this, and so on.
_SIDE = 640
# Once this many have taken the CPU's way here, and they are over a tenth, the pool is better at it.
_MANY_REFUSED = 256


class TorchImageNetwork:
    def __init__(self, module: Any, fitting: Fitting, device: Device) -> None:
        self._fitting, self._device = fitting, torch_device(device)
        self._network = TorchNetwork(module, device)
        self._fitter = JpegFitter(fitting, self._device)
        self._device.abilities.jpeg_cores = self._fitter.trial()
        self._decodes = bool(self._device.abilities.jpeg_cores)
        self._tried = self._refused = 0

    def __call__(self, pictures: Sequence[Picture]) -> Floats:
        found = self._decoded(pictures) if self._decodes else {}
        rest = list(self._calls([at for at in range(len(pictures)) if at not in found]))
        sent = (
            [
                self._device.send_rows(
                    [pictures[at].fitted(self._fitting) for at in call], rounded_rows(len(call))
                )
            ]
            for call in rest
        )
        for call, outputs in zip(rest, self._network.map_sent(sent), strict=True):
            found.update(zip(call, outputs, strict=False))
        return np.stack([found[at] for at in range(len(pictures))])

    def _calls(self, places: list[int], share: int = 1) -> Iterator[list[int]]:
        most = max(self._network.tokens_per_call // self._fitting.patches // share, 1)
        step = 1 << (most.bit_length() - 1)
        return (places[at : at + step] for at in range(0, len(places), step))

    def _decoded(self, pictures: Sequence[Picture]) -> dict[int, Floats]:
        """The outputs for the JPEGs that the device has decoded rightly."""
        by_size = defaultdict(list)
        for at, picture in enumerate(pictures):
            if picture.jpeg:
                by_size[-(-max(picture.jpeg.size) // _SIDE)].append(at)
        checks: list[tuple[list[int], Any]] = []

        def sent() -> Iterator[list[Any]]:
            waiting = [call for size, places in by_size.items() for call in self._calls(places, size**2)]
            while waiting:
                call = waiting.pop()
                try:
                    fitted, passed = self._fitter([pictures[at] for at in call], rounded_rows(len(call)))
                except torch.OutOfMemoryError:
                    raise
                except RuntimeError:
                    # One file that the decoder refuses fails its whole call.
                    waiting += [call[::2], call[1::2]] if len(call) > 1 else []
                else:
                    checks.append((call, passed))
                    yield [fitted]

        outputs = self._network.map_sent(sent())
        verdicts = self._device.fetch([passed for _, passed in checks])
        found = {
            at: row
            for (call, _), passed, rows in zip(checks, verdicts, outputs, strict=True)
            for at, is_right, row in zip(call, passed, rows, strict=False)
            if is_right
        }
        self._count(sum(map(len, by_size.values())), len(found))
        return found

    def _count(self, tried: int, passed: int) -> None:
        self._tried += tried
        self._refused += tried - passed
        if self._refused > max(_MANY_REFUSED, self._tried / 10):
            log.warning("JPEGs are decoded on the CPU from now on, since the GPU's decoder fails too many.")
            self._decodes, self._device.abilities.jpeg_cores = False, 0
