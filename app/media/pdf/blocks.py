"""The blocks of liteparse's layout: their places in its Markdown, and its tables read again."""

from itertools import pairwise

from liteparse.types import AnnotationRect, LayoutBlock, ParsedPage, TextItem

from tidemill.media.base import Block
from tidemill.media.pdf.grids import Edges, holds, lined_table, ruled_table
from tidemill.media.pdf.open_tables import implied_rules
from tidemill.media.pdf.pictures import Drawing

# More is a map or graph paper.
_MOST_RULES = 3000


def blocks_of(layout: ParsedPage, markdown: str) -> list[Block]:
    blocks = []
    for block, span in _spans(layout, markdown):
        if (box := block.bbox) and block.kind != "rule":
            left, top, right, bottom = map(round, _edges(box))
            blocks.append(Block(block.kind, span, (left, top, right, bottom)))
    return blocks


def _spans(layout: ParsedPage, markdown: str) -> list[tuple[LayoutBlock, tuple[int, int]]]:
    spans, start = [], 0
    for block, following in pairwise([*(layout.blocks or ()), None]):
        if block is None or start >= len(markdown):
            return []
        gap = _gap(block, following)
        end = markdown.find(gap, start) % (len(markdown) + 1)
        spans.append((block, (start, end)))
        start = end + len(gap)
    return spans


def _edges(box: AnnotationRect) -> Edges:
    return box.x, box.y, box.x + box.width, box.y + box.height


def _gap(block: LayoutBlock | None, following: LayoutBlock | None) -> str:
    """liteparse writes its blocks in order, with a blank line after each but for those within a list."""
    return "\n" if block and following and block.kind == following.kind == "list_item" else "\n\n"


def rules_of(drawing: Drawing) -> list[Edges]:
    x, y = drawing.box.left, drawing.box.top
    return [(left - x, y - top, right - x, y - bottom) for left, bottom, right, top in drawing.rules()]


def redo_tables(layout: ParsedPage, rules: list[Edges]) -> None:
    items = layout.text_items
    for block in list(layout.blocks or ()) if len(rules) <= _MOST_RULES else ():
        if not (block.kind == "table" and block.bbox and block in (layout.blocks or ())):
            continue
        box = _edges(block.bbox)
        if rules and (table := _table(box, rules, items)):
            _put_table(layout, *table)
        elif lined := lined_table(box, len(block.rows or ()) + bool(block.header), items):
            _put_table(layout, lined, box)


def _table(around: Edges, rules: list[Edges], items: list[TextItem]) -> tuple[str, Edges] | None:
    if table := ruled_table(around, rules, items):
        return table
    implied = implied_rules(around, rules, items)
    return ruled_table(around, implied, items) if implied else None


def _put_table(layout: ParsedPage, table: str, box: Edges) -> None:
    """In place of the blocks within its box, unless one of them reaches out of it."""
    inside = {at for at, item in enumerate(layout.text_items) if item.text.strip() and holds(box, item)}
    outside = {at for at, item in enumerate(layout.text_items) if item.text.strip()} - inside
    rect = AnnotationRect(*box[:2], box[2] - box[0], box[3] - box[1])
    # A title that spanned the table stands above it.
    new = [
        (LayoutBlock("table" if text[0] == "|" else "paragraph", bbox=rect), text)
        for text in table.split("\n\n")
    ]
    written: list[tuple[LayoutBlock, str]] = []
    for block, (start, end) in _spans(layout, layout.markdown):
        # A table does not list its items.
        held = block.text_item_indices
        if block.kind == "table" and block.bbox:
            own = _edges(block.bbox)
            held = [at for at, item in enumerate(layout.text_items) if holds(own, item)]
        if inside.isdisjoint(held):
            written.append((block, layout.markdown[start:end]))
        elif outside.isdisjoint(held):
            written, new = written + new, []
        else:
            return
    # Where spans and blocks disagree, the end of the page would be lost.
    if not new and not layout.markdown[end:].strip():
        layout.blocks = [block for block, _ in written]
        gaps = (_gap(*pair) for pair in pairwise([*layout.blocks, None]))
        layout.markdown = "".join(text + gap for (_, text), gap in zip(written, gaps, strict=True)).rstrip()
