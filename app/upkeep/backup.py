"""A backup is an embedded home, whatever it was taken from, so it opens as it is and restores anywhere."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import select

from tidemill.errors import SetupError, UsageError
from tidemill.pipeline.leases import dissolve
from tidemill.search.index.word_upkeep import rebuild_words
from tidemill.settings import DATABASE_FILE, Settings
from tidemill.store.artifacts import COMPRESSED_SUFFIX
from tidemill.store.blobs.storage import content_key
from tidemill.store.database import Transaction, chunked
from tidemill.store.schema import core as tables
from tidemill.store.schema.core import artifacts, batches, contents, counters, items, jobs, workers
from tidemill.store.store import Store
from tidemill.system.files import UNFINISHED_SUFFIX, flush_to_disk, make_folder

_PAGE_ROWS = 1000


def back_up(store: Store, folder: Path) -> None:
    folder = folder.resolve()
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder} is in the way. Name a new or empty folder.")
    # Under another name until it is whole, so that half a backup is never taken for one.
    unfinished = folder.with_name(f".{folder.name}{UNFINISHED_SUFFIX}")
    shutil.rmtree(unfinished, ignore_errors=True)
    try:
        make_folder(unfinished, like=folder if folder.exists() else None)
        copy = Store(Settings(home=unfinished))
        _copy(store, copy)
        copy.close()
        unfinished.rename(folder)
        flush_to_disk(folder.parent)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


def restore(folder: Path, store: Store) -> None:
    if not (folder / DATABASE_FILE).is_file():
        raise UsageError(f"{folder} is no backup: it has no {DATABASE_FILE}.")
    with tempfile.TemporaryDirectory(dir=store.local_folder("restoring")) as home:
        # A copy is opened, so that a backup from an older release is migrated without being changed.
        for path in folder.glob(f"{DATABASE_FILE}*"):
            shutil.copyfile(path, Path(home, path.name))
        backup = Store(Settings(home=Path(home), storage_url=str(folder.resolve() / "storage")))
        _copy(backup, store)
        backup.close()


def _copy(source: Store, target: Store) -> None:
    with target.read() as tx:
        _refuse_if_used(tx)
    # Both are checked before the snapshot, in which nothing can be written.
    from_storage, to_storage = source.storage, target.storage
    with source.read() as snapshot:
        for key, *other in _file_keys(snapshot):
            # An artifact may be compressed at any moment.
            for name in (key, *other):
                try:
                    to_storage.write_file(name, from_storage.local_file(name))
                    break
                except FileNotFoundError:
                    continue
            else:
                raise SetupError(f"{key} is missing from storage. Run `tidemill check --repair` there first.")
        with target.write() as tx:
            _refuse_if_used(tx)
            _copy_rows(snapshot, tx)
            dissolve(tx, tx.scalars(select(batches.c.id)))
            rebuild_words(tx)


def _refuse_if_used(tx: Transaction) -> None:
    if tx.first(select(jobs.c.id)):
        raise UsageError("This home or database has jobs, which a restore would overwrite. Use an empty one.")


def _file_keys(tx: Transaction) -> Iterator[tuple[str, ...]]:
    for (key,) in tx.stream(select(artifacts.c.key), _PAGE_ROWS):
        yield key, key + COMPRESSED_SUFFIX
    unidentified = select(items.c.upload).where(
        items.c.status.in_(("new", "identifying")), items.c.upload.is_not(None)
    )
    for (sha256,) in tx.stream(
        select(contents.c.sha256).where(contents.c.stored).union(unidentified), _PAGE_ROWS
    ):
        yield (content_key(sha256),)


def _copy_rows(source: Transaction, target: Transaction) -> None:
    for table in tables.metadata.sorted_tables:
        if table is counters:
            # The rest tie a database to its own storage and clock.
            for name, value in source.rows(
                select(counters).where(counters.c.name.in_([*tables.metadata.tables, "sequence", "listing"]))
            ):
                target.set_counter(name, value)
        elif table is not workers and not table.info.get("derived"):
            for page in chunked(source.stream(select(table), _PAGE_ROWS), _PAGE_ROWS):
                target.insert(table, [row._asdict() for row in page])
