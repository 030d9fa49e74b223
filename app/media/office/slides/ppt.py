"""Makes up for what the reader passes over in a binary PowerPoint file. The layout is that of [MS-PPT]."""

import struct
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from tidemill.media.office.compound import Script, edited, with_stand_ins
from tidemill.media.office.content import Content
from tidemill.media.office.slides.order import Box, in_reading_order
from tidemill.media.office.source import Source
from tidemill.media.text.merged_cells import Merge, table_markdown
from tidemill.media.text.script_marks import LOWERED, RAISED, resolved

_STREAM = "PowerPoint Document"
_TEXT_HEADER, _WIDE_TEXT, _STYLES, _NARROW_TEXT = 0xF9F, 0xFA0, 0xFA1, 0xFA8
_GROUP, _SHAPE, _ANCHOR, _MORE_PROPERTIES = 0xF003, 0xF004, 0xF00F, 0xF122
_DRAWING, _SLIDE_ANCHOR = 0xF002, 0xF010
_TABLE_PROPERTY, _OTHER_TEXT = 0x39F, 4
# For each field of a format, in order: the bits of the mask that say it is there, and its size.
_PARAGRAPH_FIELDS = ((0xF, 2), (0x20, 4), *((1 << bit, 2) for bit in (4, 6, 7, 8, 10, 11, 12, 13, 14, 15)))
_TAB_STOPS, _LAST_PARAGRAPH_FIELDS = 1 << 20, ((1 << 16, 2), (0xE0000, 2), (1 << 21, 2))
_CHARACTER_FIELDS = ((0xFFFF, 2), (1 << 18, 4), *((1 << bit, 2) for bit in (16, 17, 21, 22, 23)))
_POSITION = 1 << 19
_MOST_CELLS = 10_000


class _Record(NamedTuple):
    kind: int
    start: int
    end: int


def load(data: bytes, content: Content) -> Source:
    data, scripts = edited(data, _STREAM, lambda stream: _mend(stream, content))
    return Source(data, twin=with_stand_ins(data, _STREAM, scripts or []))


def _mend(stream: bytearray, content: Content) -> list[Script]:
    """The reader makes a paragraph of each cell. So a table is read here, and a label takes its place."""
    for drawing in [one for one in _records(stream, 0, len(stream)) if one.kind == _DRAWING]:
        for group in _children(stream, drawing):
            if group.kind == _GROUP:
                _sort(stream, group)
    records = list(_records(stream, 0, len(stream)))
    scripts = {script.at: script for script in _scripts(stream, records)}
    for group in (record for record in records if record.kind == _GROUP):
        if table := _table(stream, group, scripts):
            _overwrite(stream, group, content.label(resolved(table)))
            scripts = {at: one for at, one in scripts.items() if not group.start <= at < group.end}
    return list(scripts.values())


def _records(stream: bytearray, at: int, end: int) -> Iterator[_Record]:
    """At every depth, in order."""
    while at + 8 <= end:
        version, kind, length = struct.unpack_from("<HHI", stream, at)
        yield _Record(kind, at + 8, min(at + 8 + length, end))
        at += 8 if version & 0xF == 0xF else 8 + length


def _children(stream: bytearray, parent: _Record) -> Iterator[_Record]:
    at = parent.start
    while at + 8 <= parent.end:
        kind, length = struct.unpack_from("<2xHI", stream, at)
        yield _Record(kind, at + 8, at := min(at + 8 + length, parent.end))


def _sort(stream: bytearray, group: _Record) -> None:
    """Puts a slide's shapes that have text in the order of reading, each in the place of another."""
    shapes, placed = list(_children(stream, group)), []
    for shape in shapes:
        inner = list(_records(stream, shape.start, shape.end))
        anchor = next((one for one in inner if one.kind == _SLIDE_ANCHOR), None)
        if anchor and any(one.kind in (_WIDE_TEXT, _NARROW_TEXT) for one in inner):
            layout = "<4h" if anchor.end - anchor.start < 16 else "<4i"
            top, left, right, bottom = struct.unpack_from(layout, stream, anchor.start)
            placed.append((Box(left, top, right - left, bottom - top), shape))
    moved = dict(zip((shape for _, shape in placed), in_reading_order(placed), strict=True))
    data = b"".join(stream[one.start - 8 : one.end] for one in (moved.get(shape, shape) for shape in shapes))
    stream[group.start : group.start + len(data)] = data


def _places(text: _Record) -> range:
    return range(text.start, text.end, 2 if text.kind == _WIDE_TEXT else 1)


