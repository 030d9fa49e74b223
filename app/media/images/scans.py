"""A picture made ready for OCR: as few bytes as keep its print legible."""

import math
from typing import Any

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from tidemill.datatypes.media_info import WHOLE, Part
from tidemill.system.startup import is_own_process

# Bytes, though OpenCV's types do not say so.
Pixels = NDArray[Any]

# Processes and `Device.map` already fill the cores.
if is_own_process():
    cv2.setNumThreads(1)

_MOST_SCENE_PIXELS = 5e6
_MOST_COLOUR_PIXELS = 6e6
_MOST_GREY_PIXELS = 40e6


class Scan(msgspec.Struct):
    # Grey, or BGR.
    pixels: np.ndarray
    # The picture's natural size, which `pixels` may be smaller than.
    width: int
    height: int
    # Whether most of it is one plain ground, as paper and screens are and scenes are not.
    plain: bool
    # Where in its file it is from.
    part: Part = WHOLE


def scan_of(image: Image, part: Part = WHOLE) -> Scan:
    pixels: Pixels = np.asarray(image)
    area = image.width * image.height
    step = max(1, math.isqrt(area // 200_000))
    sample = pixels[::step, ::step]
    plain = _is_plain(cv2.cvtColor(sample, cv2.COLOR_RGB2GRAY))
    # A large page gives up its colour before its resolution.
    grey = _is_grey(sample) or (plain and area > _MOST_COLOUR_PIXELS)
    most = _MOST_GREY_PIXELS if plain else _MOST_SCENE_PIXELS
    if not grey:
        pixels = cv2.cvtColor(_within(pixels, most), cv2.COLOR_RGB2BGR)
    else:
        pixels = _within(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), most)
    return Scan(pixels, image.width, image.height, plain, part)


def in_colour(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)


def in_grey(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def resized(pixels: Pixels, width: int, height: int) -> Pixels:
    """Halving is OpenCV's one fast filter that does not alias, so it does most of the way down."""
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = _halved(pixels)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def _halved(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
    return cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def _within(pixels: Pixels, most: float) -> Pixels:
    height, width = pixels.shape[:2]
    scale = math.sqrt(most / (width * height))
    return pixels if scale >= 1 else resized(pixels, math.ceil(width * scale), math.ceil(height * scale))


def _is_grey(sample: Pixels) -> bool:
    red, green, blue = cv2.split(sample)
    tinted = cv2.max(cv2.absdiff(red, green), cv2.absdiff(green, blue)) > 60
    return bool(tinted.mean() < 0.0005)


def _is_plain(grey: Pixels) -> bool:
    # A scanner may put a page on a black surround as large as itself.
    is_ground = (np.abs(grey - np.median(grey)) <= 12) | (grey <= 2) | (grey >= 253)
    return bool(is_ground.mean() >= 0.6)
