"""Carries out the plan: joins items to results, and ends the items that need nothing more."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import exists, select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.datatypes.outcomes import Ending, Outcome
from tidemill.errors import Problem
from tidemill.monitoring.counters import count_exact_reuse
from tidemill.pipeline.plan import Finished, Need, input_hash, plan
from tidemill.pipeline.state.corrections import CORRECTED_ITEMS, has_corrections, put_in_force
from tidemill.pipeline.state.jobs import end_items
from tidemill.pipeline.state.upgrades import upgrade_route
from tidemill.reuse.refused_results import Wanted, own_hashes
from tidemill.steps.blame import blame_input
from tidemill.steps.registry import at_installed_version, step_for
from tidemill.store.columns import output_of, problem_of
from tidemill.store.database import Transaction, chunked
from tidemill.store.queries.corrections import IN_FORCE
from tidemill.store.queries.questions import NO_ITEM, asked_by_others
from tidemill.store.queries.refusals import disputed_by
from tidemill.store.queries.unused_results import drop_unneeded_results
from tidemill.store.schema.core import contents, items, jobs, needs, results

# Items are planned together up to these bounds, since their texts are all in memory meanwhile.
_GROUP_ITEMS = 2000
_GROUP_BYTES = 64 << 20

AWAITS_A_RESULT = exists().where(
    needs.c.item_id == items.c.id, results.c.id == needs.c.result_id, results.c.status == "pending"
)
_READY = (
    select(items.c.id, items.c.job_id)
    .add_columns(*contents.c["sha256", "size", "shape", "verdict", "error_code", "error_message"])
    .join(contents, contents.c.id == items.c.content_id)
    .where(items.c.finished_at.is_(None), ~AWAITS_A_RESULT)
)
_MET = (
    select(*needs.c["item_id", "stop", "part", "result_id"], results.c.item_id.label("computed_for"))
    .add_columns(*results.c["status", "error_code", "error_message"])
    .join(results, results.c.id == needs.c.result_id)
    .where(IN_FORCE)
    .order_by(*needs.c["item_id", "stop", "ordinal"])
)


class _Job:
    def __init__(self, tx: Transaction, job_id: int) -> None:
        self.id = job_id
        self.priority, self.stale_through, tenant, repeats = tx.first(
            select(*jobs.c["priority", "stale_through", "tenant", "repeats"]).filter_by(id=job_id)
        )
        self.tenant = tenant
        self.has_strangers = tx.first(select(jobs.c.id).where(jobs.c.tenant != tenant).limit(1)) is not None
        self.may_be_corrected = has_corrections(tx, tenant)
        self.disputed = disputed_by(tx, tenant)
        # A correction builds on the text that is shown, and must not need the file.
        stored = upgrade_route(tx, job_id, keep_text=repeats)
        # Needs are stored by their position among all editions, and planned by that in the last.
        self.first = stored.positions().start
        self.route, self.recipe_ids = stored.route(), stored.recipe_ids[self.first :]
        self.steps = [step_for(at_installed_version(route_step.recipe)) for route_step in self.route]

    def positions_to_read(self, shape: MediaInfo, planned: Collection[int]) -> set[int]:
        return {
            read
            for position, route_step in enumerate(self.route)
            if position not in planned and shape.kind in self.steps[position].kinds
            for read in route_step.reads.values()
        }


class _Claim(NamedTuple):
    item_id: int
    need: Need
    input_hash: bytes
    sha256: bytes


def advance(tx: Transaction, item_ids: Collection[int]) -> None:
    """Take each of these items as far as finished results allow."""
    known_jobs: dict[int, _Job] = {}
    while item_ids:
        unblocked: list[int] = []
        for chunk in chunked(sorted(item_ids), _GROUP_ITEMS):
            for job_id, group in _groups(tx.among(_READY, items.c.id, chunk)):
                if job_id not in known_jobs:
                    known_jobs[job_id] = _Job(tx, job_id)
                unblocked += _advance_group(tx, known_jobs[job_id], group)
        item_ids = unblocked


def waiting_on(tx: Transaction, result_ids: Collection[int]) -> set[int]:
    return {item_id for (item_id,) in tx.among(select(needs.c.item_id), needs.c.result_id, result_ids)}


def plan_again(tx: Transaction, result_ids: Collection[int]) -> None:
    """No code here computes these pending results. Their items go on with today's recipes."""
    item_ids = waiting_on(tx, result_ids)
    for job_id in {job_id for (job_id,) in tx.among(select(items.c.job_id), items.c.id, item_ids)}:
        upgrade_route(tx, job_id)
    tx.among(needs.delete(), needs.c.result_id, result_ids)
    tx.among(results.delete(), results.c.id, result_ids)
    advance(tx, item_ids)


