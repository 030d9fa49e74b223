"""Finds the sources that paths, folders, globs and URLs name."""

import glob
import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tidemill.datatypes.outcomes import Outcome
from tidemill.errors import InputError, Problem, UsageError
from tidemill.sources.fetch import check_file, is_url, reading_source
from tidemill.sources.found import Found
from tidemill.sources.selection import Selection
from tidemill.sources.stamps import content_stamp, file_stamp
from tidemill.store.database import chunked

# Paths stay bytes here: they need not be UTF-8, and a million Path objects take seconds.

_Folder = tuple[int, int]

_ALL = Selection()
WILDCARD = re.compile(rb"[*?\[]")
_SYSTEM_NAMES = frozenset((b"Thumbs.db", b"desktop.ini", b"__MACOSX"))
HIDDEN = Outcome("skipped", Problem("hidden", "This is hidden, or a system's own. Name it to ingest it."))


def resolve(source: str | os.PathLike[str], *, must_exist: bool = True) -> bytes:
    """The absolute form of what a user named."""
    name = os.fsencode(source)
    if is_url(name):
        if not name.startswith(b"s3://") and "@" in urlsplit(os.fsdecode(name)).netloc:
            raise UsageError("A URL with a password would put it in every row. Download the file first.")
        return name
    if not name or b"\0" in name:
        raise UsageError(f"{os.fsdecode(name)!r} is no path.")
    name = os.path.abspath(os.path.expanduser(name))
    if must_exist and not os.path.lexists(name) and not next(glob.iglob(name, recursive=True), None):
        raise UsageError(f"{os.fsdecode(source)} does not exist, and matches no file.")
    return name


def is_root(name: bytes) -> bool:
    """Whether it can come to hold more files: a folder, a glob or an S3 prefix."""
    return name.startswith(b"s3://") or os.path.isdir(name) or not (is_url(name) or os.path.lexists(name))


def is_within(name: bytes, folder: bytes) -> bool:
    return name == folder or name.startswith((folder.rstrip(b"/") + b"/", folder + b"!/"))


def is_hidden(name: bytes) -> bool:
    return name.startswith((b".", b"~$")) or name in _SYSTEM_NAMES


def walk(
    names: Iterable[bytes],
    own_folders: Collection[Path],
    selection: Selection = _ALL,
    *,
    patterns: bool = True,
) -> Iterator[Found]:
    walker = Walker(own_folders, selection)
    for name in names:
        yield from walker.walk(name, patterns=patterns)


def base_of(root: bytes) -> bytes:
    """The folder that a root's patterns are relative to, with its slash."""
    if not is_url(root) and WILDCARD.search(root) and not os.path.lexists(root):
        root = os.path.dirname(WILDCARD.split(root)[0])
    return root.rstrip(b"/") + b"/"


def objects_named(names: Iterable[bytes]) -> dict[bytes, Found]:
    """Those of these names that are S3 objects. Neighbours share a listing."""
    by_folder: dict[bytes, list[str]] = defaultdict(list)
    for name in names:
        if name.startswith(b"s3://") and name.count(b"/") > 2 and not name.endswith(b"/"):
            by_folder[name.rpartition(b"/")[0]].append(name.decode())
    found = {}
    for urls in by_folder.values():
        from tidemill.store.blobs import s3

        bucket = s3.split_url(urls[0])[0]
        for entry in s3.look_up(bucket, [s3.split_url(url)[1] for url in urls]):
            one = _object(bucket, entry)
            found[one.name] = one
    return found


def _identity(status: os.stat_result) -> _Folder:
    return status.st_dev, status.st_ino


def _object(bucket: str, entry: dict[str, Any]) -> Found:
    return Found(f"s3://{bucket}/{entry['Key']}".encode(), entry["Size"], content_stamp(entry["ETag"]))


