"""Brings a picture to the size that a model reads, as the model's own processor would."""

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]


class Fitting(msgspec.Struct, frozen=True):
    width: int
    height: int
    # One of Pillow's filters.
    resample: int
    # The picture is scaled to this width and height, or to this shorter side, and its centre is kept.
    scaled: tuple[int, int] | int
    # Where the centre falls between two pixels, timm rounds and transformers rounds down.
    rounds_centre: bool = False

    @property
    def shorter(self) -> int:
        """The shortest side that a picture may be decoded at. Any less, and fine print looks different."""
        return 3 * (self.scaled if isinstance(self.scaled, int) else max(self.scaled))

    @property
    def patches(self) -> int:
        """A measure of a model's work that compares with a text's tokens."""
        return max(self.width * self.height // 16**2, 1)

    def __call__(self, image: Image.Image) -> Pixels:
        # Scaling only what is kept spares the work, and the memory that a long thin picture would take.
        return np.asarray(image.resize((self.width, self.height), self.resample, self.box(image.size)))

    def box(self, size: tuple[int, int]) -> tuple[float, float, float, float]:
        """What is kept of a picture of this size."""
        if isinstance(self.scaled, int):
            width, height = (side * self.scaled // min(size) for side in size)
        else:
            width, height = self.scaled
        whole = round if self.rounds_centre else int
        left, top = whole((width - self.width) / 2), whole((height - self.height) / 2)
        across, down = size[0] / width, size[1] / height
        right, bottom = (left + self.width) * across, (top + self.height) * down
        return left * across, top * down, min(right, size[0]), min(bottom, size[1])
