"""Documents to Markdown, page by page."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.layout.files import BUNDLED, find_detector, pin_detector
from tidemill.models.runtime.devices import Device
from tidemill.steps.base import Earlier, File, Input, NoParams, Output, Segment, Step

if TYPE_CHECKING:
    from tidemill.models.layout.detector import Detector

NEEDS_OCR = "Add ocr to --steps to read it."

_PAGES_PER_INPUT = 50
# Work is counted in milliseconds, roughly.
_WORK_PER_PAGE = 25
_WORK_PER_FILE = {"text": 0.9, "csv": 0.9, "html": 2}
_WORK_PER_OTHER_FILE = 10
_WORK_PER_BYTE = 1e-4


class Parse(Step[NoParams, None, None]):
    version = "4"
    kinds = frozenset({"document"})
    gives_text = True
    batch_work = 1000
    default_model = BUNDLED

    @classmethod
    def pin_model(cls, name: str) -> ModelRef:
        return pin_detector(name)

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        if not shape.pages:
            work = _WORK_PER_FILE.get(shape.format, _WORK_PER_OTHER_FILE)
            return [Input(work=work + _WORK_PER_BYTE * (shape.size or 0))]
        firsts = range(1, shape.pages + 1, _PAGES_PER_INPUT)
        ranges = ((first, min(first + _PAGES_PER_INPUT - 1, shape.pages)) for first in firsts)
        return [Input(Part(first, last), work=_WORK_PER_PAGE * (last - first + 1)) for first, last in ranges]

    def prepare(self, input: Input, file: File | None) -> Output:
        assert file
        if file.shape.format == "pdf":
            from tidemill.media.pdf.reader import read as read_pdf

            first, last = input.part.page or 1, input.part.last_page or input.part.page or file.shape.pages
            reading = read_pdf(file.path, first, last or 1, lambda: _detector(self.model))
        else:
            from tidemill.media.documents import read

            reading = read(file.path, file.shape)
        segments = [Segment(page.markdown, page.number) for page in reading.pages if page.markdown]
        blocks = [{"page": page.number, **block} for page in reading.pages for block in page.blocks]
        return Output(
            segments,
            parts=list(reading.for_ocr),
            data={"blocks": blocks} if blocks else {},
            unread=reading.unread or _left_unread(reading.scans),
        )


@cache
def _detector(model: ModelRef) -> "Detector":
    """It runs where the page is rendered, which takes as long. So `parse` needs no inference worker."""
    from tidemill.models.layout.detector import Detector

    return Detector(find_detector(model), Device())


def _left_unread(scans: Sequence[Part]) -> str | None:
    """It holds only in a job without `ocr`, but one result serves every job."""
    if not scans:
        return None
    pages = sorted({part.page for part in scans if part.page})
    where = f"on page{'s' * (len(pages) > 1)} {', '.join(map(str, pages))}" if pages else "in this file"
    return f"The text {where} is scanned, drawn or garbled. {NEEDS_OCR}"
