"""Checks a zipped Office file, and makes up for what its reader would pass over in silence."""

import io
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from html import unescape
from pathlib import Path
from typing import NamedTuple

from tidemill.errors import InputError
from tidemill.media.archives.packages import member_chunks, opened_zip
from tidemill.media.base import MAX_OFFICE_BYTES, MIB, too_large
from tidemill.media.office import characters
from tidemill.media.text import script_marks
from tidemill.system import activity

# The reader runs slides together, so a slide with only this text is put ahead of each.
SLIDE_BREAK = "\ue7d1TidemillSlideBreak\ue7d2"

Parts = dict[str, bytes]

_PICTURE = re.compile(r"\.(?:bmp|gif|jpe?g|png|tiff?|webp)$", re.IGNORECASE)
_MARKUP_PART = re.compile(r"\.(?:x?html?|xml)$", re.IGNORECASE)
_MERGE = re.compile(rb"Span|Merge|mergeCell |span(?:ned)?=")
_MARGIN_PART = re.compile(
    r"(?:word/(?:header|footer)|xl/drawings/drawing|(?:word|ppt|xl)/(?:comments/)?(?:modernC|c)omment)\w*\.xml"
)
_WORD_TEXT_PART = re.compile(r"word/(?:document|header|footer|footnotes|endnotes|comments)\d*\.xml")
# For older programs: the same again, or a notice such as "This shape represents a slicer".
_FALLBACK = re.compile(rb"<mc:Fallback\b[^<>]*(?<!/)>.*?(?:</mc:Fallback>|\Z)", re.DOTALL)
_PARAGRAPH_END = re.compile(r"</(?:\w+:)?(?:p|text)>")
_RUN = re.compile(r"<(?:\w+:)?(?:t|text)(?: [^<>]*)?>([^<]+)|<(?:w:tab/>|(?:w:ptab|w:cr|[aw]:br)\b)")
_ANNOTATION = re.compile(rb"<office:annotation[ >].*?(?:</office:annotation>|\Z)", re.DOTALL)
_SHEET_SHAPE = re.compile(
    rb"<draw:(text-box|custom-shape|rect|ellipse)\b[^<>]*(?<!/)>.*?(?:</draw:\1>|\Z)", re.DOTALL
)
_ODF_MARGIN = re.compile(rb"<style:(?:head|foot)er(?:-first|-left)?>.*?(?:</style:|\Z)", re.DOTALL)
_ODF_PARAGRAPH = re.compile(rb"<text:p(?: [^<>]*)?(?<!/)>(.*?)(?:</text:p>|\Z)", re.DOTALL)
_ODF_SPACE = re.compile(rb"<text:(?:s|tab|line-break)\b[^<>]*>")
_HIDDEN = re.compile(rb'(<(?:\w+:)?(?:row|col|sheet) [^<>]*?)(?<= )(?:hidden="(?:1|true)"|state="hidden")')
_BREAK_SLIDE = (
    '<p:sld xmlns:p="http://schemas.openxmlformats.org/presentationml/2006/main" '
    'xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main"><p:cSld><p:spTree><p:sp><p:txBody>'
    f"<a:p><a:r><a:t>{SLIDE_BREAK}</a:t></a:r></a:p></p:txBody></p:sp></p:spTree></p:cSld></p:sld>"
).encode()
_BREAK_RELATION = (
    b'<Relationship Id="break" Target="slides/break.xml" '
    b'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/slide"/>'
)
_BREAK_PAGE = (
    f"<draw:page><draw:frame><draw:text-box><text:p>{SLIDE_BREAK}</text:p></draw:text-box></draw:frame></draw:page>"
).encode()
_MOST_PARTS_NAMED = 5


class Source(NamedTuple):
    data: bytes
    has_pictures: bool
    # The text of headers, footers and comments, and of a sheet's text boxes.
    margins: Sequence[str] = ()
    unread: str | None = None
    has_merges: bool = False
    # The same file with stand-ins for its raised and lowered characters.
    twin: bytes | None = None
    # Markdown for each label that was put in a table's place.
    tables: Mapping[str, str] = {}


