"""Records and items as users see them: one row each, put together from results."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, starmap
from operator import attrgetter, itemgetter
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Table, case, func, null, select

from tidemill.datatypes import codec
from tidemill.datatypes.columns import entries_of
from tidemill.datatypes.media_info import WHOLE, Kind, MediaInfo
from tidemill.datatypes.passages import placed_segments
from tidemill.datatypes.properties import combined
from tidemill.datatypes.results import Label, Placed, Segment
from tidemill.errors import Problem
from tidemill.media.layout.document import whole_text
from tidemill.store.columns import (
    UNFINISHED,
    meta_of,
    output_of,
    printable,
    problem_of,
    properties_of,
    unescaped,
)
from tidemill.store.database import Transaction, chunked
from tidemill.store.queries import job_items
from tidemill.store.queries.chunks import part_of
from tidemill.store.queries.copies import SAME_INPUT, Evidence
from tidemill.store.queries.corrections import IN_FORCE
from tidemill.store.queries.records import is_tenants
from tidemill.store.queries.refusals import families_for
from tidemill.store.queries.repeats import flag_repeats
from tidemill.store.queries.routes import Place, Routes, in_reading_order
from tidemill.store.queries.tracebacks import tracebacks_of
from tidemill.store.schema.core import contents, items, needs, outputs, results, sources
from tidemill.store.schema.reuse import reuses
from tidemill.store.store import Store

_PAGE_ITEMS = 1000
_PAGE_BYTES = 64 << 20
_ORIGIN, _ROW = attrgetter("origin_id"), itemgetter(2)


class Reuse(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Literal["exact", "verified"]
    of: str
    evidence: Evidence | None = None


class Row(msgspec.Struct):
    source: str
    sha256: str | None
    kind: Kind | None
    status: Literal["done", "failed", "skipped", "cancelled", "pending"]
    error: Problem | None
    text: str
    segments: list[Segment]
    labels: list[Label]
    reuse: Reuse | None
    duplicate_of: str | None
    format: str | None
    size: int | None
    pages: int | None
    seconds: float | None
    meta: dict[str, Any]
    # What each step gave besides text and labels. In JSON, each stands under its step's name.
    outputs: dict[str, Any]
    # The steps that have yet to run on the file as it is now.
    stale: list[str] = []
    # The document's own. The date is YYYY-MM-DD, and the language an ISO 639 code.
    title: str | None = None
    author: str | None = None
    date: str | None = None
    language: str | None = None

    def entries(self, step: str) -> list[dict[str, Any]]:
        """A step's output as records, also where it stands bare."""
        return entries_of(self.outputs[step]) if step in self.outputs else []

    def as_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        outputs = fields.pop("outputs")
        return fields | {step: output for step, output in outputs.items() if step not in fields}


class _Item(msgspec.Struct, gc=False):
    """A row of `_ITEMS` or `_RECORDS`, whose own attributes are slow to read."""

    id: int
    job_id: int
    source_id: int
    status: Any
    error_code: str
    error_message: str
    name: bytes
    tenant: str
    sha256: bytes
    size: int | None
    shape: bytes | None
    properties: bytes | None
    meta: str | None
    first_copy: int | None
    at: int


class _Met(msgspec.Struct, gc=False):
    placed: Placed
    artifact: str | None
    # The source that it was computed for, if the same tenant's.
    origin_id: int | None
    origin: bytes | None
    # As JSON, if it is a copy of a result for another input.
    evidence: str | None
    properties: bytes | None


class _Step(NamedTuple):
    """What a row shows of one step."""

    name: str
    gives_text: bool
    met: list[_Met]


_NextPage = Callable[[Transaction, int], Sequence[Any]]
# A row, after the id that it was found by and its family of copies.
_Read = tuple[int, bytes | None, Row]
_Places = dict[int, list[Place]]

_earlier, _same = sources.alias(), contents.alias()
_FIRST_COPY = (
    select(_earlier.c.id)
    .where(_earlier.c.content_id == _same.c.id, _earlier.c.tenant + "" == sources.c.tenant)
    .order_by(_earlier.c.id)
    .limit(1)
    .correlate(sources, _same)
    .scalar_subquery()
)
_FIRST_WITH_ITS_BYTES = (
    select(func.min(_FIRST_COPY))
    .select_from(_same)
    .where(_same.c.sha256 == contents.c.sha256)
    .scalar_subquery()
)