def _groups(ready: Sequence[Any]) -> Iterator[tuple[int, list[Any]]]:
    groups: dict[int, list[Any]] = defaultdict(list)
    size = 0
    for item in ready:
        groups[item.job_id].append(item)
        size += item.size
        if size > _GROUP_BYTES:
            yield from groups.items()
            groups, size = defaultdict(list), 0
    yield from groups.items()


def _advance_group(tx: Transaction, job: _Job, group: Sequence[Any]) -> list[int]:
    endings = [
        Ending(item.id, job.id, Outcome(item.verdict, problem_of(item))) for item in group if item.verdict
    ]
    readable = [
        (item.id, item.sha256, codec.decode(item.shape, MediaInfo)) for item in group if not item.verdict
    ]
    if job.first:
        # With those that a correction has set aside.
        of_earlier_editions = needs.delete().where(needs.c.stop.between(-job.first, job.first - 1))
        tx.among(of_earlier_editions, needs.c.item_id, [item.id for item in group])
    if job.may_be_corrected:
        for (item_id,) in tx.among(CORRECTED_ITEMS, items.c.id, [item_id for item_id, *_ in readable]):
            drop_unneeded_results(tx, put_in_force(tx, item_id))
    finished, computing = _finished_needs(tx, job, {item_id: shape for item_id, _, shape in readable})
    claims: list[_Claim] = []
    # An original claims before its copies, so that all of their results are computed for the same one.
    for item_id, sha256, shape in sorted(readable, key=lambda item: (item[0] not in computing, item[0])):
        decision = _plan_or_fail(job, shape, finished[item_id])
        if isinstance(decision, Outcome):
            reused = decision.status == "done" and item_id not in computing
            endings.append(Ending(item_id, job.id, decision, reused))
        else:
            claims += [
                _Claim(item_id, need, input_hash(sha256, shape, need.input), sha256) for need in decision
            ]
    end_items(tx, endings)
    return _join(tx, job, claims)


def _plan_or_fail(job: _Job, shape: MediaInfo, finished: dict[int, list[Finished]]) -> list[Need] | Outcome:
    try:
        return plan(job.route, job.steps, shape, finished)
    except Exception as error:
        return Outcome("failed", blame_input(error))


def _finished_needs(
    tx: Transaction, job: _Job, shapes: dict[int, MediaInfo]
) -> tuple[dict[int, dict[int, list[Finished]]], set[int]]:
    """Each item's needs by position, and the items that some result was computed for."""
    met = tx.among(_MET, needs.c.item_id, shapes)
    planned: dict[int, set[int]] = defaultdict(set)
    for item_id, position, *_ in met:
        planned[item_id].add(position - job.first)
    to_read = {item_id: job.positions_to_read(shapes[item_id], at) for item_id, at in planned.items()}
    wanted = {
        result_id for item_id, position, _, result_id, *_ in met if position - job.first in to_read[item_id]
    }
    stored = tx.among(select(*results.c["id", "output", "vectors", "artifact"]), results.c.id, wanted)
    outputs = {result_id: output_of(packed, *bulk) for result_id, packed, *bulk in stored if packed}

    finished: dict[int, dict[int, list[Finished]]] = defaultdict(dict)
    computing = set()
    for item_id, position, part, result_id, computed_for, status, code, message in met:
        problem = Problem(code, message) if code else None
        need = Finished(codec.decode(part, Part), status == "failed", problem, outputs.get(result_id))
        finished[item_id].setdefault(position - job.first, []).append(need)
        if computed_for == item_id:
            computing.add(item_id)
    return finished, computing | _served_by_strangers(tx, job, met)


