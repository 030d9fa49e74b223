"""Accounts for the parts that a docx, pptx or xlsx refers to: each is read, is a member or is reported."""

import email
import posixpath
import re
from collections.abc import Iterator

from tidemill.media.office import activex, drawingml, embedded, runs
from tidemill.media.office.content import Content
from tidemill.media.office.package import Element, Link, Package, R, is_on, name_of, remove
from tidemill.media.text import encoding

_MC = "{http://schemas.openxmlformats.org/markup-compatibility/2006}"
# Kinds of part that hold nothing which the document shows, or the same as another part.
_NOT_SHOWN = frozenset(
    {
        *("calcChain", "chartColorStyle", "chartStyle", "commentAuthors", "customXml", "diagramColors"),
        *("diagramDrawing", "diagramLayout", "diagramQuickStyle", "externalLink", "font", "fontTable"),
        *("glossaryDocument", "handoutMaster", "hdphoto", "notesMaster", "numbering", "pivotCacheDefinition"),
        *("pivotTable", "printerSettings", "settings", "sharedStrings", "slideLayout", "slideMaster"),
        *("stylesWithEffects", "tableStyles", "theme", "themeOverride", "vbaProject", "webSettings"),
        *("revisionHeaders", "styles", "usernames", "volatileDependencies"),
    }
)
# The reader of each format walks these itself.
_PAGES = frozenset({"chartsheet", "slide", "worksheet"})
# Kinds whose absence loses something.
_MISSED = ("aFChunk", "chart", "chartEx", "diagramData", "drawing")
_FILES = ("audio", "media", "oleObject", "package", "video")
_MHTML = re.compile(rb"\s*(?:MIME-Version|Content-Type|From|Subject):", re.IGNORECASE)


def choose_alternatives(root: Element) -> None:
    """Of content that is given in a new form and an old one, keeps one: the new if that can be read."""
    for both in reversed(list(root.iter(_MC + "AlternateContent"))):
        new, old = both.find(_MC + "Choice"), both.find(_MC + "Fallback")
        telling = ("{*}t", "{*}chart", "{*}blip", "{*}slicer", "{*}timeslicer")
        chosen = new if old is None or (new is not None and any(True for _ in new.iter(*telling))) else old
        for child in list(chosen) if chosen is not None else ():
            both.addprevious(child)
        remove(both)