def _described(own: Table) -> Any:
    """Items, or records with their last items."""
    return (
        select(*items.c["id", "job_id"], sources.c.id.label("source_id"))
        .add_columns(*own.c["status", "error_code", "error_message"], *sources.c["name", "tenant"])
        .add_columns(
            *contents.c["sha256", "size", "shape", "properties"],
            own.c.meta,
            _FIRST_WITH_ITS_BYTES,
            own.c.id.label("at"),
        )
        .join_from(
            sources,
            items,
            sources.c.id == items.c.source_id if own is items else items.c.id == sources.c.item_id,
        )
        .outerjoin(contents, contents.c.id == own.c.content_id)
    )


_ITEMS, _RECORDS = _described(items), _described(sources)
_OUTPUTS = select(*outputs.c["source_id", "step", "state", "job_id", "stop", "item_id"]).where(
    outputs.c.state.in_(("done", "failed", "stale"))
)


def rows_of_job(
    store: Store, job_id: int, *, vectors: bool = False, status: str | None = None, unique: bool = False
) -> Iterator[Row]:
    query = _ITEMS.where(items.c.status == status) if status else _ITEMS
    rows = _paged(
        store,
        lambda tx, after: job_items.page(tx, job_id, query, after, _PAGE_ITEMS),
        vectors,
        of_records=False,
    )
    return (
        _unique(rows, lambda ids: rows_of_items(store, ids, vectors=vectors)) if unique else map(_ROW, rows)
    )


def records(store: Store, tenant: str, *, vectors: bool = False, unique: bool = False) -> Iterator[Row]:
    rows = _paged(
        store, _in_order(_RECORDS.where(is_tenants(tenant)), sources.c.id), vectors, of_records=True
    )
    return (
        _unique(rows, lambda ids: rows_of_sources(store, ids, vectors=vectors)) if unique else map(_ROW, rows)
    )


def rows_of_items(store: Store, item_ids: Sequence[int], *, vectors: bool = False) -> Iterator[Row]:
    """They are all one tenant's."""
    query = _ITEMS.where(items.c.id.in_(item_ids))
    return map(_ROW, _paged(store, _in_order(query, items.c.id), vectors, of_records=False))


def rows_of_sources(store: Store, source_ids: Sequence[int], *, vectors: bool = False) -> Iterator[Row]:
    """The record of each that has one. They are all one tenant's."""
    query = _RECORDS.where(sources.c.id.in_(source_ids))
    return map(_ROW, _paged(store, _in_order(query, sources.c.id), vectors, of_records=True))


def _in_order(query: Any, order: ColumnElement[int]) -> _NextPage:
    return lambda tx, after: tx.rows(query.where(order > after).order_by(order).limit(_PAGE_ITEMS))


def _paged(store: Store, next_page: _NextPage, vectors: bool, *, of_records: bool) -> Iterator[_Read]:
    """A page to a transaction, so that a slow reader holds nothing open."""
    after = 0
    while True:
        with store.read() as tx:
            page, size = [], 0
            for item in starmap(_Item, next_page(tx, after)):
                page.append(item)
                if (size := size + (item.size or 0)) > _PAGE_BYTES:
                    break
            if not page:
                return
            tenant, routes = page[0].tenant, Routes(tx)
            places, stale = (
                _places_in_records(tx, routes, page) if of_records else _places_in_items(routes, page)
            )
            met = _met_needs(tx, tenant, sorted({one[0] for own in places.values() for one in own}), vectors)
            steps = {
                at: [
                    _Step(
                        route.steps[position].recipe.step, route.gives_text[position], met[item_id, position]
                    )
                    for item_id, route, position in own
                    if (item_id, position) in met
                ]
                for at, own in places.items()
            }
            given = ((item, step) for item in page for step in steps.get(item.at, ()))
            flag_repeats(
                tx, tenant, ((item.source_id, one.placed.output) for item, step in given for one in step.met)
            )
            family = families_for(tx, tenant, {item.sha256 for item in page if item.shape})
            failed = {
                item.at: [item.id, *(one[0] for one in places.get(item.at, ()))]
                for item in page
                if item.status == "failed"
            }
            traces = tracebacks_of(tx, set(chain.from_iterable(failed.values())))
            originals = _first_sources(tx, page, family)
        for item in page:
            trace = next(filter(None, map(traces.get, failed[item.at])), None) if item.at in failed else None
            row = _row(item, steps.get(item.at, ()), stale.get(item.at, []), originals.get(item.id), trace)
            yield item.at, family.get(item.sha256), row
        after = page[-1].at


