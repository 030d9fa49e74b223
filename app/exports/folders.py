"""Writes a folder with a file for each row."""

import hashlib
import re
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path

from tidemill.exports.views import VIEWS
from tidemill.files import write_atomically
from tidemill.store.rows import Row

_LONGEST_NAME_BYTES = 200


def write_folder(rows: Callable[[], Iterable[Row]], view: str, folder: Path) -> int:
    """A file for each row, laid out as the sources are below the folder that they share. Returns how many."""
    extension, render = VIEWS[view]
    shared: list[str] | None = None
    for row in rows():
        parents = _safe_parts(row.source)[:-1]
        shared = parents if shared is None else _common_start(shared, parents)
    written = 0
    for row in rows():
        if text := render(row):
            *parents, name = _safe_parts(row.source)[len(shared or ()) :] or ["unnamed"]
            write_atomically(
                folder.joinpath(*parents, f"{name}.{extension}"), text.encode(), durable=False, keep_mode=True
            )
            written += 1
    return written


def _common_start(some: list[str], others: list[str]) -> list[str]:
    return [name for name, _ in takewhile(lambda pair: pair[0] == pair[1], zip(some, others, strict=False))]


def _safe_parts(source: str) -> list[str]:
    """No part can lead out of a folder, and two sources never get the same parts."""
    scheme, is_url, rest = source.partition("://")
    parts = (
        [scheme, *rest.split("/")] if is_url and "/" not in scheme else source.removeprefix("/").split("/")
    )
    return [_safe_name(part) for part in parts]


def _safe_name(part: str) -> str:
    safe = re.sub(r'[\x00-\x1f\\:*?"<>|]', "_", part).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    if safe == part and part not in ("", ".", ".."):
        return part
    return f"{safe.lstrip('.')}~{hashlib.sha256(part.encode()).hexdigest()[:8]}"
