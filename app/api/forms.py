"""Streams a request's files into a spool. Nothing is read before the caller is known."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from tidemill.api.bodies import LARGEST_JSON
from tidemill.datatypes.http_messages import MOST_SOURCES
from tidemill.errors import TooLarge
from tidemill.sources.uploads import Received, Spool
from tidemill.store.store import Store

FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_LONGEST_NAME = 4096
_WRITTEN_AT_ONCE = 1 << 20


@asynccontextmanager
async def spooling(store: Store) -> AsyncIterator[Spool]:
    spool = Spool(store)
    try:
        yield spool
    finally:
        await asyncio.to_thread(spool.close)


async def receive_file(request: Request, spool: Spool, name: str = "") -> Received:
    """The whole body is one file."""
    await run_in_threadpool(spool.begin)
    await _pump(request, spool.write)
    return await run_in_threadpool(spool.end, name)


async def receive_form(request: Request, spool: Spool) -> list[tuple[str, bytes]]:
    """Returns the fields that are no files."""
    boundary = parse_options_header(request.headers["content-type"])[1].get(b"boundary")
    if not boundary:
        raise HTTPException(400, "The form's Content-Type names no boundary.")
    try:
        form = _Form(boundary, spool)
        await _pump(request, form.parser.write)
    except FormParserError as error:
        raise HTTPException(400, f"The form cannot be read: {error}.") from None
    if not form.is_whole:
        raise HTTPException(400, "The form ends before its last boundary.")
    return [(name, bytes(value)) for name, value in form.fields]


async def _pump(request: Request, write: Callable[[bytes], object]) -> None:
    """Hashing and the disk are for a thread, a large piece at a time."""
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        if size >= _WRITTEN_AT_ONCE:
            await run_in_threadpool(write, b"".join(chunks))
            chunks, size = [], 0
    if size:
        await run_in_threadpool(write, b"".join(chunks))


class _Form:
    def __init__(self, boundary: bytes, spool: Spool) -> None:
        self.fields: list[tuple[str, bytearray]] = []
        self.is_whole = False
        self._spool, self._room = spool, LARGEST_JSON
        self._header, self._disposition = bytearray(), b""
        self._file_name: str | None = None
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header,
                "on_header_value": self._on_header,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_part,
                "on_part_data": self._on_data,
                "on_part_end": self._on_part_end,
                "on_end": self._on_end,
            },
        )

    def _hold(self, buffer: bytearray, data: bytes) -> None:
        self._room -= len(data)
        if self._room < 0:
            raise TooLarge(f"Apart from its files, a form is at most {LARGEST_JSON >> 20} MiB.")
        buffer += data

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._hold(self._header, data[start:end])

    def _on_header_end(self) -> None:
        length = len(b"content-disposition")
        if self._header[:length].lower() == b"content-disposition":
            self._disposition = bytes(self._header[length:])
        self._header.clear()

    def _on_part(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        name = options.get(b"name", b"").decode(errors="replace")
        if len(self.fields) + len(self._spool.files) > MOST_SOURCES:
            raise TooLarge(f"A form has at most {MOST_SOURCES:,} parts. Submit several jobs.")
        if name in ("file", "files") and b"filename" in options:
            self._file_name = options[b"filename"].decode(errors="backslashreplace")
            if len(self._file_name) > _LONGEST_NAME:
                raise TooLarge(f"A file's name is at most {_LONGEST_NAME:,} characters.")
            self._spool.begin()
        else:
            self._file_name = None
            self.fields.append((name, bytearray()))

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._file_name is None:
            self._hold(self.fields[-1][1], data[start:end])
        else:
            self._spool.write(memoryview(data)[start:end])

    def _on_part_end(self) -> None:
        if self._file_name is not None:
            self._spool.end(self._file_name)

    def _on_end(self) -> None:
        self.is_whole = True
