"""Narrows a search to some sources."""

import functools
import os
from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, get_args

import msgspec
from sqlalchemy import ColumnElement, exists, func, select

from tidemill.datatypes.media_info import Kind
from tidemill.datatypes.results import Label
from tidemill.errors import UsageError
from tidemill.search.entities import names_all
from tidemill.search.meta import has_value
from tidemill.sources.fetch import is_url
from tidemill.sources.walk import WILDCARD, is_within, resolve
from tidemill.store.columns import output_of
from tidemill.store.database import Transaction
from tidemill.store.queries.job_items import find_job, unchanged_of
from tidemill.store.queries.records import HOLDS, IS_SHOWN, SHOWN, is_tenants
from tidemill.store.schema.core import contents, items, needs, outputs, recipes, results, sources

# A picture is given its few likeliest labels however unlikely they are, so those far behind do not count.
_LABEL_SHARE = 0.25
_FEW_SOURCES = 5000


class Filters(NamedTuple):
    kinds: Collection[str] = ()
    job: int | None = None
    path: str | os.PathLike[str] | None = None
    label: str | None = None
    # Of the time that the item ended. A date is a whole day of local time, and counts at both ends.
    since: date | None = None
    until: date | None = None
    meta: Mapping[str, Any] | None = None
    # A source must name each of them.
    entities: str | Collection[str] = ()

    @property
    def narrows(self) -> bool:
        return bool(self.job is not None or any(self))


class Scope:
    """The sources that may answer one search."""

    def __init__(self, tx: Transaction, tenant: str, filters: Filters, but_source: int | None = None) -> None:
        self._tx, self._label = tx, filters.label
        self._conditions = [
            is_tenants(tenant),
            sources.c.content_id.is_not(None),
            sources.c.status != "pending",
            *_conditions(tx, tenant, filters),
        ]
        if but_source is not None:
            self._conditions.append(sources.c.id != but_source)
        self._path = _pattern(filters.path) if filters.path else None
        if self._path:
            stem = WILDCARD.split(self._path)[0]
            self._conditions.append(func.substr(sources.c.name, 1, len(stem)) == stem)
        self._labelled: dict[int, bool] = {}
        self._job = None if filters.job is None else find_job(tx, tenant, filters.job).id
        self._unchanged = unchanged_of(tx, self._job) if self._job else ()

    def holders(self, result_ids: Iterable[int]) -> list[Any]:
        """A row for each place where a source in scope shows one of these results."""
        held = self._sources(*needs.c["result_id", "part"]).where(HOLDS, sources.c.id == outputs.c.source_id)
        return self._kept(self._tx.among(held, needs.c.result_id, result_ids))

    def results(self, recipe_ids: Collection[int], source_ids: Collection[int] | None = None) -> list[int]:
        """Every result of these recipes that is in scope, or just those of some sources."""
        held = self._sources(needs.c.result_id).where(
            outputs.c.source_id == sources.c.id, outputs.c.recipe_id.in_(recipe_ids), IS_SHOWN
        )
        if source_ids is None:
            source_ids = self._sources_if_few
        if source_ids is not None:
            return sorted({row.result_id for row in self._tx.among(held, sources.c.id, source_ids)})
        if self._path or self._label or self._job:
            return sorted({row.result_id for row in self._kept(self._tx.rows(held))})
        return sorted(set(self._tx.scalars(held.with_only_columns(needs.c.result_id))))

    @functools.cached_property
    def _sources_if_few(self) -> set[int] | None:
        """Finding few reads every record, which is worth doing only once for all channels."""
        found = self._tx.rows(self._sources().limit(_FEW_SOURCES))
        return {row.source_id for row in self._kept(found)} if len(found) < _FEW_SOURCES else None

    def newest(self, count: int) -> list[Any]:
        """The `count` sources that were read last."""
        found: list[Any] = []
        is_its_last = (sources.c.id == items.c.source_id) & (sources.c.item_id + 0 == items.c.id)
        readable = self._sources().where(is_its_last).order_by(items.c.id.desc()).limit(max(count, 500))
        page = self._tx.rows(readable)
        while page and len(found) < count:
            found += self._kept(page)
            page = self._tx.rows(readable.where(items.c.id < page[-1].item_id))
        return found[:count]

    def _sources(self, *columns: ColumnElement[Any]) -> Any:
        own = select(sources.c.item_id, sources.c.id.label("source_id"), sources.c.name, *columns)
        return own.where(*self._conditions)

    def _kept(self, rows: Iterable[Any]) -> list[Any]:
        """Applies what SQL cannot: patterns over bytes, a job's set of items, and labels."""
        rows = [row for row in rows if not self._path or _is_under(row.name, self._path)]
        if self._job:
            read = self._tx.among(_OF_PRESENT_BYTES, sources.c.id, {row.source_id for row in rows})
            listed = {source for item, job, source in read if job == self._job or item in self._unchanged}
            rows = [row for row in rows if row.source_id in listed]
        if not self._label:
            return rows
        unknown = {row.source_id for row in rows} - self._labelled.keys()
        self._labelled |= dict.fromkeys(unknown, False)
        for source_id, packed in self._tx.among(_LABELS, sources.c.id, unknown):
            names = {label.name.casefold() for label in confident_labels(packed)}
            self._labelled[source_id] |= self._label.casefold() in names
        return [row for row in rows if self._labelled[row.source_id]]


