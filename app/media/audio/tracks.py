"""Accounts for all that a recording holds: its sound tracks, subtitles and attached files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from av import FFmpegError
from av.container import InputContainer
from av.stream import Stream
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle

from tidemill.errors import InputError
from tidemill.media.audio import ffmpeg
from tidemill.media.audio.constants import FFMPEG
from tidemill.media.base import MAX_TEXT_BYTES, check_size, damaged

_ONE_TRACK = frozenset({"aac", "aiff", "amr", "au", "caf", "flac", "mp3", "w64", "wav"})
# A paragraph of subtitles ends with the first sentence after this long, or else at twice that.
_PARAGRAPH_SECONDS = 30
_SENTENCE_ENDS = tuple(".!?…。！？")
# Those that subtitles are set in.
_FONTS = (".otf", ".ttc", ".ttf", ".woff", ".woff2")


class Survey(NamedTuple):
    # How many can be asked of `read_sound`. A file with none has one that is empty.
    sound_tracks: int
    unread: str | None


class _Cue(NamedTuple):
    seconds: float
    text: str


def survey(path: Path, format: str) -> Survey:
    if format.removeprefix(FFMPEG) in _ONE_TRACK:
        return Survey(1, None)
    with ffmpeg.opened(path, format) as container:
        sounds = ffmpeg.sound_streams(container)
        unknown = [stream for stream in sounds[1:] if not stream.codec_context]
        shown = [stream for stream in container.streams.subtitles if not _is_text(stream)]
        causes = [
            f"The codec of the sound in {_named(unknown)} is unknown. Convert it to FLAC." * bool(unknown),
            f"The subtitles in {_named(shown)} are pictures, or in an unknown codec. Convert them to SRT."
            * bool(shown),
        ]
        return Survey(max(1, len(sounds) - len(unknown)), " ".join(filter(None, causes)) or None)


def files(path: Path, format: str) -> Iterator[tuple[str, bytes | InputError]]:
    """Each track of subtitles as a text, and each attached file."""
    with ffmpeg.opened(path, format) as container:
        for attached in container.streams.attachments:
            if not (attached.name or "").lower().endswith(_FONTS) and "font" not in (attached.mimetype or ""):
                yield attached.name or "attachment", attached.data
        if streams := [stream for stream in container.streams.subtitles if _is_text(stream)]:
            yield from _subtitles(container, streams)


def _is_text(stream: SubtitleStream) -> bool:
    return bool(stream.codec_context and not stream.codec_context.codec.bitmap_sub)


def _named(streams: Sequence[Stream]) -> str:
    return f"track{'s' * (len(streams) > 1)} " + ", ".join(str(stream.index + 1) for stream in streams)


def _subtitles(
    container: InputContainer, streams: list[SubtitleStream]
) -> Iterator[tuple[str, bytes | InputError]]:
    cues: dict[int, list[_Cue]] = {stream.index: [] for stream in streams}
    zero, size, broken = ffmpeg.origin(container), 0, set()
    for packet in ffmpeg.packets(container, *streams):
        check_size(size := size + packet.size, MAX_TEXT_BYTES)
        seconds = max(0, float((packet.pts or 0) * (packet.time_base or 0)) - zero)
        try:
            lines = [one.dialogue for one in packet.decode() if isinstance(one, AssSubtitle)]
        except FFmpegError:
            broken.add(packet.stream_index)
            continue
        if text := " ".join(b" ".join(lines).decode(errors="replace").split()):
            cues[packet.stream_index].append(_Cue(seconds, text))
    for stream in streams:
        name = "subtitles" + (f".{stream.language}" if stream.language not in (None, "und") else "")
        if cues[stream.index]:
            yield f"{name}.txt", _paragraphs(cues[stream.index]).encode()
        if stream.index in broken:
            yield f"{name}.rest.txt", damaged("part of the subtitles")


def _paragraphs(cues: list[_Cue]) -> str:
    """Sentences run on over cues, so only a paragraph has a time."""
    pieces: list[str] = []
    opened, last = -float("inf"), ""
    for seconds, text in sorted(cues, key=lambda cue: cue.seconds):
        # Effects are made by showing one line many times.
        if text == last:
            continue
        if seconds - opened >= _PARAGRAPH_SECONDS * (1 if last.endswith(_SENTENCE_ENDS) else 2):
            opened, whole = seconds, int(seconds)
            pieces.append(f"\n\n[{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}]")
        pieces.append(f" {text}")
        last = text
    return "".join(pieces).lstrip()
