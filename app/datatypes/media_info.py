"""What is known of a file's bytes, and how a part of them is named."""

from typing import Literal

import msgspec

Kind = Literal["document", "image", "audio", "video"]


class MediaInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """What sniffing finds: enough to plan a file's work without opening it again."""

    kind: Kind
    # Names the reader, such as "pdf" or "csv". It is part of the cache key, so names read alike share one.
    format: str
    pages: int | None = None
    seconds: float | None = None
    # In bytes.
    size: int | None = None
    # Whether it holds other files, in a format that mostly holds none.
    has_members: bool = False


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """A place in a file. Pages count from 1, times are in seconds, and no field set means all of it."""

    page: int | None = None
    last_page: int | None = None
    # One embedded picture, counted from 1, rather than the page around it.
    picture: int | None = None
    start: float | None = None
    end: float | None = None
    # The picture goes with text that has been read, so illegible print in it is no failure.
    illustration: bool = False
    # An area of a PDF page: left, top, right and bottom, in points.
    box: tuple[float, float, float, float] | None = None
    # The box is instead in the pixels of an image, a page or a picture at its natural size, as OCR's are.
    in_pixels: bool = False


WHOLE = Part()