def _scripts(stream: bytearray, records: list[_Record]) -> Iterator[Script]:
    places = range(0)
    for record in records:
        if record.kind in (_TEXT_HEADER, _WIDE_TEXT, _NARROW_TEXT):
            places = range(0) if record.kind == _TEXT_HEADER else _places(record)
        elif record.kind == _STYLES and places:
            for run, position in _positions(bytes(stream[record.start : record.end]), len(places)):
                yield from (
                    Script(at, places.step, RAISED if position > 0 else LOWERED) for at in places[run]
                )


def _positions(styles: bytes, length: int) -> Iterator[tuple[slice, int]]:
    """The runs that are off the baseline. The formats of paragraphs come first, and are stepped over."""

    def size(mask: int, fields: tuple[tuple[int, int], ...]) -> int:
        return sum(size for bits, size in fields if mask & bits)

    at = covered = 0
    while covered <= length and at + 10 <= len(styles):
        count, _, mask = struct.unpack_from("<IHI", styles, at)
        at += 10 + size(mask, _PARAGRAPH_FIELDS)
        at += 2 + 4 * int.from_bytes(styles[at : at + 2], "little") if mask & _TAB_STOPS else 0
        at += size(mask, _LAST_PARAGRAPH_FIELDS)
        covered += count
    covered = 0
    while covered < length and at + 8 <= len(styles):
        count, mask = struct.unpack_from("<II", styles, at)
        at += 8 + size(mask, _CHARACTER_FIELDS)
        if mask & _POSITION:
            if position := int.from_bytes(styles[at : at + 2], "little", signed=True):
                yield slice(covered, covered + count), position
            at += 2
        covered += count


def _table(stream: bytearray, group: _Record, scripts: dict[int, Script]) -> str | None:
    """A table is a group whose first shape says so. Its cells are shapes with nothing but their boxes."""
    records = _records(stream, group.start, group.end)
    first = next(records, None)
    if not first or not any(_says_table(stream, one) for one in _records(stream, first.start, first.end)):
        return None
    cells: dict[tuple[int, ...], str] = {}
    box = None
    for record in records:
        if record.kind == _SHAPE:
            box = None
        elif record.kind == _ANCHOR and record.start > first.end:
            left, top, right, bottom = struct.unpack_from("<4i", stream, record.start)
            # Borders are shapes with no area.
            if box := (left, top, right, bottom) if left < right and top < bottom else None:
                cells.setdefault(box, "")
        elif record.kind in (_WIDE_TEXT, _NARROW_TEXT):
            if not box:
                return None
            cells[box] = f"{cells[box]} {_text(stream, record, scripts)}".strip()
    lefts, tops = (sorted({box[axis] for box in cells}) for axis in (0, 1))
    if not any(cells.values()) or len(lefts) * len(tops) > _MOST_CELLS:
        return None
    rows, merges = [[""] * len(lefts) for _ in tops], []
    for (left, top, right, bottom), text in cells.items():
        y, x = bisect_left(tops, top), bisect_left(lefts, left)
        rows[y][x] = f"{rows[y][x]} {text}".strip()
        merges.append(Merge(y, x, bisect_left(tops, bottom) - y, bisect_left(lefts, right) - x))
    return table_markdown(rows, merges)


def _says_table(stream: bytearray, record: _Record) -> bool:
    if record.kind != _MORE_PROPERTIES:
        return False
    count = struct.unpack_from("<H", stream, record.start - 8)[0] >> 4
    properties = struct.iter_unpack("<HI", stream[record.start : record.start + 6 * count])
    return any(number & 0x3FFF == _TABLE_PROPERTY and value & 1 for number, value in properties)


def _text(stream: bytearray, record: _Record, scripts: dict[int, Script]) -> str:
    places, units = _places(record), b""
    for at in places:
        mark = scripts[at].mark.encode("utf-16-le") if at in scripts else b""
        units += mark + stream[at : at + places.step].ljust(2, b"\0") + mark
    return "<br>".join(units.decode("utf-16-le", "replace").strip().replace("|", "\\|").splitlines())


def _overwrite(stream: bytearray, group: _Record, label: str) -> None:
    text = label.encode("utf-16-le")
    atoms = struct.pack("<HHII", 0, _TEXT_HEADER, 4, _OTHER_TEXT)
    atoms += struct.pack("<HHI", 0, _WIDE_TEXT, len(text)) + text
    # A record of no known kind takes up the rest.
    rest = group.end - group.start - len(atoms) - 8
    stream[group.start : group.end] = atoms + struct.pack("<HHI", 0, 0, rest) + bytes(rest)