class Walker:
    """Tidemill's `own_folders` are passed over wherever they lie."""

    def __init__(
        self, own_folders: Collection[Path], selection: Selection, *, lists_objects: bool = True
    ) -> None:
        self._own = tuple(os.fsencode(f"{folder}/") for folder in own_folders)
        self._passed_over = frozenset(_identity(folder.stat()) for folder in own_folders if folder.exists())
        self._selection, self.lists_objects = selection, lists_objects
        self._here = base_of(os.getcwdb()) if selection else b"/"

    def walk(self, name: bytes, root: bytes | None = None, *, patterns: bool = True) -> Iterator[Found]:
        """`name` is resolved. It is selected as a part of `root`, if that is given."""
        if name.startswith(b"s3://") and self.lists_objects:
            yield from self._objects(name, len(base_of(root or name)))
        elif is_url(name):
            yield Found(name)
        elif patterns and not os.path.lexists(name) and next(glob.iglob(name, recursive=True), None):
            skip = len(base_of(name))
            for match in map(os.path.normpath, glob.iglob(name, recursive=True)):
                if not (match + b"/").startswith(self._own) and self._selection.barrier(match[skip:]) is None:
                    yield from self._visit(match, skip, self._passed_over)
        elif root or (self._selection and os.path.isdir(name)):
            skip = len(base_of(root or name))
            if self._selection.barrier(name[skip:]) is None:
                yield from self._visit(name, skip, self._passed_over)
        elif self.takes_named(name):
            yield from self._visit(name, len(name) + 1, self._passed_over)

    def takes_named(self, file: bytes) -> bool:
        """A file that is named lies in no root. It goes by its path from the current folder, or its name."""
        if not self._selection:
            return True
        is_below = file.startswith(self._here)
        return self._selection.selects(file[len(self._here) :] if is_below else os.path.basename(file))

    def _takes(self, relative: bytes) -> bool:
        return not (relative and self._selection) or self._selection.takes(relative)

    def _visit(self, path: bytes, skip: int, passed_over: frozenset[_Folder]) -> Iterator[Found]:
        """`path` is relative to its root from `skip` on."""
        relative, is_folder = path[skip:], False
        try:
            with reading_source():
                status = os.stat(path)
                if not (is_folder := stat.S_ISDIR(status.st_mode)):
                    check_file(status)
                    if self._takes(relative):
                        yield Found(path, status.st_size, file_stamp(status))
                elif _identity(status) not in passed_over and (
                    not relative or self._selection.enters(relative)
                ):
                    # A link back to a folder that is being walked leads to nothing new.
                    yield from self._walk_folder(path, skip, passed_over | {_identity(status)})
        except InputError as error:
            if is_folder or self._takes(relative):
                yield Found(path, outcome=Outcome.of(error))

    def _walk_folder(self, path: bytes, skip: int, passed_over: frozenset[_Folder]) -> Iterator[Found]:
        folder = os.path.join(path, b"")
        with os.scandir(path) as entries:
            # Sorted a stretch at a time, so that a folder of any size takes little memory.
            for names in chunked((entry.name for entry in entries), 20_000):
                for name in sorted(names):
                    child = folder + name
                    if is_hidden(name):
                        yield from self._hidden(child, child[skip:], passed_over)
                    elif not (found := _plain_file(child)):
                        yield from self._visit(child, skip, passed_over)
                    elif self._takes(child[skip:]):
                        yield found

    def _hidden(self, path: bytes, relative: bytes, passed_over: frozenset[_Folder]) -> Iterator[Found]:
        if os.path.isdir(path):
            if _identity(os.stat(path)) in passed_over:
                return
            relative += b"/"
        if self._takes(relative):
            yield Found(path, outcome=HIDDEN)

    def _objects(self, url: bytes, skip: int) -> Iterator[Found]:
        from tidemill.store.blobs import s3

        bucket, prefix = s3.split_url(url.decode())
        folder = f"{prefix.rstrip('/')}/".lstrip("/")
        head = f"s3://{bucket}/".encode()

        def unwanted_folder(key: str) -> str | None:
            name = head + key.encode()
            barrier = self._selection.barrier(name[skip:]) if key.startswith(folder) else None
            return (name[len(head) : skip] + barrier + b"/").decode() if barrier else None

        matched = False
        for entry in s3.list_objects(bucket, prefix, unwanted_folder):
            key = entry["Key"]
            if (key == prefix or key.startswith(folder)) and not key.endswith("/"):
                matched = True
                one = _object(bucket, entry)
                relative = one.name[skip:]
                if self._selection.selects(relative) if relative else self.takes_named(one.name):
                    yield one
        if not matched:
            yield Found(
                url, outcome=Outcome("failed", Problem("missing", "No object is there. Check the URL."))
            )


def _plain_file(path: bytes) -> Found | None:
    """The short way for nearly every entry of a folder."""
    try:
        status = os.stat(path)
        check_file(status)
    except (OSError, InputError):
        return None
    return Found(path, status.st_size, file_stamp(status))
