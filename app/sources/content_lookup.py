"""Finds a content's bytes again: in storage, or in a source that still holds them."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from sqlalchemy import select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import MediaInfo
from tidemill.datatypes.results import File
from tidemill.errors import InputError
from tidemill.sources.fetch import hash_file, read_steadily
from tidemill.sources.pinned_files import pinned
from tidemill.sources.stamps import file_stamp
from tidemill.steps.blame import blame_input
from tidemill.store.blobs.storage import content_key
from tidemill.store.schema.core import contents, items, sources
from tidemill.store.store import Store
from tidemill.system import activity

T = TypeVar("T")

_MOST_SOURCES_TRIED = 20


class Held(NamedTuple):
    file: File
    # Unset for a copy in storage, which never changes.
    stamp: str | None = None

    def is_unchanged(self) -> bool:
        """Ask after reading it."""
        return self.stamp is None or _stamp_now(os.fsencode(self.file.path)) == self.stamp


class Gone(Exception):
    """Nothing holds the bytes, or they changed while they were read."""


def in_storage(store: Store, sha256: bytes, shape: MediaInfo) -> Held | None:
    try:
        return Held(File(store.storage.local_file(content_key(sha256)), shape))
    except FileNotFoundError:
        return None


def in_source(name: bytes, stamp: str | None, sha256: bytes, shape: MediaInfo, guarded: bool) -> Held | None:
    """`stamp` is the source's, if it was taken when the source held these bytes.

    If `guarded`, no link that comes later changes which file is read.
    """
    try:
        path = pinned(name)[0] if guarded else Path(os.fsdecode(name))
    except OSError:
        return None
    now = _stamp_now(name := os.fsencode(path))
    if now and (now == stamp or _hash_at(name, now) == sha256):
        return Held(File(path, shape), now)
    return None


def examined(store: Store, examine: Callable[..., T], *hashes: bytes) -> T | None:
    """What `examine` makes of these contents' files, or None if it cannot read them."""
    held = [holder_of(store, sha256) for sha256 in hashes]
    if not all(held):
        raise Gone
    activity.tick()
    try:
        found = examine(*(one.file for one in held if one))
    except Exception as error:
        blame_input(error)
        found = None
    if not all(one and one.is_unchanged() for one in held):
        raise Gone
    return found


def holder_of(store: Store, sha256: bytes, *, guarded: bool = False) -> Held | None:
    return next(filter(None, _holders(store, sha256, guarded)), None)


def _holders(store: Store, sha256: bytes, guarded: bool) -> Iterator[Held | None]:
    with store.read() as tx:
        found = tx.rows(
            select(*contents.c["shape", "stored"], sources.c.name, items.c.stamp)
            .outerjoin(items, items.c.content_id == contents.c.id)
            .outerjoin(sources, sources.c.id == items.c.source_id)
            .where(contents.c.sha256 == sha256, contents.c.shape.is_not(None))
            .order_by(sources.c.content_id.is_distinct_from(contents.c.id), items.c.id.desc())
            .limit(_MOST_SOURCES_TRIED)
        )
    for packed, stored, name, stamp in found:
        shape = codec.decode(packed, MediaInfo)
        if stored:
            yield in_storage(store, sha256, shape)
        if name and os.access(name, os.R_OK):
            yield in_source(name, stamp, sha256, shape, guarded)


def _stamp_now(name: bytes) -> str | None:
    try:
        return file_stamp(os.stat(name))
    except OSError:
        return None


@functools.lru_cache(256)
def _hash_at(name: bytes, stamp: str) -> bytes | None:
    """Remembered, since each part of a big file asks."""
    try:
        hashed, stamp_then = read_steadily(name, lambda: hash_file(name))
    except InputError:
        return None
    return hashed.sha256 if stamp_then == stamp else None
