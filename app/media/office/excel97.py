"""Makes up for what the reader passes over in a binary Excel file. The layout is that of [MS-XLS]."""

import struct
from collections.abc import Iterator
from itertools import pairwise

from tidemill.media.office.compound import Script, edited, with_stand_ins
from tidemill.media.office.packages import Source
from tidemill.media.text.script_marks import LOWERED, RAISED

_STREAM = "Workbook"
_ENCRYPTION, _FONT, _CONTINUATION, _SHEET, _MERGED_CELLS, _STRINGS = 0x2F, 0x31, 0x3C, 0x85, 0xE5, 0xFC
# The offset and the bit that hide a sheet, a row and a column.
_HIDING = {_SHEET: (4, 0x01), 0x208: (12, 0x20), 0x7D: (8, 0x01)}
_WIDE, _PHONETIC, _RICH = 1, 4, 8
_MARKS = {1: RAISED, 2: LOWERED}


def load(data: bytes) -> Source:
    data, found = edited(data, _STREAM, _mend)
    scripts, has_merges = found or ([], True)
    return Source(
        data, has_pictures=False, has_merges=has_merges, twin=with_stand_ins(data, _STREAM, scripts)
    )


def _mend(stream: bytearray) -> tuple[list[Script], bool]:
    """Shows what is hidden, as for xlsx. Gives the scripts, and whether any cells are merged."""
    fonts: list[str | None] = []
    strings: list[range] = []
    at, has_merges = 0, False
    while at + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, at)
        body = range(at + 4, at + 4 + length)
        if kind == _ENCRYPTION:
            return [], False
        if kind in _HIDING:
            offset, bit = _HIDING[kind]
            stream[body[offset]] &= ~bit
        elif kind == _FONT:
            # No font has the number 4.
            fonts += [*[None] * (len(fonts) == 4), _MARKS.get(stream[body[8]])]
        elif kind == _STRINGS or (kind == _CONTINUATION and strings and strings[-1].stop == at):
            strings.append(body)
        has_merges |= kind == _MERGED_CELLS
        at = body.stop
    return list(_scripts(_Strings(stream, strings), fonts)) if any(fonts) and strings else [], has_merges


class _Strings:
    """A place in the table of strings, which runs on through several records."""

    def __init__(self, stream: bytearray, records: list[range]) -> None:
        self._stream, self._records = stream, records[::-1]
        self._rest = self._records.pop()

    def __bool__(self) -> bool:
        return bool(self._rest or self._records)

    def take(self, count: int) -> bytes:
        taken = b""
        while len(taken) < count:
            part = self._rest or self._records.pop()
            part, self._rest = part[: count - len(taken)], part[count - len(taken) :]
            taken += self._stream[part.start : part.stop]
        return taken

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def characters(self, count: int, flags: int) -> Iterator[range]:
        """Their places. Each further record says anew how wide they are."""
        while count:
            if not self._rest:
                flags = self.number(1)
            width = 1 + (flags & _WIDE)
            places, self._rest = self._rest[: count * width : width], self._rest[count * width :]
            count -= len(places)
            yield places


def _scripts(strings: _Strings, fonts: list[str | None]) -> Iterator[Script]:
    strings.take(8)
    while strings:
        length, flags = strings.number(2), strings.number(1)
        run_count = strings.number(2) if flags & _RICH else 0
        phonetic_bytes = strings.number(4) if flags & _PHONETIC else 0
        stretches = list(strings.characters(length, flags))
        runs = list(struct.iter_unpack("<HH", strings.take(4 * run_count)))
        strings.take(phonetic_bytes)
        places = [(at, stretch.step) for stretch in stretches for at in stretch] if runs else []
        for (start, font), (end, _) in pairwise([*runs, (length, 0)]):
            if font < len(fonts) and (mark := fonts[font]):
                yield from (Script(at, width, mark) for at, width in places[start:end])
