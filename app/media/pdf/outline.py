"""The headings that a PDF names itself, in its outline and its tags."""

import ctypes
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from tidemill.media.layout.headings import outline_key
from tidemill.media.pdf.glyphs import Glyphs

_MOST_ENTRIES, _DEEPEST = 20_000, 12
_HEADING_TAG = re.compile(r"H([1-6])")


def outline_of(document: pdfium.PdfDocument) -> dict[int, dict[str, int]]:
    """For each page's number, its headings' keys with their levels."""
    pages: dict[int, dict[str, int]] = defaultdict(dict)
    for entry in islice(document.get_toc(max_depth=6), _MOST_ENTRIES):
        place = entry.get_dest()
        if place and (index := place.get_index()) is not None and (key := outline_key(entry.get_title())):
            pages[index + 1].setdefault(key, entry.level + 1)
    return pages


def tagged_headings(page: pdfium.PdfPage, glyphs: Glyphs) -> dict[str, int]:
    tree = raw.FPDF_StructTree_GetForPage(page)
    if not tree:
        return {}
    roots = (
        raw.FPDF_StructTree_GetChildAtIndex(tree, at) for at in range(raw.FPDF_StructTree_CountChildren(tree))
    )
    headings = [one for root in roots if root for one in _headings(root, 0)]
    raw.FPDF_StructTree_Close(tree)
    marks = {
        run.handle: raw.FPDFPageObj_GetMarkedContentID(ctypes.cast(run.handle, raw.FPDF_PAGEOBJECT))
        for run in (glyphs.runs if headings else ())
    }
    texts = (
        (glyphs.only(glyphs.of_runs({handle for handle, mark in marks.items() if mark in own})).text, level)
        for level, own in headings
    )
    return {key: level for text, level in texts if (key := outline_key(text))}


def _headings(element: Any, depth: int) -> Iterator[tuple[int, set[int]]]:
    """Each one's level, and the ids of its marked content."""
    name = ctypes.create_string_buffer(8)
    raw.FPDF_StructElement_GetType(element, name, len(name))
    if tag := _HEADING_TAG.fullmatch(name.raw.decode("utf-16-le", "replace").rstrip("\0")):
        yield int(tag[1]), set(_marks(element, depth)) - {-1}
    else:
        yield from (one for child in _children(element, depth) for one in _headings(child, depth + 1))


def _marks(element: Any, depth: int) -> Iterator[int]:
    for at in range(raw.FPDF_StructElement_CountChildren(element)):
        yield raw.FPDF_StructElement_GetChildMarkedContentID(element, at)
    yield from (mark for child in _children(element, depth) for mark in _marks(child, depth + 1))


def _children(element: Any, depth: int) -> Iterator[Any]:
    count = raw.FPDF_StructElement_CountChildren(element) if depth < _DEEPEST else 0
    return filter(None, (raw.FPDF_StructElement_GetChildAtIndex(element, at) for at in range(count)))
