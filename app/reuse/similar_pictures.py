"""Whether two pictures show one thing: a rescan, a crop, or a copy that cannot be proven."""

import math

import cv2
import msgspec
import numpy as np
from PIL.Image import Image

from tidemill.reuse.pairs import Tokens
from tidemill.reuse.sketch import Cells

_FEATURE_PIXELS, _FEATURES = 200_000, 250
_COMPARED_PIXELS, _ALIGNING_FEATURES = 700_000, 1500
_FEWEST_MATCHES = 10
_LEAST_OVERLAP = 0.3
_TILE, _SLACK = 24, 3
# Of the tiles that show anything. Receipts of one shop differ in more: in the date, the time and the sums.
_MOST_DIFFERING = 0.012


class Features(msgspec.Struct, array_like=True):
    """ORB's corners: where each is, and 32 bytes for how it looks."""

    places: np.ndarray
    looks: np.ndarray

    @classmethod
    def of(cls, grey: Cells, pixels: int = _FEATURE_PIXELS, count: int = _FEATURES) -> "Features":
        grey = _with_area(grey, pixels)
        finder = cv2.ORB.create(count, fastThreshold=10)
        corners, looks = finder.detectAndCompute(grey, None) if min(grey.shape) > 62 else ((), None)
        places = np.array([corner.pt for corner in corners], np.float32).reshape(-1, 2)
        return cls(places, np.zeros((0, 32), np.uint8) if looks is None else looks)

    def tokens(self) -> Tokens:
        """Pieces of each corner's looks, short enough that some come through a rescan unchanged."""
        pieces = self.looks.view("<u4")[:, :5]
        return np.asarray(pieces >> 8 << 3 | np.arange(5), np.uint32).ravel()

    def onto(self, other: "Features") -> np.ndarray | None:
        """The homography from these places to the other's, if enough corners agree on one."""
        if min(len(self.looks), len(other.looks)) < _FEWEST_MATCHES:
            return None
        nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(self.looks, other.looks, k=2)
        matches = [best for best, second in nearest if best.distance < 0.8 * second.distance]
        if len(matches) < _FEWEST_MATCHES:
            return None
        here = self.places[[match.queryIdx for match in matches]]
        there = other.places[[match.trainIdx for match in matches]]
        mapping, agree = cv2.findHomography(here, there, cv2.USAC_MAGSAC, 3)
        return mapping if mapping is not None and agree.sum() >= _FEWEST_MATCHES else None


def grey_of(image: Image) -> Cells:
    return np.asarray(image.convert("L"))


def look_alike(one: Cells, other: Cells, *, strictly: bool = False) -> bool:
    """Laid on each other, nearly all places must show the same in both; `strictly`, all but one."""
    pixels = min(_COMPARED_PIXELS, one.size, other.size)
    one, other = _with_area(one, pixels), _with_area(other, pixels)
    here, there = (Features.of(grey, pixels, _ALIGNING_FEATURES) for grey in (one, other))
    if (mapping := here.onto(there)) is None:
        return False
    size = other.shape[::-1]
    covered = cv2.warpPerspective(np.ones_like(one), mapping, size, flags=cv2.INTER_NEAREST)
    covering = cv2.warpPerspective(np.ones_like(other), mapping, one.shape[::-1], flags=cv2.WARP_INVERSE_MAP)
    if min(covered.mean(), covering.mean()) < _LEAST_OVERLAP:
        return False
    moved = cv2.warpPerspective(one, mapping, size, borderMode=cv2.BORDER_REPLICATE)
    fits = _tile_fits(_detail(moved), _detail(other), covered)
    allowed = 1 if strictly else 1 + _MOST_DIFFERING * len(fits)
    return len(fits) >= _FEWEST_MATCHES and sum(fit < 0.7 for fit in fits) <= allowed


def _tile_fits(one: np.ndarray, other: np.ndarray, covered: np.ndarray) -> list[float]:
    """For each tile with something in it, the best correlation within a few pixels, since paper bends."""
    fits, margin = [], 2 * _SLACK
    for top in range(margin, one.shape[0] - _TILE - margin, _TILE):
        for left in range(margin, one.shape[1] - _TILE - margin, _TILE):
            tile = np.s_[top : top + _TILE, left : left + _TILE]
            around = np.s_[top - _SLACK : top + _TILE + _SLACK, left - _SLACK : left + _TILE + _SLACK]
            if max(cv2.norm(one[tile]), cv2.norm(other[tile])) > 0.7 * _TILE and covered[around].all():
                fits.append(float(cv2.matchTemplate(one[around], other[tile], cv2.TM_CCORR_NORMED).max()))
    return fits


def _detail(grey: np.ndarray) -> np.ndarray:
    """Strokes and edges at unit strength, without grain or lighting."""
    levels = grey.astype(np.float32)
    detail: np.ndarray = cv2.GaussianBlur(levels, (0, 0), 1.2) - cv2.GaussianBlur(levels, (0, 0), 3.5)
    return np.asarray(detail / max(float(detail.std()), 2))


def _with_area(grey: Cells, pixels: int) -> Cells:
    if grey.size <= 1.05 * pixels:
        return grey
    width, height = (max(1, round(side * math.sqrt(pixels / grey.size))) for side in grey.shape[::-1])
    return np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
