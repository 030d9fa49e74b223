"""Rewrites a pipe table that is too long for a chunk as several tables, each with the head."""

import re
from collections.abc import Callable, Iterator, Sequence

from tidemill.system import activity

Count = Callable[[str], int]
# Cuts plain text into parts of at most this size.
Cut = Callable[[str, int], Sequence[str]]

TABLE = re.compile(r"^(\|.*)\n(\|(?: *+:?-++:? *+\|)++) *+((?:\n\|.*)*+)", re.MULTILINE)
_BETWEEN_CELLS = re.compile(r"(?<!\\)\|")
_GAP = "\n\n"


class TableCutter:
    def __init__(self, count: Count, cut: Cut, size: int, overlap: int) -> None:
        self._count, self._cut, self._size, self._overlap = count, cut, size, overlap

    def rewritten(self, text: str) -> str:
        return TABLE.sub(self._table, text)

    def _fits(self, piece: str) -> bool:
        return self._count(piece + _GAP) <= self._size

    def _table(self, table: re.Match[str]) -> str:
        if self._fits(table[0]):
            return table[0]
        head, rule, rows = table[1], table[2], table[3].split("\n")[1:]
        # The first piece leaves room for a heading straight above it.
        before = table.string[max(0, table.start() - 400) : table.start()].rstrip().rpartition("\n")[2]
        lead = self._count(before + _GAP) if before.startswith("#") else 0
        return _GAP.join(self._by_rows(head, rule, rows, lead))

    def _by_rows(self, head: str, rule: str, rows: Sequence[str], lead: int) -> Iterator[str]:
        top = f"{head}\n{rule}"
        room = self._size - self._count(top + _GAP)
        names = _cells(head)
        short = [name if self._fits_as_name(name) else self._shortened(name) for name in names]
        if not rows or (short != names and any(self._count(f"\n{row}") > room for row in rows)):
            # A head that cannot be repeated in full is given once, as a row.
            yield from self._by_columns(short, names)
        held: list[tuple[str, int]] = []
        has_head = False
        used = lead
        for row in rows:
            activity.tick()
            cost = self._count(f"\n{row}")
            if held and used + cost > room:
                yield "\n".join([top, *(one for one, _ in held)])
                held = _last(held, min(self._overlap, room - cost))
                used = sum(own for _, own in held)
            if cost > room:
                yield from self._by_columns(short, _cells(row), skips_blanks=has_head)
            else:
                held.append((row, cost))
                used += cost
            has_head = True
        if held:
            yield "\n".join([top, *(one for one, _ in held)])

    def _fits_as_name(self, name: str) -> bool:
        return self._count(name) <= self._size // 3

    def _shortened(self, name: str) -> str:
        return self._cut(name, max(self._size // 4, 1))[0]

    def _by_columns(
        self, names: Sequence[str], cells: Sequence[str], *, skips_blanks: bool = False
    ) -> Iterator[str]:
        """One row that is too wide. Its first cell tends to name it, and so is repeated if it is short."""
        width = max(len(names), len(cells))
        columns = list(zip([*names, *[""] * width][:width], [*cells, *[""] * width][:width], strict=True))
        key = columns[:1] if width > 1 and self._count(_as_table(columns[:1])) <= self._size // 3 else []
        held = key
        for column in [one for one in columns[len(key) :] if one[1] or not skips_blanks] or columns[-1:]:
            if held != key and not self._fits(_as_table([*held, column])):
                yield _as_table(held)
                held = key
            if self._fits(_as_table([*held, column])):
                held = [*held, column]
            else:
                yield from self._by_words(key, *column)
        if held != key:
            yield _as_table(held)

    def _by_words(self, key: Sequence[tuple[str, str]], name: str, cell: str) -> Iterator[str]:
        """One cell that is too long. Where a chunk has no room even for its head, it is plain text."""
        room = self._size - self._count(_as_table([*key, (name, "")]) + _GAP)
        if cell and room >= max(self._size // 4, 1):
            yield from (_as_table([*key, (name, part)]) for part in self._cut(cell, room))
        else:
            yield " ".join(word for column in (*key, (name, cell)) for word in column if word)


def _cells(row: str) -> list[str]:
    cells = [cell.strip() for cell in _BETWEEN_CELLS.split(row)[1:]]
    return cells if cells[-1] or len(cells) == 1 else cells[:-1]


def _as_table(columns: Sequence[tuple[str, str]]) -> str:
    names, cells = zip(*columns, strict=True)
    return "\n".join(f"| {' | '.join(row)} |" for row in (names, ["---"] * len(names), cells))


def _last(rows: list[tuple[str, int]], room: int) -> list[tuple[str, int]]:
    first = len(rows)
    while first and room > 0 and (room := room - rows[first - 1][1]) >= 0:
        first -= 1
    return rows[first:]
