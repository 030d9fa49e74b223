"""One item as the page shows it: a page of its text at a time, and where its bytes are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import case, select, tuple_

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.datatypes.passages import placed_segments
from tidemill.datatypes.results import Placed
from tidemill.errors import NotFound
from tidemill.media.document_formats import can_render
from tidemill.pipeline.state.corrections import places_of, readings_of
from tidemill.steps.corrections import text_at
from tidemill.store.columns import output_of, printable
from tidemill.store.queries import pages
from tidemill.store.queries.copies import Evidence
from tidemill.store.queries.records import MAY_BE_OPENED
from tidemill.store.queries.rows import Reuse, Row
from tidemill.store.schema.core import contents, items, needs, recipes, results, sources
from tidemill.store.schema.reuse import reuses
from tidemill.store.store import Store
from tidemill.upkeep.corrections import LONGEST_TEXT, listing
from tidemill.web.listing import files_named
from tidemill.web.step_outputs import StepOutput, step_outputs
from tidemill.web.text_diff import Marked, marked

_COPIED_TEXT = (
    select(sources.c.name, reuses.c.evidence)
    .select_from(needs)
    .join(results, results.c.id == needs.c.result_id)
    .join(recipes, (recipes.c.id == results.c.recipe_id) & recipes.c.gives_text)
    .join(reuses, (reuses.c.result_id == results.c.id) & (reuses.c.origin_id == results.c.copy_of))
    .join(items, (items.c.id == results.c.item_id) & (items.c.id != needs.c.item_id))
    .join(sources, sources.c.id == items.c.source_id)
    .limit(1)
)


class Subject(NamedTuple):
    """An item of the caller's, or the record that it is the last item of."""

    id: int
    content_id: int | None
    sha256: bytes | None
    shape: MediaInfo | None
    # A file that has failed may be one that crashes its reader.
    may_be_opened: bool

    @property
    def is_recording(self) -> bool:
        return self.shape is not None and self.shape.kind in ("audio", "video")

    def has_picture(self, page: int) -> bool:
        shape = self.shape
        if not (shape and self.may_be_opened and page <= (shape.pages or 1)):
            return False
        return shape.kind in ("image", "video") or can_render(shape)


class Line(msgspec.Struct):
    text: str
    # Left, top, right and bottom, as shares of the page's width and height.
    box: tuple[float, float, float, float] | None
    start: float | None
    end: float | None
    confidence: float | None


class PageText(msgspec.Struct):
    """Of one page, or of a whole recording."""

    text: str
    is_cut: bool
    lines: list[Line]
    is_correctable: bool
    corrections: list[Marked]


class Review(msgspec.Struct):
    id: int
    job: int
    finished_at: float | None
    steps: list[str]
    # Without its text, segments and outputs.
    row: Row
    # Set if its text is a proven copy's, even where other steps ran for it and the row shows no reuse.
    text_reuse: Reuse | None
    # The items of the sources that are named as its origin.
    relatives: dict[str, int]
    has_picture: bool
    reading: PageText
    outputs: list[StepOutput]
    minutes: dict[str, Any] | None


def review_of(store: Store, tenant: str, item_id: int, page: int) -> Review:
    item, subject = pages.one(store, tenant, item_id), subject_of(store, tenant, item_id)
    row = msgspec.structs.replace(item.row, text="", segments=[], outputs={})
    with store.read() as tx:
        places = places_of(tx, item_id)
        is_shown = tuple_(needs.c.item_id, needs.c.stop).in_([(one.item_id, one.position) for one in places])
        copied = tx.first(_COPIED_TEXT.where(is_shown, sources.c.tenant == tenant))
    steps = [one.route.steps[one.position].recipe.step for one in places]
    text_reuse = (
        Reuse("verified", printable(copied.name), Evidence.from_json(copied.evidence)) if copied else None
    )
    named = [
        name for name in (row.reuse and row.reuse.of, text_reuse and text_reuse.of, row.duplicate_of) if name
    ]
    relatives = {file.source: file.item for file in files_named(store, tenant, named)}
    reading = page_text(store, tenant, subject, page)
    return Review(
        item.id,
        item.job,
        item.finished_at,
        steps,
        row,
        text_reuse,
        relatives,
        subject.has_picture(page),
        reading,
        step_outputs(item.row),
        item.row.outputs.get("minutes"),
    )


def subject_of(store: Store, tenant: str, item_id: int) -> Subject:
    is_record = sources.c.item_id == items.c.id
    was_read = (items.c.status != "failed") | (items.c.error_code == "partial")
    with store.read() as tx:
        item = tx.first(
            select(*contents.c["id", "sha256", "shape"], case((is_record, MAY_BE_OPENED), else_=was_read))
            .join_from(items, sources, sources.c.id == items.c.source_id)
            .outerjoin(
                contents, contents.c.id == case((is_record, sources.c.content_id), else_=items.c.content_id)
            )
            .where(items.c.id == item_id, sources.c.tenant == tenant)
        )
    if item is None:
        raise NotFound(f"There is no item {item_id}.")
    content_id, sha256, shape, may_be_opened = item
    return Subject(item_id, content_id, sha256, shape and codec.decode(shape, MediaInfo), bool(may_be_opened))


def page_text(store: Store, tenant: str, subject: Subject, page: int) -> PageText:
    with store.read() as tx:
        readings = readings_of(tx, places_of(tx, subject.id))
    shown = [Placed(one.placed.part, output_of(one.shown.output)) for one in readings]
    if subject.is_recording:
        place = Part(start=0, end=float("inf"))
        lines = [Line(one.text, None, one.start, one.end, one.confidence) for one in placed_segments(shown)]
    else:
        place, lines = Part(page=page), _boxed_lines(shown, page)
    text = text_at(shown, place)
    made = listing(store, tenant, content_id=subject.content_id) if subject.content_id else ()
    is_cut = len(text) > LONGEST_TEXT
    here = [marked(correction) for correction in made if correction.page == place.page]
    return PageText(text[:LONGEST_TEXT], is_cut, lines, bool(readings) and not is_cut, here)


def _boxed_lines(outputs: Sequence[Placed], page: int) -> list[Line]:
    """None of a picture within a page, whose boxes are measured on the picture."""
    lines = []
    for placed in outputs:
        data: dict[str, Any] = placed.output.data
        if placed.part.picture or not (data.get("width") and data.get("height")):
            continue
        width, height = data["width"], data["height"]
        for one in placed_segments([placed]):
            if one.page == page and one.box:
                left, top, right, bottom = one.box
                box = left / width, top / height, right / width, bottom / height
                lines.append(Line(one.text, box, None, None, one.confidence))
    return lines
