"""Opens recordings and decodes their sound with FFmpeg."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av import FFmpegError, VideoStream
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from tidemill.datatypes.media_info import MediaInfo
from tidemill.errors import InputError
from tidemill.media.audio import source as sound_source
from tidemill.media.audio.constants import FFMPEG, MOST_HOURS
from tidemill.media.audio.source import RATE, RUN_UP_SECONDS, Block, Damage, End, Event
from tidemill.system import activity

MOST_PIXELS = 64_000_000

# FFmpeg guesses their length from a bit rate.
_BARE_STREAMS = ("aac", "amr", "mp3")
# Tags and padding, which lie between and after the frames of ordinary MP3s.
_NOT_SOUND = re.compile(rb"ID3|TAG|APETAGEX|LYRICSBEGIN|\x00+\Z")
_STILL = Disposition.attached_pic | Disposition.timed_thumbnails
_APPLE_SOUND = "Core Media Audio"
# Stream times that differ from the count of samples by less than this are rounding.
_JITTER_SECONDS = 0.1


@contextmanager
def opened(path: Path, format: str) -> Iterator[InputContainer]:
    """The file's container. Any FFmpeg error that escapes the block fails the input."""
    try:
        with av.open(
            f"file:{path}",
            "r",
            format=format.removeprefix(FFMPEG),
            options={"protocol_whitelist": "file", "max_pixels": str(MOST_PIXELS)},
            metadata_errors="replace",
        ) as container:
            yield container
    except (FileNotFoundError, PermissionError):
        raise
    except FFmpegError as error:
        raise sound_source.unreadable() from error


def probe(path: Path, demuxer: str) -> MediaInfo:
    with opened(path, demuxer) as container:
        moves = picture_stream(container) is not None
        sound = next(iter(sound_streams(container)), None)
        has_members = bool(container.streams.subtitles or container.streams.attachments)
        if not moves and not (sound and (not sound.codec_context or sound.codec_context.sample_rate)):
            raise sound_source.unreadable()
        seconds = (container.duration or 0) / av.time_base
        if seconds <= 0 or demuxer in _BARE_STREAMS:
            # MP3s joined end to end hold more than the first one's header states.
            stated = seconds if demuxer == "mp3" and sound_source.mp3_states_length(path) else 0
            seconds = max(stated, _measured_seconds(container))
    return MediaInfo(
        "video" if moves else "audio", FFMPEG + demuxer, seconds=round(seconds, 3), has_members=has_members
    )


def picture_stream(container: InputContainer) -> VideoStream | None:
    """The moving picture, which cover art is not."""
    return next((stream for stream in container.streams.video if not stream.disposition & _STILL), None)


def sound_streams(container: InputContainer) -> list[av.AudioStream]:
    """The default one comes first, and those that cannot be decoded last."""
    streams = sorted(
        container.streams.audio,
        key=lambda stream: (not stream.codec_context, not stream.disposition & Disposition.default),
    )
    # An iPhone records its sound a second time, as spatial audio, for which there is no decoder.
    return streams[:1] + [
        one for one in streams[1:] if one.codec_context or one.metadata.get("handler_name") != _APPLE_SOUND
    ]


def origin(container: InputContainer) -> float:
    """The stream time of what a player shows as 0:00."""
    return (container.start_time or 0) / av.time_base


def seek(container: InputContainer, stream: av.stream.Stream, seconds: float) -> None:
    """Move to a point from which `seconds` can be decoded. A file that refuses is read from where it is."""
    if seconds > 0 and stream.time_base:
        try:
            container.seek(int((origin(container) + seconds) / stream.time_base), stream=stream)
        except FFmpegError:
            return


def packets(container: InputContainer, *streams: av.stream.Stream) -> Iterator["av.Packet[Any]"]:
    """The packets that hold data, up to the end or to damage that the demuxer cannot pass."""
    try:
        for packet in container.demux(*streams):
            activity.tick()
            if packet.size:
                yield packet
    # `av` raises IndexError if a stream first appears in the middle of the file.
    except (FFmpegError, IndexError):
        return


