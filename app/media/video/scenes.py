"""Finds where a video's picture changes."""

import math
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from tidemill.datatypes.media_info import MediaInfo
from tidemill.media.audio import source as sound_source
from tidemill.media.video import frames as video

MOST_SCENES_A_MINUTE = 12

# A new scene: this share of the pixels differs by this much from the last one's. A new slide passes it.
_CHANGED_SHARE = 0.02
_CHANGED_LEVEL = 28
# A picture that lasts less is motion or a transition, which gets a frame only now and then.
_STEADY_SECONDS = 0.9
_MOTION_SECONDS = 10


def find_scenes(
    path: Path, shape: MediaInfo, start: float, end: float | None
) -> tuple[list[float], str | None]:
    """The time of each scene's first frame, and what could not be read."""
    stated = shape.seconds or 0
    changes: list[float] = []
    damaged: list[float] = []
    scene = None
    for time, pixels in video.previews(path, start, end or math.inf):
        if pixels is None:
            damaged.append(time)
        elif scene is None or (np.abs(scene - pixels).max(2) > _CHANGED_LEVEL).mean() > _CHANGED_SHARE:
            scene = pixels.astype(np.int16)
            changes.append(time)
    reached = video.data_end(path, start, end or stated)
    unread = sound_source.truncation(path, reached, stated, end)
    if not changes and not start:
        raise sound_source.unreadable()
    if damaged and not unread:
        unread = f"The picture is damaged {sound_source.place(damaged)}. {sound_source.REPLACE}"
    lasting = [(time, following - time) for time, following in pairwise([*changes, reached])]
    minutes = groupby(lasting, lambda change: change[0] // 60)
    return [time for _, minute in minutes for time in _chosen(list(minute))], unread


def _chosen(changes: list[tuple[float, float]]) -> list[float]:
    """The pictures that stay longest. If a minute has too many, each even share of it keeps its best."""
    kept: list[float] = []
    for time, lasts in sorted(changes, key=lambda change: -round(change[1], 1)):
        if lasts >= _STEADY_SECONDS or all(abs(time - other) >= _MOTION_SECONDS for other in kept):
            kept.append(time)
    if len(kept) > MOST_SCENES_A_MINUTE:
        kept = list({time * MOST_SCENES_A_MINUTE // 60: time for time in reversed(kept)}.values())
    return sorted(kept)
