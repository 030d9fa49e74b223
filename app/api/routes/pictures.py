"""What a file looks and sounds like."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse

from tidemill.api.bodies import INERT, gives_bytes
from tidemill.api.callers import Mill
from tidemill.api.routes.items import ItemId
from tidemill.client.local import Tidemill
from tidemill.datatypes.results import File
from tidemill.errors import InputError, NotFound
from tidemill.media.audio.constants import FFMPEG
from tidemill.media.base import MAX_PAGES
from tidemill.sources.content_lookup import holder_of
from tidemill.web.item_view import Subject, subject_of
from tidemill.web.renderer import jpeg

router = APIRouter(tags=["review"])

PageNumber = Annotated[int, Query(ge=1, le=MAX_PAGES)]

_HEADERS = INERT | {"Cache-Control": "private, max-age=600"}
# By container. A browser is told of no other type, so it takes no file for a page or a script.
_SUBTYPES = {
    "aac": "aac",
    "flac": "flac",
    "matroska": "webm",
    "mov": "mp4",
    "mp3": "mpeg",
    "ogg": "ogg",
    "wav": "wav",
}
_RANGES: dict[int | str, dict[str, str]] = {
    206: {"description": "A range"},
    416: {"description": "No such range"},
}


def file_of(mill: Tidemill, subject: Subject) -> File:
    """The very bytes that were read, from storage or from a source that still holds them."""
    held = holder_of(mill.store, subject.sha256, guarded=True) if subject.sha256 else None
    if not (held and subject.shape):
        raise NotFound("This file has moved or changed since it was read.")
    return File(held.file.path, subject.shape)


@router.get("/items/{item}/picture", response_class=Response, responses=gives_bytes("image/jpeg"))
def item_picture(
    request: Request,
    mill: Mill,
    item: ItemId,
    page: PageNumber = 1,
    side: Annotated[int, Query(ge=16, le=4096, description="The most pixels along either side.")] = 1600,
) -> Response:
    """A page of an image or a PDF, upright, or a frame of a video."""
    subject = subject_of(mill.store, mill.tenant, item)
    if not subject.has_picture(page):
        raise NotFound(f"Item {item} has no picture of page {page}.")
    try:
        picture = request.app.state.renderer.run(jpeg, file_of(mill, subject), page, side)
    except InputError as error:
        raise NotFound(str(error)) from None
    return Response(picture, headers=_HEADERS, media_type="image/jpeg")


@router.get(
    "/items/{item}/recording",
    response_class=Response,
    responses=gives_bytes("audio/*", "video/*", "application/octet-stream") | _RANGES,
)
def item_recording(mill: Mill, item: ItemId) -> Response:
    """A recording's own bytes. Takes `Range`."""
    subject = subject_of(mill.store, mill.tenant, item)
    if not subject.is_recording:
        raise NotFound(f"Item {item} is no recording.")
    path, shape = file_of(mill, subject)
    subtype = _SUBTYPES.get(shape.format.removeprefix(FFMPEG))
    kind = f"{shape.kind}/{subtype}" if subtype else "application/octet-stream"
    return FileResponse(path, headers=_HEADERS, media_type=kind)
