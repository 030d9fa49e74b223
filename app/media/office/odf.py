"""What the OpenDocument formats share: styles of text, form controls, pictures and embedded objects."""

import re
from collections.abc import Iterator
from copy import deepcopy

from lxml import etree

from tidemill.media.base import Page, locked
from tidemill.media.office import embedded, number_formats, runs
from tidemill.media.office.content import Content
from tidemill.media.office.package import Element, Package, name_of, remove
from tidemill.media.office.runs import PLAIN, Look, Run
from tidemill.media.office.symbols import TICKED, box
from tidemill.media.text.delimited import line_of

OFFICE, TEXT, TABLE, DRAW, STYLE, FORM, PRESENTATION, SVG = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "text", "table", "drawing", "style", "form", "presentation", "svg-compatible")
)
PARAGRAPHS = (TEXT + "p", TEXT + "h")

_LINK = "{http://www.w3.org/1999/xlink}href"
_SPACES = {TEXT + "s": " ", TEXT + "tab": " ", TEXT + "line-break": "\n"}
# Fields that differ from page to page, and text that stands elsewhere.
_NOT_INLINE = {TEXT + name for name in ("page-number", "page-count", "sheet-name", "note", "number")}
_MARGINS = [STYLE + side + page for side in ("header", "footer") for page in ("", "-left", "-first")]
_UNREAD = (".eps", ".pdf", ".svm")
_WHITE_SPACE = re.compile(r"[ \t\r\n]+")


