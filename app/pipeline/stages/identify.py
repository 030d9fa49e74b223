"""The stage that hashes and sniffs a batch of new items, and unpacks containers."""

import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from sqlalchemy import select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import MediaInfo
from tidemill.datatypes.outcomes import Ending, Outcome
from tidemill.datatypes.properties import Properties
from tidemill.errors import InputError, Problem, SkippedInput
from tidemill.media import containers
from tidemill.media.properties.reader import WITHOUT_METADATA, read_properties
from tidemill.media.sniff import sniff
from tidemill.pipeline.execution.context import STAGE_SECONDS, Commit, StageRun
from tidemill.pipeline.intake import admit_members
from tidemill.pipeline.needs import advance
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.pipeline.state.jobs import end_items
from tidemill.pipeline.state.members import Member
from tidemill.pipeline.state.publish import bring_back
from tidemill.pipeline.state.records import note_properties
from tidemill.sources.access_policy import AccessPolicy
from tidemill.sources.fetch import (
    UPLOAD,
    Hashed,
    Keep,
    download,
    hash_file,
    is_url,
    keep,
    keeping_many,
    read_steadily,
)
from tidemill.sources.pinned_files import permitted
from tidemill.sources.walk import HIDDEN, is_hidden
from tidemill.steps.blame import blame_input
from tidemill.store.blobs.storage import content_key
from tidemill.store.columns import problem_columns
from tidemill.store.database import Transaction
from tidemill.store.purge import Storing
from tidemill.store.schema.core import contents, items, jobs, sources
from tidemill.store.store import Store


class _Look(NamedTuple):
    """What some bytes turned out to be."""

    hashed: Hashed
    shape: MediaInfo | None
    # Set if it has no steps to go through.
    verdict: Outcome | None = None
    members: list[Member] | None = None
    properties: Properties | None = None


class _Identified(NamedTuple):
    item: Any
    look: _Look
    stamp: str | None
    stored: bool


def identify(run: StageRun) -> Commit:
    with run.store.read() as tx:
        batch = tx.rows(
            select(*items.c["id", "job_id", "source_id", "size", "stamp", "upload", "guarded", "listing"])
            .add_columns(sources.c.name)
            .join(sources, sources.c.id == items.c.source_id)
            .where(items.c.batch_id == run.batch.id)
            .order_by(items.c.id)
        )
        specs = tx.among(select(*jobs.c["id", "order"]), jobs.c.id, {item.job_id for item in batch})
    policies = {job.id: JobSpec.of(job).policy for job in specs}
    storing = Storing(run.store)
    identified: list[_Identified] = []
    unread: list[Ending] = []
    deadline = time.monotonic() + STAGE_SECONDS
    for item in batch:
        run.heartbeat.turn_to(item.id)
        try:
            identified.append(_identify(run.store, item, policies[item.job_id]))
        except Exception as error:
            unread.append(Ending(item.id, item.job_id, _outcome_of(error)))
        if time.monotonic() > deadline:
            break
    run.heartbeat.turn_to(None)

    def commit(tx: Transaction) -> None:
        # Some may have been cancelled or restarted meanwhile.
        held = set(tx.scalars(select(items.c.id).filter_by(batch_id=run.batch.id)))
        kept = [one for one in identified if one.item.id in held]
        storing.confirm_contents(tx, (one.look.hashed.sha256 for one in kept if one.stored))
        storing.confirm_contents(tx, (member.sha256 for one in kept for member in one.look.members or ()))
        _record(tx, kept)
        endings = [ending for ending in unread if ending.item_id in held]
        tx.update(items, [{"batch_id": None, "id": ending.item_id} for ending in endings])
        end_items(tx, endings)

    return commit


def _outcome_of(error: Exception) -> Outcome:
    return Outcome("skipped" if isinstance(error, SkippedInput) else "failed", blame_input(error))


