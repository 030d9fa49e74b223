"""The stage that decodes a batch's inputs, from bytes checked to be the ones that were identified."""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from sqlalchemy import exists, select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import MediaInfo
from tidemill.datatypes.outcomes import Ending, Outcome
from tidemill.datatypes.results import Artifact, File, Input, Output
from tidemill.media.properties.reader import WITHOUT_METADATA, read_properties
from tidemill.pipeline.execution import scratch
from tidemill.pipeline.execution.context import STAGE_SECONDS, Commit, StageRun, step_of
from tidemill.pipeline.execution.scratch import Entry
from tidemill.pipeline.execution.step_code import prepare_input
from tidemill.pipeline.queues import decodes_jpegs
from tidemill.pipeline.state.jobs import end_items, restart_items
from tidemill.pipeline.state.records import note_properties
from tidemill.sources.content_lookup import in_source, in_storage
from tidemill.sources.fetch import changed
from tidemill.steps.base import AnyStep, Step
from tidemill.steps.registry import confirm_assets
from tidemill.store import artifacts
from tidemill.store.database import Transaction
from tidemill.store.queries.copies import add_sketches
from tidemill.store.schema.core import batches, contents, items, needs, results, sources
from tidemill.store.store import Store
from tidemill.system import activity

_MOST_BYTES = 128 << 20
_MOST_RESTARTS = 3

_Decode = Callable[[int, Input, File | None], Entry]

# A result names no source, so its bytes are found through the items that await it.
_HOLDERS = (
    select(needs.c.result_id, needs.c.item_id, items.c.guarded, sources.c.name)
    .add_columns(items.c.stamp, *contents.c["sha256", "shape", "stored"])
    .select_from(results)
    .join(needs, needs.c.result_id == results.c.id)
    .join(items, items.c.id == needs.c.item_id)
    .join(sources, sources.c.id == items.c.source_id)
    .join(contents, contents.c.id == items.c.content_id)
)


# Those that an earlier release identified.
_UNDESCRIBED = _HOLDERS.add_columns(contents.c.id).where(
    contents.c.properties.is_(None), contents.c.format.not_in(WITHOUT_METADATA)
)


def prepare(run: StageRun) -> Commit:
    batch_id = run.batch.id
    holders: dict[int, list[Any]] = defaultdict(list)
    with run.store.read() as tx:
        step = step_of(tx, run.batch)
        is_for_decoder = not step.calls_server and decodes_jpegs(tx, run.batch.lane)
        pending = tx.rows(
            select(results.c.id, results.c.input).filter_by(batch_id=batch_id).order_by(results.c.id)
        )
        for result_id, *holder in tx.rows(_HOLDERS.where(results.c.batch_id == batch_id)):
            holders[result_id].append(holder)
        undescribed = tx.rows(_UNDESCRIBED.where(results.c.batch_id == batch_id)) if step.gives_text else []

    described = list(_properties(run.store, undescribed))
    confirm_assets(step)
    method = step.prepare_for_decoder if is_for_decoder else step.prepare
    decode = partial(_prepare, step, lambda input, file: method(_with_artifact(run.store, step, input), file))
    entries: list[Entry] = []
    sketches: list[dict[str, Any]] = []
    stale_items: set[int] = set()
    size, deadline = 0, time.monotonic() + STAGE_SECONDS
    for result_id, packed in pending:
        run.heartbeat.turn_to(result_id)
        input = codec.decode(packed, Input)
        if input.reads_file:
            entry = _from_any_holder(run.store, decode, result_id, input, holders[result_id], stale_items)
        else:
            entry = decode(result_id, input, None) if holders[result_id] else None
        if entry:
            entries.append(entry)
            size += len(entry.prepared)
            if step.reuses_copies and input.reads_file and not entry.has_ended:
                sketches += _sketch(step, entry, input, holders[result_id][0])
        if size > _MOST_BYTES or time.monotonic() > deadline:
            break
    run.heartbeat.turn_to(None)
    confirm_assets(step)
    size = scratch.write(run.store.storage, batch_id, "infer" if step.infers else "store", entries)
    left_out = {result_id for result_id, _ in pending} - {entry.result_id for entry in entries}
    fingerprints = [
        {"fingerprint": hashlib.sha256(entry.prepared).digest()[:20], "id": entry.result_id}
        for entry in entries
        if not entry.has_ended
    ]

    def commit(tx: Transaction) -> None:
        tx.update(batches, [{"scratch_bytes": size, "id": batch_id}])
        tx.update(results, fingerprints)
        add_sketches(tx, run.batch.recipe_id, sketches)
        tx.update(contents, described)
        note_properties(tx, [row["id"] for row in described])
        _read_afresh(tx, stale_items)
        unwanted = ~exists().where(needs.c.result_id == results.c.id)
        tx.among(results.delete().where(unwanted), results.c.id, left_out)
        tx.among(results.update().values(batch_id=None), results.c.id, left_out)

    return commit


