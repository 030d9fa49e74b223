"""Reads a stretch of any recording as samples, and says what of it is missing."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tidemill.datatypes.media_info import MediaInfo
from tidemill.media.audio import source as sound_source
from tidemill.media.audio.channels import downmixed
from tidemill.media.audio.source import RATE, REPLACE, SLACK_SECONDS, Block, Damage, End, Samples

# How far past its stated end a file is read.
_OVERRUN_SECONDS = 60


class Sound(NamedTuple):
    # One or two rows, at `RATE`. What could not be read is silent, and the rows end where the sound does.
    channels: Samples
    unread: str | None


def read_sound(
    path: Path, shape: MediaInfo, start: float = 0, end: float | None = None, track: int = 0
) -> Sound:
    """The sound from `start` to `end`, or to the file's end. Memory follows that length alone."""
    from tidemill.media.audio import ffmpeg

    stated = shape.seconds or 0
    stop = stated + _OVERRUN_SECONDS if end is None else end
    channels = np.zeros((2, round((stop - start) * RATE)), np.float32)
    filled, stereo, damaged = 0, False, []
    unread = None
    heard: float | None = None
    with closing(ffmpeg.decode(path, shape.format, start, track)) as events:
        for event in events:
            if isinstance(event, End):
                unread = sound_source.truncation(path, event.seconds, stated, end)
            elif isinstance(event, Damage):
                if start <= event.seconds < stop:
                    damaged.append(event.seconds)
            else:
                # Sound may begin after the picture or another track; any other gap is sound that was lost.
                opens_file = shape.kind == "audio" and not track
                expected = (start if opens_file else event.seconds) if heard is None else heard
                if event.seconds > max(expected, start) + SLACK_SECONDS:
                    damaged += [max(expected, start), min(event.seconds, stop)]
                heard = event.seconds + len(event.samples) / RATE
                filled = max(filled, _place(event, channels, start))
                stereo |= event.samples.shape[1] == 2
                if heard >= stop:
                    if end is None:
                        unread = "This file holds more sound than its header states. Convert it to FLAC."
                    break
    if damaged and end is None and min(damaged) >= start + filled / RATE - SLACK_SECONDS:
        unread = unread or sound_source.broken_off(start + filled / RATE)
    elif damaged:
        unread = f"Sound is damaged or missing {sound_source.place(damaged)}. {unread or REPLACE}"
    return Sound(_in_range(channels[: 1 + stereo, :filled]), unread)


def _in_range(samples: Samples) -> Samples:
    """Damage can decode to any value, and some programs store 16-bit values as floats without scaling."""
    np.nan_to_num(samples, copy=False, posinf=0, neginf=0)
    if 8 * np.count_nonzero(samples[:, ::16] > 2) > samples[:, ::16].size:
        samples /= 2**15
    return np.clip(samples, -1, 1, out=samples)


def _place(block: Block, channels: Samples, start: float) -> int:
    """Copy in what falls within `channels`. Returns where that ends."""
    samples = block.samples if block.samples.shape[1] <= 2 else downmixed(block.samples)
    at = round((block.seconds - start) * RATE)
    first, last = max(at, 0), min(at + len(samples), channels.shape[1])
    if first >= last:
        return 0
    channels[:, first:last] = samples[first - at : last - at].T
    return last
