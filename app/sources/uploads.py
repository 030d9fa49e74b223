"""Bytes that tenants send. A hash stands for bytes only to a tenant that has shown that it has them."""

import functools
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import psutil
from sqlalchemy import exists, select

from tidemill.errors import InputError, TooLarge, UsageError
from tidemill.sources.fetch import UPLOAD, Hashed, file_chunks, is_url, keep, reading_source
from tidemill.sources.stamps import file_stamp
from tidemill.store.blobs.base import Storage
from tidemill.store.blobs.storage import FolderStorage, content_key
from tidemill.store.columns import printable
from tidemill.store.database import Transaction
from tidemill.store.purge import Storing, purge_contents, until_stored
from tidemill.store.queries.records import is_tenants
from tidemill.store.schema.core import contents, items, sources
from tidemill.store.schema.service import uploads
from tidemill.store.store import Store
from tidemill.system.files import flush_to_disk, make_folder, open_file, set_mode

_MARGIN_SECONDS = 3600
KEPT_SECONDS = 86400 + _MARGIN_SECONDS
_PUTTING_THREADS = 8
_SPOOL_FOLDER = "incoming"


class Received(NamedTuple):
    name: str
    hashed: Hashed
    path: Path


class Spool:
    """One request's files, hashed as they are written to this machine's disk. Closing deletes them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._room = store.settings.upload_limit
        self._folder: Path | None = None
        self._file: BinaryIO | None = None
        self.files: list[Received] = []

    def close(self) -> None:
        if self._file:
            self._file.close()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def begin(self) -> None:
        self._folder = self._folder or Path(
            tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=self._store.local_folder(_SPOOL_FOLDER))
        )
        self._path = self._folder / str(len(self.files))
        self._file, self._digest = open_file(self._path, "xb"), hashlib.sha256()

    def write(self, data: bytes | memoryview) -> None:
        assert self._file
        self._room -= len(data)
        if self._room < 0:
            raise too_large(self._store)
        self._digest.update(data)
        self._file.write(data)

    def end(self, name: str) -> Received:
        assert self._file
        size = self._file.tell()
        self._file.close()
        self.files.append(Received(name, Hashed(self._digest.digest(), size), self._path))
        return self.files[-1]

    def add(self, name: str, data: bytes) -> Received:
        self.begin()
        self.write(data)
        return self.end(name)


def source_name(folder: str, file_name: str) -> bytes:
    """A job and a question name an upload alike, so that one `forget` serves both."""
    parts = [part for part in printable(file_name).split("/") if part not in ("", ".", "..")]
    return UPLOAD + "/".join([folder, *(parts or ["upload"])]).encode()


def folder_of(sha256: bytes) -> str:
    """Sending a file again is the same source, and its namesake is another."""
    return sha256[:8].hex()


def too_large(store: Store) -> TooLarge:
    return TooLarge(f"This is over the server's limit of {store.settings.upload_limit_gb:g} GiB. Split it.")


def put(store: Store, files: Iterable[Received]) -> None:
    """Durably, each under its hash. Side by side, since each waits for the disk or for S3."""
    distinct = {received.hashed: received for received in files}.values()
    if distinct:
        with ThreadPoolExecutor(_PUTTING_THREADS) as pool:
            list(pool.map(functools.partial(_put, store.storage), distinct))


def _put(storage: Storage, received: Received) -> None:
    key = content_key(received.hashed.sha256)
    if storage.exists(key, received.hashed.size):
        return
    if isinstance(storage, FolderStorage):
        # On the same file system a link saves writing everything twice.
        with suppress(OSError):
            target = storage.root / key
            make_folder(target.parent)
            set_mode(received.path, target.parent)
            flush_to_disk(received.path)
            os.link(received.path, target)
            flush_to_disk(target.parent)
            return
    storage.write_file(key, received.path)


def keep_for(store: Store, tenant: str, files: Collection[Received]) -> None:
    def attempt(storing: Storing) -> None:
        put(store, files)
        with store.write() as tx:
            storing.confirm_contents(tx, (received.hashed.sha256 for received in files))
            note(tx, tenant, (received.hashed for received in files))

    until_stored(store, attempt)


def note(tx: Transaction, tenant: str, sent: Iterable[Hashed]) -> None:
    sizes = dict(sent)
    tx.among(uploads.delete().filter_by(tenant=tenant), uploads.c.sha256, sizes)
    row = {"tenant": tenant, "created_at": tx.now}
    tx.insert(uploads, [row | {"sha256": sha256, "size": size} for sha256, size in sizes.items()])


def holders(tx: Transaction, tenant: str, hashes: Collection[bytes]) -> list[Any]:
    """The tenant's own sources that hold these bytes now."""
    was_sent = exists().where(items.c.source_id == sources.c.id, items.c.upload == contents.c.sha256)
    held = (
        select(*contents.c["sha256", "size", "stored"], *sources.c["name", "content_id", "stamp"])
        .add_columns(was_sent.label("was_sent"))
        .join(sources, sources.c.content_id == contents.c.id)
        .where(is_tenants(tenant))
    )
    return tx.among(held, contents.c.sha256, hashes)


