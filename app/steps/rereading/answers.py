"""Turns a document model's answer, in DocTags or in Markdown, into blocks."""

import re
from collections.abc import Iterator

from tidemill.datatypes.blocks import StoredBlock

_PLACE = re.compile(r"(?:<loc_\d+>)+")
_KINDS = {
    **dict.fromkeys(("text", "paragraph", "checkbox_selected", "checkbox_unselected"), "paragraph"),
    **dict.fromkeys(("title", *(f"section_header_level_{n}" for n in range(1, 7))), "heading"),
    **dict.fromkeys(("page_header", "page_footer"), "furniture"),
    **{kind: kind for kind in ("list_item", "caption", "footnote", "formula", "code")},
    "otsl": "table",
}
_ELEMENT = re.compile(rf"<({'|'.join(_KINDS)})>(.*?)</\1>", re.DOTALL)
_CAPTION = re.compile(r"<caption>.*?</caption>", re.DOTALL)
_CELL = re.compile(r"<(?:[felux]cel|ched|rhed|srow)>")
_TAG = re.compile(rf"</?(?:doctag|picture|chart|group|(?:un)?ordered_list|_\w+_|{'|'.join(_KINDS)})>")
_FENCED = re.compile(r"```(?:markdown|md|latex|tex)?\n(.*)\n```", re.DOTALL)
_DELIMITED = re.compile(r"\$+(.*?)\$+|\\\[(.*)\\\]|\\\((.*)\\\)", re.DOTALL)
_MARKS = {"list_item": "- ", "checkbox_selected": "[x] ", "checkbox_unselected": "[ ] ", "title": "# "}


def blocks_of(answer: str) -> list[StoredBlock]:
    """They have no boxes, since a model's own are guesses."""
    found = [block for element in _ELEMENT.finditer(answer) for block in _element(element[1], element[2])]
    if not found and "<doctag>" not in answer:
        # A server may drop the tags, and leave only the places.
        found = [("other", _plain(text)) for text in _PLACE.split(_unfenced(answer))]
    return [StoredBlock(kind=kind, text=text, box=(0, 0, 0, 0)) for kind, text in found if text]


def formula_of(answer: str) -> str:
    """As display LaTeX, or empty. What follows the first is the model repeating itself."""
    latex = _plain(_unfenced(answer).partition("</formula>")[0])
    if delimited := _DELIMITED.fullmatch(latex):
        latex = next(filter(None, delimited.groups()), "")
    # LaTeX ignores these spaces, but a search and the check of numbers do not.
    latex = re.sub(r"(?<=\d) (?=\d|\. \d)|(?<=\d \.) (?=\d)", "", " ".join(latex.split()))
    if re.search(r"(?<!\\)&", latex) and r"\begin" not in latex:
        latex = rf"\begin{{aligned}} {latex} \end{{aligned}}"
    return latex and f"$${latex}$$"


def _element(tag: str, content: str) -> Iterator[tuple[str, str]]:
    for caption in _CAPTION.findall(content):
        yield "caption", _plain(caption)
    kind, text = _KINDS[tag], _plain(_CAPTION.sub("", content))
    if not text:
        return
    if kind == "table":
        yield kind, _table(text)
    elif kind == "formula":
        yield kind, formula_of(text)
    elif kind == "code":
        yield kind, f"```\n{text}\n```"
    else:
        level = int(tag[-1]) if tag[-1].isdigit() else 0
        yield kind, ("#" * min(level + 1, 6) + " " if level else _MARKS.get(tag, "")) + text


def _table(cells: str) -> str:
    """A merged cell's text stands in its first place."""
    rows = [[" ".join(one.split()) for one in _CELL.split(row)[1:]] for row in cells.split("<nl>")]
    if not (width := max(map(len, rows))):
        return cells
    head, *body = (
        [one.replace("|", r"\|") for one in row] + [""] * (width - len(row)) for row in rows if row
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * width, *body))


def _plain(text: str) -> str:
    return _TAG.sub("", _PLACE.sub("", text)).strip()


def _unfenced(answer: str) -> str:
    return fenced[1] if (fenced := _FENCED.fullmatch(answer.strip())) else answer
