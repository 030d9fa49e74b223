"""Finds the sources' names that a user means, who sees an upload as NAME and not as upload://HASH/NAME."""

import functools
import os
from bisect import bisect_left
from collections.abc import Iterable

from sqlalchemy import func, select

from tidemill.errors import UsageError
from tidemill.sources.fetch import UPLOAD, is_url
from tidemill.sources.walk import resolve
from tidemill.store.columns import printable, unescaped
from tidemill.store.database import Transaction
from tidemill.store.schema.core import sources
from tidemill.store.schema.questions import asked

# Pairs of the name that the user sees and the source's name, in order.
_Names = list[tuple[bytes, bytes]]


def source_names(
    tx: Transaction, tenant: str, given: Iterable[str | os.PathLike[str]], *, cwd: str | None = None
) -> list[bytes]:
    """URLs and absolute paths as they are, and each of the tenant's uploads that they mean by its own name.

    A path means the sources there and those uploaded from there. If there are none, a relative one is an
    upload's name or folder. `cwd` is the folder of a caller on another machine, or empty if that is unknown;
    this machine's own folders then play no part.
    """
    known = _Known(tx, tenant)
    return list(dict.fromkeys(name for one in given for name in _meant(known, os.fspath(one), cwd)))


def _meant(known: "_Known", given: str, cwd: str | None) -> list[bytes]:
    if not given or "\0" in given:
        raise UsageError(f"{given!r} is no path.")
    if is_url(url := os.fsencode(given)):
        _refuse_root(given, given.partition("://")[2])
        # An upload's name is stored as it is shown.
        return [printable(url).encode() if url.startswith(UPLOAD) else unescaped(url)]
    whole = given if cwd is None else os.path.join(cwd, given)
    path = unescaped(resolve(whole, must_exist=False)) if cwd is None or os.path.isabs(whole) else None
    _refuse_root(given, os.fsdecode(path or given))
    if path and (uploads := known.uploaded(path)):
        return [path, *uploads] if known.has_path(path) else uploads
    is_name = not {".", ".."} & set(given.split("/"))
    if is_name and (uploads := known.uploaded(given)) and not (path and known.has_path(path)):
        return uploads
    if not path:
        raise UsageError(f"{printable(given)} has not been ingested here.")
    return [path]


def _refuse_root(given: str, path: str) -> None:
    if set(path.split("/")) <= {"", ".", ".."}:
        raise UsageError(f"{printable(given)} would mean every source. Name a file or a folder.")


class _Known:
    """The tenant's names, read once for all that are looked up."""

    def __init__(self, tx: Transaction, tenant: str) -> None:
        self._tx, self._tenant = tx, tenant

    def uploaded(self, name: str | bytes) -> list[bytes]:
        """Without the members of the containers among them."""
        found = _within(self._uploads, "/".join(filter(None, printable(name).split("/"))).encode())
        among = set(found)
        return [one for one in found if among.isdisjoint(_containers(one))]

    def has_path(self, path: bytes) -> bool:
        return bool(_within(self._paths, path))

    @functools.cached_property
    def _uploads(self) -> _Names:
        return sorted((name[len(UPLOAD) :].partition(b"/")[2], name) for name in self._starting(UPLOAD))

    @functools.cached_property
    def _paths(self) -> _Names:
        return sorted((name, name) for name in self._starting(b"/"))

    def _starting(self, start: bytes) -> set[bytes]:
        kept = select(sources.c.name).where(sources.c.gone.is_distinct_from("forgotten"))
        return {
            name
            for table, query in ((sources, kept), (asked, select(asked.c.name)))
            for name in self._tx.scalars(
                query.where(table.c.tenant == self._tenant, func.substr(table.c.name, 1, len(start)) == start)
            )
        }


def _within(names: _Names, seen: bytes) -> list[bytes]:
    """As `walk.is_within`. Each range ends just after its last name: `0` follows `/`."""
    ranges = (seen, seen + b"\0"), (seen + b"/", seen + b"0"), (seen + b"!/", seen + b"!0")
    return [
        name
        for first, end in ranges
        for _, name in names[bisect_left(names, (first,)) : bisect_left(names, (end,))]
    ]


def _containers(name: bytes) -> list[bytes]:
    parts = name.split(b"!/")
    return [b"!/".join(parts[:count]) for count in range(1, len(parts))]
