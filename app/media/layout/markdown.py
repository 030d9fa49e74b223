"""Blocks as they are stored, and Markdown as a view of them."""

from collections.abc import Iterable, Iterator
from typing import NotRequired, TypedDict


class StoredBlock(TypedDict):
    kind: str
    # As Markdown.
    text: str
    # Left, top, right and bottom, on the page as it is shown.
    box: tuple[float, float, float, float]
    page: NotRequired[int]
    # Its start and end in the page's Markdown.
    span: NotRequired[tuple[int, int]]
    # Of a figure: which of the page's pictures it is, if OCR reads that.
    picture: NotRequired[int]
    # What stands between it and the block before, if it goes on from that.
    glue: NotRequired[str]
    # Whether it may go on from the page before, and on the next.
    open_start: NotRequired[bool]
    open_end: NotRequired[bool]


def markdown_of(blocks: Iterable[StoredBlock]) -> str:
    return "".join(gap + block["text"] for gap, block in _with_gaps(blocks))


def add_spans(blocks: Iterable[StoredBlock]) -> None:
    end = 0
    for gap, block in _with_gaps(blocks):
        block["span"] = end + len(gap), (end := end + len(gap) + len(block["text"]))


def _with_gaps(blocks: Iterable[StoredBlock]) -> Iterator[tuple[str, StoredBlock]]:
    kind = None
    for block in blocks:
        if kind is None or not block["text"]:
            yield "", block
        else:
            yield block.get("glue", "\n" if kind == block["kind"] == "list_item" else "\n\n"), block
        if block["text"] and "glue" not in block:
            kind = block["kind"]
