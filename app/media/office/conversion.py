"""Converts a document to Markdown with anydoc, and checks that none of its text was dropped."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import anydoc

from tidemill.errors import InputError
from tidemill.media.base import damaged, locked, too_large
from tidemill.media.office import runs
from tidemill.media.office.content import Content
from tidemill.media.office.runs import Run
from tidemill.media.text import merged_cells, script_marks
from tidemill.media.text.merged_cells import Grid, Merge
from tidemill.system import activity

# anydoc runs slides together, so a slide with only this text is put ahead of each.
SLIDE_BREAK = "\ue7d1TidemillSlideBreak\ue7d2"

_LIMITS = {
    "max_entry_bytes": "128 MiB for one unpacked part",
    "max_total_bytes": "512 MiB when unpacked",
    "max_xml_nodes": "2,000,000 XML nodes in one part",
    "max_asset_total_bytes": "128 MiB of pictures",
}
_SIGNS = re.compile(r"[\W_]+")


def markdown(data: bytes, format: str) -> str:
    with _errors():
        return anydoc.to_markdown_bytes(data, format)  # type: ignore[arg-type]


def document(data: bytes, format: str) -> anydoc.Document:
    with _errors():
        return anydoc.to_document(data, format)  # type: ignore[arg-type]


def converted(data: bytes, format: str, has_merges: bool) -> str:
    text = markdown(data, format)
    return with_merges(text, document(data, format)) if has_merges else text


def with_merges(text: str, model: anydoc.Document) -> str:
    return merged_cells.mended(text, _grids(model.blocks))


def finished(text: str, content: Content, notes: Iterable[str] = ()) -> str:
    """With its labels and marks replaced, and with `notes` after it. A lone number is the page's."""
    kept = (note for note in dict.fromkeys(notes) if note and not note.isdigit())
    return "\n\n".join(filter(None, [content.filled(script_marks.resolved(text)).strip("\n"), *kept]))


def dropped(paragraphs: Iterable[Sequence[Run]], text: str) -> list[str]:
    """As Markdown, the paragraphs that are not in a document's text. Only letters and digits count."""
    written, at, lost = _SIGNS.sub("", text.replace("&amp;", "")), 0, []

    def has(piece: str, is_near: bool = False) -> bool:
        nonlocal at
        letters = _SIGNS.sub("", piece.replace("&amp;", ""))
        # Most follow the one before, but for the address of a link or the number of a note.
        found = written.find(letters, at, at + len(letters) + 2000)
        if found < 0 and not is_near:
            activity.tick()
            found = written.find(letters)
        at = at if found < 0 else found + len(letters)
        return found >= 0

    for paragraph in paragraphs:
        pieces = [piece for piece, _ in paragraph]
        if not has("".join(pieces), is_near=True) and not all(map(has, pieces)):
            lost.append(runs.paragraph(paragraph))
    return lost


def _grids(blocks: Sequence[anydoc.Block]) -> Iterator[Grid]:
    for table in (block.table for block in blocks if block.table):
        rows = table.grid
        cells = [
            (y, x, cell) for y, row in enumerate(rows) for x, slot in enumerate(row) if (cell := slot.cell)
        ]
        # A table of one cell is only a frame.
        if len(cells) == 1:
            yield from _grids(cells[0][2].blocks)
        merges = [
            Merge(y, x, one.row_span, one.col_span) for y, x, one in cells if one.row_span * one.col_span > 1
        ]
        yield Grid(len(rows), max(map(len, rows), default=0), merges, table.header_rows)


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except anydoc.EncryptedError:
        raise locked("document") from None
    except anydoc.ResourceLimitError as error:
        raise too_large(_LIMITS.get(error.limit, f"the document reader ({error.limit})")) from None
    except anydoc.UnsupportedError:
        raise InputError(
            "unsupported",
            "This document is damaged, or of too old a version. Save it again in a current format.",
        ) from None
    except anydoc.ConvertError:
        raise damaged("document") from None
