"""What is printed on a page but is no part of its text: running heads, page and line numbers, watermarks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from tidemill.media.layout.sheet import Block, Line, Sheet, around, rows_of, text_of, usual_size
from tidemill.media.text.page_numbers import is_page_number, without_page_number

# The share of a page's height, at either end, in which running heads and footers stand.
_MARGIN = 0.16
_MOST_ROWS, _MOST_LINES = 3, 16
_FEWEST_LINE_NUMBERS = 4
_NUMBER = re.compile(r"\d{1,4}")


def repeated_lines(sheets: Sequence[Sheet]) -> set[Line]:
    """Those near an edge that other pages have at the same height, but for a page number."""
    # By words and page, each line with its height as a share of the page's.
    places: dict[str, dict[int, list[tuple[float, Line]]]] = defaultdict(lambda: defaultdict(list))
    for page, sheet in enumerate(sheets if len(sheets) > 1 else ()):
        ordered = sorted(sheet.lines, key=lambda line: line.top)
        for line in dict.fromkeys([*ordered[:_MOST_LINES], *ordered[-_MOST_LINES:]]):
            height = line.middle / sheet.height
            if min(height, 1 - height) < _MARGIN:
                places[without_page_number(line.text)][page].append((height, line))
    repeated, sizes = set(), [usual_size(sheet.lines) for sheet in sheets]
    for pages in places.values():
        for page, found in pages.items():
            # A chapter's head stands on a few neighbouring pages, or on every second one.
            twins = [
                one for other in (page - 2, page - 1, page + 1, page + 2) for one in pages.get(other, ())
            ]
            for height, line in found:
                # A title is one where it first stands.
                is_title = page == next(iter(pages)) and line.size > 1.3 * sizes[page]
                if not is_title and any(
                    abs(y - height) < 0.01 and abs(o.size - line.size) < 0.5 for y, o in twins
                ):
                    repeated.add(line)
    return repeated


def furniture(sheet: Sheet, lines: list[Line], repeated: set[Line], em: float) -> list[Block]:
    """Takes its lines out of `lines`."""
    found = [[line] for line in lines if _is_stamped(line, sheet, em)]
    parted = [piece for line in lines for piece in _number_and_rest(line)]
    if numbers := _line_numbers([line for line in parted if not line.slant], sheet, em):
        cut = {line.number for line in numbers}
        lines[:] = [*(one for one in lines if one.number not in cut), *(o for o in parted if o.number in cut)]
        found.append(numbers)
    level = [line for line in lines if not line.slant]
    rows = rows_of(set(level) - set(numbers))
    head = list(_at_edge(rows, sheet, repeated, em))
    rows = [row for row in rows if not any(row[0] in one for one in head)]
    found += [*head, *_at_edge(rows[::-1], sheet, repeated, em)]
    taken = {line for row in found for line in row}
    lines[:] = [line for line in lines if line not in taken]
    return [Block.of("furniture", row, text_of(row)) for row in found]


def _is_stamped(line: Line, sheet: Sheet, em: float) -> bool:
    """A watermark across the page, or a note that runs up its margin."""
    if line.slant == 90:
        return min(line.left, sheet.width - line.right) < 0.07 * sheet.width
    return bool(line.slant) and line.size > 1.5 * em


def _at_edge(rows: list[list[Line]], sheet: Sheet, repeated: set[Line], em: float) -> Iterator[list[Line]]:
    """The first rows, as far as a gap that sets them off. A table's head is repeated too, but has none."""
    held: list[list[Line]] = []
    for row, following in pairwise(rows[: _MOST_ROWS + 1]):
        box, rest = around(row), around(following)
        if min(box.top, sheet.height - box.bottom) > _MARGIN * sheet.height:
            return
        # A form's title is easily taken for a running head.
        largest = (
            0.97
            if box.top < rest.top and not (sheet.is_scan or len(row) > 1 or is_page_number(row[0].text))
            else 1.15
        )
        is_guessed = max(line.size for line in row) < largest * em and all(
            is_page_number(line.text) or sheet.guess("furniture", line) > 0.5 for line in row
        )
        is_guessed = is_guessed or (len(row) == 2 and _has_number_apart(row, em))
        is_outermost = min(box.top, sheet.height - box.bottom) < 0.06 * sheet.height
        is_repeated = (len(row) < 4 or is_outermost) and 2 * sum(
            len(o.text) for o in row if o in repeated
        ) > len(text_of(row))
        if not (is_repeated or is_guessed):
            return
        held.append(row)
        if max(rest.top - box.bottom, box.top - rest.bottom) > 1.1 * em:
            # A page number stands alone, so that the words beside it are the same on every page.
            parts = (groupby(row, lambda line: is_page_number(line.text)) for row in held)
            yield from (list(part) for own in parts for _, part in own)
            held = []


def _has_number_apart(row: list[Line], em: float) -> bool:
    numbers = [line for line in row if is_page_number(line.text)]
    return len(numbers) == 1 and row[1].left - row[0].right > 3 * em and max(o.size for o in row) < 1.05 * em


def _number_and_rest(line: Line) -> list[Line]:
    words = line.words
    if len(words) > 1 and words[0].text.isdecimal() and words[1].left - words[0].right > 0.4 * line.size:
        return [line.piece(words[:1]), line.piece(words[1:])]
    return [line]


def _line_numbers(lines: Sequence[Line], sheet: Sheet, em: float) -> list[Line]:
    """They count evenly down the margin, beside blank lines too, and nothing else stands there."""
    numbers = [line for line in lines if _NUMBER.fullmatch(line.text)]
    if not 1 < len(numbers) < len(lines):
        return []
    text = around(line for line in lines if not _NUMBER.fullmatch(line.text))
    for side in ([o for o in numbers if o.right < text.left], [o for o in numbers if o.left > text.right]):
        side.sort(key=lambda line: line.top)
        steps = [int(b.text) - int(a.text) for a, b in pairwise(side)]
        is_fifths = all(int(line.text) % 5 == 0 for line in side)
        if len(side) < (2 if is_fifths else _FEWEST_LINE_NUMBERS) or max(
            steps.count(1), steps.count(5)
        ) < 0.9 * len(steps):
            continue
        # The rows of a table or a list are numbered too, but each starts afresh.
        rows = [
            row for row in rows_of(set(lines) - set(side)) if side[0].top - em < row[0].top < side[-1].bottom
        ]
        is_running = sum(
            len(row) == 1 and (row[0].text[0].islower() or len(row[0].text) > 55) for row in rows
        )
        # Numbered paragraphs have more lines than numbers.
        is_each = is_fifths or len(rows) < 1.3 * len(side)
        if (is_each and 2 * is_running > len(rows)) or (
            around(side).height > 0.7 * sheet.height
            and 4 * sum(len(row) > 1 for row in rows) < len(rows) < len(side)
        ):
            return side
    return []
