"""Word documents: rewritten to hold plainly what Word shows, and then converted."""

from collections.abc import Iterator

from lxml import etree

from tidemill.media.base import Page, damaged
from tidemill.media.office import conversion, ooxml, runs
from tidemill.media.office.content import Content
from tidemill.media.office.package import Element, Package, is_on, remove, whole_number
from tidemill.media.office.runs import Run
from tidemill.media.office.symbols import TICKED, box
from tidemill.media.office.word.numbering import Numbering
from tidemill.media.office.word.styles import VAL, Styles, W, look_of, value

_P, _R, _T, _SETTINGS = W + "p", W + "r", W + "t", W + "rPr"
_SPACE = {"{http://www.w3.org/XML/1998/namespace}space": "preserve"}
_CHARACTERS = {W + "noBreakHyphen": "-", W + "tab": " ", W + "ptab": " "}
_BREAKS = (W + "br", W + "cr")
_MATH_TEXT = "{http://schemas.openxmlformats.org/officeDocument/2006/math}t"


def read(package: Package, content: Content) -> list[Page]:
    main = package.main_part("word/document.xml")
    parts = ooxml.Parts(package, content)
    if package.tree(main) is None:
        raise damaged("document")
    styles_part, numbering_part = (package.sibling(main, kind) for kind in ("styles", "numbering"))
    styles = Styles(package.tree(styles_part) if styles_part in package else None)
    numbering = Numbering(
        package.tree(numbering_part) if numbering_part in package else None, styles, content
    )

    def stories(names: list[str]) -> Iterator[tuple[str, Element, list[list[Run]]]]:
        for part in names:
            if part not in parts.seen and (root := parts.story(part)) is not None:
                _prune(root)
                paragraphs = _spell_out(root, styles)
                for element, text in list(parts.placed(part, root, None))[::-1]:
                    paragraphs += _place(element, text, content)
                yield part, root, paragraphs

    expected: list[list[Run]] = []
    has_merges = False
    for part, root, paragraphs in stories([main, *package.linked(main, "footnotes", "endnotes")]):
        for paragraph in root.iter(_P):
            numbering.number(paragraph)
        package.write(part, root)
        expected += paragraphs
        has_merges |= any(True for _ in root.iter(W + "gridSpan", W + "vMerge", W + "hMerge"))
    package.write(numbering_part, numbering.restated)
    margins = [
        content.filled(runs.paragraph(paragraph))
        for *_, paragraphs in stories(sorted(package.linked(main, "comments", "footer", "header")))
        for paragraph in paragraphs
    ]
    text = conversion.converted(package.zipped(), "docx", has_merges)
    notes = [
        *map(content.filled, conversion.dropped(expected, text)),
        *parts.rest(main, None),
        *parts.files(None),
    ]
    return [Page(conversion.finished(text, content, notes + margins))]


def _prune(root: Element) -> None:
    """Removes what Word does not show, and the wrappers around rows, which anydoc does not look into."""
    for element in list(root.iter(W + "del", W + "moveFrom", W + "rt", W + "vMerge")):
        if (parent := element.getparent()) is None:
            continue
        if element.tag == W + "vMerge":
            if (
                element.get(VAL) != "restart"
                and (cell := parent.getparent()) is not None
                and cell.tag == W + "tc"
            ):
                etree.strip_elements(cell, _R)
        elif parent.tag == W + "trPr":
            remove(next(parent.iterancestors(), parent))
        elif parent.tag == W + "rPr":
            # An end mark that is deleted is as good as hidden.
            element.tag = W + "vanish"
        else:
            remove(element)
    for wrapper in list(root.iter(W + "sdt", W + "customXml", W + "ruby")):
        parent = wrapper.getparent()
        if wrapper.tag == W + "ruby" and parent is not None and parent.tag == _R:
            # The words beneath a reading aid.
            wrapper.tag, wrapper.text = _T, "".join(one.text or "" for one in wrapper.iter(_T))
            del wrapper[:]
        elif parent is not None and parent.tag == W + "tbl":
            for child in wrapper.findall(f"{W}sdtContent/*") or list(wrapper):
                wrapper.addprevious(child)
            remove(wrapper)
    _drop_field_codes(root)