def packet_end(packet: "av.Packet[Any]") -> float:
    """In stream time."""
    time = packet.dts if packet.pts is None else packet.pts
    if time is None or not packet.time_base:
        return 0
    return (time + (packet.duration or 0)) * float(packet.time_base)


def decode(path: Path, format: str, start: float, track: int) -> Generator[Event]:
    """The sound from a little before `start` to the end of the file."""
    with opened(path, format) as container:
        streams = sound_streams(container)
        if not streams:
            return
        stream = streams[track]
        if not stream.codec_context:
            raise InputError("unsupported", "The codec of this file's sound is unknown. Convert it to FLAC.")
        zero = origin(container)
        seek(container, stream, start - RUN_UP_SECONDS)
        converter = _Converter(zero, exact=container.format.name == "flac")
        reached = 0.0
        # Every stream counts towards the end, since a video's sound may stop before its picture.
        for packet in packets(container):
            time = packet_end(packet) - zero
            reached = max(reached, time)
            if packet.stream_index == stream.index and time >= start - 2 * RUN_UP_SECONDS:
                try:
                    for frame in stream.decode(packet):
                        yield from converter.convert(frame)
                except FFmpegError:
                    # A stream saved from the middle begins with part of a frame.
                    if time > _JITTER_SECONDS and not _NOT_SOUND.match(bytes(packet)):
                        yield Damage(time)
        yield from converter.flush()
        yield End(reached)


def exact_samples(path: Path, format: str) -> Generator[tuple[int, NDArray[Any]]]:
    """Blocks of one length, each with its rate, as the file has them. Damage raises `InputError`."""
    with opened(path, format) as container:
        if len(container.streams.audio) != 1:
            raise sound_source.unreadable()
        resampler = av.AudioResampler("dbl", frame_size=1 << 16)
        try:
            for frame in chain(container.decode(audio=0), [None]):
                activity.tick()
                for block in resampler.resample(frame):
                    yield block.sample_rate, np.reshape(block.to_ndarray(), (block.samples, -1))
        # The codec is unknown, or the rate or the channels change on the way.
        except (IndexError, ValueError):
            raise sound_source.unreadable() from None


class _Converter:
    """Resamples frames whose rate, channels and timing may change on the way."""

    def __init__(self, zero: float, *, exact: bool) -> None:
        self._zero = zero
        # If times are exact, the smallest gap is a lost frame.
        self._exact = exact
        self._resampler: av.AudioResampler | None = None
        self._form: tuple[int, str, str] | None = None
        self._read = self._written = 0.0

    def convert(self, frame: av.AudioFrame) -> Iterator[Event]:
        form = frame.sample_rate, frame.format.name, frame.layout.name
        time = self._read if frame.time is None else frame.time - self._zero
        if lost := self._exact and self._form is not None and time > self._read + 0.001:
            yield Damage(time)
        if self._resampler is None or form != self._form or lost or time > self._read + _JITTER_SECONDS:
            yield from self.flush()
            self._read = self._written = time if self._form is None else max(time, self._read)
            self._form = form
            self._resampler = av.AudioResampler("flt", rate=RATE, frame_size=RATE)
        self._read += frame.samples / frame.sample_rate
        frame.pts = None
        yield from self._blocks(self._resampler.resample(frame))

    def flush(self) -> Iterator[Block]:
        resampler, self._resampler = self._resampler, None
        if resampler:
            yield from self._blocks(resampler.resample(None))

    def _blocks(self, frames: list[av.AudioFrame]) -> Iterator[Block]:
        for frame in frames:
            yield Block(self._written, frame.to_ndarray().reshape(frame.samples, -1).astype("f4", copy=False))
            self._written += frame.samples / RATE


def _measured_seconds(container: InputContainer) -> float:
    zero, reached = origin(container), 0.0
    for packet in packets(container):
        reached = max(reached, packet_end(packet) - zero)
        if reached > MOST_HOURS * 3600:
            break
    return reached
