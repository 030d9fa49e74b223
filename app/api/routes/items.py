"""Items with their results, and their artifacts."""

import mimetypes
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from tidemill import exports
from tidemill.api.bodies import (
    INERT,
    NOT_MODIFIED,
    SCHEMAS,
    as_json,
    attachment,
    gives,
    gives_bytes,
    is_current,
    schema,
)
from tidemill.api.callers import Mill
from tidemill.api.routes.jobs import JobId
from tidemill.errors import NotFound
from tidemill.store.queries.pages import LARGEST_ID, Page
from tidemill.store.queries.rows import Row

router = APIRouter(tags=["items"])

ItemId = Annotated[int, Path(ge=1, le=LARGEST_ID)]
View = Literal["markdown", "html", "srt", "vtt", "minutes"]

# No browser runs these.
_PICTURES = "image/jpeg", "image/png", "image/webp", "image/gif", "image/avif"


def _item_schema() -> dict[str, Any]:
    """A row as it is exported, with its ids."""
    schema(Row)
    row = SCHEMAS["Row"]
    ids = {"item": schema(int), "job": schema(int), "finished_at": schema(float | None)}
    SCHEMAS["Item"] = {
        "type": "object",
        "description": "What a step gave besides text and labels stands under the step's name.",
        "properties": {name: kind for name, kind in row["properties"].items() if name != "outputs"} | ids,
        "required": [name for name in row["required"] if name != "outputs"] + list(ids),
    }
    return {"$ref": "#/components/schemas/Item"}


ITEM = _item_schema()
_PAGE = {
    "type": "object",
    "properties": {"items": {"type": "array", "items": ITEM}, "next": schema(int | None)},
    "required": ["items", "next"],
}


async def _paging(
    status: Literal["done", "failed", "skipped", "cancelled", "pending"] | None = None,
    code: Annotated[str | None, Query(description="An error's code.")] = None,
    after: Annotated[int | None, Query(ge=0, le=LARGEST_ID, description="The last page's `next`.")] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    descending: bool = False,
    vectors: bool = False,
) -> dict[str, Any]:
    filters = {"status": status, "code": code}
    return filters | {"after": after, "limit": limit, "descending": descending, "vectors": vectors}


Paging = Annotated[dict[str, Any], Depends(_paging)]


def _as_json(page: Page) -> Response:
    return as_json({"items": [item.as_dict() for item in page.items], "next": page.next})


@router.get("/jobs/{job}/items", responses=gives(_PAGE))
def job_items(mill: Mill, job: JobId, paging: Paging) -> Response:
    """A page of the job's items, in the order of submission."""
    return _as_json(mill.items(job=job, **paging))


@router.get("/items", responses=gives(_PAGE))
def records(mill: Mill, paging: Paging, source: str = "") -> Response:
    """A page of the sources' records, or just that of `source`."""
    return _as_json(mill.items(source=source or None, **paging))


@router.get("/items/{item}", responses=gives(ITEM))
def one_item(mill: Mill, item: ItemId, vectors: bool = False) -> Response:
    return as_json(mill.item(item, vectors=vectors).as_dict())


@router.get("/items/{item}/views/{view}", response_class=Response, responses=gives_bytes("text/plain"))
def item_view(mill: Mill, item: ItemId, view: View) -> Response:
    """The item's text as a file to download."""
    row = mill.item(item).row
    extension, render = exports.VIEWS[view]
    text = render(row)
    if text is None:
        raise NotFound(f"Item {item} has nothing to show as {view}.")
    name = f"{row.source.rpartition('/')[2]}.{extension}"
    return Response(text, headers=attachment(name), media_type="text/plain")


@router.get(
    "/artifacts/{folder}/{name}",
    response_class=Response,
    responses=gives_bytes(*_PICTURES, "application/octet-stream") | NOT_MODIFIED,
)
def artifact(request: Request, mill: Mill, folder: str, name: str) -> Response:
    """A result's file. Its URL is `/api/v1/` and then the key that a row or a hit gives."""
    key = f"artifacts/{folder}/{name}"
    if not mill.has_artifact(key):
        raise NotFound("There is no such artifact. Rows name theirs under the step that made it.")
    tag = f'"{name.partition(".")[0]}"'
    # It never changes, but the right to it can end.
    headers = {"ETag": tag, "Cache-Control": "private, max-age=3600"}
    if is_current(request, tag):
        return Response(status_code=304, headers=headers)
    kind = "image/webp" if name.endswith(".webp") else mimetypes.guess_type(name)[0]
    if kind in _PICTURES:
        return Response(mill.artifact(key), headers=headers | INERT, media_type=kind)
    headers |= attachment(name)
    return Response(mill.artifact(key), headers=headers, media_type="application/octet-stream")
