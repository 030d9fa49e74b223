"""Decodes the commonest sound files with libsndfile, where FFmpeg is not installed."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from tidemill.datatypes.media_info import MediaInfo
from tidemill.errors import InputError
from tidemill.media.audio import source as sound_source
from tidemill.media.audio.constants import INSTALL_FFMPEG
from tidemill.media.audio.source import RATE, RUN_UP_SECONDS, Block, Damage, End, Event
from tidemill.system import activity

_UNKNOWN_LENGTH = 2**63 - 1
_LOWEST_RATE = 1000


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Denied so that `read` does not seek after each block, which makes MP3 and Opus click."""
        return False


def probe(path: Path, container: str) -> MediaInfo:
    with _opened(path) as (sound, file):
        joined = container == "ogg" and sound_source.has_several_ogg_streams(path)
        if joined or sound.frames == _UNKNOWN_LENGTH or sound.samplerate < _LOWEST_RATE:
            raise _needs_ffmpeg()
        frames = sound.frames
        if container == "mp3":
            frames = _checked_mp3_frames(path, sound, file)
        return MediaInfo("audio", container, seconds=round(frames / sound.samplerate, 3))


def decode(path: Path, format: str, start: float) -> Generator[Event]:
    """The sound from a little before `start` to the end of the file."""
    with _opened(path) as (sound, _):
        first = min(sound.frames, int(max(0, start - RUN_UP_SECONDS) * sound.samplerate))
        time = first / sound.samplerate
        resampler = soxr.ResampleStream(sound.samplerate, RATE, sound.channels)
        try:
            if first:
                sound.seek(first)
            for block in _blocks(sound):
                samples = resampler.resample_chunk(block)
                yield Block(time, samples)
                time += len(samples) / RATE
        except soundfile.LibsndfileError:
            yield Damage(max(time, start))
        samples = resampler.resample_chunk(np.zeros((0, sound.channels), np.float32), last=True)
        yield Block(time, samples)
        yield End(time + len(samples) / RATE)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[_Stream, BinaryIO]]:
    with path.open("rb", buffering=0) as file:
        try:
            # libsndfile closes its descriptor, even when it refuses the file. The two share a position.
            with _Stream(os.dup(file.fileno())) as sound:
                yield sound, file
        except soundfile.LibsndfileError as error:
            raise InputError(
                "corrupt",
                "This recording is damaged, or has a codec that only FFmpeg reads. If it plays elsewhere: "
                + INSTALL_FFMPEG,
            ) from error


def _blocks(sound: _Stream) -> Iterator[sound_source.Samples]:
    while len(block := sound.read(min(sound.samplerate // 4, 2**14), "float32", always_2d=True)):
        activity.tick()
        yield block


def _checked_mp3_frames(path: Path, sound: _Stream, file: BinaryIO) -> int:
    """libsndfile stops at the length that it was told or has guessed, whatever the file holds."""
    frames: int = sound.frames
    if sound_source.mp3_states_length(path):
        sound.seek(frames)
    else:
        frames = sum(map(len, _blocks(sound)))
    # A frame or two may be left. Past them, an APE tag with cover art is all that is large and not sound.
    rest = file.read(8192)
    if len(rest) == 8192 and b"APETAGEX" not in rest:
        raise _needs_ffmpeg()
    return frames


def _needs_ffmpeg() -> InputError:
    return InputError("needs_extra", f"Only FFmpeg can find the length of this recording. {INSTALL_FFMPEG}")
