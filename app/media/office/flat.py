"""Office documents that were saved as one XML file, packed into the zip that their readers take."""

import binascii
import io
import re
import zipfile
from collections.abc import Iterator
from copy import deepcopy
from datetime import datetime
from pathlib import Path

from lxml import etree

from tidemill.media.base import damaged, too_large
from tidemill.media.office.package import MAX_NODES, Element, name_of, remove, whole_number

File = tuple[str, bytes]

_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_PACKAGE = "{http://schemas.microsoft.com/office/2006/xmlPackage}"
_SHEET = "{urn:schemas-microsoft-com:office:spreadsheet}"
_HINT = "{http://schemas.microsoft.com/office/word/2003/auxHint}"
_NOTE = "{http://schemas.microsoft.com/aml/2001/core}"
_OLD_WORD = b"http://schemas.microsoft.com/office/word/2003/wordml"
_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_W = f"{{{_WORD}}}"
_TYPES = "http://schemas.openxmlformats.org/package/2006/content-types"
_ODF_SUFFIXES = {"spreadsheet": "ods", "presentation": "odp"}
_NAMED_FORMATS = {
    "Fixed": "0.00",
    "Standard": "#,##0.00",
    "Currency": "#,##0.00",
    "Percent": "0.00%",
    "Euro Currency": "[$€]#,##0.00",
    "Scientific": "0.00E+00",
    "General Date": "yyyy-mm-dd hh:mm",
    **dict.fromkeys(("General Number", "Yes/No", "True/False", "On/Off"), "General"),
    **dict.fromkeys(("Short Date", "Medium Date", "Long Date"), "yyyy-mm-dd"),
    **dict.fromkeys(("Short Time", "Medium Time", "Long Time"), "hh:mm:ss"),
}


def files(path: Path) -> Iterator[File]:
    data = path.read_bytes()
    if data.count(b"<") - data.count(b"</") > MAX_NODES:
        raise too_large(f"{MAX_NODES:,} XML nodes in one part")
    # A picture is one long text, which only `huge_tree` allows.
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, huge_tree=True)
    try:
        root = etree.fromstring(data.lstrip().replace(_OLD_WORD, _WORD.encode()), parser)
        pack = {"document": _open_document, "package": _package, "wordDocument": _word, "Workbook": _workbook}
        yield from pack[name_of(root)](root)
    except (etree.XMLSyntaxError, KeyError, ValueError):
        raise damaged("document") from None


def _open_document(root: Element) -> Iterator[File]:
    media_type = root.get(_OFFICE + "mimetype", "application/vnd.oasis.opendocument.text")
    parts = {"mimetype": media_type.encode()}
    for data in list(root.iter(_OFFICE + "binary-data")):
        if (holder := data.getparent()) is not None:
            name = f"{'Pictures/' if name_of(holder) == 'image' else 'Object '}{len(parts)}"
            holder.set("{http://www.w3.org/1999/xlink}href", name)
            parts[name] = binascii.a2b_base64(data.text or "")
            remove(data)
    styles = etree.Element(_OFFICE + "document-styles", nsmap=root.nsmap)
    styles.extend(deepcopy(one) for one in root if name_of(one).endswith("styles"))
    root.tag = _OFFICE + "document-content"
    for shared in root.findall(_OFFICE + "master-styles"):
        remove(shared)
    parts |= {"content.xml": etree.tostring(root), "styles.xml": etree.tostring(styles)}
    yield f"document.{_ODF_SUFFIXES.get(media_type.rpartition('.')[2], 'odt')}", _zipped(parts)


def _package(root: Element) -> Iterator[File]:
    parts, types = {}, {}
    for part in root.iter(_PACKAGE + "part"):
        name, xml = part.get(_PACKAGE + "name", ""), part.find(f"{_PACKAGE}xmlData/*")
        data = part.findtext(_PACKAGE + "binaryData", "")
        parts[name.lstrip("/")] = binascii.a2b_base64(data) if xml is None else etree.tostring(xml)
        types[name] = part.get(_PACKAGE + "contentType", "")
    suffix = "pptx" if any(name.startswith("ppt/") for name in parts) else "docx"
    yield f"document.{suffix}", _zipped(parts | _content_types(types))


