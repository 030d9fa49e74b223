"""Reads a manifest: a JSON object on each line, which names a source with its id and metadata."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any

import msgspec
import webencodings
from sqlalchemy import func, select

from tidemill.datatypes.outcomes import Outcome
from tidemill.errors import Problem, UsageError
from tidemill.sources.fetch import is_url
from tidemill.sources.found import Found
from tidemill.sources.walk import resolve
from tidemill.store.columns import meta_column, printable
from tidemill.store.database import Transaction
from tidemill.store.schema.core import items, jobs, sources

BAD_LINE = "bad_line"
Entries = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_LONGEST_LINE = 1 << 16
# A file that begins with this many bad lines is no manifest.
_MOST_BAD_AT_FIRST = 100
_FORM = 'Write each line as {"source": "a.pdf", "id": 7, "meta": {"year": 2024}}.'


class Manifest:
    """A file, `-` for standard input, or the objects themselves. It is read once, a line at a time."""

    def __init__(self, given: Entries) -> None:
        path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
        self.name = resolve("manifest" if path in (None, "-") else path or "", must_exist=False)
        self.is_file = path not in (None, "-") and os.path.isfile(self.name)
        self._folder = os.path.dirname(self.name) if self.is_file else os.getcwdb()
        self._bad: set[bytes] = set()
        self._is_read = False
        lines: Iterable[Any] = given if not isinstance(given, str | os.PathLike) else self._lines(path == "-")
        self._entries = self._parsed(lines)
        self._first = list(islice(self._entries, _MOST_BAD_AT_FIRST))
        problems = [one.outcome.problem for one in self._first if one.outcome and one.outcome.problem]
        if problems and len(problems) == len(self._first):
            raise UsageError(problems[0].message)
        if self._means_the_current_folder():
            raise UsageError(
                f"The paths in {printable(self.name)} lead from the current folder, not from its own. "
                "Make them whole, or give the manifest on standard input with `--manifest -`."
            )

    def __iter__(self) -> Iterator[Found]:
        """Each line's source, not yet looked at. A bad line is a failed source of its own."""
        yield from chain(self._first, self._entries)
        self._is_read = True

    def mended_lines(self, tx: Transaction, tenant: str) -> set[int]:
        """The sources of lines that were bad in an earlier run, and are not now."""
        if not self._is_read:
            return set()
        prefix = self._line_name("")
        failed = select(sources.c.id, sources.c.name).where(
            items.c.job_id.in_(select(jobs.c.id).where(jobs.c.tenant == tenant, jobs.c.failed > 0)),
            items.c.status == "failed",
            items.c.error_code == BAD_LINE,
            sources.c.id == items.c.source_id,
            sources.c.gone.is_(None),
            func.substr(sources.c.name, 1, len(prefix)) == prefix,
        )
        return {source.id for source in tx.rows(failed) if source.name not in self._bad}

    def _means_the_current_folder(self) -> bool:
        """Each line would otherwise leave a failed row, under a name that no later run mends."""
        names, top = [one.name for one in self._first if not one.outcome], os.path.join(self._folder, b"")
        from_here = (name.removeprefix(top) for name in names if name.startswith(top))
        return not any(map(os.path.lexists, names)) and any(map(os.path.isfile, from_here))

    def _line_name(self, number: int | str) -> bytes:
        return self.name + f":{number}".encode()

    def _lines(self, is_piped: bool) -> Iterator[str]:
        with ExitStack() as stack:
            try:
                raw: Any = sys.stdin.buffer if is_piped else stack.enter_context(open(self.name, "rb"))
            except OSError as error:
                raise UsageError(
                    f"{printable(self.name)} cannot be read: {error.strerror}. Name a manifest."
                ) from None
            buffered = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
            _, encoding = webencodings.decode(buffered.peek(4), "utf-8")
            # Bad bytes fail their own line. Only those of UTF-8 can be carried there.
            errors = "surrogateescape" if encoding.name == "utf-8" else "replace"
            text = io.TextIOWrapper(buffered, encoding.name, errors)
            stack.callback(text.detach)
            while line := text.readline(_LONGEST_LINE + 1):
                rest = line
                while rest and not rest.endswith("\n"):
                    rest = text.readline(_LONGEST_LINE)
                # Files that were joined have a mark at each seam.
                yield line.removeprefix("\ufeff")

    def _parsed(self, lines: Iterable[Any]) -> Iterator[Found]:
        for number, line in enumerate(lines, 1):
            if isinstance(line, str) and len(line) <= _LONGEST_LINE and not line.strip():
                continue
            try:
                yield self._entry(line)
            except (ValueError, TypeError, RecursionError, UsageError) as error:
                cause = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error).rstrip(".")
                message = f"Line {number} of {printable(self.name)} is wrong: {cause}. {_FORM}"
                self._bad.add(name := self._line_name(number))
                yield Found(name, outcome=Outcome("failed", Problem(BAD_LINE, message)))

    def _entry(self, line: Any) -> Found:
        if isinstance(line, str) and len(line) > _LONGEST_LINE:
            raise ValueError(f"it has more than {_LONGEST_LINE:,} characters")
        if isinstance(line, str) and line.strip() == "[":
            raise ValueError("it opens a JSON array, but a manifest is JSON Lines")
        entry = msgspec.json.decode(line) if isinstance(line, str) else line
        if not isinstance(entry, Mapping):
            raise ValueError("it is no object")
        others = dict(entry)
        source, meta = others.pop("source", None), others.pop("meta", None)
        if not source or not isinstance(source, str | os.PathLike):
            raise ValueError('it has no "source"')
        if not isinstance(meta, Mapping | None):
            raise ValueError('its "meta" is no object')
        if isinstance(others.get("id"), bool | list | dict):
            raise ValueError('its "id" is neither text nor a number')
        # A manifest is UTF-8 whatever the locale is.
        name = str(source).encode() if isinstance(line, str) else os.fsencode(source)
        path = name if is_url(name) else os.path.join(self._folder, os.path.expanduser(name))
        # It would fail as missing, under a name that mending the line leaves behind.
        if (b"\\" in name or b"://" in name) and not (is_url(name) or os.path.lexists(path)):
            raise ValueError('its "source" is no path with forward slashes, nor an http(s) or s3 URL')
        return Found(
            resolve(os.fsdecode(path), must_exist=False), meta=meta_column({**(meta or {}), **others})
        )
