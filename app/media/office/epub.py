"""Makes up for what anydoc passes over in an e-book."""

import re

from tidemill.media.base import Page
from tidemill.media.office import source
from tidemill.media.office.content import Content
from tidemill.media.office.package import Package
from tidemill.media.text import script_marks

_MARKUP = (".htm", ".html", ".xhtml", ".xml")
_PICTURE = re.compile(r"\.(?:bmp|gif|jpe?g|png|svg|tiff?|webp)$", re.IGNORECASE)


def read(package: Package, content: Content) -> list[Page]:
    # Latin-1 gives every byte back as it was.
    texts = {part: package.read(part).decode("latin-1") for part in package if part.lower().endswith(_MARKUP)}
    sheets = (package.read(part).decode("latin-1") for part in package if part.endswith(".css"))
    classes = script_marks.script_classes("\n".join(sheets))
    for part, text in texts.items():
        package.write(
            part, script_marks.in_html(text, classes | script_marks.script_classes(text)).encode("latin-1")
        )
    has_more = any(map(_PICTURE.search, package)) or any("span=" in text for text in texts.values())
    return source.read(source.Source(package.zipped(suffixes=("",)), has_more), "epub", content)
