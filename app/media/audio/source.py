"""What decoding a recording gives, and how its damage is told."""

import re
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemill.errors import InputError
from tidemill.media.audio.id3 import id3_size

RATE = 16_000
# Lossy codecs need some sound before a point to decode it right.
RUN_UP_SECONDS = 0.5
# Stated lengths are this rough, and silence is left out of some streams for nearly this long.
SLACK_SECONDS = 0.5
REPLACE = "Replace it with a whole copy."

Samples = NDArray[np.float32]

# Programs that write to a pipe cannot go back to fill in the size, and leave one of these.
_UNKNOWN_SIZES = (range(0x7F00_0000, 0x8000_1000), range(0xFFFF_0000, 0x1_0000_0000))
_LONGEST_OGG_PAGE = 65_307


class Block(NamedTuple):
    """Sound at `RATE`, a row for each instant and a column for each channel."""

    seconds: float
    samples: Samples


class Damage(NamedTuple):
    """Sound near this time could not be decoded."""

    seconds: float


class End(NamedTuple):
    """The file's data, of any stream, ends at this time."""

    seconds: float


Event = Block | Damage | End


def unreadable() -> InputError:
    return InputError("corrupt", f"This recording is damaged or truncated, and cannot be read. {REPLACE}")


def mp3_states_length(path: Path) -> bool:
    """Whether it has a length header. If not, readers guess a length from the first bit rate they meet."""
    with path.open("rb") as file:
        file.seek(id3_size(file.read(10)))
        return bool(re.search(rb"Xing|Info|VBRI", file.read(48)))


def place(times: list[float]) -> str:
    first, last = round(min(times)), round(max(times))
    return f"at {first} s" if first == last else f"between {first} s and {last} s"


def truncation(path: Path, reached: float, stated: float, end: float | None) -> str | None:
    """What to tell the user, if the data stops at `reached` where it should go on to `end`."""
    if reached < min(stated, end or stated) - SLACK_SECONDS:
        return f"This file is truncated or damaged: it ends before its stated {stated:.0f} s. {REPLACE}"
    if end is None and _is_cut_off(path):
        return broken_off(reached)
    return None


def broken_off(seconds: float) -> str:
    return f"This file is truncated: it breaks off at {seconds:.0f} s. {REPLACE}"


def _is_cut_off(path: Path) -> bool:
    """Finds truncation in WAV, AIFF, AVI and Ogg, whose readers take the length from the bytes there are."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(8)
        if head.startswith((b"RIFF", b"FORM")):
            stated = int.from_bytes(head[4:], "little" if head.startswith(b"RIFF") else "big")
            # Some writers count the 8 bytes of the header, or a padding byte that they leave out.
            return stated > size + 1 and not any(stated in sizes for sizes in _UNKNOWN_SIZES)
        if head.startswith(b"OggS"):
            page = _last_ogg_page(file, size)
            return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    return False


def _last_ogg_page(file: BinaryIO, size: int) -> bytes:
    file.seek(max(0, size - _LONGEST_OGG_PAGE))
    _, mark, rest = file.read().rpartition(b"OggS\x00")
    return mark and mark + rest
