"""Finds out what a question's inputs hold, with no more reading than it takes."""

import functools
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tidemill.asking import subprocess_calls
from tidemill.asking.answer_cache import AnswerCache
from tidemill.asking.event_stream import Allowance, EventStream
from tidemill.asking.inputs import Given
from tidemill.asking.messages import MOST_INPUTS, check_inputs
from tidemill.asking.resources import Resources
from tidemill.asking.threads import side_by_side
from tidemill.datatypes.media_info import MediaInfo
from tidemill.datatypes.results import File
from tidemill.errors import InputError, SetupError
from tidemill.media import containers
from tidemill.pipeline.execution import isolated
from tidemill.pipeline.intake import DEEPEST_NESTING
from tidemill.sources.content_lookup import Held, holder_of
from tidemill.sources.fetch import UPLOAD, download, hash_file, is_url, read_steadily
from tidemill.sources.found import Found
from tidemill.sources.pinned_files import permitted
from tidemill.sources.walk import is_hidden
from tidemill.store.blobs.storage import content_key
from tidemill.system.files import open_file

INPUTS_AT_ONCE = 16


@dataclass(eq=False)
class Subject:
    """An input, identified."""

    name: bytes
    sha256: bytes
    shape: MediaInfo
    allowance: Allowance
    find: Callable[[], Held | None] = field(repr=False)
    item: int | None = None

    @functools.cached_property
    def held(self) -> Held:
        """Looked for only if something must be computed."""
        if not (held := self.find()):
            raise InputError("missing", "This file is not there any more. Put it back, or leave it out.")
        return held

    @property
    def path(self) -> bytes:
        return os.fsencode(self.held.file.path)


class Identifier:
    """Closing it deletes what it has downloaded and unpacked."""

    def __init__(
        self,
        resources: Resources,
        cache: AnswerCache,
        stream: EventStream,
        given: Given,
        timeout: float | None,
    ) -> None:
        self._resources, self._cache, self._stream, self._timeout = resources, cache, stream, timeout
        self._given = given
        self._spooled = {one.hashed.sha256: one.path for one in given.spool.files} if given.spool else {}
        self._folders: list[str] = []
        self._count = len(given.found)

    def close(self) -> None:
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)

    def subjects(self) -> list[Subject]:
        return [
            one for found in side_by_side(self.within, self._given.found, INPUTS_AT_ONCE) for one in found
        ]

    def within(self, found: Found, path: Path | None = None, depth: int = 0) -> list[Subject]:
        """The file itself and, for an archive or a mail, its members."""
        if found.outcome and found.outcome.problem:
            self._stream.leave_out(found.name, found.outcome.problem)
            return []
        subjects = []
        try:
            subject = self.subject(found, path)
            subjects += [] if containers.is_archive(subject.shape) else [subject]
            if containers.holds_members(subject.shape):
                subjects += self._members(subject, depth + 1)
        except (InputError, SetupError) as error:
            self._stream.leave_out(found.name, error)
        return subjects

    def subject(self, found: Found, path: Path | None = None) -> Subject:
        allowance, store, policy = (
            self._stream.allowance(self._timeout),
            self._resources.store,
            self._given.policy,
        )
        if path is None and not found.upload and (known := self._cache.content_of(found)):
            find = functools.partial(holder_of, store, known[0], guarded=bool(policy))
            return Subject(found.name, *known, allowance, find)
        sha256, stamp = found.upload, None
        if sha256:
            path = self._spooled.get(sha256) or self._uploaded(sha256)
        elif found.as_last_read or (path is None and found.name.startswith(UPLOAD)):
            raise InputError("missing", "Nothing readable has been ingested under this name. Send its file.")
        elif path or is_url(found.name):
            path = path or self._downloaded(found.name, allowance)
            sha256 = hash_file(path).sha256
        else:
            path = permitted(found.name, policy) if policy else Path(os.fsdecode(found.name))
            sha256, stamp = self._hashed(found, path)
        self._cache.note_source(found.name, sha256)
        shape = self._shape(found.name, sha256, path, allowance)
        held = Held(File(path, shape), stamp)
        return Subject(found.name, sha256, shape, allowance, lambda: held)

    def _hashed(self, found: Found, path: Path) -> tuple[bytes, str | None]:
        if sha256 := self._cache.recall(self._cache.key("hash", found.name, found.stamp), bytes):
            return sha256, found.stamp
        hashed, stamp = read_steadily(path, lambda: hash_file(path))
        self._cache.note(self._cache.key("hash", found.name, stamp), hashed.sha256)
        return hashed.sha256, stamp

    def _shape(self, name: bytes, sha256: bytes, path: Path, allowance: Allowance) -> MediaInfo:
        ending = os.path.basename(name.partition(b"?")[0] if name.startswith(b"http") else name)
        key = self._cache.key("shape", sha256, name)
        if not (shape := self._cache.recall(key, MediaInfo)):
            shape = self._resources.readers.call(allowance, isolated.sniff, os.fsencode(path), ending)
            self._cache.note(key, shape)
        return shape

    def _uploaded(self, sha256: bytes) -> Path:
        try:
            return self._resources.store.storage.local_file(content_key(sha256))
        except FileNotFoundError:
            raise InputError("missing", "This file's copy is not in storage. Send it again.") from None

    def _downloaded(self, url: bytes, allowance: Allowance) -> Path:
        self._stream.check()
        path, looked_at = Path(self._folder(), "download"), time.monotonic()
        with open_file(path, "wb") as file:
            for chunk in download(os.fsdecode(url), self._given.policy):
                file.write(chunk)
                allowance.spend(time.monotonic() - looked_at)
                looked_at = time.monotonic()
        return path

    def _members(self, container: Subject, depth: int) -> list[Subject]:
        if depth > DEEPEST_NESTING:
            raise InputError("too_large", f"This lies within {DEEPEST_NESTING} containers. Unpack it first.")
        place = container.path, container.shape, os.fsencode(self._folder())
        members = self._resources.readers.call(
            container.allowance, subprocess_calls.unpack, *place, MOST_INPUTS
        )
        self._count += len(members)
        check_inputs(self._count)
        subjects = []
        for member in members:
            name = b"%s!/%s" % (container.name, os.fsencode(member.name))
            if member.problem:
                self._stream.leave_out(name, member.problem)
            elif not any(map(is_hidden, os.fsencode(member.name).split(b"/"))):
                subjects += self.within(Found(name), Path(os.fsdecode(member.path)), depth)
        return subjects

    def _folder(self) -> str:
        # Beside the spools and named as they are, so that one that a crash leaves is cleared with them.
        folder = tempfile.mkdtemp(
            prefix=f"{os.getpid()}-", dir=self._resources.store.local_folder("incoming")
        )
        self._folders.append(folder)
        return folder