_last = items.alias()
_READ_AT = select(_last.c.finished_at).where(_last.c.id == sources.c.item_id).scalar_subquery()
_OF_PRESENT_BYTES = select(*items.c["id", "job_id", "source_id"]).where(
    items.c.source_id == sources.c.id, items.c.content_id + 0 == sources.c.content_id
)
_LABELS = SHOWN.add_columns(results.c.output).where(
    ~recipes.c.gives_text,
    recipes.c.step.not_in(("chunk", "embed-text", "embed-image", "thumbnail", "scenes")),
)


def confident_labels(packed_output: bytes) -> list[Label]:
    try:
        labels = output_of(packed_output).labels
    except msgspec.DecodeError:
        return []
    least = _LABEL_SHARE * max((label.score for label in labels), default=0)
    return [label for label in labels if label.score >= least]


def _conditions(tx: Transaction, tenant: str, filters: Filters) -> Iterable[ColumnElement[bool]]:
    if unknown := set(filters.kinds) - set(get_args(Kind)):
        raise UsageError(f"There is no kind {min(unknown)!r}. Choose from {', '.join(get_args(Kind))}.")
    if filters.kinds:
        yield exists().where(contents.c.id == sources.c.content_id, contents.c.kind.in_(filters.kinds))
    if filters.entities:
        yield from names_all(tx, tenant, filters.entities)
    if filters.since:
        yield _instant(filters.since, timedelta()) <= _READ_AT
    if filters.until:
        yield _instant(filters.until, timedelta(days=1)) > _READ_AT
    for key, value in (filters.meta or {}).items():
        yield has_value(tx, key, value)


def _instant(moment: date, past_midnight: timedelta) -> float:
    # Local time is not defined at the calendar's ends.
    if not 1970 < moment.year < 9000:
        moment = date(1971 if moment.year <= 1970 else 9000, 1, 1)
    if isinstance(moment, datetime):
        return moment.timestamp()
    return datetime.combine(moment + past_midnight, time()).timestamp()


def _pattern(path: str | os.PathLike[str]) -> bytes:
    name = os.fsencode(path)
    return (name if name.startswith(b"*") or is_url(name) else resolve(path, must_exist=False)).rstrip(b"/")


def _is_under(name: bytes, pattern: bytes) -> bool:
    if is_within(name, pattern):
        return True
    return bool(WILDCARD.search(pattern)) and any(fnmatchcase(name, pattern + end) for end in (b"", b"/*"))
