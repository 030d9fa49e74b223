"""The pixels of a document's pages and pictures."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from PIL.Image import Image

from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.errors import InputError
from tidemill.media.layout.sheet import Box
from tidemill.media.pdf import document as pdf
from tidemill.media.pdf.annotations import annotated_page
from tidemill.media.pdf.drawing import Drawing, Raster
from tidemill.media.pdf.frame import Frame
from tidemill.media.pdf.page import survey

MAX_RENDERED_PIXELS = 36_000_000
_LONGEST_SIDE = 30_000
# Scales are in pixels per point.
_USUAL_SCALE, _FINEST_SCALE = 200 / 72, 300 / 72
# The longer side of a sheet of paper at those two scales. Some scanners give pages sizes that mean nothing.
_USUAL_SIDE, _FINEST_SIDE = 2400, 3600


def render(path: Path, shape: MediaInfo, part: Part, shorter: int | None = None) -> Image:
    """A picture on a PDF page comes without the page's text, which has been read already."""
    if shape.format != "pdf":
        return _office_picture(path, shape, part, shorter)
    with pdf.opened(path) as document:
        if part.picture:
            annotated = annotated_page(document, part.page or 1)
            page, (found, drawing) = annotated.page, survey(annotated)
            area = found.pictures[part.picture - 1]
            drawing.hide(drawing.texts)
        else:
            page = document[(part.page or 1) - 1]
            drawing = Drawing(page, Frame(page.get_bbox(), page.get_rotation() // 90))
            area = Box(*part.box).within(drawing.box) if part.box else drawing.box
        if area != drawing.box:
            page.set_cropbox(*drawing.frame.corners(area))
        width, height = page.get_size()
        scale = min(
            _natural_scale(area, drawing.rasters),
            (MAX_RENDERED_PIXELS / (width * height)) ** 0.5,
            _LONGEST_SIDE / max(width, height),
            shorter / min(width, height) if shorter else float("inf"),
        )
        whole = not part.picture
        # PDFium rounds sizes up, and one pixel too many would have a whole scan resampled.
        scale = min(max(round(side * scale), 1) / side for side in (width, height)) * (1 - 1e-6)
        bitmap = page.render(scale, may_draw_forms=whole, draw_annots=whole, rev_byteorder=True)
        image: Image = bitmap.to_pil().convert("RGB")
        return image


def _natural_scale(area: Box, rasters: Sequence[Raster]) -> float:
    """That of the scan that fills the area, unless it is coarse or needlessly fine."""
    inside = [(raster.box.within(area).area, raster.pixels_per_point) for raster in rasters]
    if not area.area or sum(size for size, _ in inside) < area.area / 2:
        return _USUAL_SCALE
    largest = max(size for size, _ in inside)
    own = max(scale for size, scale in inside if size > largest / 2)
    side = max(area.width, area.height)
    least = min(_USUAL_SCALE, _USUAL_SIDE / side)
    return least if own < 0.7 * least else min(own, max(_FINEST_SCALE, _FINEST_SIDE / side))


def _office_picture(path: Path, shape: MediaInfo, part: Part, shorter: int | None) -> Image:
    from tidemill.media.images import reader as images
    from tidemill.media.office import reader as office

    if not part.picture:
        raise InputError("unsupported", "This document has no pages to show. Export it as PDF.")
    with tempfile.NamedTemporaryFile() as file:
        file.write(office.picture(path, shape.format, part.picture))
        file.flush()
        return images.read_image(Path(file.name), shorter=shorter)
