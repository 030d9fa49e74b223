"""Reading the bytes of sources, and keeping those that workers could not read again."""

import hashlib
import os
import stat
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from tidemill.errors import InputError, SkippedInput
from tidemill.sources.access_policy import AccessPolicy
from tidemill.sources.stamps import file_stamp, let_settle
from tidemill.store.blobs.storage import content_key
from tidemill.store.store import Store
from tidemill.system import activity
from tidemill.system.outages import as_outage

T = TypeVar("T")

LARGEST_FILE = 64 << 30
# Begins the name of a source that was sent over HTTP.
UPLOAD = b"upload://"
_CHUNK_BYTES = 1 << 20
_READ_ATTEMPTS = 3
# Within the 10 connections of boto3's pool.
_WRITES_AT_ONCE = 8


class Hashed(NamedTuple):
    sha256: bytes
    size: int


Keep = Callable[[Iterable[bytes]], Hashed]


def is_url(name: bytes) -> bool:
    return name.startswith((b"http://", b"https://", b"s3://", UPLOAD))


@contextmanager
def reading_source() -> Iterator[None]:
    """Words the system's refusals for a user."""
    try:
        yield
    except OSError as error:
        if outage := as_outage(error):
            raise outage from error
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            raise InputError("missing", "This file is not there. Put it back, or leave it out.") from None
        cause = error.strerror or error
        raise InputError(
            "unreadable", f"This cannot be read: {cause}. Check its permissions and its disk."
        ) from None


def check_file(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise SkippedInput("not_a_file", "This is a pipe, a socket or a device. Save its data to a file.")
    check_size(status.st_size)


def check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise InputError("too_large", f"This file is over the limit of {LARGEST_FILE >> 30} GiB. Split it.")


def changed() -> InputError:
    return InputError(
        "changed", "This file kept changing while it was read. Ingest it again when it is whole."
    )


def read_steadily(name: bytes | Path, read: Callable[[], T]) -> tuple[T, str]:
    """What `read` gave while the local file `name` stood still, and its stamp at the time."""
    with reading_source():
        for _ in range(_READ_ATTEMPTS):
            before = os.stat(name)
            check_file(before)
            let_settle(before)
            value = read()
            if file_stamp(os.stat(name)) == (stamp := file_stamp(before)):
                return value, stamp
    raise changed()


def file_chunks(name: bytes | Path) -> Iterator[bytes]:
    descriptor = os.open(name, os.O_RDONLY)
    try:
        # A small first read, since most files are small and the buffer is allocated whole.
        chunk = os.read(descriptor, 1 << 16)
        while chunk:
            yield chunk
            chunk = os.read(descriptor, _CHUNK_BYTES if len(chunk) >= 1 << 16 else 1 << 16)
            activity.tick()
    finally:
        os.close(descriptor)


def hash_file(name: bytes | Path) -> Hashed:
    digest, size = hashlib.sha256(), 0
    for chunk in file_chunks(name):
        digest.update(chunk)
        size += len(chunk)
    return Hashed(digest.digest(), size)


def keep(store: Store, chunks: Iterable[bytes]) -> Hashed:
    """Put bytes in storage under their hash. They are copied first, so the two cannot disagree."""
    copy, hashed = _copied(store, chunks)
    _put(store, copy, hashed)
    return hashed


@contextmanager
def keeping_many(store: Store) -> Iterator[Keep]:
    """As `keep`, but the waits for a disk or a bucket overlap. All is in storage once the block has ended."""
    writes: deque[Future[None]] = deque()

    def begin(chunks: Iterable[bytes]) -> Hashed:
        if len(writes) == _WRITES_AT_ONCE:
            writes.popleft().result()
        copy, hashed = _copied(store, chunks)
        writes.append(pool.submit(_put, store, copy, hashed))
        return hashed

    with ThreadPoolExecutor(_WRITES_AT_ONCE, "keep") as pool:
        yield begin
    for write in writes:
        write.result()


def _copied(store: Store, chunks: Iterable[bytes]) -> tuple[IO[bytes], Hashed]:
    """In a file that is deleted as it is closed."""
    digest, size = hashlib.sha256(), 0
    with ExitStack() as unless_whole:
        copy = unless_whole.enter_context(tempfile.NamedTemporaryFile(dir=store.local_folder("temporary")))
        for chunk in chunks:
            size += len(chunk)
            check_size(size)
            digest.update(chunk)
            copy.write(chunk)
            activity.tick()
        copy.flush()
        unless_whole.pop_all()
    return copy, Hashed(digest.digest(), size)


def _put(store: Store, copy: IO[bytes], hashed: Hashed) -> None:
    with copy:
        if not store.storage.exists(key := content_key(hashed.sha256), hashed.size):
            store.storage.write_file(key, Path(copy.name))


def download(url: str, policy: AccessPolicy | None = None) -> Iterator[bytes]:
    if url.startswith("s3://"):
        yield from _object_chunks(url)
        return
    size = 0
    for chunk in _web_chunks(url, policy):
        size += len(chunk)
        if policy and size > policy.largest:
            message = f"This file is over the server's limit of {policy.largest:,} bytes. Split it."
            raise InputError("too_large", message)
        yield chunk


def _object_chunks(url: str) -> Iterator[bytes]:
    from tidemill.store.blobs import s3

    try:
        with reading_source():
            yield from s3.object_chunks(*s3.split_url(url))
    except s3.Refusal as refusal:
        raise InputError("unreadable", str(refusal)) from None


def _web_chunks(url: str, policy: AccessPolicy | None) -> Iterator[bytes]:
    import urllib.request

    import urllib3

    from tidemill.sources.guarded_http import guarded_pool

    retries = urllib3.Retry(
        total=None, connect=2, read=2, status=2, other=0, redirect=10, backoff_factor=0.5,
        status_forcelist=(429, 500, 502, 503, 504), retry_after_max=60,
    )  # fmt: skip
    try:
        address = urllib3.util.parse_url(url)
        proxy = urllib.request.getproxies().get(address.scheme or "")
        is_direct = not proxy or urllib.request.proxy_bypass(address.netloc or "")
        if policy:
            pool = guarded_pool(policy)
        else:
            pool = urllib3.PoolManager() if is_direct else urllib3.ProxyManager(str(proxy))
        with pool:
            response = pool.request("GET", url, preload_content=False, retries=retries, timeout=60)
            if response.status != 200:
                message = f"The server answers {response.status} {response.reason}. Check the URL."
                raise InputError("missing" if response.status in (404, 410) else "unreachable", message)
            check_size(response.length_remaining or 0)
            yield from response.stream(_CHUNK_BYTES)
    except urllib3.exceptions.HTTPError as error:
        cause = getattr(error, "reason", None) or error
        raise InputError(
            "unreachable", f"This cannot be downloaded: {cause}. Run `tidemill retry` later."
        ) from None
