"""Markdown as a view of blocks."""

from collections.abc import Iterable, Iterator

from tidemill.datatypes.blocks import StoredBlock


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
