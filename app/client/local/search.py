"""The part of the client that finds sources."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from tidemill.client.local.base import ClientBase, Source

if TYPE_CHECKING:
    from tidemill.reuse.duplicates.groups import Group
    from tidemill.search.hits import Hit


class Searching(ClientBase):
    def search(
        self,
        query: str = "",
        *,
        like: Source | None = None,
        limit: int = 10,
        kind: str | Sequence[str] | None = None,
        job: int | None = None,
        path: Source | None = None,
        label: str | None = None,
        entity: str | Sequence[str] | None = None,
        since: date | None = None,
        until: date | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> "list[Hit]":
        """The sources that best match `query` by words, meaning or looks, or are most `like` a file.

        Any text is just text. `since` and `until` bound when a source was ingested. With only filters, the
        latest sources come first. Many threads may search at once.
        """
        from tidemill.search.filters import Filters

        kinds = kind.split(",") if isinstance(kind, str) else kind or ()
        filters = Filters(kinds, job, path, label, since, until, meta, entity or ())
        return self._searcher.search(self.tenant, query, like, limit, filters)

    def duplicates(self) -> "list[Group]":
        """The current sources that are exact copies, verified copies or merely similar."""
        from tidemill.reuse.duplicates.groups import groups

        return groups(self._store, self.tenant)
