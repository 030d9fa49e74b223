"""Reads the text in images, and in those pages and pictures of a document that `parse` could not."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import Problem
from tidemill.models.ocr.files import BUNDLED, pin_networks
from tidemill.models.runtime.devices import Device
from tidemill.steps.base import Earlier, File, Input, NoParams, Output, Requirement, Seen, Segment, Step
from tidemill.steps.builtin.parse import NEEDS_OCR

if TYPE_CHECKING:
    from tidemill.media.images.scans import Scan
    from tidemill.models.ocr.page import Page
    from tidemill.models.ocr.reader import Reader


class Ocr(Step[NoParams, "Scan", "Reader"]):
    version = "2"
    kinds = frozenset({"image", "document"})
    default_model = BUNDLED
    gives_text = True
    batch_work = 8

    @classmethod
    def pin_model(cls, name: str) -> ModelRef:
        return pin_networks(name)

    @classmethod
    def prepared_type(cls) -> Any:
        from tidemill.media.images.scans import Scan

        return Scan

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        return [Requirement("parse")]

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        if shape.kind == "document":
            return [Input(part) for placed in earlier["parse"] for part in placed.output.parts]
        if shape.pages and shape.pages > 1:
            return [Input(Part(page=page)) for page in range(1, shape.pages + 1)]
        return [Input()]

    def makes_up_for(self, problem: Problem) -> bool:
        return problem.message.endswith(NEEDS_OCR)

    def prepare(self, input: Input, file: File | None) -> "Scan":
        from tidemill.media.images.scans import scan_of
        from tidemill.media.pixels import pixels

        assert file
        return scan_of(pixels(file.path, file.shape, input.part), input.part)

    def load(self, device: Device) -> "Reader":
        from tidemill.models.ocr.reader import Reader

        return Reader(self.model, device)

    def infer(self, model: "Reader", batch: Sequence["Scan"]) -> Sequence[Output]:
        outputs = [_output(scan, page) for scan, page in zip(batch, model.read(batch), strict=True)]
        # A language of Tesseract's that is installed later may read what was left.
        return [replace(output, provisional=bool(output.unread)) for output in outputs]

    def seen(self, prepared: "Scan") -> Seen:
        return Seen(prepared.pixels, prepared.width, prepared.height)

    def for_copy(self, output: Output, width: int, height: int) -> Output:
        if not output.segments:
            return output
        scales = (width / output.data["width"], height / output.data["height"]) * 2

        def scaled(box: Sequence[float]) -> Any:
            return tuple(round(a * b) for a, b in zip(box, scales, strict=True))

        segments = [replace(one, box=one.box and scaled(one.box)) for one in output.segments]
        data: dict[str, Any] = output.data | {"width": width, "height": height}
        if "blocks" in data:
            data["blocks"] = [one | {"box": scaled(one["box"])} for one in data["blocks"]]
        return replace(output, segments=segments, data=data)


def _output(scan: "Scan", page: "Page") -> Output:
    from tidemill.media.layout.markdown import markdown_of
    from tidemill.media.layout.pages import laid_out, laid_out_as_figure, stored
    from tidemill.models.ocr.sheet import on_scan

    if not page.sheet:
        return Output(unread=page.unread)
    laid, order = laid_out_as_figure(page.sheet) if scan.part.illustration else laid_out([page.sheet])[0]
    blocks = stored(laid, lambda box: _natural(on_scan(box, scan, page.angle), scan))
    segments = [
        Segment(line.text, box=_natural(line.strip.bounds(), scan), confidence=round(line.confidence, 3))
        for line in (page.lines[index] for index in order)
    ]
    data: dict[str, Any] = {
        "width": scan.width,
        "height": scan.height,
        "rotation": round(math.degrees(page.angle)) % 360,
        "blocks": blocks,
    }
    if models := sorted({line.model for line in page.lines if line.model}):
        data["tesseract"] = models
    return Output(segments, markdown_of(blocks), data=data, unread=page.unread)


def _natural(box: tuple[float, float, float, float], scan: "Scan") -> tuple[float, float, float, float]:
    scale = max(scan.width, scan.height) / max(scan.pixels.shape[:2])
    left, top, right, bottom = (round(edge * scale) for edge in box)
    return max(left, 0), max(top, 0), min(right, scan.width), min(bottom, scan.height)
