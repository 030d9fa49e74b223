"""The pixels of any part of any file that has them: a picture, a page, an embedded picture or a frame."""

import io
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from PIL.Image import Image

from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.media.images.signatures import RAW


def pixels(path: Path, shape: MediaInfo, part: Part, *, shorter: int | None = None) -> Image:
    """The part upright, in RGB, at its natural size.

    With `shorter`, a reader may save time by giving less, down to a shorter side of that many pixels.
    """
    if part.in_pixels and part.box:
        whole = pixels(path, shape, replace(part, box=None, in_pixels=False))
        left, top, right, bottom = map(round, part.box)
        return whole.crop((max(left, 0), max(top, 0), min(right, whole.width), min(bottom, whole.height)))
    if shape.kind == "image":
        from tidemill.media.images.reader import read_image

        return read_image(path, part.page or 1, shorter, is_raw=shape.format == RAW)
    if shape.kind == "video":
        from tidemill.media.video.frames import read_frame

        return read_frame(path, part.start or 0)
    from tidemill.media.document_pixels import render

    return render(path, shape, part, shorter)


def small_jpeg(image: Image, side: int, **options: Any) -> bytes:
    """At most `side` pixels long, and without metadata. `options` are those of Pillow's encoder."""
    scale = min(side / max(image.size), 1)
    # Pillow's own `thumbnail` can leave a thin picture no pixel.
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    small = image.resize(size, reducing_gap=2)
    small.info = {}
    small.save(saved := io.BytesIO(), "JPEG", **options)
    return saved.getvalue()
