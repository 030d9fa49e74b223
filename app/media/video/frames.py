"""The frames of a video."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from av import FFmpegError, VideoFrame, VideoStream
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL.Image import Image

from tidemill.errors import InputError
from tidemill.media.audio import ffmpeg
from tidemill.media.audio import formats as sound_formats
from tidemill.media.audio import source as sound_source
from tidemill.media.audio.ffmpeg import MOST_PIXELS

_PREVIEW_SIZE = (96, 54)
_PREVIEW_SECONDS = 0.5
# If key frames come this often, the frames between them need no decoding.
_KEY_FRAME_SECONDS = 2.1
# At this many frames a second, those that no other frame depends on are not missed.
_SMOOTH_RATE = 10
# Times are given to the millisecond.
_ROUNDING = 0.001


class Preview(NamedTuple):
    seconds: float
    # Tiny, in RGB; None for a frame that cannot be decoded.
    pixels: NDArray[np.uint8] | None


def read_frame(path: Path, seconds: float) -> Image:
    """The frame on show at `seconds`, upright and with square pixels."""
    shown = None
    with _opened_at(path, seconds) as (container, stream):
        for time, frame in _frames(container, stream):
            if shown is not None and time > seconds + _ROUNDING:
                break
            shown = frame or shown
        if shown is None:
            raise sound_source.unreadable()
        stretch = min(max(float(stream.sample_aspect_ratio or 1), 0.25), 4)
        image: Image = shown.to_image(width=max(1, round(shown.width * stretch)), height=shown.height)  # type: ignore[no-untyped-call]
        return image.rotate(shown.rotation, expand=True) if shown.rotation else image


def previews(path: Path, start: float, end: float) -> Iterator[Preview]:
    """Tiny frames from `start` up to `end`, at most two a second."""
    only_keys = _longest_key_gap(path, start, end) <= _KEY_FRAME_SECONDS
    shrinker = VideoReformatter()
    due = start
    with _opened_at(path, start) as (container, stream):
        if only_keys or (stream.average_rate or 0) >= _SMOOTH_RATE:
            stream.codec_context.skip_frame = "NONKEY" if only_keys else "NONREF"
        for time, frame in _frames(container, stream):
            if time >= end:
                return
            if frame is None and time >= start:
                yield Preview(time, None)
            elif frame is not None and time >= due - _ROUNDING:
                due = time + _PREVIEW_SECONDS
                small = shrinker.reformat(frame, *_PREVIEW_SIZE, "rgb24", interpolation="AREA", threads=1)
                yield Preview(round(max(time, 0), 3), small.to_ndarray().astype(np.uint8))


def data_end(path: Path, start: float, end: float) -> float:
    """How far the file's data reaches, looking from `start` and no further than `end`."""
    with _opened_at(path, start) as (container, _):
        zero, reached = ffmpeg.origin(container), start
        for packet in ffmpeg.packets(container):
            reached = max(reached, ffmpeg.packet_end(packet) - zero)
            if reached >= end:
                break
        return reached


@contextmanager
def _opened_at(path: Path, seconds: float) -> Iterator[tuple[InputContainer, VideoStream]]:
    with path.open("rb") as file:
        demuxer = sound_formats.container_of(path, file.read(2048))
    if demuxer is None:
        raise sound_source.unreadable()
    with ffmpeg.opened(path, demuxer) as container:
        stream = ffmpeg.picture_stream(container)
        if stream is None or not stream.codec_context:
            raise InputError("unsupported", "The codec of this video is unknown. Convert it to H.264.")
        if stream.width * stream.height > MOST_PIXELS:
            raise InputError(
                "too_large", f"This video's frames pass the limit of {MOST_PIXELS:,} pixels. Scale it down."
            )
        stream.codec_context.thread_count = 1
        # These have no index, so a seek lands between key frames.
        early = 15 if demuxer in ("mpeg", "mpegts") else 0
        ffmpeg.seek(container, stream, seconds and seconds + _ROUNDING - early)
        yield container, stream


def _frames(container: InputContainer, stream: VideoStream) -> Iterator[tuple[float, VideoFrame | None]]:
    """Each frame with its time, and None for each packet that cannot be decoded."""
    zero, time = ffmpeg.origin(container), 0.0
    tick = float(stream.time_base or 0)
    for packet in chain(ffmpeg.packets(container, stream), [None]):
        try:
            frames = stream.decode(packet)
        except FFmpegError:
            yield (ffmpeg.packet_end(packet) - zero if packet else time), None
            continue
        for frame in frames:
            stamp = frame.dts if frame.pts is None else frame.pts
            time = time if stamp is None else stamp * tick - zero
            yield time, frame


def _longest_key_gap(path: Path, start: float, end: float) -> float:
    with _opened_at(path, start) as (container, stream):
        zero, time, keys = ffmpeg.origin(container), start, [start]
        for packet in ffmpeg.packets(container, stream):
            time = ffmpeg.packet_end(packet) - zero
            if time > end:
                break
            if packet.is_keyframe and time > start:
                keys.append(time)
    return max(later - earlier for earlier, later in pairwise([*keys, time]))
