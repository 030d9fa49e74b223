"""Deletes stored bytes that nothing refers to, safely beside writers of the same bytes.

A writer stores bytes first and commits its reference later, so a purge can come in between. Purges therefore
run under the writers' lock and are counted. A writer notes the count before it stores, and confirms as it
commits.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import TypeVar

from sqlalchemy import exists, select

from tidemill.store.artifacts import COMPRESSED_SUFFIX
from tidemill.store.blobs.storage import content_key
from tidemill.store.database import Transaction, chunked
from tidemill.store.schema.core import artifacts, contents, items, jobs, results
from tidemill.store.schema.service import uploads
from tidemill.store.store import Store

T = TypeVar("T")

_ATTEMPTS = 5
_COUNTER = "storage_purges"
# Other writers wait meanwhile, and on S3 each is a request.
_AT_ONCE = 100


class Purged(Exception):
    """Bytes that were just stored have been deleted. Store them again."""


class Storing:
    """Make it before bytes are stored."""

    def __init__(self, store: Store) -> None:
        self._store = store
        with store.read() as tx:
            self._purges = tx.counter(_COUNTER)

    def confirm(self, tx: Transaction, keys: Iterable[str]) -> None:
        """In the transaction that refers to them."""
        if tx.counter(_COUNTER) != self._purges and not all(map(self._store.storage.exists, keys)):
            raise Purged

    def confirm_contents(self, tx: Transaction, hashes: Iterable[bytes | None]) -> None:
        self.confirm(tx, (content_key(sha256) for sha256 in hashes if sha256))


def until_stored(store: Store, attempt: Callable[[Storing], T]) -> T:
    """`attempt` stores bytes, and confirms them as it commits."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(Purged):
            return attempt(Storing(store))
    return attempt(Storing(store))


def purge_artifacts(store: Store, keys: Collection[str]) -> None:
    unused = artifacts.delete().where(~exists().where(results.c.artifact == artifacts.c.key))
    for chunk in chunked(keys, _AT_ONCE):
        with store.write() as tx:
            dropped = tx.among(unused.returning(artifacts.c.key), artifacts.c.key, chunk)
            _delete(store, tx, [key + suffix for (key,) in dropped for suffix in ("", COMPRESSED_SUFFIX)])


def purge_contents(store: Store, hashes: Collection[bytes]) -> None:
    # An item that ended unread is taken from storage when it is retried, or its container is ingested again.
    cut_short = select(jobs.c.id).where(jobs.c.finished_at.is_(None) | (jobs.c.cancelled + jobs.c.failed > 0))
    awaited = select(items.c.upload).where(
        items.c.job_id.in_(cut_short),
        items.c.status.in_(("new", "identifying", "cancelled", "failed")),
        items.c.content_id.is_(None),
    )
    for chunk in chunked(hashes, _AT_ONCE):
        with store.write() as tx:
            unused = set(chunk)
            for query in (
                select(contents.c.sha256).where(contents.c.stored),
                select(uploads.c.sha256),
                awaited,
            ):
                unused -= {sha256 for (sha256,) in tx.among(query, query.selected_columns[0], unused)}
            _delete(store, tx, [content_key(sha256) for sha256 in unused])


def _delete(store: Store, tx: Transaction, keys: Collection[str]) -> None:
    if keys:
        tx.set_counter(_COUNTER, tx.counter(_COUNTER) + 1)
    for key in keys:
        store.storage.delete(key)