def _word(root: Element) -> Iterator[File]:
    """Word 2003 has the elements of today's Word, but keeps notes and headers in place."""
    if (body := root.find(_W + "body")) is None:
        raise damaged("document")
    for note in list(body.iter(_NOTE + "annotation")):
        if note.get(_W + "type") == "Word.Deletion":
            remove(note)
        elif note.get(_W + "type") == "Word.Comment":
            note.tag = _W + "footnote"
    etree.strip_tags(body, _HINT + "sect", _HINT + "sub-section", _HINT + "pBdrGroup", _NOTE + "*")
    for aside in list(body.iter(*(_W + name for name in ("footnote", "endnote", "hdr", "ftr")))):
        body.extend(list(aside))
        remove(aside)
    # Word writes out each number as it shows it.
    for label in list(body.iterfind(f".//{_W}pPr/{_W}listPr/{_HINT}t")):
        text = label.get(_HINT + "val", "")
        run = etree.Element(_W + "r")
        shown = etree.SubElement(run, _W + "t", {"{http://www.w3.org/XML/1998/namespace}space": "preserve"})
        shown.text = f"{text if re.search(r'[0-9A-Za-z].|[0-9]', text) else '•'} "
        next(label.iterancestors(_W + "pPr")).addnext(run)
    for merged in body.iter(_W + "vmerge", _W + "hmerge"):
        merged.tag = str(merged.tag).replace("merge", "Merge")
    pictures = [(one.get(_W + "name", ""), one.text or "") for one in body.iter(_W + "binData")]
    etree.strip_elements(body, _W + "binData")
    document = etree.Element(_W + "document", nsmap=root.nsmap)
    document.append(body)
    parts = {"word/document.xml": etree.tostring(document)}
    if (styles := root.find(_W + "styles")) is not None:
        parts["word/styles.xml"] = etree.tostring(styles)
    yield "document.docx", _zipped(parts | _content_types({}))
    yield from ((name.rpartition("/")[2], binascii.a2b_base64(data)) for name, data in pictures)


def _workbook(root: Element) -> Iterator[File]:
    from xlsxwriter import Workbook

    options = {"in_memory": True, "strings_to_urls": False}
    with Workbook(file := io.BytesIO(), options) as book:
        # The same file must give the same bytes.
        book.set_properties({"created": datetime(2003, 1, 1)})
        looks = {one.get(_SHEET + "ID"): book.add_format(_look(one)) for one in root.iter(_SHEET + "Style")}
        dated = book.add_format({"num_format": _NAMED_FORMATS["Short Date"]})
        for number, source in enumerate(root.iter(_SHEET + "Worksheet"), 1):
            name = re.sub(r"[][:*?/\\']", " ", source.get(_SHEET + "Name", ""))[:31]
            is_taken = name.lower() in map(str.lower, book.sheetnames)
            sheet = book.add_worksheet(f"{name[:24]} ({number})" if is_taken else name)
            for y, row in _placed(source.iter(_SHEET + "Row")):
                for x, cell in _placed(row.iter(_SHEET + "Cell")):
                    look = looks.get(cell.get(_SHEET + "StyleID") or row.get(_SHEET + "StyleID"))
                    data = cell.find(_SHEET + "Data")
                    kind = None if data is None else data.get(_SHEET + "Type")
                    text = "" if data is None else data.xpath("string()")
                    if kind == "Number" and text:
                        sheet.write_number(y, x, float(text), look)
                    elif kind == "DateTime" and text:
                        has_format = look and look.num_format != "General"
                        sheet.write_datetime(
                            y, x, datetime.fromisoformat(text), look if has_format else dated
                        )
                    elif text := text or cell.get(_SHEET + "Formula"):
                        sheet.write_string(y, x, text, look)
                    for comment in cell.iter(_SHEET + "Comment"):
                        sheet.write_comment(y, x, comment.xpath("string()").strip())
    yield "document.xlsx", file.getvalue()


def _look(style: Element) -> dict[str, object]:
    named = (
        next((one.get(_SHEET + "Format") for one in style.iter(_SHEET + "NumberFormat")), None) or "General"
    )
    is_struck = any(one.get(_SHEET + "StrikeThrough") == "1" for one in style.iter(_SHEET + "Font"))
    return {"num_format": _NAMED_FORMATS.get(named, named), "font_strikeout": is_struck}


def _placed(elements: Iterator[Element]) -> Iterator[tuple[int, Element]]:
    """Rows or cells, which skip ahead by an index and span by a count."""
    at = 0
    for element in elements:
        at = whole_number(element.get(_SHEET + "Index"), at + 1) - 1
        yield at, element
        at += 1 + whole_number(element.get(_SHEET + "MergeAcross") or element.get(_SHEET + "Span"))


def _content_types(types: dict[str, str]) -> dict[str, bytes]:
    root = etree.Element(f"{{{_TYPES}}}Types", nsmap={None: _TYPES})
    for name, kind in types.items():
        etree.SubElement(root, f"{{{_TYPES}}}Override", PartName=name, ContentType=kind)
    return {"[Content_Types].xml": etree.tostring(root)}


def _zipped(parts: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in parts.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue()
