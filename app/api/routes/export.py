"""Downloads of many rows, streamed as they are read."""

import os
import tempfile
import zipfile
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, cast

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from tidemill import exports
from tidemill.api.bodies import as_json, attachment, gives, gives_bytes
from tidemill.api.callers import Mill
from tidemill.store.queries.pages import LARGEST_ID
from tidemill.store.queries.rows import Row

router = APIRouter(tags=["items"])

_CHUNK_BYTES = 1 << 16
_MEDIA_TYPES = [table.media_type for table in exports.TABLES.values()]
_Format = Literal[
    "jsonl", "csv", "xlsx", "parquet", "arrow", "markdown", "html", "srt", "vtt", "minutes", "figures"
]
_Since = Annotated[
    str | None,
    Query(description="The cursor of an earlier export, or `start`: only what changed since then."),
]


@router.get("/export", response_class=Response, responses=gives_bytes(*_MEDIA_TYPES, "application/zip"))
def export(
    mill: Mill,
    job: Annotated[int | None, Query(ge=1, le=LARGEST_ID)] = None,
    format: _Format = "jsonl",
    chunks: Annotated[bool, Query(description="A row for each chunk that was embedded.")] = False,
    since: _Since = None,
    vectors: bool = False,
    unique: Annotated[bool, Query(description="Leave out exact and verified copies.")] = False,
) -> Response:
    """A row for each item of a job or, with no job, the newest row of each source.

    The formats that make a file for each row come as a zip. With no job, the header `Tidemill-Cursor` holds
    the next `since`.
    """
    if format in exports.FOLDERS:
        exports.check_view(format, exports.Selection(job, chunks, since, vectors))
    table = None if format in exports.FOLDERS else exports.table_for(format, vectors=vectors)
    records = mill.export(job, chunks=chunks, since=since, vectors=vectors, unique=unique)
    name = ("tidemill" if job is None else f"tidemill-job-{job}") + ("-chunks" if chunks else "")
    headers = {"Tidemill-Cursor": records.cursor} if records.cursor else {}
    if table:
        body = _written(lambda file: records.write(file, format))
        return StreamingResponse(body, 200, headers | attachment(f"{name}.{format}"), table.media_type)
    rows = cast(Iterable[Row], records)
    body = _written(lambda file: _zip(mill, lambda: rows, format, file))
    return StreamingResponse(body, 200, headers | attachment(f"{name}-{format}.zip"), "application/zip")


@router.get("/export/cursor", responses=gives(str))
def cursor(mill: Mill, since: _Since = None) -> Response:
    """The cursor that an export would give now. A `since` is checked as `/export` checks it."""
    return as_json(mill.export(since=since).cursor)


def _zip(mill: Mill, rows: Callable[[], Iterable[Row]], view: str, file: BinaryIO) -> None:
    parent = mill.store.local_folder("incoming")
    with tempfile.TemporaryDirectory(prefix=f"{os.getpid()}-", dir=parent) as folder:
        exports.write_folder(rows, view, Path(folder), mill.artifact)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(filter(Path.is_file, Path(folder).rglob("*"))):
                archive.write(path, path.relative_to(folder))


async def _written(write: Callable[[BinaryIO], None]) -> AsyncIterator[bytes]:
    """Through a pipe, so that the writer waits for a slow reader and stops with one that leaves."""
    reading, writing = os.pipe()

    def fill() -> None:
        with open(writing, "wb", _CHUNK_BYTES) as file:
            write(file)

    thread = ThreadPoolExecutor(1)
    filled = thread.submit(fill)
    thread.shutdown(wait=False)
    try:
        while chunk := await run_in_threadpool(os.read, reading, _CHUNK_BYTES):
            yield chunk
    finally:
        os.close(reading)
    # A failure breaks the connection off, so that a part is not taken for the whole.
    await run_in_threadpool(filled.result)
