"""Where two pictures that are alike differ, for a person to judge. Nothing is decided by it."""

from collections.abc import Iterator

import cv2
import numpy as np
from PIL.Image import Image

from tidemill.reuse.similar_pictures import Features

# Left, top, right and bottom, as shares of the picture's width and height.
Area = tuple[float, float, float, float]

_LONGEST_SIDE = 1600
_ALIGNING_FEATURES = 1500
# In levels of 255, beyond what the pixels next to it could explain.
_LEAST_CHANGE = 24
_MOST_AREAS = 200


def picture_differences(one: Image, other: Image) -> tuple[list[Area], list[Area]] | None:
    """The same places on each of the two. None if they cannot be laid on each other."""
    # At the size of the smaller, so that a sharper picture is not a different one.
    side = min(_LONGEST_SIDE, max(one.size), max(other.size))
    here, there = _fitted(one, side), _fitted(other, side)
    tried = [(_changed(here, there, mapping), mapping) for mapping in _mappings(here, there)]
    if not tried:
        return None
    changed, mapping = min(tried, key=lambda attempt: int(attempt[0].sum()))
    reach = max(side // 80, 3)
    _, _, found, _ = cv2.connectedComponentsWithStats(cv2.dilate(changed, np.ones((reach, reach), np.uint8)))
    largest = sorted(found[1:].tolist(), key=lambda stats: -stats[cv2.CC_STAT_AREA])[:_MOST_AREAS]
    corners = [
        np.array([[(x, y), (x + w, y), (x, y + h), (x + w, y + h)]], float) for x, y, w, h, _ in largest
    ]
    back = np.linalg.pinv(mapping)
    return (
        [_area(cv2.perspectiveTransform(box, back), here) for box in corners],
        [_area(box, there) for box in corners],
    )


def _fitted(image: Image, side: int) -> np.ndarray:
    width, height = (max(round(length * side / max(image.size)), 1) for length in image.size)
    return np.asarray(cv2.resize(np.asarray(image), (width, height), interpolation=cv2.INTER_AREA))


def _mappings(here: np.ndarray, there: np.ndarray) -> Iterator[np.ndarray]:
    if np.abs(np.subtract(here.shape, there.shape)).max() <= 2:
        yield np.eye(3)
    one, other = (
        Features.of(np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)), pixels.size, _ALIGNING_FEATURES)
        for pixels in (here, there)
    )
    if (mapping := one.onto(other)) is not None:
        yield mapping


def _changed(here: np.ndarray, there: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """On the grid of `there`. What only one of them shows, as after a crop, is left out."""
    moved = cv2.warpPerspective(
        here, mapping, there.shape[1::-1], there.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
    one, other = (cv2.GaussianBlur(pixels, (0, 0), 0.9) for pixels in (moved, there))
    # Another scanner gives the whole sheet another shade.
    shade = np.median(other[::4, ::4].astype(np.int16) - one[::4, ::4], axis=(0, 1))
    one = (one + shade).clip(0, 255).astype(np.uint8)
    near = np.ones((3, 3), np.uint8)
    beyond = [
        difference
        for a, b in ((one, other), (other, one))
        for difference in (cv2.subtract(a, cv2.dilate(b, near)), cv2.subtract(cv2.erode(b, near), a))
    ]
    return np.asarray(np.max(beyond, axis=(0, 3)) > _LEAST_CHANGE, np.uint8)


def _area(corners: np.ndarray, pixels: np.ndarray) -> Area:
    shares = (corners[0] / pixels.shape[1::-1]).clip(0, 1).round(4)
    (left, top), (right, bottom) = shares.min(axis=0).tolist(), shares.max(axis=0).tolist()
    return left, top, right, bottom
