"""A picture's fingerprint: small enough to keep, and fine enough to rule out most lookalikes unopened."""

import math
import zlib
from contextlib import suppress

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from tidemill.datatypes import codec
from tidemill.reuse.proof import LOSSY_FORMATS, could_shrink_to

Cells = NDArray[np.uint8]

COARSE_SIDE = 32
_SIDE = 128


class Sketch(msgspec.Struct, array_like=True):
    width: int
    height: int
    lossy: bool
    # The brightness of each cell of a square grid, compressed.
    packed: bytes

    @classmethod
    def of(cls, pixels: Cells, width: int, height: int, format: str) -> "Sketch":
        """`pixels` are grey or BGR, and may be fewer than the picture's own."""
        grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        if min(grey.shape) < 2 * _SIDE:
            # OpenCV averages areas only if neither side grows.
            grey = cv2.resize(grey, (max(grey.shape[1], 2 * _SIDE), max(grey.shape[0], 2 * _SIDE)))
        # With soft borders, it hardly matters on which side of one a filter has put a line.
        cells = cv2.pyrDown(cv2.resize(grey, (2 * _SIDE, 2 * _SIDE), interpolation=cv2.INTER_AREA))
        return cls(width, height, format in LOSSY_FORMATS, zlib.compress(cells.tobytes(), 1))

    @classmethod
    def stored_as(cls, data: bytes) -> "Sketch | None":
        """None if it is damaged."""
        with suppress(msgspec.DecodeError, zlib.error, ValueError):
            sketch = codec.decode(data, cls)
            sketch.cells()
            return sketch
        return None

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def rank(self) -> tuple[int, bool]:
        """Lower for the better of two copies."""
        return -self.width * self.height, self.lossy

    def cells(self) -> Cells:
        return np.frombuffer(zlib.decompress(self.packed), np.uint8).reshape(_SIDE, _SIDE)

    def coarse(self) -> bytes:
        return cv2.resize(self.cells(), (COARSE_SIDE, COARSE_SIDE), interpolation=cv2.INTER_AREA).tobytes()

    def noise(self, side: int = _SIDE, *, scaled: bool = True) -> float:
        """How far copying may have moved a cell's brightness, in a grid with that many to a side."""
        cell = math.sqrt(self.width * self.height) / side
        return 6 + 56 / cell if scaled else 3.5 + 22 / cell

    def distance_from(self, original: "Sketch") -> float | None:
        """None if this cannot be a copy of `original`. Anything else is only a reason to try the proof."""
        if not could_shrink_to(original.size, self.size):
            return None
        scaled = original.size != self.size
        difference = cv2.absdiff(self.cells(), original.cells())
        if difference.max() > (self.noise(scaled=scaled) if scaled or self.lossy else 0):
            return None
        # The worst cell, with ties broken by the others.
        return float(np.mean(difference.astype(np.float32) ** 4) ** 0.25)
