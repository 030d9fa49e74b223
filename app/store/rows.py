"""Items as users see them: one row each, put together from the results that it needed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, starmap
from operator import attrgetter
from typing import Any, Literal

import msgspec
from sqlalchemy import ColumnElement, case, func, null, select, true

from tidemill import codec
from tidemill.errors import Problem
from tidemill.media.content import WHOLE, Kind, Shape
from tidemill.steps.base import Label, Placed, Segment
from tidemill.steps.giving import entries_of
from tidemill.steps.passages import placed_segments, whole_text
from tidemill.store import carried
from tidemill.store.chunks import part_of
from tidemill.store.columns import UNFINISHED, meta_of, output_of, printable, problem_of
from tidemill.store.copies import SAME_INPUT, Evidence, reuses
from tidemill.store.corrections import IN_FORCE
from tidemill.store.database import Transaction
from tidemill.store.refusals import families_for
from tidemill.store.repeats import flag_repeats
from tidemill.store.routes import StoredRoute, load_route
from tidemill.store.store import Store
from tidemill.store.tables import contents, items, jobs, needs, recency, results, sources
from tidemill.store.tracebacks import tracebacks_of

_PAGE_ITEMS = 1000
_PAGE_BYTES = 64 << 20
_STOP, _ORIGIN = attrgetter("stop"), attrgetter("origin_id")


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

    def entries(self, step: str) -> list[dict[str, Any]]:
        """A step's output as records, also where it stands bare."""
        return entries_of(self.outputs[step]) if step in self.outputs else []

    def as_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        outputs = fields.pop("outputs")
        return fields | {step: output for step, output in outputs.items() if step not in fields}


class _Item(msgspec.Struct, gc=False):
    """A row of `_ITEMS`, whose own attributes are slow to read."""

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
    meta: str | None
    job_meta: str | None
    first_copy: int | None
    at: int


class _Met(msgspec.Struct, gc=False):
    stop: int
    placed: Placed
    artifact: str | None
    # The source that it was computed for, if the same tenant's.
    origin_id: int | None
    origin: bytes | None
    # As JSON, if it is a copy of a result for another input.
    evidence: str | None


_earlier, _same = sources.alias(), contents.alias()
_FIRST_COPY = (
    select(_earlier.c.id)
    .where(
        _earlier.c.content_id == _same.c.id, _earlier.c.tenant == sources.c.tenant, _earlier.c.gone.is_(None)
    )
    .order_by(_earlier.c.id)
    .limit(1)
    .correlate(sources, _same)
    .scalar_subquery()
)
_ITEMS = (
    select(
        *items.c["id", "job_id", "source_id", "status", "error_code", "error_message"],
        *sources.c["name", "tenant"],
    )
    .add_columns(*contents.c["sha256", "size", "shape"], items.c.meta, jobs.c.meta.label("job_meta"))
    .add_columns(
        select(func.min(_FIRST_COPY))
        .select_from(_same)
        .where(_same.c.sha256 == contents.c.sha256)
        .scalar_subquery()
        .label("first_copy")
    )
    .select_from(items)
    .join(sources, sources.c.id == items.c.source_id)
    .join(jobs, jobs.c.id == items.c.job_id)
    .outerjoin(contents, contents.c.id == items.c.content_id)
)


def newest_item() -> Any:
    """For a query on sources. A run that was cut short does not hide the last one that ended."""
    other = items.alias()
    was_cut_short = other.c.status.in_((*UNFINISHED, "cancelled"))
    own = select(other.c.id).where(other.c.source_id == sources.c.id)
    return own.order_by(was_cut_short, recency(other).desc()).limit(1).correlate(sources).scalar_subquery()


def rows_of_job(
    store: Store, job_id: int, *, vectors: bool = False, status: str | None = None, unique: bool = False
) -> Iterator[Row]:
    wanted = items.c.status == status if status else true()
    return _paged(store, wanted, items.c.id, vectors, unique, job_id)


def rows_of_items(store: Store, item_ids: Sequence[int], *, vectors: bool = False) -> Iterator[Row]:
    """They are all one tenant's."""
    return _paged(store, items.c.id.in_(item_ids), items.c.id, vectors, False)


def newest_rows(
    store: Store, tenant: str, *, vectors: bool = False, key: bytes | None = None, unique: bool = False
) -> Iterator[Row]:
    wanted = (sources.c.tenant == tenant) & sources.c.gone.is_(None) & (items.c.id == newest_item())
    return _paged(store, wanted & (sources.c.key == key) if key else wanted, sources.c.id, vectors, unique)


def rows_of_sources(store: Store, source_ids: Sequence[int], *, vectors: bool = False) -> Iterator[Row]:
    """The newest row of each that is not gone. They are all one tenant's."""
    wanted = sources.c.id.in_(source_ids) & sources.c.gone.is_(None) & (items.c.id == newest_item())
    return _paged(store, wanted, sources.c.id, vectors, False)


