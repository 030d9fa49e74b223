"""Documents to Markdown, page by page."""

from collections.abc import Sequence

from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.steps.base import Earlier, File, Input, NoParams, Output, Segment, Step

NEEDS_OCR = "Add ocr to --steps to read it."

_PAGES_PER_INPUT = 50
# Work is counted in milliseconds, roughly.
_WORK_PER_PAGE = 8
_WORK_PER_FILE = {"text": 0.9, "csv": 0.9, "html": 2}
_WORK_PER_OTHER_FILE = 10
_WORK_PER_BYTE = 1e-4


class Parse(Step[NoParams, None, None]):
    version = "4"
    kinds = frozenset({"document"})
    gives_text = True
    batch_work = 1000

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        if not shape.pages:
            work = _WORK_PER_FILE.get(shape.format, _WORK_PER_OTHER_FILE)
            return [Input(work=work + _WORK_PER_BYTE * (shape.size or 0))]
        firsts = range(1, shape.pages + 1, _PAGES_PER_INPUT)
        ranges = ((first, min(first + _PAGES_PER_INPUT - 1, shape.pages)) for first in firsts)
        return [Input(Part(first, last), work=_WORK_PER_PAGE * (last - first + 1)) for first, last in ranges]

    def prepare(self, input: Input, file: File | None) -> Output:
        from tidemill.media.documents import read

        assert file
        reading = read(file.path, file.shape, input.part)
        segments = [Segment(page.markdown, page.number) for page in reading.pages]
        blocks = [{"page": page.number, **block._asdict()} for page in reading.pages for block in page.blocks]
        return Output(
            segments,
            parts=list(reading.for_ocr),
            data={"blocks": blocks} if blocks else {},
            unread=reading.unread or _left_unread(reading.scans),
        )


def _left_unread(scans: Sequence[Part]) -> str | None:
    """It holds only in a job without `ocr`, but one result serves every job."""
    if not scans:
        return None
    pages = sorted({part.page for part in scans if part.page})
    where = f"on page{'s' * (len(pages) > 1)} {', '.join(map(str, pages))}" if pages else "in this file"
    return f"The text {where} is scanned, drawn or garbled. {NEEDS_OCR}"
