"""Measures a PDF page for layout, as it is shown: its lines, rules and pictures."""

from contextlib import closing
from typing import NamedTuple

import pypdfium2 as pdfium

from tidemill.media.layout.sheet import Box, Line, Sheet, usual_size
from tidemill.media.pdf.annotations import Annotated, with_answers
from tidemill.media.pdf.drawing import Drawing
from tidemill.media.pdf.frame import Frame
from tidemill.media.pdf.glyphs import address_of, glyphs_of
from tidemill.media.pdf.missing_fonts import widen_undrawn
from tidemill.media.pdf.outline import tagged_headings
from tidemill.media.pdf.pictures import LETTER_SEGMENTS, pictures
from tidemill.media.pdf.text_layer import garbled_runs, has_noise, is_garbage
from tidemill.media.pdf.tick_boxes import tick_lines
from tidemill.media.pdf.visibility import shown_glyphs
from tidemill.media.pdf.words import lines_of, main_direction
from tidemill.media.text.writing_systems import is_right_to_left


class Survey(NamedTuple):
    # It has no lines if the page has no usable text.
    sheet: Sheet
    frame: Frame
    # The page's own clockwise quarter turns.
    rotation: int
    # The areas that OCR should read.
    pictures: list[Box]
    is_blank: bool

    def shown(self, box: Box) -> Box:
        return box.turned(self.rotation - self.frame.quarters, *self.frame.size)


def survey(annotated: Annotated, *, is_widened: bool = False) -> tuple[Survey, Drawing]:
    page: pdfium.PdfPage = annotated.page
    rotation = page.get_rotation() // 90
    with closing(page.get_textpage()) as text:
        glyphs = glyphs_of(text)
        frame = Frame(page.get_bbox(), main_direction(glyphs) if glyphs.runs else rotation)
        drawing = Drawing(page, frame)
        if not is_widened and widen_undrawn(drawing.texts):
            return survey(annotated, is_widened=True)
        strokes = drawing.strokes()
        is_noise = has_noise(text)
        lines: list[Line]
        shown, has_layer = shown_glyphs(page, drawing, glyphs)
        is_garbled = is_noise or is_garbage(shown.text)
        # These stay on the page for OCR, like letters that are only drawn.
        unreadable = garbled_runs(shown) if shown.runs else set()
        shown = shown.only(~shown.of_runs(unreadable))
        drawn = []
        if unreadable:
            drawn = [mark for mark in drawing.texts if address_of(mark.handle) in unreadable]
            drawing.texts = [mark for mark in drawing.texts if address_of(mark.handle) not in unreadable]
        if is_right_to_left(shown.text):
            from tidemill.media.pdf.right_to_left import lines_from_the_right

            lines = lines_from_the_right(text, shown, frame, strokes.rules)
        else:
            lines = lines_of(shown, frame, strokes.lines)
    is_drawn = (
        bool(drawing.images or drawn) or sum(path.segments for path in drawing.paths) >= LETTER_SEGMENTS
    )
    lines = [] if is_garbled else lines
    areas = pictures(page, drawing, lines, has_layer, [mark.box for mark in drawn])
    lines += tick_lines(page, drawing, lines)
    if not is_garbled:
        lines = with_answers(lines, annotated.answers, frame, usual_size(lines))
    for number, line in enumerate(lines):
        line.number = number
    rasters = [raster.box for raster in drawing.rasters]
    sheet = Sheet(*frame.size, lines, strokes.rules, rasters, strokes.shapes, is_scan=has_layer)
    sheet.outline = tagged_headings(page, glyphs)
    return Survey(sheet, frame, rotation, areas, not (lines or is_garbled or is_drawn)), drawing
