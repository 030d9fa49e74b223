"""A zipped Office file: its parts, their XML, and how they refer to each other."""

import io
import posixpath
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from tidemill.errors import InputError
from tidemill.media.archives.packages import member_chunks
from tidemill.media.base import MIB, damaged, too_large
from tidemill.system import activity

Element = etree._Element

R = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"

MAX_PART_BYTES = 128 * MIB
MAX_NODES = 2_000_000
_MOST_PARTS_NAMED = 5
_SAFELY: dict[str, Any] = {
    "resolve_entities": False,
    "no_network": True,
    "remove_comments": True,
    "remove_pis": True,
}
# Strict OOXML has the same elements under other namespaces.
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")


class Link(NamedTuple):
    # The last word of the relationship's type, such as "slide" or "image".
    kind: str
    part: str


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._entries = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
        self._names = {name.lower(): name for name in self._entries}
        self._trees: dict[str, Element | None] = {}
        self._links: dict[str, dict[str, Link]] = {}
        self._written: dict[str, bytes | Element] = {}
        self._broken: dict[str, None] = {}
        self.size = sum(entry.file_size for entry in self._entries.values())

    def __contains__(self, part: str) -> bool:
        return part in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def size_of(self, part: str) -> int:
        return self._entries[part].file_size if part in self._entries else 0

    def problem(self) -> str | None:
        if not self._broken:
            return None
        named = ", ".join(ascii(name[:80]) for name in list(self._broken)[:_MOST_PARTS_NAMED])
        return f"Parts of this file are damaged or missing: {named}. Replace it with a whole copy."

    def chunks(self, part: str) -> Iterator[bytes]:
        if part not in self._entries:
            raise damaged("file")
        return member_chunks(self._archive, self._entries[part])

    def read(self, part: str) -> bytes:
        """Empty if it is damaged or missing, which is noted."""
        activity.tick()
        if self.size_of(part) > MAX_PART_BYTES:
            raise too_large(f"{MAX_PART_BYTES // MIB} MiB for one unpacked part")
        try:
            return b"".join(self.chunks(part))
        except InputError as error:
            if error.problem.code != "corrupt":
                raise
            self._broken[part] = None
            return b""

    def tree(self, part: str) -> Element | None:
        """Parsed once, so that edits last. Of malformed XML, what can be made out."""
        if part not in self._trees:
            data = self.read(part)
            if b"purl.oclc.org" in data:
                data = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", data)
            self._trees[part], is_sound = _parsed(data)
            # Excel leaves the <br> of its VML open.
            if not is_sound and data.strip() and not part.endswith(".vml"):
                self._broken[part] = None
        return self._trees[part]

    def stream(self, part: str, *tags: str) -> Iterator[Element]:
        """The outermost elements with these tags, from a part of any size. Each is dropped after use."""
        parser = etree.XMLPullParser(["end"], tag=tags, **_SAFELY)
        held = 0
        try:
            for chunk in self.chunks(part):
                parser.feed(chunk)
                held += chunk.count(b"<")
                _check_nodes(held)
                for _, element in parser.read_events():
                    if next(element.iterancestors(*tags), None) is None:
                        yield element
                        element.clear()
                        # The parser may still be adding to the text after this element.
                        if (parent := element.getparent()) is not None:
                            del parent[: parent.index(element)]
                        held = 0
                activity.tick()
            parser.close()
        except (etree.XMLSyntaxError, InputError) as error:
            if isinstance(error, InputError) and error.problem.code != "corrupt":
                raise
            self._broken[part] = None

    def resolve(self, source: str, target: str) -> str:
        path = posixpath.join(posixpath.dirname(source), target.replace("\\", "/"))
        name = posixpath.normpath(path).lstrip("/")
        return self._names.get(name.lower()) or self._names.get(unquote(name).lower(), name)

    def links(self, part: str) -> dict[str, Link]:
        """To other parts, by their ids. The package's own are those of the part ""."""
        if part not in self._links:
            name = self.links_part(part)
            root = self.tree(name) if name in self else None
            self._links[part] = {
                one.get("Id", ""): Link(one.get("Type", "").rpartition("/")[2], self.resolve(part, target))
                for one in (root if root is not None else ())
                if (target := one.get("Target")) and one.get("TargetMode") != "External"
            }
        return self._links[part]

    def links_part(self, part: str) -> str:
        return self.resolve(part, f"_rels/{posixpath.basename(part)}.rels")

    def linked(self, part: str, *kinds: str) -> list[str]:
        return [link.part for link in self.links(part).values() if link.kind in kinds]

    def sibling(self, part: str, kind: str) -> str:
        """The name of the one part of this kind, which may not be there."""
        return next(iter(self.linked(part, kind)), self.resolve(part, f"{kind}.xml"))

    def main_part(self, usual: str) -> str:
        return next(iter(self.linked("", "officeDocument")), usual)

    def reachable(self, part: str, passed_over: Collection[str] = ()) -> list[Link]:
        """Every part that this one leads to, but for links of the kinds that are passed over."""
        found = [Link("", part)]
        seen = {part}
        for source in found:
            for link in self.links(source.part).values():
                if link.part not in seen and link.kind not in passed_over:
                    seen.add(link.part)
                    found.append(link)
        return found[1:]

    def write(self, part: str, content: bytes | Element) -> None:
        self._written[part] = content

    def zipped(self, suffixes: tuple[str, ...] = (".xml", ".rels", "mimetype")) -> bytes:
        """The package as edited, with only the parts that end so. To read a part here is also to check it."""
        names = dict.fromkeys([*(one for one in self if one.endswith(suffixes)), *self._written])
        return _zip(
            (name, self._written[name] if name in self._written else self.read(name)) for name in names
        )

    def folder(self, name: str) -> bytes:
        """The parts in it, as a package of their own."""
        return _zip((part[len(name) + 1 :], self.read(part)) for part in self if part.startswith(f"{name}/"))


def _zip(parts: Iterable[tuple[str, bytes | Element]]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in parts:
            if data := content if isinstance(content, bytes) else etree.tostring(content, encoding="utf-8"):
                archive.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue()


def _parsed(data: bytes) -> tuple[Element | None, bool]:
    """The root, and whether the XML is sound."""
    _check_nodes(data.count(b"<") - data.count(b"</"))
    parser = etree.XMLParser(recover=True, **_SAFELY)
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError:
        return None, False
    if root is not None and b"<!DOCTYPE" in data:
        etree.strip_elements(root, etree.Entity, with_tail=False)
    return root, not parser.error_log.filter_from_fatals()


def name_of(element: Element) -> str:
    """Without its namespace."""
    return str(element.tag).rpartition("}")[2]


def whole_number(text: str | None, otherwise: int = 0) -> int:
    try:
        return int(text or "")
    except ValueError:
        return otherwise


def is_on(value: str | None) -> bool:
    return value not in (None, "0", "false", "off", "none")


def remove(element: Element) -> None:
    """The text after it stays."""
    if (parent := element.getparent()) is None:
        return
    if element.tail:
        if (before := element.getprevious()) is None:
            parent.text = (parent.text or "") + element.tail
        else:
            before.tail = (before.tail or "") + element.tail
    parent.remove(element)


def _check_nodes(count: int) -> None:
    if count > MAX_NODES:
        raise too_large(f"{MAX_NODES:,} XML nodes in one part")
