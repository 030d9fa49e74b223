"""Narrows a search to some sources."""

import functools
import os
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, get_args

import msgspec
from sqlalchemy import ColumnElement, exists, func, select

from tidemill.errors import UsageError
from tidemill.media.content import Kind
from tidemill.pipeline.control import find_job
from tidemill.pipeline.fetching import is_url
from tidemill.pipeline.walk import is_within, resolve
from tidemill.search.entities import names_all
from tidemill.search.meta import has_value
from tidemill.steps.base import Label
from tidemill.store.carried import in_job
from tidemill.store.columns import output_of
from tidemill.store.corrections import IN_FORCE
from tidemill.store.database import Transaction
from tidemill.store.tables import contents, items, needs, recipes, results, sources, stops
from tidemill.store.visibility import is_searchable

# A picture is given its few likeliest labels however unlikely they are, so those far behind do not count.
_LABEL_SHARE = 0.25
_FEW_ITEMS = 5000
_WILDCARD = re.compile(rb"[*?\[]")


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
    """The items that may answer one search."""

    def __init__(self, tx: Transaction, tenant: str, filters: Filters, but_source: int | None = None) -> None:
        self._tx, self._label = tx, filters.label
        self._conditions = [is_searchable(tenant), *_conditions(tx, tenant, filters)]
        if but_source is not None:
            self._conditions.append(sources.c.id != but_source)
        self._path = _pattern(filters.path) if filters.path else None
        if self._path:
            stem = _WILDCARD.split(self._path)[0]
            self._conditions.append(func.substr(sources.c.name, 1, len(stem)) == stem)
        self._labelled: dict[int, bool] = {}

    def holders(self, result_ids: Iterable[int]) -> list[Any]:
        """A row for each place where an item in scope has one of these results."""
        held = self._items(*needs.c["result_id", "part"]).where(needs.c.item_id == items.c.id, IN_FORCE)
        return self._kept(self._tx.among(held, needs.c.result_id, result_ids))

    def results(self, recipe_ids: Collection[int], source_ids: Collection[int] | None = None) -> list[int]:
        """Every result of these recipes that is in scope, or just those of some sources."""
        held = self._items(needs.c.result_id).where(
            stops.c.job_id == items.c.job_id,
            stops.c.recipe_id.in_(recipe_ids),
            needs.c.item_id == items.c.id,
            needs.c.stop == stops.c.position,
        )
        if source_ids is None:
            source_ids = self._sources_if_few
        if source_ids is not None:
            return sorted({row.result_id for row in self._tx.among(held, items.c.source_id, source_ids)})
        if self._path or self._label:
            return sorted({row.result_id for row in self._kept(self._tx.rows(held))})
        return sorted(set(self._tx.scalars(held.with_only_columns(needs.c.result_id))))

    @functools.cached_property
    def _sources_if_few(self) -> set[int] | None:
        """Finding few reads every item, which is worth doing only once for all channels."""
        found = self._tx.rows(self._items().limit(_FEW_ITEMS))
        return {row.source_id for row in self._kept(found)} if len(found) < _FEW_ITEMS else None

    def newest(self, count: int) -> list[Any]:
        """The latest item of each of the `count` sources that were read last."""
        found: dict[int, Any] = {}
        readable = self._items().order_by(items.c.id.desc()).limit(max(count, 500))
        page = self._tx.rows(readable)
        while page and len(found) < count:
            for item in self._kept(page):
                found.setdefault(item.source_id, item)
            page = self._tx.rows(readable.where(items.c.id < page[-1].item_id))
        return list(found.values())[:count]

    def _items(self, *columns: ColumnElement[Any]) -> Any:
        own = select(items.c.id.label("item_id"), items.c.source_id, sources.c.name, *columns)
        return own.where(sources.c.id == items.c.source_id, *self._conditions)

    def _kept(self, rows: Iterable[Any]) -> list[Any]:
        """Applies what SQL cannot: patterns over bytes, and labels, which are packed in results."""
        rows = [row for row in rows if not self._path or _is_under(row.name, self._path)]
        if not self._label:
            return rows
        unknown = {row.source_id for row in rows} - self._labelled.keys()
        self._labelled |= dict.fromkeys(unknown, False)
        for source_id, packed in self._tx.among(_LABELS, items.c.source_id, unknown):
            names = {label.name.casefold() for label in telling_labels(packed)}
            self._labelled[source_id] |= self._label.casefold() in names
        return [row for row in rows if self._labelled[row.source_id]]


# The outputs that sources show now, by step.
SHOWN = (
    select(items.c.source_id)
    .join(sources, (sources.c.id == items.c.source_id) & (sources.c.content_id == items.c.content_id))
    .join(stops, stops.c.job_id == items.c.job_id)
    .join(recipes, recipes.c.id == stops.c.recipe_id)
    .join(needs, (needs.c.item_id == items.c.id) & (needs.c.stop == stops.c.position))
    .join(results, results.c.id == needs.c.result_id)
    .where(items.c.live, ~stops.c.hidden, results.c.output.is_not(None))
)
_LABELS = SHOWN.add_columns(results.c.output).where(
    ~recipes.c.gives_text,
    recipes.c.step.not_in(("chunk", "embed-text", "embed-image", "thumbnail", "scenes")),
)


def telling_labels(packed_output: bytes) -> list[Label]:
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
        yield exists().where(contents.c.id == items.c.content_id, contents.c.kind.in_(filters.kinds))
    if filters.job is not None:
        # Its own item may have been retired by a later job that read the same content.
        own = items.alias()
        yield exists().where(
            own.c.source_id == items.c.source_id,
            in_job(tx, find_job(tx, tenant, filters.job).id, own),
            own.c.content_id == items.c.content_id,
        )
    if filters.entities:
        yield from names_all(tx, tenant, filters.entities)
    if filters.since:
        yield items.c.finished_at >= _instant(filters.since, timedelta())
    if filters.until:
        yield items.c.finished_at < _instant(filters.until, timedelta(days=1))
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
    return bool(_WILDCARD.search(pattern)) and any(fnmatchcase(name, pattern + end) for end in (b"", b"/*"))
