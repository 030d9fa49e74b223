"""Makes up for what anydoc passes over in an e-book."""

import re

from tidemill.media.office.package import Package
from tidemill.media.office.source import Source
from tidemill.media.text import script_marks

_MARKUP = (".htm", ".html", ".xhtml", ".xml")
_PICTURE = re.compile(r"\.(?:bmp|gif|jpe?g|png|svg|tiff?|webp)$", re.IGNORECASE)


def load(package: Package) -> Source:
    # Latin-1 gives every byte back as it was.
    texts = {part: package.read(part).decode("latin-1") for part in package if part.lower().endswith(_MARKUP)}
    sheets = (package.read(part).decode("latin-1") for part in package if part.endswith(".css"))
    classes = script_marks.script_classes("\n".join(sheets))
    for part, text in texts.items():
        package.write(
            part, script_marks.in_html(text, classes | script_marks.script_classes(text)).encode("latin-1")
        )
    has_more = any(map(_PICTURE.search, package)) or any("span=" in text for text in texts.values())
    return Source(package.zipped(suffixes=("",)), has_more)
