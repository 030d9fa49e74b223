"""The people, organisations and places that one tenant's sources name, with their spellings linked.

Links are made from the tenant's present sources alone, and are kept only in memory.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
from cachetools import LRUCache
from sqlalchemy import ColumnElement, false, func, or_

from tidemill.datatypes.mentions import SHORT
from tidemill.errors import UsageError
from tidemill.models.runtime.faiss import can_load_faiss, faiss
from tidemill.steps.extraction.linking import Linker
from tidemill.steps.extraction.names import TYPES, key_of
from tidemill.store.database import Transaction
from tidemill.store.queries.changes import cursor_at, latest_revision
from tidemill.store.queries.mentions import shown_to
from tidemill.store.schema.core import sources
from tidemill.store.schema.indexes import mentions

_KEPT_TENANTS = 8
_MOST_NAMES = 20
# Spellings are ranked before they are linked, so more are looked at than are listed.
_SPARE = 4
_SOURCES = func.count(sources.c.id.distinct())

_linkers: LRUCache[str, tuple[str, dict[str, Linker]]] = LRUCache(_KEPT_TENANTS)
_keeping = threading.Lock()


class Entity(msgspec.Struct, frozen=True):
    # Its commonest spelling.
    name: str
    type: str
    # How many name it, of the sources that were asked about.
    sources: int
    spellings: list[str]


def names_all(tx: Transaction, tenant: str, names: str | Iterable[str]) -> list[ColumnElement[bool]]:
    """Conditions on `sources`. A name may have its type in front, as in `place:Washington`."""
    return [_is_named(tenant, groups) for groups in _groups(_linkers_of(tx, tenant), names)]


def entities(
    tx: Transaction, tenant: str, beside: str | Iterable[str], type: str | None, limit: int
) -> list[Entity]:
    """Those that most sources name. With `beside`, the others in the sources that name all of those."""
    if limit < 1:
        raise UsageError("The limit must be 1 or more.")
    if type is not None and _spelled(type) not in TYPES:
        raise UsageError(f"There is no type {type!r}. Choose from {', '.join(TYPES)}.")
    linkers = _linkers_of(tx, tenant)
    given = _groups(linkers, beside)
    seen = {(kind, key) for groups in given for kind, keys in groups.items() for key in keys}
    scope = shown_to(tenant).where(*(_is_named(tenant, groups) for groups in given))
    spelled = mentions.c["type", "key"]
    commonest = (
        scope.add_columns(*spelled)
        .where(mentions.c.type.in_([_spelled(type)] if type else TYPES))
        .group_by(*spelled)
        .order_by(_SOURCES.desc(), *spelled)
    )
    wanted: dict[str, list[frozenset[str]]] = defaultdict(list)
    for kind, key in tx.rows(commonest.limit(min(_SPARE * limit + len(seen), 1 << 31))):
        if (kind, key) not in seen:
            wanted[kind].append(group := linkers[kind].group(key))
            seen |= {(kind, one) for one in group}
    found = [one for kind, groups in wanted.items() for one in _described(tx, scope, kind, groups)]
    return sorted(found, key=lambda one: (-one.sources, one.name, one.type))[:limit]


def _described(tx: Transaction, scope: Any, type: str, groups: list[frozenset[str]]) -> Iterable[Entity]:
    group_of = {key: group for group in groups for key in group}
    uses: dict[frozenset[str], set[tuple[int, str]]] = defaultdict(set)
    query = scope.add_columns(mentions.c.key, sources.c.id, mentions.c.spelling)
    for key, source_id, spelling in tx.among(query.where(mentions.c.type == type), mentions.c.key, group_of):
        uses[group_of[key]].add((source_id, spelling))
    for own in uses.values():
        counts = Counter(spelling for _, spelling in own)
        spellings = sorted(counts, key=lambda one: (-counts[one], one.isupper(), -len(one), one))
        yield Entity(spellings[0], type, len({source_id for source_id, _ in own}), spellings)


def _groups(linkers: dict[str, Linker], names: str | Iterable[str]) -> list[dict[str, frozenset[str]]]:
    """For each name, its keys by type."""
    listed = [names] if isinstance(names, str) else list(names)
    if len(listed) > _MOST_NAMES:
        raise UsageError(f"That is more than {_MOST_NAMES} entities. Name fewer.")
    found = []
    for name in listed:
        prefix, colon, rest = name.partition(":")
        types, name = ([_spelled(prefix)], rest) if colon and _spelled(prefix) in TYPES else ([*TYPES], name)
        keys = {type: key_of(name[:1000], type) for type in types}
        linked = {type: linkers[type].group(key) for type, key in keys.items()}
        found.append(linked | {SHORT + type: frozenset({key}) for type, key in keys.items()})
    return found


def _spelled(type: str) -> str:
    return type.casefold().replace("organization", "organisation")


def _is_named(tenant: str, groups: dict[str, frozenset[str]]) -> ColumnElement[bool]:
    is_one = [(mentions.c.type == type) & mentions.c.key.in_(keys) for type, keys in groups.items() if keys]
    naming = shown_to(tenant, sources.c.id).where(or_(false(), *is_one)).correlate(None)
    return sources.c.id.in_(naming)


def _linkers_of(tx: Transaction, tenant: str) -> dict[str, Linker]:
    cursor = cursor_at(tx, tenant, latest_revision(tx, tenant))
    with _keeping:
        if (kept := _linkers.get(tenant)) and kept[0] == cursor:
            return kept[1]
    keys = shown_to(tenant, mentions.c.key).distinct()
    library = faiss() if can_load_faiss() else None
    made = {type: Linker(type, tx.scalars(keys.where(mentions.c.type == type)), library) for type in TYPES}
    with _keeping:
        _linkers[tenant] = cursor, made
    return made
