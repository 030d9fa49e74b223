"""OpenDocument text: rewritten to hold plainly what it shows, and then converted."""

import re
from itertools import zip_longest

from lxml import etree

from tidemill.media.base import Page, damaged
from tidemill.media.office import conversion, odf, runs
from tidemill.media.office.content import Content
from tidemill.media.office.odf import DRAW, OFFICE, PARAGRAPHS, STYLE, TABLE, TEXT
from tidemill.media.office.package import Element, Package, remove
from tidemill.media.office.runs import Run
from tidemill.media.text import numerals

_KNOWN_STYLES = (None, "", "1", "a", "A", "i", "I")
# anydoc counts in digits, between marks that say in which styles to write them.
_COUNTED = re.compile("\ue7d5(\\d{1,6})\ue7d6(\\d{1,9}(?:\\\\?\\.\\d{1,9})*)\ue7d5")


def read(package: Package, content: Content) -> list[Page]:
    document = odf.Document(package, content)
    root, body = opened(package, document)
    comments = document.take_comments(body)
    expected = rewritten(body, document, content, None)
    text = converted(package, document, content, root, "odt")
    notes = [*map(content.filled, conversion.dropped(expected, text)), *document.files(None), *comments]
    return [Page(conversion.finished(text, content, notes + document.margins()))]


def opened(package: Package, document: odf.Document) -> tuple[Element, Element]:
    """The root of the content, and its body without what is hidden or deleted."""
    root = package.tree("content.xml")
    if root is None or (body := root.find(OFFICE + "body")) is None:
        raise damaged("document")
    document.learn(root)
    for element in list(body.iter(TEXT + "tracked-changes", OFFICE + "forms", TEXT + "section")):
        is_hidden = element.get(TEXT + "display") == "none" or element.get(TEXT + "is-hidden") == "true"
        if is_hidden or element.tag != TEXT + "section":
            remove(element)
    for cell in body.iter(TABLE + "covered-table-cell"):
        del cell[:]
    return root, body


def rewritten(body: Element, document: odf.Document, content: Content, page: int | None) -> list[list[Run]]:
    """Gives the runs of each paragraph."""
    for shape in list(body.iter(DRAW + "*")):
        # anydoc would run the text of a shape into the words around it.
        if shape.tag not in (DRAW + "text-box", DRAW + "image") and any(
            one.tag in PARAGRAPHS for one in shape
        ):
            texts = [one for one in shape if str(one.tag).startswith(TEXT)]
            shape.tag = DRAW + "frame"
            etree.SubElement(shape, DRAW + "text-box").extend(texts)
    for frame, text in list(document.placed(body, page)):
        if text:
            del frame[:]
            etree.SubElement(etree.SubElement(frame, DRAW + "text-box"), TEXT + "p").text = content.label(
                text
            )
    found = [document.spell_out(paragraph) for paragraph in list(body.iter(*PARAGRAPHS))]
    # These lie on the page, and in no paragraph.
    return found + [[(document.answer(control), runs.PLAIN)] for control in body.iter(DRAW + "control")]


def converted(package: Package, document: odf.Document, content: Content, root: Element, format: str) -> str:
    styles: list[list[str]] = []
    if document.shared is not None and _mark_numbers(document.shared, styles):
        package.write("styles.xml", document.shared)
    _mark_numbers(root, styles)
    package.write("content.xml", root)

    def written(counted: re.Match[str]) -> str:
        numbers = re.findall(r"\d+", counted[2])[::-1]
        pairs = zip_longest(numbers, styles[int(counted[1]) % len(styles)][: len(numbers)], fillvalue="1")
        found = [(number, style, numerals.numeral(int(number), style)) for number, style in pairs][::-1]
        for style in (style for _, style, text in found if text is None):
            content.lacks(numerals.unknown(style))
        return ".".join(text or number for number, _, text in found)

    has_merges = any(True for _ in root.iter(TABLE + "covered-table-cell"))
    text = conversion.converted(package.zipped(), format, has_merges)
    return _COUNTED.sub(written, text) if styles else text


def _mark_numbers(root: Element, styles: list[list[str]]) -> list[list[str]]:
    """Adds, for each level of a list whose label anydoc cannot write, the styles from that level outwards."""
    for listed in root.iter(TEXT + "list-style", TEXT + "outline-style"):
        formats = [level.get(STYLE + "num-format") for level in listed]
        if all(one in _KNOWN_STYLES for one in formats):
            continue
        for at, level in enumerate(listed):
            if formats[at]:
                level.set(STYLE + "num-format", "1")
                level.set(
                    STYLE + "num-prefix", f"{level.get(STYLE + 'num-prefix', '')}\ue7d5{len(styles)}\ue7d6"
                )
                level.set(STYLE + "num-suffix", f"\ue7d5{level.get(STYLE + 'num-suffix', '')}")
                styles.append([one or "1" for one in formats[at::-1]])
    return styles
