"""Makes a small picture of an image, a video or a document's first page, or draws the start of its text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import msgspec

from tidemill.datatypes.media_info import WHOLE, MediaInfo, Part
from tidemill.media import document_formats
from tidemill.steps.base import Artifact, Earlier, File, Input, Output, Step

if TYPE_CHECKING:
    from PIL.Image import Image

_OPENING_CHARACTERS = 1200
_WORK_OF_TEXT = 0.1


class ThumbnailParams(msgspec.Struct, frozen=True):
    # The longer side, in pixels. A smaller picture is not enlarged.
    size: Annotated[int, msgspec.Meta(ge=16, le=2048)] = 256


class Thumbnail(Step[ThumbnailParams, Output, None]):
    kinds = frozenset({"document", "image", "video"})
    Params = ThumbnailParams
    after = ("parse",)
    batch_work = 64

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        if shape.kind == "video":
            # Videos often open on black.
            return [Input(Part(start=round(min((shape.seconds or 0) / 10, 10), 2)))]
        if shape.kind == "image" or document_formats.can_render(shape):
            return [Input(Part(page=1))]
        if "parse" not in earlier:
            return [Input()]
        return [_opening(placed.output) for placed in earlier["parse"][:1]]

    def prepare(self, input: Input, file: File | None) -> Output:
        from tidemill.media.pixels import small_jpeg

        size = self.params.size
        jpeg = small_jpeg(_picture(input, file, size), size, quality=80, optimize=True)
        return Output(artifact=Artifact(jpeg, ".jpg"))


def _opening(parsed: Output) -> Input:
    """The start of its text, or its first picture if it only wraps scans."""
    if parsed.parts and not parsed.segments:
        return Input(parsed.parts[0])
    text = parsed.segments[0].text if parsed.segments else ""
    return Input(text=text[:_OPENING_CHARACTERS], work=_WORK_OF_TEXT)


def _picture(input: Input, file: File | None, size: int) -> "Image":
    from tidemill.media.pixels import pixels
    from tidemill.media.text.preview import page_of

    if file is None:
        return page_of(input.text or "", size)
    part = input.part
    if part == WHOLE:
        from tidemill.media.documents import read

        pages, pictures, *_ = read(file.path, file.shape)
        if pages or not pictures:
            return page_of(pages[0].markdown[:_OPENING_CHARACTERS] if pages else "", size)
        part = pictures[0]
    return pixels(file.path, file.shape, part, shorter=size)
