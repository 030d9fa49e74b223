"""Decodes files for the page in another process: a reader may crash or hang, and PDFium has one thread."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from tidemill.datatypes.media_info import Part
from tidemill.datatypes.results import File
from tidemill.errors import InputError
from tidemill.system.process_pool import ProcessPool, Watcher

if TYPE_CHECKING:
    from PIL.Image import Image

    from tidemill.web.overlay import Area

T = TypeVar("T")

_LONGEST_SECONDS = 60
_COMPARED_SIDE = 1200


class Renderer(ProcessPool):
    def __init__(self) -> None:
        super().__init__(1, stall_seconds=_LONGEST_SECONDS)

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return self.call(Watcher(), work, *arguments)
        except Exception as error:
            if isinstance(error, InputError) and error.problem.code not in ("crashed", "timed_out"):
                raise
            raise InputError("corrupt", "This file cannot be shown. Its text is not affected.") from None


def jpeg(file: File, page: int, side: int) -> bytes:
    """Upright as the steps saw it, so that their boxes fit, and at most `side` pixels long."""
    from tidemill.media.pixels import small_jpeg

    return small_jpeg(_pixels(file, page, side), side, quality=88, subsampling=0)


def differing_areas(one: File, other: File, page: int) -> "tuple[list[Area], list[Area]] | None":
    from tidemill.web.overlay import picture_differences

    return picture_differences(*(_pixels(file, page, _COMPARED_SIDE) for file in (one, other)))


def _pixels(file: File, page: int, side: int) -> "Image":
    from tidemill.media.pixels import pixels

    part = Part(start=(file.shape.seconds or 0) / 10) if file.shape.kind == "video" else Part(page=page)
    return pixels(file.path, file.shape, part, shorter=side)