def _places_in_items(routes: Routes, page: Sequence[_Item]) -> tuple[_Places, dict[int, list[str]]]:
    shown = {job_id: routes[job_id].shown() for job_id in {item.job_id for item in page}}
    return {
        item.id: [Place(item.id, routes[item.job_id], position) for position, _ in shown[item.job_id]]
        for item in page
    }, {}


def _places_in_records(
    tx: Transaction, routes: Routes, page: Sequence[_Item]
) -> tuple[_Places, dict[int, list[str]]]:
    """Also their stale steps."""
    places: _Places = defaultdict(list)
    stale = defaultdict(list)
    for source_id, step, state, job_id, position, item_id in tx.among(
        _OUTPUTS, outputs.c.source_id, [one.at for one in page]
    ):
        if state == "stale":
            stale[source_id].append(step)
        else:
            places[source_id].append(Place(item_id, routes[job_id], position))
    return {at: in_reading_order(own) for at, own in places.items()}, {
        at: sorted(own) for at, own in stale.items()
    }


def _unique(read: Iterator[_Read], again: Callable[[list[int]], Iterator[Row]]) -> Iterator[Row]:
    """One of each family of copies. Those whose files are no longer there come last, if none of theirs is."""
    # By status too, since a copy that failed must not hide one that was read.
    shown: set[tuple[bytes | str, str]] = set()
    absent: dict[tuple[bytes | str, str], list[int]] = defaultdict(list)
    for at, family, row in read:
        # Refused bytes have no family. Each such file is shown, though not by a former path as well.
        if row.sha256 is None:
            yield row
        elif (key := (family or row.sha256, row.status)) in shown and family:
            continue
        elif is_there(unescaped(row.source.encode())):
            shown.add(key)
            is_live = not row.duplicate_of or is_there(unescaped(row.duplicate_of.encode()))
            yield row if is_live else replace(row, duplicate_of=None)
        elif not (family and absent[key]):
            absent[key].append(at)
    for chunk in chunked((at for key, own in absent.items() if key not in shown for at in own), _PAGE_ITEMS):
        yield from again(chunk)


def is_there(path: bytes) -> bool:
    """Whether a source's file, or its container's, is on this machine. Any URL counts."""
    return not path.startswith(b"/") or os.path.exists(path) or os.path.isfile(path.partition(b"!/")[0])


def _first_sources(tx: Transaction, page: Sequence[_Item], family: dict[bytes, bytes]) -> dict[int, bytes]:
    """For each item, the first source with the same or proven content, if it is an earlier one."""
    sizes = Counter(family.values())
    holders = (
        select(contents.c.sha256, sources.c.id)
        .join(sources, sources.c.content_id == contents.c.id)
        .where(is_tenants(page[0].tenant))
    )
    found = tx.among(holders, contents.c.sha256, [one for one, root in family.items() if sizes[root] > 1])
    in_family = {family[sha256]: source_id for sha256, source_id in sorted(found, key=lambda row: -row.id)}
    firsts = {
        item.id: first
        for item in page
        if item.shape
        and (first := in_family.get(family[item.sha256], item.first_copy))
        and first < item.source_id
    }
    names = dict(tx.among(select(sources.c.id, sources.c.name), sources.c.id, set(firsts.values())))
    return {item_id: names[first] for item_id, first in firsts.items()}


def _met_needs(
    tx: Transaction, tenant: str, item_ids: Sequence[int], vectors: bool
) -> dict[tuple[int, int], list[_Met]]:
    """By item and position."""
    is_visible = sources.c.tenant == tenant
    query = (
        select(
            *needs.c["item_id", "stop", "part"], results.c.output, results.c.vectors if vectors else null()
        )
        .add_columns(results.c.artifact, sources.c.id, case((is_visible, sources.c.name)), reuses.c.evidence)
        .add_columns(results.c.properties)
        .select_from(needs)
        .join(results, results.c.id == needs.c.result_id)
        .outerjoin(reuses, (reuses.c.result_id == results.c.id) & (reuses.c.origin_id == results.c.copy_of))
        .outerjoin(items, items.c.id == results.c.item_id)
        .outerjoin(sources, sources.c.id == items.c.source_id)
        .where(results.c.output.is_not(None), IN_FORCE)
        .order_by(*needs.c["item_id", "stop", "ordinal"])
    )
    met = defaultdict(list)
    for item_id, position, part, output, vector, *rest in tx.among(query, needs.c.item_id, item_ids):
        placed = Placed(part_of(part), output_of(output, vector))
        met[item_id, position].append(_Met(placed, *rest))
    return met


