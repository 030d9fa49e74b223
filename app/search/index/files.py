"""Snapshots' files. They lie in storage, so that one machine's work serves all, and are mapped locally."""

import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tidemill.search.index.snapshots import Snapshot, snapshots_of
from tidemill.store.blobs.storage import FolderStorage
from tidemill.store.store import Store
from tidemill.system.files import atomic_writer, write_atomically

_FOLDER = "indexes"
_VERIFIED = ".verified"
# A file that is not listed yet may be one that a builder is about to list.
_LITTER_SECONDS = 3600


def new_key(recipe_id: int) -> str:
    return f"{_FOLDER}/{recipe_id}-{secrets.token_hex(8)}.faiss"


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            value = zlib.crc32(chunk, value)
    return value


def stamp(path: Path) -> bytes:
    status = path.stat()
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}".encode()


def verified_file(store: Store, snapshot: Snapshot) -> Path | None:
    """The snapshot on this machine's disk, or None if storage lacks it or holds it damaged."""
    path = _local_path(store, snapshot.key)
    if _is_intact(store, snapshot, path):
        return path
    if not store.settings.storage_url:
        return None
    # A mapped file on a shared folder would crash this process when another machine deletes it.
    try:
        with (
            _fetched(store, snapshot.key) as fetched,
            fetched.open("rb") as source,
            atomic_writer(path) as target,
        ):
            shutil.copyfileobj(source, target)
    except FileNotFoundError:
        return None
    clear_local_litter(store)
    return path if _is_intact(store, snapshot, path) else None


def is_stored_intact(store: Store, snapshot: Snapshot) -> bool:
    """Reads all of it, so it finds damage that left the file's times alone. Such a local copy is dropped."""
    local = _local_path(store, snapshot.key)
    with suppress(FileNotFoundError):
        if checksum(local) != snapshot.checksum:
            _delete_local(store, snapshot.key)
    try:
        with _fetched(store, snapshot.key) as fetched:
            return checksum(fetched) == snapshot.checksum
    except FileNotFoundError:
        return False


def delete(store: Store, key: str) -> None:
    store.storage.delete(key)
    _delete_local(store, key)


def clear_litter(store: Store) -> None:
    """Delete what builders that died have left in storage."""
    old = [one.key for one in store.storage.under(_FOLDER) if one.modified_at < time.time() - _LITTER_SECONDS]
    with store.read() as tx:
        listed = {snapshot.key for snapshot in snapshots_of(tx)}
    for key in set(old) - listed:
        store.storage.delete(key)
    clear_local_litter(store)


def clear_local_litter(store: Store) -> None:
    """Delete this machine's copies of snapshots that have been replaced."""
    copies = [*store.local_folder(_FOLDER).iterdir()]
    with store.read() as tx:
        listed = {Path(snapshot.key).stem for snapshot in snapshots_of(tx)}
    for path in copies:
        with suppress(FileNotFoundError):
            is_being_written = (
                path.name.startswith(".") and path.stat().st_mtime > time.time() - _LITTER_SECONDS
            )
            if path.stem not in listed and not is_being_written:
                path.unlink()


@contextmanager
def _fetched(store: Store, key: str) -> Iterator[Path]:
    path = store.storage.local_file(key)
    try:
        yield path
    finally:
        # A download that was kept would stand in for the stored file the next time.
        if not isinstance(store.storage, FolderStorage):
            path.unlink(missing_ok=True)


def _local_path(store: Store, key: str) -> Path:
    if store.settings.storage_url:
        return store.local_folder(_FOLDER) / Path(key).name
    return store.settings.home / "storage" / key


def _mark(store: Store, key: str) -> Path:
    return store.settings.home / _FOLDER / Path(key).with_suffix(_VERIFIED).name


def _is_intact(store: Store, snapshot: Snapshot, path: Path) -> bool:
    """The file is read once. After that its stamp shows it unchanged, which keeps a cold start quick."""
    mark = _mark(store, snapshot.key)
    try:
        current = stamp(path)
        if mark.exists() and mark.read_bytes() == current:
            return True
        if checksum(path) != snapshot.checksum:
            return False
    except FileNotFoundError:
        return False
    with suppress(OSError):
        write_atomically(mark, current, durable=False)
    return True


def _delete_local(store: Store, key: str) -> None:
    _mark(store, key).unlink(missing_ok=True)
    (store.local_folder(_FOLDER) / Path(key).name).unlink(missing_ok=True)
