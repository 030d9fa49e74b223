"""Keeps the snapshots up to date. Search is right without any of this; it is only slower."""

import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from tidemill.models.runtime.faiss import can_load_faiss
from tidemill.search.index import background, files
from tidemill.search.index.extent import indexed_recipes, member_bytes, members
from tidemill.search.index.lease import leased
from tidemill.search.index.snapshots import Snapshot, snapshots_of
from tidemill.store.database import Transaction
from tidemill.store.schema.indexes import snapshots
from tidemill.store.store import Store
from tidemill.system import activity

# A tail under this size is read and scanned in a few milliseconds.
SHORT_TAIL_BYTES = 4 << 20
# Each snapshot is at least this many times the size of the next. So there are few, and big ones last long.
_GROWTH = 4


def refresh_indexes(store: Store, *, apart: bool = False) -> int:
    """Index every long tail. Returns how many snapshots it built. Any number of callers may run at once.

    With `apart`, the building takes none of this process's memory.
    """
    with store.read() as tx:
        due = [recipe_id for recipe_id in indexed_recipes(tx) if _plan_refresh(tx, recipe_id) is not None]
    if due and (apart or not can_load_faiss()):
        background.run(store, "refresh")
        return len(due)
    return sum(_rebuild(store, recipe_id, _plan_refresh) for recipe_id in due)


def compact_indexes(store: Store) -> int:
    """Leave each recipe one intact snapshot, without the results that are gone. Returns how many it built."""
    if not can_load_faiss():
        background.run(store, "compact")
        return 0
    with store.read() as tx:
        wanted = indexed_recipes(tx)
        unwanted = [snapshot.key for snapshot in snapshots_of(tx) if snapshot.recipe_id not in wanted]
    _drop(store, unwanted + damaged_snapshots(store))
    built = sum(_rebuild(store, recipe_id, _plan_compaction) for recipe_id in wanted)
    files.clear_litter(store)
    return built


def purge_indexes(store: Store) -> None:
    """Leave no forgotten vector in a snapshot."""
    with store.read() as tx:
        has_snapshots = bool(snapshots_of(tx))
    if has_snapshots:
        compact_indexes(store)


def mend_indexes(store: Store) -> int:
    """Replace the snapshots that a search could not use, and index every long tail."""
    with store.read() as tx:
        listed = snapshots_of(tx)
    _drop(store, [snapshot.key for snapshot in listed if not _opens(store, snapshot)])
    return refresh_indexes(store)


def _opens(store: Store, snapshot: Snapshot) -> bool:
    from tidemill.search.index.scanner import OpenSnapshot

    try:
        return bool((path := files.verified_file(store, snapshot)) and OpenSnapshot(path))
    except RuntimeError:
        # Another version of FAISS wrote it.
        return False


def damaged_snapshots(store: Store) -> list[str]:
    with store.read() as tx:
        listed = snapshots_of(tx)
    suspects = [snapshot for snapshot in listed if not files.is_stored_intact(store, snapshot)]
    # One that was replaced meanwhile is not damaged.
    with store.read() as tx:
        return [snapshot.key for snapshot in snapshots_of(tx) if snapshot in suspects]


def unlist(tx: Transaction, keys: Collection[str]) -> list[str]:
    """Their vectors become part of the tail, as do those of later snapshots. Returns the keys of all."""
    listed = snapshots_of(tx)
    first = {one.recipe_id: one.after for one in reversed(listed) if one.key in keys}
    dropped = [one.key for one in listed if one.recipe_id in first and one.after >= first[one.recipe_id]]
    tx.among(snapshots.delete(), snapshots.c.key, dropped)
    return dropped


def _drop(store: Store, keys: Collection[str]) -> None:
    if keys:
        with store.write() as tx:
            dropped = unlist(tx, keys)
        for key in dropped:
            files.delete(store, key)


# Gives the snapshots to keep while all that follows them is built anew, or None if there is nothing to do.
_Plan = Callable[[Transaction, int], list[Snapshot] | None]


def _plan_refresh(tx: Transaction, recipe_id: int) -> list[Snapshot] | None:
    kept = snapshots_of(tx, recipe_id)
    size = member_bytes(tx, recipe_id, _end(kept))
    if size < SHORT_TAIL_BYTES:
        return None
    while kept and kept[-1].vector_bytes < _GROWTH * size:
        size += kept.pop().vector_bytes
    return kept


def _plan_compaction(tx: Transaction, recipe_id: int) -> list[Snapshot] | None:
    listed = snapshots_of(tx, recipe_id)
    is_compact = (
        len(listed) == 1
        and not member_bytes(tx, recipe_id, _end(listed))
        and member_bytes(tx, recipe_id, 0, _end(listed)) == listed[0].vector_bytes
    )
    return None if is_compact else []


def _end(listed: Sequence[Snapshot]) -> int:
    return listed[-1].through if listed else 0


def _rebuild(store: Store, recipe_id: int, plan: _Plan) -> bool:
    with leased(store, recipe_id) as renew:
        if renew is None:
            return False
        with store.read() as tx:
            listed, kept = snapshots_of(tx, recipe_id), plan(tx, recipe_id)
            if kept is None:
                return False
            after, through = _end(kept), tx.counter("sequence")
            held = sorted(map(tuple, tx.rows(members(recipe_id, after, through))))
        replaced = [snapshot.key for snapshot in listed[len(kept) :]]
        if not held:
            _drop(store, replaced)
            return False
        key, checksum = _build_and_store(store, recipe_id, held, renew)
        new = Snapshot(key, recipe_id, after, through, sum(size for _, size in held), checksum)
        with store.write() as tx:
            if is_swapped := snapshots_of(tx, recipe_id) == listed:
                unlist(tx, replaced)
                tx.insert(snapshots, [new._asdict()])
    for unused in replaced if is_swapped else [key]:
        files.delete(store, unused)
    if is_swapped and not store.settings.storage_url:
        # Verified now, so that no search has to.
        files.verified_file(store, new)
    return is_swapped


def _build_and_store(
    store: Store, recipe_id: int, held: Sequence[tuple[int, int]], renew: Callable[[], None]
) -> tuple[str, int]:
    from tidemill.search.index.builder import build

    def on_progress() -> None:
        activity.tick()
        renew()

    key = files.new_key(recipe_id)
    with tempfile.NamedTemporaryFile(dir=store.local_folder("temporary")) as file:
        build(store, held, Path(file.name), on_progress)
        store.storage.write_file(key, Path(file.name))
        return key, files.checksum(Path(file.name))
