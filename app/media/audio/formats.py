"""Recognises sound and video files."""

import re
from pathlib import Path

from tidemill.datatypes.media_info import MediaInfo
from tidemill.errors import InputError
from tidemill.media.audio.constants import MOST_HOURS
from tidemill.media.audio.id3 import id3_size

# Not .ts, .mts or .mod, which are more often source code.
SUFFIXES = frozenset(
    {
        *(".aac", ".aif", ".aiff", ".amr", ".caf", ".flac", ".m4a", ".m4b", ".mka", ".mp3", ".oga", ".ogg"),
        *(".opus", ".wav", ".weba", ".wma", ".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"),
        *(".mpeg", ".mpg", ".ogv", ".webm", ".wmv"),
    }
)

# Each group is named for FFmpeg's demuxer. Naming it keeps FFmpeg from following a playlist to other files.
_SIGNATURE = re.compile(
    rb"""(?P<wav>(?:RIFF|RIFX|RF64|BW64)....WAVE)
    | (?P<w64>riff\x2e\x91\xcf\x11)
    | (?P<aiff>FORM....AIF[FC])
    | (?P<caf>caff\x00\x01)
    | (?P<au>\.snd\x00)
    | (?P<flac>fLaC[\x00\x80])
    | (?P<ogg>OggS\x00)
    | (?P<amr>\#!AMR(?:-WB)?\n)
    | (?P<avi>RIFF....AVI\x20)
    | (?P<mov>\x00...(?:ftyp(?!crx\x20|hei|avi|mif1|msf1)|moov|wide|free|skip)|[\x00-\x08]...mdat)
    | (?P<matroska>\x1a\x45\xdf\xa3)
    | (?P<asf>\x30\x26\xb2\x75\x8e\x66\xcf\x11)
    | (?P<flv>FLV\x01)
    | (?P<mpeg>\x00\x00\x01\xba)
    | (?P<mpegts>(?:G[\x00\x1f\x40-\x5f][\x00\x11\xff].{185}(?:G.{187}){4}|....G\x40\x00.{189}(?:G.{191}){4}))
    | (?P<aac>\xff[\xf0\xf1\xf8\xf9])
    | (?P<mp3>\xff[\xe2\xe3\xf2-\xf5\xfa-\xfd][\x10-\xeb])""",
    re.DOTALL | re.VERBOSE,
)


def sniff(path: Path, head: bytes, suffix: str) -> MediaInfo | None:
    container = container_of(path, head)
    if container in ("aac", "mp3") or (container is None and suffix == ".mp3"):
        # These have no true signature, and a stream saved from the middle has none at all.
        try:
            return _probe(path, container or "mp3")
        except InputError as error:
            if error.problem.code == "corrupt" or (container is None and error.problem.code != "too_large"):
                return None
            raise
    return _probe(path, container) if container else None


def container_of(path: Path, head: bytes) -> str | None:
    if size := id3_size(head):
        with path.open("rb") as file:
            file.seek(size)
            found = _SIGNATURE.match(file.read(16))
        return found.lastgroup if found else "mp3"
    found = _SIGNATURE.match(head)
    return found.lastgroup if found else None


def _probe(path: Path, container: str) -> MediaInfo:
    from tidemill.media.audio import ffmpeg

    shape = ffmpeg.probe(path, container)
    if (shape.seconds or 0) > MOST_HOURS * 3600:
        raise InputError(
            "too_large", f"This recording is longer than the limit of {MOST_HOURS} hours. Split it."
        )
    return shape
