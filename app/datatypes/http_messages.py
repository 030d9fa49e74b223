"""What crosses HTTP besides rows, hits and progress. The server and its client share these."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from tidemill.datatypes import tolerance
from tidemill.errors import Problem

MOST_SOURCES = 100_000

Sha256 = Annotated[str, Meta(pattern="^[0-9a-fA-F]{64}$", min_length=64, max_length=64)]
Name = Annotated[
    str, Meta(max_length=4096, description="A file's name, with any folders. Its ending counts.")
]
Url = Annotated[str, Meta(min_length=1, max_length=8192)]
Value = Annotated[str, Meta(max_length=4096)] | int | float | bool | list[Any] | dict[str, Any] | None
Pairs = Annotated[dict[Annotated[str, Meta(max_length=256)], Value], Meta(max_length=100)]


class Request(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A misspelt field is refused rather than ignored."""


class Text(Request, frozen=True):
    text: str
    name: Name = "text.txt"
    meta: Pairs = {}


class Link(Request, frozen=True):
    """An http(s) URL, or a path or s3:// prefix that the operator has listed."""

    url: Url
    meta: Pairs = {}


class Upload(Request, frozen=True):
    """Bytes that this tenant has sent before."""

    sha256: Sha256
    name: Name = ""
    meta: Pairs = {}


class Unsent(Request, frozen=True):
    """A file that the caller could not read, so that it still has an item that says why."""

    name: Name
    code: Annotated[str, Meta(pattern="^[a-z_]{1,32}$")]
    message: Annotated[str, Meta(max_length=1000)]
    skipped: bool = False
    meta: Pairs = {}


class Webhook(Request, frozen=True):
    url: Url
    secret: Annotated[str, Meta(min_length=16, max_length=256)]


class Submission(Request, frozen=True):
    """A job. It needs at least one source, here or as a file of the same form."""

    texts: list[Text | str] = []
    urls: list[Link | Url] = []
    uploads: list[Upload] = []
    unsent: list[Unsent] = []
    steps: Annotated[list[str], Meta(max_length=64)] | None = None
    models: dict[str, str] = {}
    params: dict[str, Any] = {}
    meta: Pairs = {}
    priority: Annotated[int, Meta(ge=-1_000_000, le=1_000_000)] = 0
    force: bool = False
    webhook: Webhook | None = None
    # A count, or a share with %. The job's progress gives it back.
    max_failures: Annotated[str, Meta(pattern=tolerance.PATTERN)] | None = None


class Content(Struct, frozen=True):
    sha256: str
    size: int


class PreCheck(Request, frozen=True):
    sha256: Annotated[list[Sha256], Meta(max_length=10_000)]


class Known(Struct, frozen=True):
    known: list[str]
    missing: list[str]


class UploadWanted(Request, frozen=True):
    size: Annotated[int, Meta(ge=1)]


class Presigned(Struct, frozen=True):
    """POST a form to `url` with `fields`, and the bytes last as `file`. Then complete the upload."""

    id: str
    url: str
    fields: dict[str, str]
    expires_in: int


class Clearing(Request, frozen=True):
    image_hash: Sha256
    force_reprocess: bool = False


class Cleared(Struct, frozen=True):
    results: int
    items: int
    # The jobs that compute them again.
    jobs: list[int]


class Forgetting(Request, frozen=True):
    """Each is a source as rows show it, an upload's name, or a folder of either."""

    sources: Annotated[list[Url], Meta(max_length=MOST_SOURCES)]
    cwd: Annotated[
        str, Meta(max_length=4096, description="The caller's folder, for names that are relative paths.")
    ] = ""


class Refusal(Struct, frozen=True):
    error: Problem


class Count(Struct, frozen=True):
    count: int


class Identity(Struct, frozen=True):
    tenant: str
    operator: bool
    needs_key: bool
    # In bytes.
    upload_limit: int
    presigns: bool
    steps: list[str]