def _sent(tx: Transaction, tenant: str, hashes: Collection[bytes]) -> dict[bytes, int]:
    own = select(*uploads.c["sha256", "size"]).filter_by(tenant=tenant)
    # One that is about to be cleared away would fail the job that names it.
    fresh = own.where(uploads.c.created_at > tx.now - KEPT_SECONDS + _MARGIN_SECONDS)
    return dict(tx.among(fresh, uploads.c.sha256, hashes))


def known(tx: Transaction, tenant: str, hashes: Collection[bytes]) -> set[bytes]:
    held = {one.sha256 for one in holders(tx, tenant, hashes) if _is_stored(one) or _is_in_place(one)}
    return held | _sent(tx, tenant, hashes).keys()


def _is_stored(holder: Any) -> bool:
    """That storage has the bytes is no help, and must not show, if only another tenant sent them."""
    return bool(holder.stored and (holder.was_sent or is_url(holder.name)))


def _is_in_place(holder: Any) -> bool:
    """Whether it is a file that the operator ingested for this tenant, and that has not changed since."""
    try:
        return not is_url(holder.name) and file_stamp(os.stat(holder.name)) == holder.stamp
    except OSError:
        return False


def claim(store: Store, tenant: str, hashes: Collection[bytes]) -> dict[bytes, int]:
    """Their sizes, if all are the tenant's own. Storage holds them afterwards."""
    with store.read() as tx:
        sizes, held = _sent(tx, tenant, hashes), holders(tx, tenant, hashes)
    for holder in held:
        if holder.sha256 not in sizes and (_is_stored(holder) or _copied_in(store, holder)):
            sizes[holder.sha256] = holder.size
    for sha256 in hashes:
        if sha256 not in sizes:
            raise UsageError(f"The server has no bytes of yours with the hash {sha256.hex()}. Upload them.")
    return sizes


def _copied_in(store: Store, holder: Any) -> bool:
    try:
        with reading_source():
            return _is_in_place(holder) and keep(store, file_chunks(holder.name)).sha256 == holder.sha256
    except InputError:
        return False


def lost(store: Store) -> list[bytes]:
    """The hashes of uploads that storage no longer has."""
    with store.read() as tx:
        noted = tx.scalars(select(uploads.c.sha256).distinct())
    return [sha256 for sha256 in noted if not store.storage.exists(content_key(sha256))]


def disown(tx: Transaction, hashes: Collection[bytes]) -> None:
    tx.among(uploads.delete(), uploads.c.sha256, hashes)


def clear_unused(store: Store) -> None:
    """Delete uploads that no job has named for a day, and what dead servers were receiving."""
    for folder in store.local_folder(_SPOOL_FOLDER).glob("[0-9]*-*"):
        with suppress(OSError):
            # In a container, the next server has the same process id.
            is_old = folder.stat().st_mtime < time.time() - KEPT_SECONDS
            if is_old or not psutil.pid_exists(int(folder.name.partition("-")[0])):
                shutil.rmtree(folder)
    with store.write() as tx:
        expired = uploads.delete().where(uploads.c.created_at < tx.now - KEPT_SECONDS)
        hashes = set(tx.scalars(expired.returning(uploads.c.sha256)))
    purge_contents(store, hashes)