def _drop_field_codes(root: Element) -> None:
    """A field's code may hold other fields, with their results. A field that never ends hides nothing."""
    # For each open field, the text in its code so far, or None once its result has begun.
    fields: list[list[Element] | None] = []
    for element in root.iter(W + "fldChar", _T):
        kind = element.get(W + "fldCharType")
        if kind == "begin":
            fields.append([])
        elif kind and fields:
            for text in fields.pop() or ():
                text.text = ""
            fields += [None] * (kind == "separate")
        elif (code := next((one for one in fields if one is not None), None)) is not None:
            code.append(element)


def _spell_out(root: Element, styles: Styles) -> list[list[Run]]:
    """Makes text of characters that are held as markup, and drops hidden text. Gives the paragraphs."""
    found = []
    for paragraph in list(root.iter(_P)):
        style, pieces = value(paragraph, "pPr", "pStyle"), []
        for run in list(_runs(paragraph)):
            settings = styles.of_run(run, style)
            if is_on(settings.get("vanish")):
                # Its text boxes are yet to be visited.
                etree.strip_elements(run, _R)
                run[:] = run.iterchildren(W + "fldChar", W + "instrText")
                continue
            look = look_of(settings)
            for child in run[run[0].tag == _SETTINGS :] if len(run) else ():
                if child.tag in _BREAKS:
                    pieces.append(("\n", runs.PLAIN))
                elif text := _text_of(child):
                    if look.font or look.script:
                        text = runs.shown(text, look if child.tag == _T else look._replace(font=""))
                    pieces.append((text, runs.look(look.is_struck)))
                    _set_text(child, text)
        mark = paragraph.find(W + "pPr")
        is_empty = (
            not pieces
            and next(paragraph.iter(_MATH_TEXT, W + "drawing", W + "pict", W + "object"), None) is None
        )
        if is_empty and mark is not None and is_on(styles.of_run(mark, style).get("vanish")):
            # It takes no number.
            paragraph.remove(mark)
        found.append(pieces)
    return found + [[(art.get("string", ""), runs.PLAIN)] for art in root.iter("{*}textpath")]


def _runs(holder: Element) -> Iterator[Element]:
    """Those of a paragraph, without those of its text boxes."""
    for child in holder:
        if child.tag == _R:
            yield child
        elif len(child) and child.tag != _P:
            yield from _runs(child)


def _text_of(element: Element) -> str | None:
    if element.tag == _T:
        return (element.text or "").replace("☑", TICKED)
    if element.tag == W + "sym":
        try:
            character = chr(int(element.get(W + "char", ""), 16))
        except (ValueError, OverflowError):
            return None
        character = runs.shown(character, runs.look(font=element.get(W + "font")))
        return character if character.isprintable() else " "
    if element.tag == W + "fldChar" and (field := element.find(W + "ffData")) is not None:
        if (choice := field.find(W + "checkBox")) is not None:
            return box(is_on(value(choice, "checked") or value(choice, "default")))
        if (choice := field.find(W + "ddList")) is not None:
            entries = dict(enumerate(one.get(VAL) for one in choice.iterchildren(W + "listEntry")))
            return entries.get(whole_number(value(choice, "result") or value(choice, "default")))
    return _CHARACTERS.get(str(element.tag))


def _set_text(element: Element, text: str) -> None:
    if element.tag != _T:
        element.addprevious(written := etree.Element(_T, _SPACE))
        written.text = text
        if element.tag != W + "fldChar":
            remove(element)
    elif element.text != text:
        element.text = text


def _place(element: Element, text: str, content: Content) -> list[list[Run]]:
    """Puts the text of another part after the paragraph that shows it, or a control's in its place."""
    is_inline = element.tag == W + "control"
    # anydoc would name an object, and read a chart or diagram again.
    if not str(element.tag).endswith(("}blip", "}imagedata", "}hyperlink")):
        element.tag = "read"
    if not text:
        return []
    run = etree.Element(_R)
    label = etree.SubElement(run, _T).text = content.label(text) + " " * is_inline
    if is_inline:
        next(element.iterancestors(_R), element).addnext(run)
    else:
        next(element.iterancestors(_P), element).addnext(paragraph := etree.Element(_P))
        paragraph.append(run)
    return [[(label, runs.PLAIN)]]