class Parts:
    def __init__(self, package: Package, content: Content, has_chart_data: bool = False) -> None:
        """`has_chart_data` is for a workbook, whose charts only show its cells again."""
        self._package, self._content, self._has_chart_data = package, content, has_chart_data
        self._files = embedded.parts(package)
        self.seen: set[str] = set()

    def story(self, part: str) -> Element | None:
        """The XML of a part that the caller reads."""
        self.seen.add(part)
        if (root := self._package.tree(part)) is not None:
            choose_alternatives(root)
        return root

    def placed(self, part: str, root: Element, page: int | None) -> Iterator[tuple[Element, str]]:
        """Each element that shows another part, with that part's Markdown. Pictures are kept for OCR."""
        links = self._package.links(part)
        if all(link.kind in _NOT_SHOWN for link in links.values()):
            return
        shown: set[Element] = set()
        for element, link in list(self._references(root, links)):
            if name_of(element) not in ("OLEObject", "oleObj", "control"):
                continue
            frame = next(element.iterancestors("{*}object", "{*}pict", "{*}graphicFrame"), element)
            previews = [one.part for _, one in self._references(frame, links) if one.kind == "image"]
            shown.update(frame.iter())
            program = element.get("ProgID") or element.get("progId")
            if link.kind == "control":
                yield element, "".join(self._read(link, page))
            else:
                yield element, self._file(link.part, page, program, previews)
        for element, link in list(self._references(root, links)):
            if element not in shown and link.kind not in ("header", "footer", "slide"):
                yield element, "\n\n".join(filter(None, self._read(link, page)))

    def rest(self, part: str, page: int | None, with_pictures: bool = False) -> list[str]:
        """What has not been read yet of all that a part leads to."""
        links = self._package.reachable(part, _NOT_SHOWN | _PAGES)
        return [
            text for link in links if with_pictures or link.kind != "image" for text in self._read(link, page)
        ]

    def files(self, page: int | None) -> list[str]:
        """The embedded files that nothing has shown."""
        return [self._file(part, page) for part in self._files if part not in self.seen]

    def _references(self, root: Element, links: dict[str, Link]) -> Iterator[tuple[Element, Link]]:
        for value in root.xpath("descendant-or-self::*/@r:*", namespaces={"r": R[1:-1]}):
            if value in links and links[value].kind not in _NOT_SHOWN:
                yield value.getparent(), links[value]

    def _read(self, link: Link, page: int | None) -> list[str]:
        kind, part = link
        package = self._package
        if part in self.seen or (part not in package and kind not in _MISSED):
            return []
        if kind in _FILES:
            # The other embeddings are the workbooks behind charts.
            return [self._file(part, page)] if part in self._files or "embeddings/" not in part else []
        self.seen.add(part)
        if kind == "image":
            return [self._content.picture(package.read(part), page)]
        if kind == "aFChunk":
            return [self._chunk(package.read(part), part, page)]
        if not part.endswith(".xml") or (root := self.story(part)) is None:
            return []
        if kind == "control":
            if (answer := activex.answer(package, part, root)) is None:
                self._content.lacks("A form's control is damaged. Export the document as PDF.")
            return [runs.plain(answer or "")]
        if kind == "drawing":
            # Excel also hides each control here, whose label is in its cell.
            for shape in list(root.iter("{*}sp")):
                if any(is_on(one.get("hidden")) for one in shape.iter("{*}cNvPr")):
                    remove(shape)
        if kind == "diagramData":
            return [drawingml.diagram(root)]
        if kind in ("chart", "chartEx"):
            return self._chart(part, root, page)
        notes = (one.text or "" for one in root.iterfind("{*}cm/{*}text"))
        replies = (one.text or "" for one in root.iterfind("{*}threadedComment/{*}text"))
        art = (one.get("string", "") for one in root.iter("{*}textpath"))
        return [
            *drawingml.texts(root),
            *(runs.plain(text) for texts in (notes, replies, art) for text in texts),
        ]

    def _chart(self, part: str, root: Element, page: int | None) -> list[str]:
        found = drawingml.chart_titles(root)
        if self._has_chart_data:
            return found
        workbooks = [link.part for link in self._package.links(part).values() if link.kind in _FILES]
        self.seen.update(workbooks)
        tables = drawingml.chart_tables(root) or [self._file(one, page) for one in workbooks]
        return [*found, *tables, *self.rest(part, page)]

    def _file(
        self, part: str, page: int | None, program: str | None = None, previews: list[str] | None = None
    ) -> str:
        self.seen.add(part)
        content, name = self._content, posixpath.basename(part)
        if embedded.is_streamed(self._package, part):
            return content.member(name)
        data = self._package.read(part) if part in self._package or program else b""
        found = embedded.unwrapped(data, part)
        if isinstance(found, embedded.File):
            if part in self._files or embedded.document_format(found.data):
                return content.object(found, page)
            if not data:
                return ""
        # What the page shows of such an object is a picture. That of an equation has its signs in no order.
        program = program or (found.program if isinstance(found, embedded.Foreign) else name)
        count = len(content.pictures)
        pictures = () if "equation" in program.lower() else previews or ()
        text = "\n\n".join(filter(None, (content.picture(self._package.read(one), page) for one in pictures)))
        if not text and count == len(content.pictures):
            content.object(embedded.Foreign(program), page)
        return text

    def _chunk(self, data: bytes, part: str, page: int | None) -> str:
        """A file that Word merges into the document as it opens it."""
        from tidemill.media.text import html

        if embedded.document_format(data):
            return self._content.object(embedded.File(posixpath.basename(part), data), page)
        charset = None
        if is_archived := _MHTML.match(data):
            pieces = email.message_from_bytes(data.lstrip()).walk()
            data = b""
            for piece in pieces:
                if isinstance(body := piece.get_payload(decode=True), bytes):
                    if not data and piece.get_content_maintype() == "text":
                        data, charset = body, piece.get_content_charset()
                    elif piece.get_content_maintype() == "image":
                        self._content.picture(body, page)
        text, doubt = encoding.read(data, charset if charset in ("utf-8", "windows-1252") else None)
        self._content.lacks(doubt)
        if not is_archived and (part.endswith(".txt") or not re.search("</?[A-Za-z]", text)):
            return "\n\n".join(filter(None, map(runs.plain, text.splitlines())))
        reading = html.read(re.sub(r"(?is)<title\b[^<>]*>[^<]*</title>", "", text))
        self._content.lacks(reading.unread)
        for picture in html.pictures(text):
            self._content.picture(picture.data, page)
        return "\n\n".join(one.markdown for one in reading.pages)
