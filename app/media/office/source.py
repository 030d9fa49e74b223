"""A doc, ppt, RTF or EPUB file, as it is handed to anydoc."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tidemill.media.base import Page
from tidemill.media.office import conversion, runs
from tidemill.media.office.compound import marked_by_twin
from tidemill.media.office.content import Content


class Source(NamedTuple):
    data: bytes
    # Whether it may have pictures or merged cells, which take a second conversion.
    has_more: bool = True
    # The text of headers, footers, comments and text boxes.
    margins: Sequence[str] = ()
    # The same file with stand-ins for its raised and lowered characters.
    twin: bytes | None = None
    # The symbol that each of some characters stands for.
    stand_ins: Mapping[int, str] = {}


def read(source: Source, format: str, content: Content) -> list[Page]:
    text = conversion.markdown(source.data, format)
    if source.twin:
        text = marked_by_twin(text, conversion.markdown(source.twin, format))
    drawn = []
    if source.has_more:
        model = conversion.document(source.data, format)
        text = conversion.with_merges(text, model)
        drawn = [content.picture(asset.data, None) for asset in model.assets if "image" in asset.media_type]
    text, *margins = (one.translate(source.stand_ins) for one in (text, *source.margins))
    return [Page(conversion.finished(text, content, [*drawn, *map(runs.plain, margins)]))]
