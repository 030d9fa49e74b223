"""OpenDocument text: rewritten to hold plainly what it shows, and then converted."""

from lxml import etree

from tidemill.media.base import Page, damaged
from tidemill.media.office import conversion, odf, odf_lists, runs
from tidemill.media.office.content import Content
from tidemill.media.office.odf import DRAW, OFFICE, PARAGRAPHS, TABLE, TEXT
from tidemill.media.office.package import Element, Package, remove
from tidemill.media.office.runs import Run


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
        texts = [one for one in shape if str(one.tag).startswith(TEXT) and (len(one) or one.text)]
        if texts and shape.tag not in (DRAW + "text-box", DRAW + "image"):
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
    odf_lists.restate(root, document, content)
    package.write("content.xml", root)
    if document.shared is not None:
        package.write("styles.xml", document.shared)
    has_merges = any(True for _ in root.iter(TABLE + "covered-table-cell"))
    return conversion.converted(package.zipped(), format, has_merges)
