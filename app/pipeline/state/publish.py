"""Puts ended items into their sources' records. docs/reference/records.md gives the rules."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import starmap
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import exists, select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import Part
from tidemill.datatypes.outcomes import Outcome
from tidemill.errors import SetupError
from tidemill.pipeline.plan import Finished, outcome_of
from tidemill.pipeline.state.corrections import amend_records
from tidemill.pipeline.state.members import members_by_name
from tidemill.pipeline.state.records import remove
from tidemill.sources.stamps import was_unlocked
from tidemill.steps.registry import at_installed_version, step_for
from tidemill.store.columns import problem_columns, problem_of
from tidemill.store.database import Transaction, chunked
from tidemill.store.queries import changes
from tidemill.store.queries.dates import refresh_dates
from tidemill.store.queries.mentions import sharing_an_invoice
from tidemill.store.queries.records import IS_SHOWN
from tidemill.store.queries.routes import Routes
from tidemill.store.schema.core import contents, items, jobs, needs, outputs, results, sources

_AT_ONCE = 2000


class _Output(NamedTuple):
    """A row of `outputs`."""

    source_id: int
    step: str
    state: str
    job_id: int
    stop: int
    recipe_id: int
    listing: int
    item_id: int | None


class _Ended(msgspec.Struct, gc=False):
    """A row of `_ENDED`: an item with its content, and then its source's record as it stands."""

    id: int
    source_id: int
    status: Any
    error_code: str | None
    error_message: str | None
    content_id: int | None
    stamp: str | None
    listing: int
    kind: str | None
    verdict: str | None
    has_members: bool
    old_content_id: int | None
    old_listing: int
    old_status: str
    old_stamp: str | None
    last_run_failed: bool


_NATURE = (*contents.c["kind", "verdict"], contents.c.members.is_not(None).label("has_members"))
_ENDED = (
    select(
        *items.c["id", "source_id", "status", "error_code", "error_message", "content_id", "stamp", "listing"]
    )
    .add_columns(*_NATURE)
    .add_columns(*sources.c["content_id", "listing", "status", "stamp", "last_run_failed"])
    .join_from(items, sources, sources.c.id == items.c.source_id)
    .outerjoin(contents, contents.c.id == items.c.content_id)
    .where(sources.c.gone.is_(None))
)
_LAST_FAILURES = select(items).where(items.c.id == sources.c.item_id, items.c.status == "failed")
_POSITIONS_WITH_NEEDS = select(*needs.c["item_id", "stop"]).distinct()
_POSITIONS_READ = _POSITIONS_WITH_NEEDS.join(results, results.c.id == needs.c.result_id).where(
    results.c.status == "done"
)
_FINISHED = (
    select(*outputs.c["source_id", "step"], needs.c.part, *results.c["status", "error_code", "error_message"])
    .join_from(outputs, needs, IS_SHOWN)
    .join(results, results.c.id == needs.c.result_id)
    .order_by(*needs.c["item_id", "stop", "ordinal"])
)
_REPLACING = "ON CONFLICT (source_id, step) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in _Output._fields[2:]
)


class _Change(NamedTuple):
    """What a record shows after an item."""

    item: _Ended
    # Unset if it depends on other items' outputs too.
    outcome: Outcome | None
    # Whether that is the error of a run that left earlier outputs in place.
    last_run_failed: bool = False
    # Whether it gave the output of a step that a later listing's run has failed in.
    fills_a_gap: bool = False


def publish(tx: Transaction, job_id: int, item_ids: Collection[int], *, is_whole: bool = False) -> None:
    """Put ended items of one job into their sources' records."""
    job = tx.first(select(*jobs.c["id", "tenant", "staged", "repeats"]).filter_by(id=job_id))
    routes = Routes(tx)
    for chunk in chunked(sorted(item_ids), _AT_ONCE):
        _Publication(tx, job, routes, chunk, holds_back=job.staged and not is_whole).commit()


def bring_back(tx: Transaction, item_ids: Collection[int]) -> None:
    """Give a record again to those of these items' files that they have seen since a reindex missed them."""
    returned = select(*items.c["id", "source_id", "meta"]).where(
        sources.c.id == items.c.source_id, sources.c.gone == "deleted", sources.c.listing < items.c.listing
    )
    if found := tx.among(returned, items.c.id, item_ids):
        new = {"gone": None, "status": "pending", "revision": changes.new_revision(tx)}
        tx.update(
            sources, [new | {"item_id": one.id, "meta": one.meta, "id": one.source_id} for one in found]
        )


