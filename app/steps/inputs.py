"""What each value of a step's `reads` means: the steps that come first, the inputs, and how one is read."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from tidemill.datatypes import codec, passages
from tidemill.datatypes.media_info import WHOLE, Kind, MediaInfo, Part
from tidemill.datatypes.results import Earlier, File, Input, Output, Placed, Requirement
from tidemill.errors import InputError
from tidemill.media.layout.document import whole_text
from tidemill.steps import outputs as step_outputs

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

    from tidemill.steps.base import AnyStep

ALL_KINDS = frozenset[Kind]({"document", "image", "audio", "video"})
TEXTS = ("text", "pages", "segments")
FORMS = ("pixels", "samples", "bytes", *TEXTS)

_KINDS: dict[str, frozenset[Kind]] = {
    "pixels": frozenset({"image", "video"}),
    "samples": frozenset({"audio", "video"}),
}
_MOST_BYTES = 1 << 30
_MOST_PIXELS = 60_000_000
# Decoded at less than this multiple of its final size, fine print looks different.
_SPARE = 3


def kinds_with(reads: str) -> frozenset[Kind]:
    return _KINDS.get(reads, ALL_KINDS)


def requirements(step: "AnyStep") -> list[Requirement]:
    if step.reads_text:
        reader = "parse" if "document" in step.kinds else "ocr" if "image" in step.kinds else "transcribe"
        return [Requirement(reader, for_text=True)]
    if step.reads == "pixels" and "video" in step.kinds:
        return [Requirement("scenes")]
    return [] if step.reads in FORMS else [Requirement(step.reads)]


def inputs(step: "AnyStep", shape: MediaInfo, earlier: Earlier) -> list[Input]:
    match step.reads:
        case "bytes":
            return [Input()]
        case "pixels" if shape.kind == "image" and (shape.pages or 1) == 1:
            return [Input()]
        case "pixels":
            return [Input(part) for part in pictures(shape, earlier)]
        case "samples":
            return [Input(part) for part in _windows(shape.seconds or 0, step.window_seconds)]
        case "text":
            text = whole_text(texts(step, earlier))
            return [Input(text=text)] if text else []
        case "pages":
            return _pages(texts(step, earlier))
        case "segments":
            segments = passages.placed_segments(texts(step, earlier))
            return [Input(output=codec.encode(Output(segments)))] if segments else []
    return [
        Input(part, output=codec.encode(output))
        for part, output in earlier[step.reads]
        if step_outputs.holds_value(output)
    ]


def read(step: "AnyStep", input: Input, file: File | None) -> Any:
    """The value that `transform` takes, or an empty `Output` if there is none."""
    if input.output is not None:
        output = codec.decode(input.output, Output)
        return output.segments if step.reads == "segments" else step_outputs.value_of(output)
    if file is None or input.text is not None:
        return input.text
    if step.reads == "pixels":
        return _picture(file, input.part, step.image_size)
    if step.reads == "samples":
        return _samples(file, input.part)
    if file.path.stat().st_size > _MOST_BYTES:
        raise InputError("too_large", "This file is over 1 GiB, too much to read as bytes. Split it.")
    return file.path.read_bytes()


def as_read(step: "AnyStep", value: Any) -> Any:
    """A value that a test gives, as `read` would have given it."""
    return _scaled(value.convert("RGB"), step.image_size) if step.reads == "pixels" else value


def pictures(shape: MediaInfo, earlier: Earlier) -> list[Part]:
    """Each page of an image or a PDF, or a frame for each scene of a video."""
    if shape.kind == "video":
        return [part for placed in earlier["scenes"] for part in placed.output.parts]
    if shape.kind == "document":
        from tidemill.media.document_formats import can_render

        if not can_render(shape):
            return []
    return [Part(page=page) for page in range(1, (shape.pages or 1) + 1)]


def texts(step: "AnyStep", earlier: Earlier) -> list[Placed]:
    """The outputs that hold the item's text."""
    others = set(step.after) - set(passages.TEXT_STEPS)
    return [placed for name, outputs in earlier.items() if name not in others for placed in outputs]


def _pages(outputs: Sequence[Placed]) -> list[Input]:
    by_place = groupby(passages.passages(outputs), lambda one: Part(one.page, start=one.start, end=one.end))
    return [Input(part, "\n\n".join(one.text for one in run)) for part, run in by_place]


def _windows(seconds: float, longest: float) -> list[Part]:
    """Of equal length, since a sliver at the end is too short for many models."""
    count = max(1, math.ceil(seconds / longest))
    edges = [round(seconds * n / count, 3) for n in range(count)] + [seconds]
    return [Part(start=edges[n], end=edges[n + 1]) for n in range(count)]


def _picture(file: File, part: Part, size: int | tuple[int, int] | None) -> "Image":
    from tidemill.media.pixels import pixels

    least = size if isinstance(size, int | None) else max(size)
    page = Part(page=1) if part == WHOLE else part
    return _scaled(pixels(file.path, file.shape, page, shorter=least and _SPARE * least), size)


def _scaled(image: "Image", size: int | tuple[int, int] | None) -> "Image":
    from PIL.Image import Resampling

    if isinstance(size, int):
        scale = size / min(image.size)
        size = round(image.width * scale), round(image.height * scale)
        if size[0] * size[1] > _MOST_PIXELS:
            raise InputError("too_large", "This picture is too long and thin to be scaled. Crop it.")
    return image.resize(size, Resampling.BICUBIC) if size else image


def _samples(file: File, part: Part) -> "NDArray[Any] | Output":
    from tidemill.media.audio.reader import read_sound

    # The last window is open, since a header can understate the length.
    end = None if part.end is None or part.end >= (file.shape.seconds or 0) else part.end
    channels, unread = read_sound(file.path, file.shape, part.start or 0, end)
    if unread:
        raise InputError("truncated" if "truncated" in unread else "corrupt", unread)
    if not channels.size:
        return Output()
    mono: NDArray[Any] = channels.mean(0)
    return mono
