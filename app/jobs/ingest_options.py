"""What an ingest can be asked, whether it runs here or on a server."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from tidemill.errors import UsageError
from tidemill.jobs.defaults import Defaults, Patterns
from tidemill.settings import Settings
from tidemill.sources.found import Found
from tidemill.sources.listing import Listing, Source
from tidemill.sources.manifest import Entries
from tidemill.sources.walk import resolve
from tidemill.store.blobs.storage import own_folders

if TYPE_CHECKING:
    from tidemill.jobs.job import Watcher

_HIGHEST_PRIORITY = 1_000_000


class _WorkOptions(TypedDict, total=False):
    steps: Sequence[str] | None
    # By step, and by `step.param`.
    models: Mapping[str, str] | None
    params: Mapping[str, Any] | None
    # A JSON Lines file, or its objects.
    manifest: Entries | None
    # As in .gitignore.
    include: Patterns
    exclude: Patterns
    limit: int | None
    passwords: Sequence[str]
    force: bool


class ForecastOptions(_WorkOptions, total=False):
    # More sources. One that does not exist becomes a failed item, and not an error.
    listed: Iterable[Source]


class WatchOptions(_WorkOptions, total=False):
    meta: Mapping[str, Any] | None
    max_failures: int | str | None
    priority: int | None
    # Whether the job outlives this process.
    detach: bool
    on_progress: "Watcher | None"


class IngestOptions(ForecastOptions, WatchOptions, total=False):
    # The folders that `listed` came from, where a reindex will look for new files.
    found_in: Sequence[Source]


class Ingest:
    """The options, checked, and with the settings file's `[ingest]` in what they leave open."""

    def __init__(
        self, settings: Settings, sources: Sequence[Source], options: IngestOptions, *, runs_here: bool = True
    ) -> None:
        defaults = Defaults(settings)
        self.priority = defaults.priority(options.get("priority"))
        if abs(self.priority) > _HIGHEST_PRIORITY:
            raise UsageError(f"The priority must be within {_HIGHEST_PRIORITY:,} of 0.")
        self.listing = Listing(
            sources,
            options.get("listed", ()),
            options.get("manifest"),
            defaults.selection(options.get("include"), options.get("exclude")),
            options.get("limit"),
            options.get("found_in", ()),
        )
        self.work = defaults.work(
            options.get("steps"), options.get("models"), options.get("params"), runs_here=runs_here
        )
        self.meta = defaults.meta(options.get("meta"))
        self.max_failures = defaults.max_failures(options.get("max_failures"))
        passwords = options.get("passwords", ())
        self.passwords = [passwords] if isinstance(passwords, str) else passwords
        self.force = options.get("force", False)
        self._own_folders, self._runs_here = own_folders(settings), runs_here

    def found(self) -> Iterator[Found]:
        return self.listing.found(self._own_folders, lists_objects=self._runs_here)


def each_change(
    settings: Settings, sources: Sequence[Source], settle_seconds: float, options: WatchOptions
) -> Iterator[IngestOptions]:
    """An ingest of the files in these folders, and then one for each set of changes, for ever."""
    from tidemill.sources.polling import settled_files

    selection = Defaults(settings).selection(options.get("include"), options.get("exclude"))
    for names in settled_files(list(map(resolve, sources)), own_folders(settings), settle_seconds, selection):
        yield {**options, "listed": map(os.fsdecode, names), "found_in": sources}
