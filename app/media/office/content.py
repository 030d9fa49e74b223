"""What is gathered while a document and the files inside it are read."""

import re
from collections.abc import Callable

from tidemill.errors import InputError
from tidemill.media.base import MAX_OFFICE_BYTES, MIB, Page, too_large
from tidemill.media.embedded_pictures import Picture
from tidemill.media.office import embedded, metafiles, runs

MAX_CHARACTERS = 512 * MIB
_DEEPEST = 3
_MOST_CAUSES = 5
_ICON_BYTES = 2048
_RASTER = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8|BM|II\*\0|MM\0\*|RIFF....WEBP", re.DOTALL)
_LABEL = re.compile("\ue7d1Tidemill(\\d{1,9})Label\ue7d2")
_RULE = re.compile(r"\n\|(?: --- \|)+")


class Content:
    def __init__(self, read: Callable[[bytes, str, "Content"], list[Page]], wants_text: bool = True) -> None:
        """`read` reads a document of a format. Without `wants_text`, only the pictures must be complete."""
        self.wants_text = wants_text
        self.pictures: list[Picture] = []
        self._read = read
        self._causes: dict[str, None] = {}
        self._labelled: list[str] = []
        # The page that each document around the one in hand has it on.
        self._hosts: list[int | None] = []
        self._characters = self._inner_bytes = 0

    @property
    def unread(self) -> str | None:
        return " ".join(list(self._causes)[:_MOST_CAUSES]) or None

    def lacks(self, cause: str | None) -> None:
        if cause:
            self._causes[cause] = None

    def count_text(self, characters: int) -> None:
        """A few bytes can ask for the same text a million times."""
        self._characters += characters
        if self._characters > MAX_CHARACTERS:
            raise too_large(f"{MAX_CHARACTERS // MIB} MiB of text")

    def count_unpacked(self, size: int) -> None:
        self._inner_bytes += size if self._hosts else 0
        if self._inner_bytes > MAX_OFFICE_BYTES:
            raise too_large(f"{MAX_OFFICE_BYTES // MIB} MiB of embedded files")

    def label(self, markdown: str) -> str:
        """Text to put into a document in the place of this, for `filled` to replace after conversion."""
        self._labelled.append(markdown)
        return f"\ue7d1Tidemill{len(self._labelled) - 1}Label\ue7d2"

    def filled(self, markdown: str) -> str:
        def fill(label: re.Match[str]) -> str:
            at = int(label[1])
            text = "".join(self._labelled[at : at + 1])
            self.count_text(len(text))
            line = markdown[markdown.rfind("\n", 0, label.start()) + 1 : label.start()]
            if not line.startswith("|"):
                return f"\n\n{text}\n\n" if line and "\n" in text else text
            # A table in a cell.
            rows = (row.removeprefix("| ").removesuffix(" |") for row in _RULE.sub("", text).split("\n"))
            return "<br>".join(row.replace(" | ", " / ") for row in rows if row.strip(" |"))

        return _LABEL.sub(fill, markdown)

    def picture(self, data: bytes, page: int | None) -> str:
        """Keeps pixels for OCR. A drawing holds its text as such, and that is given."""
        found = ("", [data]) if _RASTER.match(data) else metafiles.read(data)
        if found is None and len(data) > _ICON_BYTES:
            self.lacks("A picture is damaged, or in a format that is not read. Export the document as PDF.")
        text, rasters = found or ("", [])
        self.pictures += [Picture(self._hosts[0] if self._hosts else page, raster) for raster in rasters]
        return runs.plain(text)

    def object(self, found: embedded.File | embedded.Foreign, page: int | None) -> str:
        """An Office document's text. Any other file is a member, and is only named here."""
        if isinstance(found, embedded.Foreign):
            program = found.program[:60]
            self.lacks(f"An embedded object ({program!a}) is not read. Export the document as PDF.")
            return ""
        format = embedded.document_format(found.data)
        return self.document(*found, format, page) if format else self.member(found.name)

    def document(self, name: str, data: bytes, format: str, page: int | None) -> str:
        if len(self._hosts) >= _DEEPEST:
            return self._left_out(name, f"It lies within more than {_DEEPEST} documents.")
        self._hosts.append(page)
        try:
            self.count_unpacked(len(data))
            pages = self._read(data, format, self)
        except InputError as error:
            return self._left_out(name, error.problem.message)
        finally:
            self._hosts.pop()
        return "\n\n".join(filter(None, (one.markdown.strip() for one in pages)))

    def member(self, name: str) -> str:
        if self._hosts:
            return self._left_out(name, "It lies in a document that is itself embedded. Save it as a file.")
        return runs.plain(f"Embedded file: {name}")

    def _left_out(self, name: str, cause: str) -> str:
        self.lacks(f"The embedded file {name[:80]!a} is not read. {cause}")
        return ""
