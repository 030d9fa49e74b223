"""The tags of sound and video."""

from pathlib import Path

from tidemill.datatypes.properties import Properties
from tidemill.media.audio.ffmpeg import opened
from tidemill.media.properties.values import stated

_DATES = ("date", "date_recorded", "com.apple.quicktime.creationdate", "creation_time")


def read(path: Path, format: str) -> Properties:
    with opened(path, format) as container:
        # Ogg keeps them with its stream. Elsewhere a stream's title names the track.
        given = container.streams[0].metadata if format.endswith("ogg") else container.metadata
        tags = {name.lower(): value for name, value in given.items()}
    # Where a year is stated, the file's own time is only that of its encoding.
    dates = [tags[name] for name in _DATES if name in tags][:1]
    return stated([tags.get("title")], [tags.get("artist"), tags.get("author")], dates)
