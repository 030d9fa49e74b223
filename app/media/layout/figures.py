"""Finds a page's figures, and the words that are printed in them."""

from collections.abc import Iterator, Sequence

from tidemill.media.layout.prose import is_caption, is_wordy
from tidemill.media.layout.sheet import Block, Box, Line, Sheet, around, rows_of, text_of
from tidemill.media.layout.table_columns import is_figure

_SURE = 0.5
# In square ems. A smaller picture is an icon or a logo.
_LEAST_AREA = 40
_MOST_CHARTS, _MOST_PIECES = 20, 200


def figures(sheet: Sheet, lines: list[Line], em: float) -> Iterator[Block]:
    """Takes their words out of `lines`. Prose that lies on a picture stays, since that is a backdrop."""
    pictures = [box for box in sheet.pictures if box.area < 0.7 * sheet.width * sheet.height]
    guessed = [one.box for one in sheet.regions if one.kind == "figure" and one.score > _SURE]
    boxes = [*pictures, *(_drawn_part(box, sheet, lines, em) for box in guessed)]
    # Curves among numbers are a chart, whatever the model saw.
    curves = _merged(
        [box for box in sheet.shapes if _LEAST_AREA * em * em < 4 * box.area < 2 * sheet.width * sheet.height]
    )
    charts = (_drawn_part(box.grown(8 * em), sheet, lines, em) for box in curves[:_MOST_CHARTS])
    boxes += [box for box in charts if sum(is_figure(line.text) for line in lines if box.holds(line)) > 4]
    boxes = [box for box in boxes if box.area > _LEAST_AREA * em * em and _holds_labels(box, lines, em)]
    for box in _merged(boxes):
        labels = [line for line in lines if box.holds(line) and not is_caption(line.text)]
        labels = [line for line in labels if box.grown(3 * em).within(line).width >= line.right - line.left]
        taken = set(labels)
        lines[:] = [line for line in lines if line not in taken]
        rows = rows_of(labels)
        yield Block.of("figure", [line for row in rows for line in row], "\n".join(map(text_of, rows)), box)


def _drawn_part(guess: Box, sheet: Sheet, lines: Sequence[Line], em: float) -> Box:
    """The model takes a whole form or slide for a figure at times. Only labels near its drawing are of it."""
    inside = guess.grown(em)
    drawn = [box for box in (*sheet.shapes, *sheet.pictures) if inside.within(box).area > 0.8 * box.area]
    drawn = [box for box in drawn if box.area < 0.7 * sheet.width * sheet.height]
    if not drawn:
        return Box(0, 0, 0, 0)
    box = around(drawn)
    # Axes and frames.
    box = around(
        [box, *(one for one in sheet.rules if inside.holds(one) and box.grown(em).within(one.grown(1)).area)]
    )
    small = [line for line in lines if guess.holds(line) and line.size < 1.05 * em]
    for _ in range(4):
        box = around([box, *(line for line in small if box.grown(1.5 * em).within(line).area)])
    return box


def _holds_labels(box: Box, lines: Sequence[Line], em: float) -> bool:
    """Rather than sentences, or so much text that it is a table or a form."""
    held = [line for line in lines if box.holds(line)]
    sentences = [o for o in held if is_wordy(o.text) and len(o.text) > 30 and o.size > 0.9 * em]
    covered = sum((line.right - line.left) * line.size for line in held)
    is_titled = any(line.size > 1.5 * em and len(line.text) > 6 for line in held)
    return len(sentences) < 3 and covered < 0.25 * box.area and not is_titled


def _merged(boxes: list[Box]) -> list[Box]:
    """Those that mostly overlap are one."""
    merged: list[Box] = []
    for box in sorted(boxes, key=lambda box: -box.area)[:_MOST_PIECES]:
        at = next((at for at, one in enumerate(merged) if one.within(box).area > 0.3 * box.area), None)
        if at is None:
            merged.append(box)
        else:
            merged[at] = around([merged[at], box])
    return merged
