"""Results' files. Each is named by its hash, so no writer can spoil another's."""

import gzip
import hashlib
import re
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from sqlalchemy import select

from tidemill.datatypes.results import Artifact
from tidemill.store.blobs.base import Storage
from tidemill.store.database import Transaction
from tidemill.store.schema.core import artifacts
from tidemill.store.store import Store
from tidemill.system import activity

COMPRESSED_SUFFIX = ".gz"
_DAY = 86400
_COLD_DAYS = 30
_WRITES_AT_ONCE = 8


def write(storage: Storage, by_result: Mapping[int, Artifact]) -> dict[int, str]:
    """Returns their keys, for `register` once the results are committed. The waits for storage overlap."""
    keys = {}
    with ThreadPoolExecutor(_WRITES_AT_ONCE, "artifacts") as pool:
        for result_id, key in zip(
            by_result, pool.map(partial(_write, storage), by_result.values()), strict=True
        ):
            keys[result_id] = key
            activity.tick()
    return keys


def _write(storage: Storage, artifact: Artifact) -> str:
    name = hashlib.sha256(artifact.data).hexdigest()
    key = f"artifacts/{name[:2]}/{name}.{re.sub(r'[^A-Za-z0-9]', '', artifact.suffix) or 'bin'}"
    storage.write(key, artifact.data)
    return key


def register(tx: Transaction, keys: Collection[str]) -> None:
    tx.among(artifacts.delete(), artifacts.c.key, keys)
    tx.insert(artifacts, [{"key": key, "touched_at": tx.now} for key in keys])


def read(storage: Storage, key: str) -> bytes:
    try:
        return storage.read(key)
    except FileNotFoundError:
        return gzip.decompress(storage.read(key + COMPRESSED_SUFFIX))


def is_intact(key: str, data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() in key


def use(store: Store, key: str) -> bytes:
    """Read it for a user, which keeps it from being compressed."""
    with store.read() as tx:
        touched_at = tx.scalar(select(artifacts.c.touched_at).filter_by(key=key))
    if touched_at and tx.now - touched_at > _DAY:
        with store.write() as tx:
            tx.run(artifacts.update().filter_by(key=key).values(touched_at=tx.now))
    return read(store.storage, key)


def compress_cold(store: Store, limit: int = 200) -> int:
    """Compress up to `limit` that have lain untouched for 30 days. Safe beside readers, and beside itself."""
    with store.read() as tx:
        cold = ~artifacts.c.compressed & (artifacts.c.touched_at < tx.now - _COLD_DAYS * _DAY)
        keys = tx.scalars(select(artifacts.c.key).where(cold).limit(limit))
    for key in keys:
        try:
            data = store.storage.read(key)
        except FileNotFoundError:
            continue
        # The plain file goes last, so that one of the two is always there.
        store.storage.write(key + COMPRESSED_SUFFIX, gzip.compress(data, mtime=0))
        store.storage.delete(key)
    with store.write() as tx:
        tx.among(artifacts.update().values(compressed=True), artifacts.c.key, keys)
    return len(keys)
