"""All that one ingest names, as a stream of sources."""

import logging
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from tidemill.errors import UsageError
from tidemill.sources.found import Found
from tidemill.sources.manifest import Entries, Manifest
from tidemill.sources.selection import Selection
from tidemill.sources.walk import HIDDEN, Walker, is_root, objects_named, resolve
from tidemill.store.database import chunked

Source = str | os.PathLike[str]

log = logging.getLogger("tidemill")

_ENTRIES_AT_ONCE = 5000


class Listing:
    def __init__(
        self,
        sources: Sequence[Source],
        listed: Iterable[Source],
        manifest: Entries | None,
        selection: Selection,
        limit: int | None,
        found_in: Sequence[Source] = (),
    ) -> None:
        if limit is not None and limit < 1:
            raise UsageError("The limit must be 1 or more.")
        named = [resolve(source) for source in sources]
        # A string is iterable too, and one of its characters may be the root folder.
        listed = [listed] if isinstance(listed, str) else listed
        self.names = named + [resolve(source, must_exist=False) for source in listed]
        self.manifest = None if manifest is None else Manifest(manifest)
        self.selection, self.limit = selection, limit
        # A trial leaves no watch to take in the rest.
        self.roots = [] if limit else list(filter(is_root, [*named, *map(resolve, found_in)]))
        # What was found in folders has been selected there.
        self._applied = Selection() if found_in else selection

    def found(self, own_folders: Collection[Path], *, lists_objects: bool = True) -> Iterator[Found]:
        """Without `lists_objects`, an s3:// URL is passed on as it is."""
        walker = Walker(own_folders, self._applied, lists_objects=lists_objects)
        found: Iterator[Found] = chain(
            chain.from_iterable(map(walker.walk, self.names)), self._in_manifest(walker)
        )
        found = self._warning_of_none(found) if self._applied.include else found
        return islice((one for one in found if one.outcome != HIDDEN), self.limit) if self.limit else found

    def _warning_of_none(self, found: Iterator[Found]) -> Iterator[Found]:
        one = None
        for one in found:
            yield one
        if one is None:
            log.warning(
                "No file matches %s. Case counts.",
                " or ".join(self._applied.include),
            )

    def _in_manifest(self, walker: Walker) -> Iterator[Found]:
        for entries in chunked(self.manifest or (), min(self.limit or _ENTRIES_AT_ONCE, _ENTRIES_AT_ONCE)):
            objects = objects_named(entry.name for entry in entries) if walker.lists_objects else {}
            for entry in entries:
                if entry.outcome:
                    yield entry
                elif entry.name not in objects:
                    yield from (
                        one._replace(meta=entry.meta) for one in walker.walk(entry.name, patterns=False)
                    )
                elif walker.takes_named(entry.name):
                    yield objects[entry.name]._replace(meta=entry.meta)