def load(path: Path, format: str) -> Source:
    parts: Parts = {}
    broken: list[str] = []
    with opened_zip(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_OFFICE_BYTES:
            raise too_large(f"{MAX_OFFICE_BYTES // MIB} MiB when unpacked")
        for entry in archive.infolist():
            activity.tick()
            try:
                parts[entry.filename] = b"".join(member_chunks(archive, entry))
            except InputError as error:
                if error.problem.code != "corrupt":
                    raise
                broken.append(entry.filename)
    edits = _EDITS[format](parts) if format in _EDITS else {}
    margins = [*_margins(parts | edits), *_open_document_margins(parts, format)]
    for name, xml in (parts | edits).items():
        if name.endswith(".xml") and (marked := script_marks.in_xml(xml)) != xml:
            edits[name] = marked
    named = ", ".join(ascii(name[:80]) for name in broken[:_MOST_PARTS_NAMED])
    return Source(
        _zipped(parts | edits) if edits or broken else path.read_bytes(),
        has_pictures=any(_PICTURE.search(name) and "thumbnail" not in name.lower() for name in parts),
        margins=margins,
        has_merges=any(_MERGE.search(data) for name, data in parts.items() if _MARKUP_PART.search(name)),
        unread=f"Parts of this file are damaged: {named}. Replace it with a whole copy." if broken else None,
    )


def _zipped(parts: Parts) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in parts.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue()


def _margins(parts: Parts) -> list[str]:
    return [
        unescape("".join(run or " " for run in _RUN.findall(xml)))
        for name in sorted(filter(_MARGIN_PART.fullmatch, parts))
        for xml in _PARAGRAPH_END.split(_FALLBACK.sub(b"", parts[name]).decode(errors="replace"))
    ]


def _open_document_margins(parts: Parts, format: str) -> list[str]:
    content = parts.get("content.xml", b"")
    if format == "odt":
        found = [*_ANNOTATION.findall(content), *_ODF_MARGIN.findall(parts.get("styles.xml", b""))]
    elif format == "ods":
        found = [*_ANNOTATION.findall(content), *(shape[0] for shape in _SHEET_SHAPE.finditer(content))]
    else:
        return []
    return [
        unescape(re.sub(rb"<[^<>]*>", b"", _ODF_SPACE.sub(b" ", paragraph)).decode(errors="replace"))
        for paragraph in _ODF_PARAGRAPH.findall(b"".join(found))
    ]


def _characters_in_docx(parts: Parts) -> Parts:
    return {
        name: spelled
        for name, xml in parts.items()
        if _WORD_TEXT_PART.fullmatch(name) and (spelled := characters.spelled_out(xml)) != xml
    }


def _without_annotations(parts: Parts) -> Parts:
    """The reader would put a comment's author, date and text into the middle of a word."""
    content = parts.get("content.xml", b"")
    return {"content.xml": _ANNOTATION.sub(b"", content)} if b"<office:annotation" in content else {}


def _unhidden_cells(parts: Parts) -> Parts:
    """Rows that a filter hides are data like any other."""
    return {
        name: _HIDDEN.sub(rb"\1", xml)
        for name, xml in parts.items()
        if name.endswith(".xml") and (b' hidden="' in xml or b' state="hidden"' in xml)
    }


def _breaks_in_pptx(parts: Parts) -> Parts:
    deck, relations = "ppt/presentation.xml", "ppt/_rels/presentation.xml.rels"
    if deck not in parts or relations not in parts:
        return {}
    return {
        deck: re.sub(rb"<(\w+:|)sldId [^<>]*?(\w+):id=", rb'<\1sldId \2:id="break"/>\g<0>', parts[deck]),
        relations: parts[relations].replace(b"</Relationships>", _BREAK_RELATION + b"</Relationships>"),
        "ppt/slides/break.xml": _BREAK_SLIDE,
    }


def _breaks_in_odp(parts: Parts) -> Parts:
    content = parts.get("content.xml", b"")
    return {"content.xml": re.sub(rb"(?=<draw:page[ >/])", _BREAK_PAGE, content)}


def _scripts_in_epub(parts: Parts) -> Parts:
    # Latin-1 gives every byte back as it was.
    texts = {name: data.decode("latin-1") for name, data in parts.items() if _MARKUP_PART.search(name)}
    sheets = (data.decode("latin-1") for name, data in parts.items() if name.endswith(".css"))
    classes = script_marks.script_classes("\n".join(sheets))
    return {
        name: marked.encode("latin-1")
        for name, text in texts.items()
        if (marked := script_marks.in_html(text, classes | script_marks.script_classes(text))) != text
    }


_EDITS: dict[str, Callable[[Parts], Parts]] = {
    "docx": _characters_in_docx,
    "epub": _scripts_in_epub,
    "odp": _breaks_in_odp,
    "odt": _without_annotations,
    "pptx": _breaks_in_pptx,
    "xlsx": _unhidden_cells,
}
