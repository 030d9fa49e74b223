"""Decodes JPEGs on a GPU and fits them there as Pillow would. Each is checked against the CPU's preview."""

import io
import logging
import math
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from tidemill.models.runtime.torch_device import TorchDevice
from tidemill.models.vision.inputs import GRID, MIRRORED, SWAPPED, UPENDED, Jpeg, Picture, coded
from tidemill.models.vision.resizing import Fitting

log = logging.getLogger(__name__)

# In levels of 255: for any cell of a picture's grid, and for the mean pixel of the trial's pictures.
_CELL_TOLERANCE, _TRIAL_TOLERANCE = 6, 2
_TRIAL_COUNT = 128
_SIDE_STEP = 32


def _bicubic(x: Any) -> Any:
    return torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5) * (x < 2)


# Pillow's filters, of the distance from their centre.
_FILTERS: dict[int, Callable[[Any], Any]] = {
    Image.Resampling.BILINEAR: lambda x: (1 - x).clamp(min=0),
    Image.Resampling.BICUBIC: _bicubic,
    Image.Resampling.LANCZOS: lambda x: x.sinc() * (x / 3).sinc() * (x < 3),
}


class JpegFitter:
    def __init__(self, fitting: Fitting, device: TorchDevice) -> None:
        self._fitting, self._device = fitting, device

    def __call__(self, pictures: Sequence[Picture], rows: int) -> tuple[Any, Any]:
        """Fitted bytes with zeros up to `rows`, and whether each picture has passed its check."""
        jpegs = [picture.jpeg for picture in pictures if picture.jpeg]
        places = np.array([(*self._fitting.box(jpeg.size), *jpeg.size) for jpeg in jpegs], np.float32)
        with self._device.aside() as handed_over:
            handed_over.append(canvas := self._canvas(jpegs))
        left, top, right, bottom, width, height = self._device.send_array(places).T
        across = self._weights(left, right, width, self._fitting.width, canvas.shape[3])
        down = self._weights(top, bottom, height, self._fitting.height, canvas.shape[2])
        # Pillow scales across and then down, and rounds to bytes after each.
        narrow = (canvas.flatten(1, 2).to(across.dtype) @ across.mT).round_().clamp_(0, 255)
        planes = (down[:, None] @ narrow.unflatten(1, (3, -1))).round_().clamp_(0, 255)
        cells = torch.nn.functional.adaptive_avg_pool2d(planes.float(), GRID).permute(0, 2, 3, 1)
        expected = self._device.send_rows([picture.values for picture in pictures], len(pictures))
        fitted = canvas.new_zeros((rows, self._fitting.height, self._fitting.width, 3))
        fitted[: len(jpegs)] = planes.permute(0, 2, 3, 1)
        return fitted, (cells - expected).abs().amax((1, 2, 3)) <= _CELL_TOLERANCE

    def _canvas(self, jpegs: Sequence[Jpeg]) -> Any:
        """Each upright in its own corner, so that two products can scale them all."""
        from torchvision.io import ImageReadMode, decode_jpeg

        # nvJPEG writes from a stream of its own, into memory that this stream may not yet have done with.
        self._device.finish()
        # It warns of read-only buffers, and that torchvision will drop its decoders: see `trial`.
        with warnings.catch_warnings(action="ignore"):
            files = [torch.frombuffer(jpeg.data, dtype=torch.uint8) for jpeg in jpegs]
            images = decode_jpeg(files, ImageReadMode.RGB, self._device.place)
        sides = [max(jpeg.size[axis] for jpeg in jpegs) for axis in (1, 0)]
        canvas = images[0].new_zeros((len(jpegs), 3, *(side + -side % _SIDE_STEP for side in sides)))
        for corner, image, jpeg in zip(canvas, images, jpegs, strict=True):
            if jpeg.turn is not None:
                flips = [axis for axis, turns in ((1, UPENDED), (2, MIRRORED)) if jpeg.turn in turns]
                image = (image.mT if jpeg.turn in SWAPPED else image).flip(flips)
            corner[:, : jpeg.size[1], : jpeg.size[0]] = image
        return canvas

    def _weights(self, start: Any, end: Any, side: Any, count: int, room: int) -> Any:
        """[pictures, count, room]: the share of each of a picture's columns in each fitted one."""
        scale = ((end - start) / count)[:, None, None]
        centres = start[:, None, None] + scale * (torch.arange(count, device=start.device)[:, None] + 0.5)
        columns = torch.arange(room, device=start.device) + 0.5
        weights = _FILTERS[self._fitting.resample]((columns - centres).abs() / scale.clamp(min=1))
        weights *= columns < side[:, None, None]
        return (weights / weights.sum(2, keepdim=True)).to(self._device.dtype)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def trial(self) -> float:
        """How many cores it is worth, or 0 if it fails. Without a hardware decoder it is worth few."""
        pictures = self._samples()
        if not pictures or self._fitting.resample not in _FILTERS:
            return 0
        started = time.thread_time()
        expected = np.stack([picture.fitted(self._fitting) for picture in pictures])
        on_a_core, seconds = (time.thread_time() - started) / len(pictures), math.inf
        repeats = _TRIAL_COUNT // len(pictures) if self._device.is_gpu else 1
        try:
            for _ in range(4):
                started = time.perf_counter()
                fitted, passed = self(pictures * repeats, len(pictures) * repeats)
                found, passed = self._device.fetch([fitted[: len(pictures)], passed])
                seconds = min(seconds, (time.perf_counter() - started) / len(passed))
        except (RuntimeError, ImportError) as error:
            log.warning("JPEGs are decoded on the CPU, since the GPU's decoder failed: %s", error)
            return 0
        if not passed.all() or np.abs(found - expected.astype(float)).mean() > _TRIAL_TOLERANCE:
            log.warning("JPEGs are decoded on the CPU, since the GPU's decoder gives other pixels.")
            return 0
        # The processor stands in for a GPU that is worth any pool.
        return round(on_a_core / seconds, 1) if self._device.is_gpu else 1e6

    def _samples(self) -> list[Picture]:
        """One for each sampling of colour, and a grey one."""
        size = 500, 375
        ramps = [Image.linear_gradient("L").resize(size), Image.radial_gradient("L").resize(size)]
        grain = np.random.default_rng(0).integers(0, 48, (*size[::-1], 1), np.uint8)
        image = Image.fromarray(
            np.asarray(Image.merge("RGB", [*ramps, ramps[0].rotate(180)])) // 4 * 3 + grain
        )
        found = []
        for mode, subsampling in (("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 0)):
            image.convert(mode).save(file := io.BytesIO(), "jpeg", quality=80, subsampling=subsampling)
            found.append(coded(file.getvalue(), self._fitting))
        return [picture for picture in found if picture]
