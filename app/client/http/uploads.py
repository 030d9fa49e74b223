"""Gets local files to a server, and sends no bytes that it has."""

import functools
import hashlib
import logging
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence

import urllib3

from tidemill.client.http.connection import Connection, pool_for
from tidemill.datatypes.http_messages import (
    Content,
    Identity,
    Known,
    PreCheck,
    Presigned,
    Unsent,
    Upload,
    UploadWanted,
)
from tidemill.datatypes.outcomes import Outcome
from tidemill.errors import InputError
from tidemill.jobs.submit import unlocked_copy
from tidemill.sources.fetch import Hashed, changed, file_chunks, hash_file, read_steadily, reading_source
from tidemill.sources.found import Found
from tidemill.store.columns import meta_of, printable
from tidemill.store.database import chunked

log = logging.getLogger("tidemill")

_CHECKED_AT_ONCE = 500
# Smaller files share a request.
_BUNDLE_BYTES = 8 << 20
PRESIGNED_BYTES = 64 << 20


class Sender:
    def __init__(self, connection: Connection, passwords: Sequence[str]) -> None:
        self._connection, self._passwords = connection, passwords
        self.uploads: list[Upload] = []
        self.unsent: list[Unsent] = []

    @functools.cached_property
    def _server(self) -> Identity:
        return self._connection.get("/session", Identity)

    def send(self, found: Iterable[Found]) -> None:
        """Each ends in `uploads` or in `unsent`."""
        for chunk in chunked(found, _CHECKED_AT_ONCE):
            hashes = {one: hashed for one in chunk if (hashed := self._hash(one))}
            asked = PreCheck([hashed.sha256.hex() for hashed in hashes.values()])
            there = set(self._connection.post("/precheck", Known, asked).known)
            there |= self._upload({h: one.name for one, h in hashes.items() if h.sha256.hex() not in there})
            for one, hashed in hashes.items():
                if hashed.sha256.hex() in there:
                    self.uploads.append(Upload(hashed.sha256.hex(), printable(one.name), meta_of(one.meta)))
                else:
                    self._leave_out(one, Outcome.of(changed()))

    def _leave_out(self, one: Found, outcome: Outcome) -> None:
        assert outcome.problem
        problem, is_skipped = outcome.problem, outcome.status == "skipped"
        self.unsent.append(
            Unsent(
                printable(one.name),
                problem.code,
                printable(problem.message)[:1000],
                is_skipped,
                meta_of(one.meta),
            )
        )

    def _hash(self, one: Found) -> Hashed | None:
        if one.outcome:
            self._leave_out(one, one.outcome)
            return None
        try:
            if one.size > self._server.upload_limit:
                limit = f"{self._server.upload_limit:,} bytes"
                raise InputError("too_large", f"This file is over the server's limit of {limit}. Split it.")
            if self._passwords and (copy := unlocked_copy(one.name, self._passwords)):
                self._connection.post("/contents", list[Content], copy)
                return Hashed(hashlib.sha256(copy).digest(), len(copy))
            return read_steadily(one.name, lambda: hash_file(one.name))[0]
        except InputError as error:
            self._leave_out(one, Outcome.of(error))
            return None

    def _upload(self, missing: dict[Hashed, bytes]) -> set[str]:
        """The hashes of what arrived. A file that has changed or gone meanwhile is not among them."""
        arrived: list[Content] = []
        bundle: list[bytes] = []
        room = limit = min(_BUNDLE_BYTES, self._server.upload_limit)
        for hashed, name in missing.items():
            try:
                with reading_source():
                    if hashed.size > limit:
                        arrived += self._upload_large(name)
                        continue
                    data = b"".join(file_chunks(name))
            except InputError:
                continue
            if len(data) > room:
                arrived += self._upload_bundle(bundle)
                bundle, room = [], limit
            bundle.append(data)
            room -= len(data)
        return {content.sha256 for content in arrived + self._upload_bundle(bundle)}

    def _upload_bundle(self, bundle: Sequence[bytes]) -> list[Content]:
        if not bundle:
            return []
        body, kind = urllib3.encode_multipart_formdata([("files", ("file", data)) for data in bundle])
        return self._connection.post("/contents", list[Content], body, {"Content-Type": kind})

    def _upload_large(self, name: bytes) -> list[Content]:
        size = os.stat(name).st_size
        if size > PRESIGNED_BYTES and self._server.presigns:
            presigned = self._connection.post("/uploads", Presigned, UploadWanted(size))
            if fault := _post_to_s3(presigned, name, size):
                log.warning("S3 did not take a file (%s), so it goes through the server.", fault)
            else:
                return [self._connection.post(f"/uploads/{presigned.id}/complete", Content)]
        with open(name, "rb") as file:
            return self._connection.post("/contents", list[Content], file)


def _post_to_s3(presigned: Presigned, name: bytes, size: int) -> str | None:
    """Returns what went wrong."""
    marker = secrets.token_hex(16).encode()
    form, kind = urllib3.encode_multipart_formdata([*presigned.fields.items(), ("file", ("file", marker))])
    head, _, tail = form.partition(marker)

    def body() -> Iterator[bytes]:
        yield head
        yield from file_chunks(name)
        yield tail

    headers = {"Content-Type": kind, "Content-Length": str(len(head) + size + len(tail))}
    try:
        with pool_for(presigned.url) as pool:
            response = pool.urlopen("POST", presigned.url, body=body(), headers=headers, retries=False)
    except urllib3.exceptions.HTTPError as error:
        return str(error)
    return f"{response.status} {response.reason}" if response.status >= 300 else None
