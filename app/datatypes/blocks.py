"""A laid-out block, as `parse` and `ocr` store it and rows show it."""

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
