"""The part of the client that tells what sources have in common."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tidemill.client.local.base import ClientBase
from tidemill.store.queries.repeats import Repeat, repeats

if TYPE_CHECKING:
    from tidemill.search.entities import Entity


class Relating(ClientBase):
    def entities(
        self, beside: str | Sequence[str] = (), *, type: str | None = None, limit: int = 50
    ) -> "list[Entity]":
        """Those that most sources name, or those that appear together with all of `beside`."""
        from tidemill.search.entities import entities

        with self._store.read() as tx:
            return entities(tx, self.tenant, beside, type, limit)

    def repeated_invoices(self) -> list[Repeat]:
        """Each vendor, date and total that `extract` found in several sources, with its ready schema."""
        with self._store.read() as tx:
            return repeats(tx, self.tenant)