def _row(
    item: _Item, steps: Sequence[_Step], stale: list[str], original: bytes | None, trace: str | None
) -> Row:
    shape = codec.decode(item.shape, MediaInfo) if item.shape else None
    texts = [need.placed for step in steps if step.gives_text for need in step.met]
    labels = [label for step in steps for need in step.met for label in need.placed.output.labels]
    segments = placed_segments(texts)
    met = [need for step in steps for need in step.met]
    shown = [(need.placed.part, properties_of(need.properties)) for need in met if need.properties]
    own = combined(properties_of(item.properties), shown)
    return Row(
        source=printable(item.name),
        sha256=item.sha256.hex() if item.sha256 else None,
        kind=shape.kind if shape else None,
        status="pending" if item.status in UNFINISHED else item.status,
        error=Problem(item.error_code, item.error_message, trace) if trace else problem_of(item),
        text=_text(texts, segments),
        segments=segments,
        labels=_best(labels) if labels else [],
        reuse=_reuse(item, met),
        duplicate_of=printable(original) if original else None,
        format=shape.format if shape else None,
        size=item.size,
        pages=shape.pages if shape else None,
        seconds=shape.seconds if shape else None,
        meta=meta_of(item.meta),
        outputs=_outputs(steps),
        stale=stale,
        title=own.title,
        author=own.author,
        date=own.date,
        language=own.language,
    )


def _text(texts: Sequence[Placed], segments: Sequence[Segment]) -> str:
    """Plain pages are their own passages, so they need not be placed again."""
    for part, output in texts:
        if output.text is not None or part.start is not None or output.data:
            return whole_text(texts)
    pages = [segment.text for segment in segments if segment.start is None]
    return "\n\n".join(pages) if len(pages) == len(segments) else whole_text(texts)


def _best(labels: Sequence[Label]) -> list[Label]:
    best: dict[str, Label] = {}
    for label in sorted(labels, key=lambda one: -one.score):
        best.setdefault(label.name, label)
    return list(best.values())


def _reuse(item: _Item, met: Sequence[_Met]) -> Reuse | None:
    if item.status != "done" or not met or item.source_id in map(_ORIGIN, met):
        return None
    if not all(need.origin for need in met):
        return None
    copied = [(need.origin, Evidence.from_json(need.evidence)) for need in met if need.evidence]
    # A proof says more than a twin does.
    origin, evidence = min(copied, key=lambda one: one[1] == SAME_INPUT, default=(met[0].origin, None))
    return Reuse("verified" if evidence else "exact", printable(origin or b""), evidence)


def _outputs(steps: Sequence[_Step]) -> dict[str, Any]:
    """By step: its value for the whole item, or else its entries."""
    given: dict[str, Any] = {}
    for step, gives_text, met in steps:
        part, output = met[0].placed
        is_all_there_is = not (output.data or output.vectors or met[0].artifact)
        if output.value is not None and len(met) == 1 and part == WHOLE and is_all_there_is:
            given[step] = output.value
        elif entries := [entry for need in met for entry in _entries(need, gives_text)]:
            given[step] = entries
    return given


def _entries(need: _Met, gives_text: bool) -> list[dict[str, Any]]:
    """What a step gave for one input: an entry for each of its segments, or else at most one."""
    part, output = need.placed
    common = output.data | {"artifact": need.artifact} if need.artifact else output.data
    if gives_text and not (common or output.vectors) and output.value is None:
        return []
    place = msgspec.to_builtins(part)
    numbers = memoryview(output.vectors or b"").cast("f")
    if gives_text or not output.segments or output.value is not None:
        entry = common | ({"vector": numbers.tolist()} if numbers else {})
        if output.value is not None:
            return [place | one | entry for one in entries_of(output.value)]
        return [place | entry] if entry else []
    entries = [{**place, **segment, **common} for segment in msgspec.to_builtins(output.segments)]
    if width := len(numbers) // len(entries):
        for at, entry in enumerate(entries):
            entry["vector"] = numbers[at * width : (at + 1) * width].tolist()
    return entries