class _Publication:
    """Works out what some items change, and then writes it in bulk."""

    def __init__(
        self, tx: Transaction, job: Any, routes: Routes, item_ids: list[int], holds_back: bool
    ) -> None:
        self._tx, self._job, self._routes, self._holds_back = tx, job, routes, holds_back
        self._route = routes[job.id]
        self._items = list(starmap(_Ended, tx.among(_ENDED, items.c.id, item_ids)))
        self._with_needs = set(map(tuple, tx.among(_POSITIONS_WITH_NEEDS, needs.c.item_id, item_ids)))
        self._shown = defaultdict(list)
        for position, step in self._route.shown():
            self._shown[self._route.editions[position]].append((position, step))
        # An item that was held back may have ended under an earlier edition than the last.
        self._editions = {item_id: self._route.editions[at] for item_id, at in self._with_needs if at >= 0}
        failed = [item.id for item in self._items if item.status == "failed"]
        self._read = set(map(tuple, tx.among(_POSITIONS_READ, needs.c.item_id, failed)))
        self._records: dict[int, dict[str, _Output]] = defaultdict(dict)
        for row in tx.among(select(outputs), outputs.c.source_id, [item.source_id for item in self._items]):
            self._records[row[0]][row[1]] = _Output(*row)
        self._outputs: list[_Output] = []
        self._held: list[int] = []
        self._changed: list[_Change] = []
        # Those that show the same, but have been seen anew; and those that have only gained stale steps.
        self._seen: list[_Ended] = []
        self._lacking: list[int] = []
        for item in self._items:
            if item.error_code == "locked" and was_unlocked(item.old_stamp, item.stamp):
                # The record is of a copy that a password opened, which this run lacked.
                item.content_id = None
            if item.content_id is None:
                self._take_unread(item)
            elif item.content_id != item.old_content_id and item.listing < item.old_listing:
                self._take_overtaken(item)
            elif item.content_id != item.old_content_id:
                self._take_new_bytes(item)
            elif item.status != "cancelled":
                self._take_same_bytes(item)

    def _take_unread(self, item: _Ended) -> None:
        if item.listing < item.old_listing:
            return
        was_read = item.old_content_id is not None
        if item.status == "failed":
            self._changed.append(_Change(item, _outcome(item), last_run_failed=was_read))
            # So that a reindex knows what to run once the file can be read.
            self._outputs += (
                [] if was_read else [self._output(item, *one, "empty") for one in self._asked(item)]
            )
        elif not was_read and (item.status == "skipped" or item.old_status == "pending"):
            self._changed.append(_Change(item, _outcome(item)))

    def _take_overtaken(self, item: _Ended) -> None:
        """It read bytes that a later listing has replaced. What it was asked is still to be done."""
        asked = [new for new in self._given(item) if new.step not in self._records[item.source_id]]
        if asked and item.status != "cancelled":
            # Whether a step applies depends on the bytes that the record has now.
            if now := self._tx.first(select(*_NATURE).where(contents.c.id == item.old_content_id)):
                item = msgspec.structs.replace(item, **now._asdict())
            self._outputs += [self._undone(item, new) for new in asked]
            self._lacking.append(item.source_id)

    def _take_new_bytes(self, item: _Ended) -> None:
        record = {step: self._undone(item, old) for step, old in self._records[item.source_id].items()}
        if item.status != "cancelled":
            record |= {new.step: new for new in self._given(item)}
        self._outputs += record.values()
        self._changed.append(_Change(item, _outcome(item)))

    def _take_same_bytes(self, item: _Ended) -> None:
        record, given, repeats = self._records[item.source_id], self._given(item), self._job.repeats
        spoiled = self._spoiled(item) if item.status == "failed" else ()
        taken, has_failed, fills_a_gap = [], False, False
        is_latest = item.listing >= item.old_listing
        for new in given:
            old = record.get(new.step)
            if old and old.item_id:
                is_earlier, is_another_recipe = new.listing < old.listing, new.recipe_id != old.recipe_id
                is_upgrade = old.recipe_id in self._route.recipe_ids[: new.stop]
                mends = (old.state, new.state) == ("failed", "done")
                # The fuller output stands, whichever job ends first.
                if is_earlier and not mends and (repeats or not self._is_fuller(item, new, old)):
                    continue
                is_anothers = is_another_recipe or self._reads(old).keys() != self._reads(new).keys()
                if repeats and is_anothers and not is_upgrade:
                    has_failed |= is_latest and item.last_run_failed and new.stop in spoiled
                    continue
                if self._is_fuller(item, old, new):
                    continue
                if is_another_recipe and self._holds_back:
                    self._held.append(item.id)
                    return
                fills_a_gap |= is_earlier and mends
                if old.state == "done" and new.stop in spoiled:
                    has_failed = is_latest
                    continue
            taken.append(new._replace(listing=old.listing) if old and repeats else new)
        self._outputs += taken
        record |= {new.step: new for new in taken}
        clears_an_error = item.last_run_failed and is_latest
        if has_failed or clears_an_error or any(new.item_id for new in taken):
            is_alone = len(taken) == len(given) and all(
                one.item_id in (None, item.id) for one in record.values()
            )
            is_known = has_failed or is_alone or item.verdict or item.status == item.old_status == "done"
            self._changed.append(_Change(item, _outcome(item) if is_known else None, has_failed, fills_a_gap))
        else:
            self._seen.append(item)

    def _is_fuller(self, item: _Ended, one: _Output, other: _Output) -> bool:
        """Whether an output is of all that the other read, and of more, such as a scan's text."""
        if one.state != "done" or (one.recipe_id != other.recipe_id and other.state != "empty"):
            return False
        return self._has_read_besides(item, one, other) and not self._has_read_besides(item, other, one)

    def _has_read_besides(self, item: _Ended, one: _Output, other: _Output) -> bool:
        reads, record = self._reads(one), self._records[item.source_id]
        besides = reads.keys() - self._reads(other)
        if one is not record[one.step]:
            return any((item.id, reads[step]) in self._with_needs for step in besides)
        return any(record[step].state == "done" for step in besides if step in record)

    def _reads(self, output: _Output) -> Mapping[str, int]:
        return self._routes[output.job_id].steps[output.stop].reads

    def _undone(self, item: _Ended, output: _Output) -> _Output:
        """As it stands before it has run on the item's bytes."""
        applies = self._applies(item, output.job_id, output.stop)
        return output._replace(state="stale" if applies else "skipped", item_id=None)

    def _given(self, item: _Ended) -> list[_Output]:
        return [
            self._output(item, position, step, self._state(item, position))
            for position, step in self._asked(item)
        ]

    def _asked(self, item: _Ended) -> list[tuple[int, str]]:
        return self._shown[self._editions.get(item.id, self._route.editions[-1])]

    def _state(self, item: _Ended, position: int) -> str:
        if (item.id, position) in self._with_needs:
            return "failed" if item.status == "failed" and (item.id, position) not in self._read else "done"
        return "empty" if self._applies(item, self._job.id, position) else "skipped"

    def _applies(self, item: _Ended, job_id: int, position: int) -> bool:
        """Any step may apply to a container's members."""
        return item.has_members or (not item.verdict and self._routes[job_id].applies(position, item.kind))

    def _spoiled(self, item: _Ended) -> set[int]:
        """The steps that gave nothing because they failed, or because what they read did."""
        spoiled: set[int] = set()
        for at, route_step in enumerate(self._route.steps):
            has_cause = (item.id, at) in self._with_needs or not spoiled.isdisjoint(route_step.reads.values())
            if (item.id, at) not in self._read and (has_cause or item.error_code != "partial"):
                spoiled.add(at)
        return spoiled

    def _output(self, item: _Ended, position: int, step: str, state: str) -> _Output:
        asked = self._job.id, position, self._route.recipe_ids[position], item.listing
        return _Output(
            item.source_id, step, state, *asked, None if state in ("stale", "skipped") else item.id
        )

    def commit(self) -> None:
        tx, changed = self._tx, [change.item for change in self._changed]
        moved = [item for item in changed if item.content_id not in (None, item.old_content_id)]
        # Rows name other sources, so theirs change too: those that named these before, and those that do now.
        known = [item.source_id for item in changed if item.old_content_id]
        others = sharing_an_invoice(tx, known)
        others |= changes.copies_of(tx, [item.source_id for item in moved if item.old_content_id])
        tx.insert(outputs, [one._asdict() for one in self._outputs], _REPLACING)
        tx.among(items.update().values(held=True), items.c.id, self._held)
        self._write_sources()
        amend_records(tx, self._routes, self._job.tenant, known)
        source_ids = [item.source_id for item in changed]
        refresh_dates(tx, source_ids)
        others |= sharing_an_invoice(tx, source_ids)
        others |= changes.copies_of(tx, [item.source_id for item in moved])
        changes.note_sources(tx, others.difference(source_ids).union(self._lacking))
        _drop_former_members(tx, [one.source_id for one in moved if one.old_content_id or one.has_members])

    def _write_sources(self) -> None:
        tx, changed = self._tx, self._changed
        mixed = [one.item.source_id for one in changed if not one.outcome]
        judged = _outcomes(tx, self._routes, {source_id: self._records[source_id] for source_id in mixed})
        failed = [one.item.source_id for one in changed if one.item.old_status == "failed"]
        failures = {one.source_id: one for one in tx.among(_LAST_FAILURES, sources.c.id, failed)}
        revision = changes.new_revision(tx) if changed else 0
        with_bytes, without = [], []
        for item, outcome, has_failed, fills_a_gap in changed:
            last = failures.get(item.source_id, item)
            if self._outlasts(last, item, fills_a_gap):
                outcome, has_failed = _outcome(last), bool(item.content_id or item.old_content_id)
            elif last.listing <= item.listing:
                last = item
            status, problem = outcome or judged[item.source_id]
            row = {"item_id": last.id, "status": status, "last_run_failed": has_failed, "revision": revision}
            if item.content_id and item.listing >= item.old_listing:
                with_bytes.append(row | problem_columns(problem) | _sighting(item))
            else:
                without.append(row | problem_columns(problem) | {"id": item.source_id})
        tx.update(sources, with_bytes)
        tx.update(sources, without)
        tx.update(sources, [_sighting(item) for item in self._seen if item.listing >= item.old_listing])

    def _outlasts(self, failure: Any, item: _Ended, fills_a_gap: bool) -> bool:
        """A later listing's error stands beside what an earlier one has read, whichever ends first."""
        if failure.listing > item.listing:
            is_last = failure.listing >= item.old_listing
            return not failure.content_id or (is_last and (item.last_run_failed or fills_a_gap))
        # A repeat has the record's own listing. It mends only a run that it has gone through again, and well.
        if failure is item or failure.listing < item.listing or failure.job_id == self._job.id:
            return False
        asked = self._routes[failure.job_id]
        covers = set(self._route.recipe_ids).issuperset(asked.recipe_ids[asked.positions().start :])
        mends = covers and failure.content_id and item.status == "done"
        has_other_bytes = item.content_id not in (None, item.old_content_id)
        return self._job.repeats and item.last_run_failed and not (mends or has_other_bytes)