def _served_by_strangers(tx: Transaction, job: _Job, met: Sequence[Any]) -> set[int]:
    """Items with a result of another tenant's job or question. To count them as reused would tell of it."""
    asked = asked_by_others(tx, job.tenant, {need.result_id for need in met if need.computed_for == NO_ITEM})
    strangers: set[int] = set()
    if job.has_strangers:
        theirs = select(items.c.id).join(jobs, jobs.c.id == items.c.job_id).where(jobs.c.tenant != job.tenant)
        origins = {need.computed_for for need in met if need.computed_for != need.item_id}
        strangers = {item_id for (item_id,) in tx.among(theirs, items.c.id, origins)}
    return {need.item_id for need in met if need.computed_for in strangers or need.result_id in asked}


def _set_apart(tx: Transaction, job: _Job, claims: Sequence[_Claim]) -> tuple[Sequence[_Claim], set[bytes]]:
    """The claims as the tenant's refusals have them, and which of their hashes are the tenant's own."""
    wanted = {
        at: Wanted(claim.sha256, claim.input_hash, job.recipe_ids[claim.need.position])
        for at, claim in enumerate(claims)
        if claim.sha256 in job.disputed
    }
    if not wanted:
        return claims, set()
    own, changed = own_hashes(tx, job.tenant, set(wanted.values())), list(claims)
    for at, one in wanted.items():
        changed[at] = claims[at]._replace(input_hash=own.get(one, one.input_hash))
    return changed, set(own.values())


def _join(tx: Transaction, job: _Job, claims: Sequence[_Claim]) -> list[int]:
    """Point each claim at its result, inserted as pending if need be. Returns the items left unblocked."""
    if not claims:
        return []
    claims, kept_apart = _set_apart(tx, job, claims)
    current = select(*results.c["input_hash", "recipe_id", "id", "job_id"]).where(
        results.c.superseded_at.is_(None)
    )
    found = tx.among(current, results.c.input_hash, {claim.input_hash for claim in claims})
    known = {(hashed, recipe_id): (result_id, owner) for hashed, recipe_id, result_id, owner in found}
    owners = {owner for _, owner in known.values() if owner not in (None, job.id)}
    is_lower = (jobs.c.tenant == job.tenant) & (jobs.c.priority < job.priority)
    is_slower = (jobs.c.state != "running") | is_lower
    slower = {job_id for (job_id,) in tx.among(select(jobs.c.id).where(is_slower), jobs.c.id, owners)}

    free_ids = iter(tx.new_ids(results, len(claims)))
    superseded, taken_over, new_results, new_needs = [], [], [], []
    blocked = set()
    for ordinal, (item_id, (position, input), hashed, _) in enumerate(claims):
        key = hashed, job.recipe_ids[position]
        # A result has an owning job for just as long as it is pending.
        result_id, owner = known.get(key, (None, None))
        if result_id is not None and owner is None and result_id <= job.stale_through:
            superseded.append(result_id)
            result_id = None
        if result_id is None:
            result_id, owner = known[key] = next(free_ids), job.id
            new_results.append(
                {
                    "id": result_id,
                    "input_hash": hashed,
                    "recipe_id": key[1],
                    "status": "pending",
                    "item_id": item_id,
                    "job_id": job.id,
                    "work": input.work,
                    "input": codec.encode(input),
                }
            )
        elif owner in slower:
            known[key] = result_id, job.id
            taken_over.append({"job_id": job.id, "item_id": item_id, "id": result_id})
        if owner is not None:
            blocked.add(item_id)
        part = codec.encode(input.part)
        new_needs.append(
            {
                "item_id": item_id,
                "stop": job.first + position,
                "ordinal": ordinal,
                "result_id": result_id,
                "part": part,
            }
        )
    tx.among(results.update().values(superseded_at=tx.now), results.c.id, superseded)
    tx.update(results, taken_over)
    tx.insert(results, new_results)
    own = [row["id"] for row in new_results if row["input_hash"] in kept_apart] if kept_apart else []
    tx.among(results.update().values(kept_for=job.tenant), results.c.id, own)
    tx.insert(needs, new_needs)
    count_exact_reuse(tx, len(new_needs) - len(new_results))
    return list({claim.item_id for claim in claims} - blocked)
