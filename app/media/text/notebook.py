"""A Jupyter notebook as it is shown: its prose, its code and what the code gave."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from tidemill.media.base import Page, Reading, damaged
from tidemill.media.embedded_pictures import Picture, worth_reading
from tidemill.media.text import html

Text = str | list[str]

_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_DATA_ADDRESS = re.compile(r"data:(image/[\w+]+);base64,([\w+/=]+)")
# What Python prints for a figure or a widget, in place of it.
_PLACEHOLDER = re.compile(r"<(?:Figure size|IPython\.|PIL\.|matplotlib\.)[^\n]*>")


class _Output(msgspec.Struct):
    data: dict[str, Any] = {}
    text: Text = ""
    ename: str = ""
    evalue: str = ""


class _Cell(msgspec.Struct):
    cell_type: str
    source: Text = ""
    outputs: list[_Output] = []
    attachments: dict[str, dict[str, Any]] | None = None
    # Of format 3.
    input: Text = ""
    level: int = 0


class _Language(msgspec.Struct):
    name: str = ""


class _Metadata(msgspec.Struct):
    language_info: _Language | None = None


class _Notebook(msgspec.Struct):
    cells: list[_Cell] = []
    worksheets: "list[_Notebook]" = []
    metadata: _Metadata | None = None

    def every_cell(self) -> list[_Cell]:
        return [cell for sheet in (self, *self.worksheets) for cell in sheet.cells]


def read(source: str) -> Reading:
    notebook = _parsed(source)
    language = notebook.metadata and notebook.metadata.language_info
    cells = notebook.every_cell()
    blocks = (block for cell in cells for block in _blocks(cell, language.name if language else ""))
    markdown = "\n\n".join(filter(str.strip, blocks))
    for_ocr, scans = worth_reading(_pictures(cells), markdown)
    return Reading([Page(markdown)], for_ocr, scans=scans)


def pictures(source: str) -> list[Picture]:
    return _pictures(_parsed(source).every_cell())


def _parsed(source: str) -> _Notebook:
    try:
        # Python writes NaN, which only its own parser takes.
        return msgspec.convert(json.loads(source), _Notebook)
    except (ValueError, RecursionError, msgspec.ValidationError):
        raise damaged("notebook") from None


def _blocks(cell: _Cell, language: str) -> Iterator[str]:
    source = _joined(cell.source or cell.input)
    if cell.cell_type == "code":
        yield _fenced(source, language)
        yield from map(_shown, cell.outputs)
    else:
        yield f"{'#' * min(cell.level, 6)} " * bool(cell.level) + _DATA_ADDRESS.sub("", source).strip("\n")


def _shown(output: _Output) -> str:
    data = output.data
    for kind in ("text/markdown", "text/latex"):
        if kind in data and "text/html" not in data:
            return _joined(data[kind])
    if page := "text/html" in data and html.read(_joined(data["text/html"])).pages[0].markdown:
        return page
    if output.ename:
        return _fenced(f"{output.ename}: {output.evalue}")
    plain = _joined(data.get("text/plain") or output.text)
    # A progress bar writes its line over and over.
    return "" if _PLACEHOLDER.fullmatch(plain) else _fenced(re.sub(r"(?m)^.*\r(?=[^\r\n])", "", plain))


def _pictures(cells: list[_Cell]) -> list[Picture]:
    encoded = []
    for cell in cells:
        for data in (*(cell.attachments or {}).values(), *(output.data for output in cell.outputs)):
            encoded += [_joined(data[kind]) for kind in _PICTURE_TYPES if kind in data][:1]
        if cell.cell_type == "markdown":
            found = _DATA_ADDRESS.findall(_joined(cell.source))
            encoded += [one for kind, one in found if kind in _PICTURE_TYPES]
    return html.decoded_pictures(encoded)


def _joined(text: object) -> str:
    return "".join(map(str, text)) if isinstance(text, list) else str(text)


def _fenced(code: str, language: str = "") -> str:
    fence = "`" * max([2, *map(len, re.findall("`+", code))]) + "`"
    return f"{fence}{language}\n{code.rstrip()}\n{fence}" if code.strip() else ""
