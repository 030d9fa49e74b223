"""A picture on its way to a model: fitted, or still a JPEG for a GPU to decode."""

import io
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from tidemill.media.images.plain_jpeg import plain_jpeg
from tidemill.media.images.reader import upright_turn
from tidemill.models.vision.resizing import Fitting, Pixels

# Cells to a side of the grid by which a GPU's decoding is checked.
GRID = 4
_SAMPLES_PER_CELL = 8
# A smaller picture has too few blocks for the check. A larger one is quicker to decode at reduced size.
_SHORTEST, _LONGEST = 200, 2048
_MOST_BYTES = 2 << 20

_T = Image.Transpose
# Any turn is a swap of the axes or none, and then these flips.
SWAPPED = (_T.TRANSPOSE, _T.TRANSVERSE, _T.ROTATE_90, _T.ROTATE_270)
MIRRORED = (_T.FLIP_LEFT_RIGHT, _T.ROTATE_180, _T.TRANSVERSE, _T.ROTATE_270)
UPENDED = (_T.FLIP_TOP_BOTTOM, _T.ROTATE_180, _T.TRANSVERSE, _T.ROTATE_90)


class Jpeg(msgspec.Struct, array_like=True):
    data: memoryview
    # Once it is upright.
    size: tuple[int, int]
    # Pillow's `Transpose`.
    turn: int | None


class Picture(msgspec.Struct, array_like=True):
    # Its fitted pixels, or its vector. With `jpeg`, the mean colour that each cell of those pixels must have.
    values: np.ndarray
    jpeg: Jpeg | None = None

    def fitted(self, fitting: Fitting) -> Pixels:
        """The CPU's way, which gives the very pixels that the file would have."""
        if self.jpeg is None:
            return self.values
        image = Image.open(io.BytesIO(self.jpeg.data), formats=["jpeg"])
        return fitting(_turned(image, self.jpeg.turn))


def coded_picture(path: Path, fitting: Fitting) -> Picture | None:
    """None if the file must take the CPU's way."""
    return coded(path.read_bytes(), fitting) if path.stat().st_size <= _MOST_BYTES else None


def coded(data: bytes, fitting: Fitting) -> Picture | None:
    plain = plain_jpeg(data)
    if plain is None:
        return None
    size = plain.width, plain.height
    if not _SHORTEST <= min(size) < 2 * fitting.shorter or max(size) > _LONGEST:
        return None
    try:
        # At an eighth of the size, Pillow meets all the damage that it would at full size.
        image = Image.open(io.BytesIO(data), formats=["jpeg"])
        image.draft(None, (1, 1))
        image.load()
    except (OSError, SyntaxError, ValueError):
        return None
    turn = upright_turn(image)
    small = _turned(image, turn)
    if turn in SWAPPED:
        size = size[::-1]
    left, top, right, bottom = fitting.box(size)
    # The last block is only partly used, and a turn may have brought it to the front.
    across, down = (
        -side % 8 if turn in flips else 0 for side, flips in zip(size, (MIRRORED, UPENDED), strict=True)
    )
    box = (left + across) / 8, (top + down) / 8, (right + across) / 8, (bottom + down) / 8
    samples = small.resize((GRID * _SAMPLES_PER_CELL,) * 2, Image.Resampling.BILINEAR, box)
    return Picture(np.asarray(samples.reduce(_SAMPLES_PER_CELL)), Jpeg(memoryview(plain.data), size, turn))


def _turned(image: Image.Image, turn: int | None) -> Image.Image:
    image = image if turn is None else image.transpose(_T(turn))
    return image if image.mode == "RGB" else image.convert("RGB")