def _outcome(item: _Ended) -> Outcome:
    return Outcome(item.status, problem_of(item))


def _sighting(item: _Ended) -> dict[str, Any]:
    return {"content_id": item.content_id, "stamp": item.stamp, "listing": item.listing, "id": item.source_id}


def _outcomes(
    tx: Transaction, routes: Routes, records: Mapping[int, Mapping[str, _Output]]
) -> dict[int, Outcome]:
    """Of records whose outputs come from several items, as if one item had run all of their steps."""
    finished = defaultdict(list)
    for row in tx.among(_FINISHED, outputs.c.source_id, records):
        need = Finished(codec.decode(row.part, Part), row.status == "failed", problem_of(row), None)
        finished[row.source_id].append((row.step, need))
    outcomes = {}
    for source_id, record in records.items():
        steps = []
        for one in record.values() if any(need.problem for _, need in finished[source_id]) else ():
            recipe = routes[one.job_id].steps[one.stop].recipe
            # A step that is not installed here makes up for nothing.
            with suppress(SetupError):
                steps += [step_for(at_installed_version(recipe))] if one.item_id else []
        outcomes[source_id] = outcome_of(finished[source_id], steps)
    return outcomes


def _drop_former_members(tx: Transaction, source_ids: Collection[int]) -> None:
    member = sources.alias()
    containers = select(*sources.c["id", "name", "listing"], contents.c.members).where(
        contents.c.id == sources.c.content_id, exists().where(member.c.container_id == sources.c.id)
    )
    for container in tx.among(containers, sources.c.id, source_ids):
        held = members_by_name(container.name, container.members)
        known = tx.rows(select(sources.c.id, sources.c.name).filter_by(container_id=container.id, gone=None))
        remove(tx, [one.id for one in known if one.name not in held], "deleted", container.listing)