class Document:
    def __init__(self, package: Package, content: Content, is_sheet: bool = False) -> None:
        self._package, self._content, self._is_sheet = package, content, is_sheet
        manifest = "META-INF/manifest.xml"
        if manifest in package and b"encryption-data" in package.read(manifest):
            raise locked("document")
        self._styles: dict[tuple[str | None, str | None], Element] = {}
        self._looks: dict[tuple[str, str | None, Look], Look | None] = {}
        self._fonts: dict[str | None, str] = {}
        self._controls: dict[str | None, str] = {}
        self._files = embedded.parts(package)
        self._seen: set[str] = set()
        self.shared = package.tree("styles.xml") if "styles.xml" in package else None
        if self.shared is not None:
            self.learn(self.shared)

    def learn(self, root: Element) -> None:
        """The styles, fonts and form controls that are defined within `root`."""
        self._styles |= {
            (one.get(STYLE + "family"), one.get(STYLE + "name")): one for one in root.iter(STYLE + "style")
        }
        self._fonts |= {
            one.get(STYLE + "name"): one.get(SVG + "font-family", "")
            for one in root.iter(STYLE + "font-face")
        }
        for control in root.iter(FORM + "*"):
            if name := control.get(FORM + "id") or control.get("{http://www.w3.org/XML/1998/namespace}id"):
                self._controls[name] = _answer(control)

    def chain(self, family: str, name: str | None) -> list[Element]:
        """A style and its parents."""
        found: list[Element] = []
        while name:
            style = self._styles.get((family, name), self._styles.get((None, name)))
            if style is None or style in found:
                break
            found.append(style)
            name = style.get(STYLE + "parent-style-name")
        return found

    def look(self, family: str, name: str | None, outer: Look = PLAIN) -> Look | None:
        """None for hidden text."""
        if (family, name, outer) not in self._looks:
            settings = {
                key.rpartition("}")[2]: value
                for style in reversed(self.chain(family, name))
                for one in style.iterchildren(STYLE + "text-properties")
                for key, value in one.items()
            }
            font = settings.get("font-name") or settings.get("font-family")
            shift = settings.get("text-position", "").partition(" ")[0]
            height = -1 if shift[:1] == "-" or shift == "sub" else int(bool(shift.strip("0%.")))
            own = runs.look(
                settings.get("text-line-through-style", "none") != "none", height, self._fonts.get(font, font)
            )
            look = Look(
                own.is_struck if "text-line-through-style" in settings else outer.is_struck,
                own.script if shift and family == "text" else outer.script,
                own.font if font else outer.font,
            )
            self._looks[family, name, outer] = None if settings.get("display") == "none" else look
        return self._looks[family, name, outer]

    def spell_out(self, element: Element, outer: Look = PLAIN) -> list[Run]:
        """Rewrites a paragraph to hold plainly what it shows, and gives its runs."""
        family = "paragraph" if element.tag in PARAGRAPHS else "text"
        look = self.look(family, element.get(TEXT + "style-name"), outer)
        if look is None or _is_hidden(element):
            # Its notes and text boxes are yet to be visited.
            for inner in list(element.iter(*PARAGRAPHS, str(element.tag))):
                inner.clear(keep_tail=True)
            return []
        found: list[Run] = []

        def shown(text: str | None) -> str | None:
            if text:
                text = runs.shown(_WHITE_SPACE.sub(" ", text), look).replace("☑", TICKED)
                found.append((text, runs.look(look.is_struck)))
            return text

        element.text = shown(element.text)
        for child in element:
            if child.tag in _SPACES:
                found.append((_SPACES[child.tag], PLAIN))
            elif answer := self.answer(child):
                child.clear(keep_tail=True)
                child.tag, child.text = TEXT + "span", f" {answer} "
                found.append((child.text, PLAIN))
            elif child.tag == TEXT + "ruby-text":
                child.clear(keep_tail=True)
            elif (
                child.tag not in _NOT_INLINE and not str(child.tag).startswith((DRAW, OFFICE))
            ) or child.tag == DRAW + "a":
                found += self.spell_out(child, look)
            child.tail = shown(child.tail)
        return found

    def answer(self, element: Element) -> str:
        """What a form's control or field shows."""
        if element.tag == DRAW + "control":
            return self._controls.get(element.get(DRAW + "control"), "")
        if not str(element.tag).endswith(("}fieldmark", "}fieldmark-start")):
            return ""
        params = [[value for _, value in sorted(one.items())] for one in element]
        settings = {one[0]: one[-1] for one in params if one}
        if any(value.endswith("FORMCHECKBOX") for value in element.values()):
            return box(settings.get("Checkbox_Checked") == "true")
        entries = {
            str(at): one for at, one in enumerate(one[-1] for one in params if "Dropdown_ListEntry" in one)
        }
        return entries.get(settings.get("Dropdown_Selected", ""), "")

    def texts(self, root: Element) -> list[str]:
        """Its paragraphs, as Markdown."""
        return [runs.paragraph(self.spell_out(one)) for one in list(root.iter(*PARAGRAPHS))]

    def take_comments(self, root: Element) -> list[str]:
        found = []
        for comment in list(root.iter("{*}annotation")):
            if not str(comment.tag).endswith("MathML}annotation"):
                found += self.texts(comment)
                remove(comment)
        return found

    def margins(self, master: str | None = None) -> list[str]:
        """The headers and footers of one style of page, or of all. One that numbers the pages is left out."""
        found = []
        for page in self.shared.iter(STYLE + "master-page") if self.shared is not None else ():
            for margin in page.iterchildren(*_MARGINS) if master in (None, page.get(STYLE + "name")) else ():
                if margin.get(STYLE + "display") != "false":
                    margin = deepcopy(margin)
                    for paragraph in list(margin.iter(*PARAGRAPHS)):
                        is_numbered = any(True for _ in paragraph.iter(TEXT + "page-number"))
                        text = runs.paragraph(self.spell_out(paragraph))
                        found += [] if is_numbered and runs.is_page_label(text) else [text]
                    found += (text for _, text in self.placed(margin, None))
        return found

    def placed(self, root: Element, page: int | None) -> Iterator[tuple[Element, str]]:
        """Each frame that shows another part, with that part's Markdown. Pictures are kept for OCR."""
        for frame in list(root.iter(DRAW + "frame")):
            parts = {
                name_of(one): self._package.resolve("", one.get(_LINK, ""))
                # Of the forms of one picture, the first that is read.
                for one in sorted(frame, key=lambda one: one.get(_LINK, "").endswith(_UNREAD))[::-1]
                if one.get(_LINK)
            }
            part = parts.get("object") or parts.get("object-ole") or parts.get("plugin") or ""
            if f"{part}/content.xml" in self._package:
                yield frame, self._object(part, page)
            elif part in self._files:
                yield frame, self._file(part, page)
            elif frame.find(TABLE + "table") is not None:
                # Its picture is only a preview.
                continue
            elif (part := parts.get("image", "")) in self._package and part not in self._seen:
                self._seen.add(part)
                yield frame, self._content.picture(self._package.read(part), page)

    def files(self, page: int | None) -> list[str]:
        """The embedded files that nothing has shown."""
        return [self._file(part, page) for part in self._files if part not in self._seen]

    def _file(self, part: str, page: int | None) -> str:
        self._seen.add(part)
        if embedded.is_streamed(self._package, part):
            return self._content.member(part.rpartition("/")[2])
        return self._content.object(embedded.unwrapped(self._package.read(part), part), page)

    def _object(self, folder: str, page: int | None) -> str:
        """A chart, or a document whose parts lie in a folder. anydoc reads a formula."""
        root = self._package.tree(f"{folder}/content.xml")
        body = None if root is None else root.find(f"{OFFICE}body/*")
        if root is None or body is None or folder in self._seen:
            return ""
        self._seen.add(folder)
        if kind := {"text": "odt", "spreadsheet": "ods", "presentation": "odp"}.get(name_of(body)):
            return self._content.document(folder, self._package.folder(folder), kind, page)
        return self.chart(root)

    def chart(self, root: Element) -> str:
        """Its titles and its table. A sheet's chart only shows its cells again."""
        rows = [list(row) for row in root.iter(TABLE + "table-row")]
        etree.strip_elements(root, TABLE + "table", "{*}label-separator")
        has_dates = any(True for _ in root.iter("{*}date-scale", "{*}date-style"))
        lines = [
            line_of(
                self._point(cell, "yyyy-mm-dd" if has_dates and not x else "") for x, cell in enumerate(row)
            )
            for row in (() if self._is_sheet else rows)
        ]
        lines[1:1] = [line_of(["---"] * len(rows[0]))] if lines else []
        return "\n\n".join(filter(None, [*self.texts(root), "\n".join(lines)]))

    def _point(self, cell: Element, code: str) -> str:
        try:
            return number_formats.formatter(code)(float(cell.get(OFFICE + "value", ""))).removesuffix("nan")
        except ValueError:
            return " ".join(" ".join(self.texts(cell)).split())


def read_chart(package: Package, content: Content) -> list[Page]:
    """A chart that is a package of its own, as LibreOffice embeds one in other suites' formats."""
    root = package.tree("content.xml")
    return [] if root is None else [Page(Document(package, content).chart(root))]


def _is_hidden(element: Element) -> bool:
    """By a field whose condition holds."""
    fields = (
        [element] if element.tag == TEXT + "hidden-text" else element.iterchildren(TEXT + "hidden-paragraph")
    )
    return any(field.get(TEXT + "is-hidden") == "true" for field in fields)


def _answer(control: Element) -> str:
    def setting(name: str, holder: Element = control) -> str:
        return holder.get(f"{FORM}current-{name}") or holder.get(FORM + name, "")

    kind, label = name_of(control), control.get(FORM + "label", "")
    if kind in ("checkbox", "radio"):
        return f"{box(setting('state') == 'checked' or setting('selected') == 'true')} {label}".strip()
    if kind == "listbox":
        return ", ".join(one.get(FORM + "label", "") for one in control if setting("selected", one) == "true")
    return "" if kind in ("password", "hidden") else label or setting("value")
