"""What was added to a PDF page after it was made: stamps and marks, comments, and a form's answers."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from tidemill.media.layout.sheet import Box, Line
from tidemill.media.pdf.frame import Frame

_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD = 1 << 13
_TICKS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICES = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
# These show words, hide words or strike them out. The others only point at them.
_PRINTED = (
    *(raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_WATERMARK),
    *(raw.FPDF_ANNOT_SQUARE, raw.FPDF_ANNOT_STRIKEOUT, raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_LINE),
)
_SILENT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_WIDGET)


class Answer(NamedTuple):
    name: str
    value: str
    # Two corners, in the page's own space.
    corners: tuple[float, ...]
    is_tick: bool


class Annotated(NamedTuple):
    page: pdfium.PdfPage
    answers: list[Answer]
    comments: list[str]


def annotated_page(document: pdfium.PdfDocument, number: int) -> Annotated:
    """The page with its stamps and marks made part of it, in memory. The caller closes it."""
    page = document[number - 1]
    answers: list[Answer] = []
    comments, unprinted = [], []
    count = raw.FPDFPage_GetAnnotCount(page)
    for at in range(count):
        note = raw.FPDFPage_GetAnnot(page, at)
        kind, is_seen = raw.FPDFAnnot_GetSubtype(note), not raw.FPDFAnnot_GetFlags(note) & _UNSEEN
        if is_seen and kind == raw.FPDF_ANNOT_WIDGET and document.formenv:
            answers += _answer(document.formenv.raw, note)
            # A signature shows its words only in its appearance.
            if raw.FPDFAnnot_GetFormFieldType(document.formenv.raw, note) == raw.FPDF_FORMFIELD_SIGNATURE:
                kind = raw.FPDF_ANNOT_STAMP
        elif is_seen and kind not in _SILENT:
            comments.append(" ".join(_string(raw.FPDFAnnot_GetStringValue, note, b"Contents").split()))
        unprinted += [] if is_seen and kind in _PRINTED else [at]
        raw.FPDFPage_CloseAnnot(note)
    if len(unprinted) < count:
        for at in reversed(unprinted):
            raw.FPDFPage_RemoveAnnot(page, at)
        # Drawing gives an appearance to marks that have none. Flattening forgets inherited boxes.
        page.render(1 / max(page.get_size()), may_draw_forms=False)
        bounds = page.get_bbox()
        page.set_mediabox(*bounds)
        page.set_cropbox(*bounds)
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        page.close()
        page = document[number - 1]
    return Annotated(page, answers, [comment for comment in comments if comment])


def with_answers(lines: Sequence[Line], answers: Sequence[Answer], frame: Frame, em: float) -> list[Line]:
    """Each stands where its field does. One with no printed label near it is given its field's name."""
    lines = list(lines)
    printed = list(lines)
    for answer in answers:
        box = frame.box_of(answer.corners)
        if not answer.is_tick and any(box.holds(line) and answer.value in line.text for line in printed):
            continue
        top = (box.top + min(box.bottom, box.top + 2 * em)) / 2 - 0.4 * em
        beside = [line for line in printed if abs(line.top - top) < 0.7 * em]
        label = max((o for o in beside if o.right < box.left + em), key=lambda o: o.right, default=None)
        value = answer.value
        if not beside and not any(box.grown(2 * em).within(line).area for line in printed):
            value = f"{value} {answer.name}" if answer.is_tick else f"{answer.name}: {value}"
        elif label and label in lines and not answer.is_tick and label.text[-1].isalnum():
            lines[lines.index(label)] = replace(label, text=f"{label.text}:", words=())
        if beside:
            top = min(beside, key=lambda line: abs(line.top - top)).top
        right = box.left + min(max(box.width, 1), len(value) * em / 2)
        lines.append(Line(len(lines), value, box.left, top, right, top + 0.8 * em, em))
    return lines


def _answer(form: Any, widget: Any) -> Iterator[Answer]:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    if kind in _TICKS:
        value = "[x]" if raw.FPDFAnnot_IsChecked(form, widget) else "[ ]"
    elif kind == raw.FPDF_FORMFIELD_TEXTFIELD or kind in _CHOICES:
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget) if kind in _CHOICES else 0)
        chosen = [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, widget, at)]
        value = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, at) for at in chosen)
        value = " ".join((value or _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)).split())
        if not value or raw.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD:
            return
    else:
        return
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, widget) or "Field"
    if kind == raw.FPDF_FORMFIELD_RADIOBUTTON:
        name += f": {_string(raw.FPDFAnnot_GetFormFieldExportValue, form, widget)}"
    rect = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(widget, rect)
    yield Answer(
        " ".join(name.split()), value, Box(rect.left, rect.top, rect.right, rect.bottom), kind in _TICKS
    )


def _string(getter: Any, *arguments: Any) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(max(size, 2))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
