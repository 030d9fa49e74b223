"""Edits a stream of a binary Office file in place, since its length cannot change."""

import io
from collections.abc import Callable, Iterable
from struct import error as StructError
from typing import NamedTuple, TypeVar

import olefile

from tidemill.media.text.script_marks import LOWERED, RAISED

T = TypeVar("T")

# What stands in for a character. The second is for one that is the first already.
_STAND_INS = {RAISED: ("Q", "W"), LOWERED: ("Z", "Y")}
_SIGNS = "+-−=(),./"


class Script(NamedTuple):
    """One raised or lowered character in a stream."""

    at: int
    width: int
    mark: str


def edited(data: bytes, name: str, edit: Callable[[bytearray], T]) -> tuple[bytes, T | None]:
    """The file after `edit` of its stream, and what that returned. Damage is for the reader to report."""
    file = io.BytesIO(data)
    try:
        storage = olefile.OleFileIO(file, write_mode=True)
        before = storage.openstream(name).read()
        result = edit(stream := bytearray(before))
        if stream == before:
            return data, result
        _check_chains(storage)
        storage.write_stream(name, bytes(stream))
    except (OSError, ValueError, IndexError, OverflowError, TypeError, StructError):
        return data, None
    return file.getvalue(), result


def _check_chains(storage: olefile.OleFileIO) -> None:
    """olefile would follow a chain of sectors that runs in a circle for ever."""
    entries = [entry for entry in storage.direntries if entry and entry.size]
    for entry in entries:
        table = (storage.minifat or ()) if entry.is_minifat else storage.fat
        sector, steps = entry.isectStart, len(table)
        while sector < len(table):
            sector, steps = table[sector], steps - 1
            if steps < 0:
                raise ValueError("A chain of sectors has no end.")


def with_stand_ins(data: bytes, name: str, scripts: Iterable[Script]) -> bytes | None:
    """A twin of the file in which these characters are other letters. None if there are none.

    The file has no room for marks, but the twin's text differs from its own just where they belong.
    """

    def replace(stream: bytearray) -> None:
        for at, width, mark in set(scripts):
            character = chr(int.from_bytes(stream[at : at + width], "little"))
            # Other signs are escaped in Markdown, which would move the rest of the line.
            if character.isalnum() or character in _SIGNS:
                first, second = _STAND_INS[mark]
                stream[at : at + width] = ord(second if character == first else first).to_bytes(
                    width, "little"
                )

    twin, _ = edited(data, name, replace) if scripts else (data, None)
    return None if twin is data else twin


def marked_by_twin(markdown: str, twin: str) -> str:
    lines, others = markdown.split("\n"), twin.split("\n")
    if len(lines) != len(others):
        return markdown
    return "\n".join(_marked_line(*pair) for pair in zip(lines, others, strict=True))


def _marked_line(line: str, twin: str) -> str:
    if line == twin or len(line) != len(twin):
        return line
    marks = {letter: mark for mark, letters in _STAND_INS.items() for letter in letters}
    return "".join(
        f"{marks[other]}{one}{marks[other]}" if one != other and other in marks else one
        for one, other in zip(line, twin, strict=True)
    )
