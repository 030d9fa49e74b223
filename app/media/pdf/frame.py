"""From a PDF page's own space to the page as it is read: upright, and from the top left."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemill.media.layout.sheet import Box


class Frame(NamedTuple):
    # The page's left, bottom, right and top in its own space.
    bounds: tuple[float, float, float, float]
    # The clockwise quarter turns that make its text upright.
    quarters: int = 0

    @property
    def size(self) -> tuple[float, float]:
        left, bottom, right, top = self.bounds
        return (top - bottom, right - left) if self.quarters % 2 else (right - left, top - bottom)

    @property
    def box(self) -> Box:
        return Box(0, 0, *self.size)

    def points(self, x: Any, y: Any) -> tuple[Any, Any]:
        left, bottom, right, top = self.bounds
        if self.quarters % 2:
            return (y - bottom, x - left) if self.quarters == 1 else (top - y, right - x)
        return (right - x, y - bottom) if self.quarters else (x - left, top - y)

    def boxes(self, corners: NDArray[Any]) -> NDArray[Any]:
        """From rows of two opposite corners to rows of left, top, right and bottom."""
        xs, ys = self.points(corners[:, ::2], corners[:, 1::2])
        return np.column_stack([xs.min(axis=1), ys.min(axis=1), xs.max(axis=1), ys.max(axis=1)])

    def corners(self, box: Box) -> tuple[float, float, float, float]:
        """Back to left, bottom, right and top in the page's own space."""
        level = box.turned(-self.quarters, *self.size)
        left, _, _, top = self.bounds
        return left + level.left, top - level.bottom, left + level.right, top - level.top

    def box_of(self, corners: Any) -> Box:
        return Box(*self.boxes(np.array([corners], float))[0].tolist())