def _paged(
    store: Store,
    wanted: ColumnElement[bool],
    order: ColumnElement[int],
    vectors: bool,
    unique: bool,
    of_job: int | None = None,
) -> Iterator[Row]:
    """A page to a transaction, so that a slow reader holds nothing open."""
    after = 0
    shown: set[tuple[bytes, str]] = set()
    routes: dict[int, StoredRoute] = {}
    while True:
        with store.read() as tx:
            query = _ITEMS.add_columns(order.label("at")).where(wanted)
            found = (
                tx.rows(query.where(order > after).order_by(order).limit(_PAGE_ITEMS))
                if of_job is None
                else carried.page(tx, of_job, query, after, _PAGE_ITEMS)
            )
            page, size = [], 0
            for item in starmap(_Item, found):
                page.append(item)
                if (size := size + (item.size or 0)) > _PAGE_BYTES:
                    break
            if not page:
                return
            routes = {
                job_id: routes.get(job_id) or load_route(tx, job_id)
                for job_id in {item.job_id for item in page}
            }
            met = _met_needs(tx, page, vectors)
            outputs = ((item.source_id, need.placed.output) for item in page for need in met[item.id])
            flag_repeats(tx, page[0].tenant, outputs)
            family = families_for(tx, page[0].tenant, {item.sha256 for item in page if item.shape})
            traces = tracebacks_of(tx, [item.id for item in page if item.status == "failed"])
            originals = _first_sources(tx, page, family)
        for item in page:
            if unique and item.shape:
                # A copy that failed must not hide one that was read.
                if (key := (family[item.sha256], item.status)) in shown:
                    continue
                shown.add(key)
            yield _row(item, routes[item.job_id], met[item.id], originals.get(item.id), traces.get(item.id))
        after = page[-1].at


def _first_sources(tx: Transaction, page: Sequence[_Item], family: dict[bytes, bytes]) -> dict[int, bytes]:
    """For each item, the first source with the same or proven content, if it is an earlier one."""
    sizes = Counter(family.values())
    holders = (
        select(contents.c.sha256, sources.c.id)
        .join(sources, sources.c.content_id == contents.c.id)
        .where(sources.c.tenant == page[0].tenant, sources.c.gone.is_(None))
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


def _met_needs(tx: Transaction, page: Sequence[_Item], vectors: bool) -> dict[int, list[_Met]]:
    is_visible = sources.c.tenant == page[0].tenant
    query = (
        select(
            *needs.c["item_id", "stop", "part"], results.c.output, results.c.vectors if vectors else null()
        )
        .add_columns(results.c.artifact, sources.c.id, case((is_visible, sources.c.name)), reuses.c.evidence)
        .select_from(needs)
        .join(results, results.c.id == needs.c.result_id)
        .outerjoin(reuses, (reuses.c.result_id == results.c.id) & (reuses.c.origin_id == results.c.copy_of))
        .outerjoin(items, items.c.id == results.c.item_id)
        .outerjoin(sources, sources.c.id == items.c.source_id)
        .where(results.c.output.is_not(None), IN_FORCE)
        .order_by(*needs.c["item_id", "stop", "ordinal"])
    )
    met = defaultdict(list)
    for item_id, stop, part, output, vector, artifact, origin_id, origin, evidence in tx.among(
        query, needs.c.item_id, [item.id for item in page]
    ):
        placed = Placed(part_of(part), output_of(output, vector))
        met[item_id].append(_Met(stop, placed, artifact, origin_id, origin, evidence))
    return met


def _row(
    item: _Item, route: StoredRoute, met: Sequence[_Met], original: bytes | None, trace: str | None
) -> Row:
    shape = codec.decode(item.shape, Shape) if item.shape else None
    by_stop = [(stop, [*own]) for stop, own in groupby(met, _STOP) if not route.stops[stop].hidden]
    texts = [need.placed for stop, own in by_stop if route.gives_text[stop] for need in own]
    labels = [label for _, own in by_stop for need in own for label in need.placed.output.labels]
    segments = placed_segments(texts)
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
        meta=meta_of(item.job_meta, item.meta),
        outputs=_outputs(route, by_stop),
    )


def _text(texts: Sequence[Placed], segments: Sequence[Segment]) -> str:
    """Plain pages are their own passages, so they need not be placed again."""
    for part, output in texts:
        if output.text is not None or part.start is not None:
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


def _outputs(route: StoredRoute, by_stop: Sequence[tuple[int, list[_Met]]]) -> dict[str, Any]:
    """By step: its value for the whole item, or else its entries."""
    outputs: dict[str, Any] = {}
    for stop, met in by_stop:
        step = route.stops[stop].recipe.step
        part, output = met[0].placed
        is_all_there_is = not (output.data or output.vectors or met[0].artifact)
        if output.value is not None and len(met) == 1 and part == WHOLE and is_all_there_is:
            outputs[step] = output.value
        elif entries := [entry for need in met for entry in _entries(need, route.gives_text[stop])]:
            outputs[step] = entries
    return outputs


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