def _from_any_holder(
    store: Store, decode: _Decode, result_id: int, input: Input, holders: Sequence[Any], stale_items: set[int]
) -> Entry | None:
    """None if no source has the bytes any more. Items whose source has changed join `stale_items`."""
    for item_id, guarded, name, stamp, sha256, packed_shape, stored in holders:
        shape = codec.decode(packed_shape, MediaInfo)
        held = stored and in_storage(store, sha256, shape)
        if held := held or in_source(name, stamp, sha256, shape, guarded):
            entry = decode(result_id, input, held.file)
            if held.is_unchanged() and (entry.problem is None or os.access(held.file.path, os.R_OK)):
                return entry
        stale_items.add(item_id)
    return None


def _properties(store: Store, holders: Sequence[Any]) -> Iterator[dict[str, Any]]:
    for holder in {holder.id: holder for holder in holders}.values():
        shape = codec.decode(holder.shape, MediaInfo)
        held = holder.stored and in_storage(store, holder.sha256, shape)
        if held := held or in_source(holder.name, holder.stamp, holder.sha256, shape, holder.guarded):
            properties = read_properties(held.file.path, shape)
            activity.tick()
            if held.is_unchanged():
                yield {"properties": codec.encode(properties), "id": holder.id}


def _with_artifact(store: Store, step: AnyStep, input: Input) -> Input:
    """The plan names an earlier step's artifact only by its key."""
    # A step that makes its own inputs may put anything in `output`.
    if input.output is None or type(step).inputs is not Step.inputs:
        return input
    output = codec.decode(input.output, Output)
    if output.artifact is None:
        return input
    key = output.artifact.suffix
    output.artifact = Artifact(artifacts.read(store.storage, key), os.path.splitext(key)[1])
    return msgspec.structs.replace(input, output=codec.encode(output))


def _prepare(
    step: AnyStep, method: Callable[..., Any], result_id: int, input: Input, file: File | None
) -> Entry:
    given = prepare_input(step, method, input, file)
    return Entry(result_id, msgspec.Raw(given)) if isinstance(given, bytes) else Entry.ended(result_id, given)


def _sketch(step: AnyStep, entry: Entry, input: Input, holder: Any) -> Iterator[dict[str, Any]]:
    """None of a document's page: it is rendered from what the file holds, so no proof can make it again."""
    *_, sha256, packed_shape, _ = holder
    if (shape := codec.decode(packed_shape, MediaInfo)).kind == "image":
        from tidemill.reuse.sketch import Sketch

        sketch = Sketch.of(*step.seen(codec.decode(entry.prepared, step.prepared_type())), shape.format)
        place = {"result_id": entry.result_id, "sha256": sha256, "page": input.part.page or 1}
        yield place | {"coarse": sketch.coarse(), "sketch": codec.encode(sketch)}


def _read_afresh(tx: Transaction, item_ids: set[int]) -> None:
    unfinished = select(*items.c["id", "job_id", "attempts"]).where(items.c.finished_at.is_(None))
    stale = tx.among(unfinished, items.c.id, item_ids)
    restart_items(tx, [item.id for item in stale])
    tx.update(items, [{"attempts": item.attempts + 1, "id": item.id} for item in stale])
    restless = [item for item in stale if item.attempts >= _MOST_RESTARTS]
    end_items(tx, [Ending(item.id, item.job_id, Outcome.of(changed())) for item in restless])
