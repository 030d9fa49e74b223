"""Writes a folder with a file for each row, or for each of its figures."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tidemill.exports.views import VIEWS
from tidemill.store.queries.rows import Row
from tidemill.system.files import make_folder, open_file, write_atomically

_LONGEST_NAME_BYTES = 200

# Each format that is a folder, with its files' extension.
FOLDERS = {view: extension for view, (extension, _) in VIEWS.items()} | {"figures": "figure.png"}

Rows = Callable[[], Iterable[Row]]
# Gives an artifact by its key. Only figures need it.
Artifacts = Callable[[str], bytes] | None


class Updated(NamedTuple):
    written: int
    removed: int
    # The files of the view's kind that lie there too.
    others: list[Path]


def write_folder(rows: Rows, view: str, folder: Path, artifacts: Artifacts = None) -> int:
    """A file for each row, laid out as the sources are below the folder that they share. Returns how many."""
    return sum(1 for _ in _write_each(rows, view, folder, artifacts))


def ledger_path(home: Path, store: str, view: str, folder: Path) -> Path:
    """In the home, so that the folder holds nothing but the export. `store` names the store and tenant."""
    key = hashlib.sha256(os.fsencode(f"{store}\0{view}\0{folder.resolve()}")).hexdigest()
    return home / "export-ledgers" / key


def update_folder(
    rows: Rows, view: str, folder: Path, ledger: Path | None, artifacts: Artifacts = None
) -> Updated:
    """As `write_folder`. Then removes the files in `ledger` that it did not write again, if they are intact.

    A ledger has a line for each file that was written: a hash of its name, its time and its bytes.
    """
    earlier: set[bytes] = set()
    log = None
    # With a home that cannot be written, the export goes on without noting its files.
    with suppress(OSError):
        if ledger:
            earlier = set(ledger.read_bytes().split()) if ledger.exists() else earlier
            make_folder(ledger.parent)
            log = open_file(ledger, "ab", buffering=0)
    written: dict[str, bytes] = {}
    # Noted one by one, so that the files of an interrupted export are known too.
    with log or open(os.devnull, "wb") as noting:
        for path, data in _write_each(rows, view, folder, artifacts):
            written[str(path)] = line = _fingerprint(folder, path, data) + b"\n"
            noting.write(line)
    removed, others = 0, []
    for path in _files_ending(folder, f".{FOLDERS[view]}"):
        if str(path) in written:
            continue
        if earlier and _remove_if_among(earlier, folder, path):
            removed += 1
        elif _view_of(path) == view:
            others.append(path)
    if ledger and log:
        write_atomically(ledger, b"".join(written.values()), durable=False)
    return Updated(len(written), removed, sorted(others))


def _write_each(rows: Rows, view: str, folder: Path, artifacts: Artifacts) -> Iterator[tuple[Path, bytes]]:
    shared: list[str] | None = None
    for row in rows():
        parents = _safe_parts(row.source)[:-1]
        shared = parents if shared is None else _common_start(shared, parents)
    for row in rows():
        for ending, data in _files_of(row, view, artifacts):
            *parents, name = _safe_parts(row.source)[len(shared or ()) :] or ["unnamed"]
            path = folder.joinpath(*parents, f"{name}.{ending}")
            write_atomically(path, data, durable=False, keep_mode=True)
            yield path, data


def _files_of(row: Row, view: str, artifacts: Artifacts) -> Iterator[tuple[str, bytes]]:
    """Each with what follows the source's name in its own."""
    if view in VIEWS:
        if text := VIEWS[view][1](row):
            yield FOLDERS[view], text.encode()
        return
    assert artifacts
    on_page = Counter[int]()
    for figure in row.entries("figures"):
        on_page[page := figure.get("page", 1)] += 1
        yield f"p{page}-{on_page[page]}.{FOLDERS[view]}", artifacts(figure["artifact"])


def _fingerprint(folder: Path, path: Path, data: bytes) -> bytes:
    """The time tells a file from the same text that another export has written over it."""
    facts = os.fsencode(f"{path.relative_to(folder)}\0{path.lstat().st_mtime_ns}\0")
    return hashlib.sha256(facts + data).hexdigest()[:32].encode()


def _files_ending(folder: Path, ending: str) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names if name.endswith(ending))


def _remove_if_among(fingerprints: set[bytes], folder: Path, path: Path) -> bool:
    """With the folders that this leaves empty."""
    try:
        if not path.is_file() or _fingerprint(folder, path, path.read_bytes()) not in fingerprints:
            return False
        path.unlink()
    except OSError:
        return False
    with suppress(OSError):
        for parent in path.relative_to(folder).parents[:-1]:
            (folder / parent).rmdir()
    return True


def _view_of(path: Path) -> str:
    """By the longest extension, since that of minutes ends as Markdown's does."""
    fitting = [view for view, extension in FOLDERS.items() if path.name.endswith(f".{extension}")]
    return max(fitting, key=lambda view: len(FOLDERS[view]))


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
