"""Tells a tick box, and whether it is ticked, from its pixels."""

import cv2
import numpy as np

from tidemill.media.images.scans import Pixels

TICKED, UNTICKED = "☒", "☐"

# Boxes are judged at this size, in pixels.
_SIDE = 48
_LEAST_PIXELS, _LEAST_CONTRAST = 7, 40
# Shares of the inside that is inked. Less is a speck, and more a bullet.
_LEAST_TICK, _MOST_TICK = 0.035, 0.93


def tick_of(grey: Pixels) -> str | None:
    """`TICKED` or `UNTICKED`, or None if it shows no box.

    The box must be level, and span half of the shorter side at least. A tick may run over its edges.
    """
    if min(grey.shape) < _LEAST_PIXELS or np.ptp(grey) < _LEAST_CONTRAST:
        return None
    scale = _SIDE / min(grey.shape)
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=how)
    light = _inside(_darker(255 - grey)) if np.median(_edge(grey)) < 100 else None
    inside = _inside(_darker(grey)) if light is None else light
    if inside is None or inside.mean() > _MOST_TICK:
        return None
    return TICKED if inside.mean() > _LEAST_TICK else UNTICKED


def _edge(grey: Pixels) -> Pixels:
    return np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])


def _darker(grey: Pixels) -> Pixels:
    """Ink as 1. The threshold lies near the ground, since a box may be far paler than its tick."""
    ground = float(np.quantile(grey, 0.9))
    return (grey < ground - max(25, 0.18 * (ground - float(grey.min())))).view(np.uint8)


def _inside(ink: Pixels) -> Pixels | None:
    """What four straight walls enclose, if they make a square."""
    level, upright = _long_strokes(ink), _long_strokes(ink.T).T
    _, top, length, height = cv2.boundingRect(level)
    left, _, width, reach = cv2.boundingRect(np.ascontiguousarray(upright))
    if min(width, height) < max(0.4 * _SIDE, 0.75 * max(width, height)):
        return None
    box = ink[top : top + height, left : left + width]
    # Corners may be rounded a little, but not as those of an O or a D are.
    depths = [np.rot90(box, turn).argmax(axis=0) for turn in range(4)]
    depths = [depth[len(depth) // 8 : -len(depth) // 8] for depth in depths]
    if any(np.ptp(depth) > 2 or depth.max() > 0.1 * width for depth in depths):
        return None
    # The thinnest part of each wall, since a tick may touch it.
    walls = [np.quantile(_thickness(np.rot90(box, turn)), 0.3) for turn in range(4)]
    if max(walls) > 0.2 * width:
        return None
    inset = round(max(walls) + 0.08 * width)
    inside = box[inset:-inset, inset:-inset]
    # The stem of a d or a P runs on past the corner.
    has_stem = max(length - width, reach - height) > 0.15 * width
    return None if has_stem and inside.mean() < 3 * _LEAST_TICK else inside


def _long_strokes(ink: Pixels) -> Pixels:
    """The level ones."""
    return cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones((1, round(0.36 * _SIDE)), np.uint8), borderValue=0)


def _thickness(box: Pixels) -> Pixels:
    """Of the first stroke down each column."""
    begun = np.maximum.accumulate(box, axis=0)
    thickness: Pixels = (box & ~np.maximum.accumulate(begun & ~box, axis=0)).sum(axis=0)
    return thickness