def _identify(store: Store, item: Any, policy: AccessPolicy | None) -> _Identified:
    name = os.fsdecode(item.name)
    if policy and not (item.upload or item.name.startswith((b"http://", b"https://", UPLOAD))):
        policy.check_source(item.name)
    if item.upload:
        hashed = Hashed(item.upload, item.size)
    elif item.name.startswith(UPLOAD):
        # A reindex's item. An upload's stamp is its hash.
        if not item.stamp:
            raise InputError("missing", "An upload cannot be fetched again by its name. Send its file.")
        hashed = Hashed(bytes.fromhex(item.stamp.rpartition(":")[2]), item.size)
    elif is_url(item.name):
        hashed = keep(store, download(name, policy))
        name = name if name.startswith("s3://") else unquote(urlsplit(name).path)
    else:
        file = permitted(item.name, policy, item.stamp) if policy or item.guarded else Path(name)
        look, stamp = read_steadily(file, lambda: _look(store, file, name, hash_file(file)))
        return _Identified(item, look, stamp, stored=False)
    try:
        path = store.storage.local_file(content_key(hashed.sha256))
    except FileNotFoundError:
        raise InputError(
            "missing", "This file's copy is not in storage. Ingest it again with --force."
        ) from None
    return _Identified(item, _look(store, path, name, hashed), item.stamp, stored=True)


def _look(store: Store, path: Path, name: str, hashed: Hashed) -> _Look:
    try:
        shape = sniff(path, name.rpartition("/")[2])
    except InputError as error:
        return _Look(hashed, None, _outcome_of(error))
    properties = None if shape.format in WITHOUT_METADATA else read_properties(path, shape)
    if not containers.holds_members(shape):
        return _Look(hashed, shape, properties=properties)
    with keeping_many(store) as keep_member:
        return _look_inside(keep_member, path, hashed, shape)._replace(properties=properties)


def _look_inside(keep_member: Keep, path: Path, hashed: Hashed, shape: MediaInfo) -> _Look:
    members: list[Member] = []
    try:
        for name, chunks in containers.members(path, shape):
            members.append(_unpack(keep_member, os.fsencode(name), chunks))
    except InputError as error:
        outcome = _outcome_of(error)
        if members and error.problem.code != "too_large":
            partial = Problem("partial", f"Only part of this file was read. {error}")
            return _Look(hashed, shape, Outcome("failed", partial), members)
        return _Look(hashed, shape, outcome)
    return _Look(hashed, shape, Outcome("done") if containers.is_archive(shape) else None, members)


def _unpack(keep_member: Keep, name: bytes, chunks: Iterable[bytes]) -> Member:
    if any(is_hidden(part) and part not in (b".", b"..") for part in name.split(b"/")):
        return Member(name, outcome=HIDDEN)
    try:
        sha256, size = keep_member(chunks)
    except InputError as error:
        return Member(name, outcome=_outcome_of(error))
    return Member(name, size, sha256)


def _record(tx: Transaction, identified: Sequence[_Identified]) -> None:
    found = tx.among(select(contents), contents.c.sha256, {one.look.hashed.sha256 for one in identified})
    known = {(row.sha256, row.format): row._asdict() for row in found}
    free_ids = iter(tx.new_ids(contents, len(identified)))
    now = tx.next_listing()
    new, revised, newly_described, item_rows = [], [], [], []
    for item, look, stamp, stored in identified:
        row = _content_row(look)
        key = row["sha256"], row["format"]
        before = known.get(key)
        row["stored"] = stored or bool(before and before["stored"])
        row["id"] = before["id"] if before else next(free_ids)
        if before is None:
            new.append(row)
        elif row != before:
            revised.append(row)
            newly_described += [row["id"]] if row["properties"] != before["properties"] else []
        known[key] = row
        # A file that has changed since it was listed is seen anew. So is a web address, which has no stamp.
        is_as_listed = item.upload or (stamp and stamp == item.stamp)
        seen = {"content_id": row["id"], "stamp": stamp, "listing": item.listing if is_as_listed else now}
        item_rows.append(seen | {"status": "waiting", "batch_id": None, "id": item.id})
    tx.insert(contents, new)
    tx.update(contents, revised)
    note_properties(tx, newly_described)
    tx.update(items, item_rows)
    bring_back(tx, [one.item.id for one in identified if one.stamp != one.item.stamp])
    admit_members(tx, [one.item.id for one in identified if one.look.members is not None])
    advance(tx, [one.item.id for one in identified])


def _content_row(look: _Look) -> dict[str, Any]:
    hashed, shape, verdict, members, properties = look
    problem = verdict.problem if verdict else None
    return {
        "sha256": hashed.sha256,
        # Why bytes are refused can depend on their name too, so each reason is a content of its own.
        "format": shape.format if shape else f"refused: {problem and problem.message}",
        "size": hashed.size,
        "kind": shape and shape.kind,
        "shape": shape and codec.encode(shape),
        "verdict": verdict and verdict.status,
        **problem_columns(problem),
        "members": None if members is None else codec.encode(members),
        "properties": properties and codec.encode(properties),
    }
