"""The part of the remote client that tells what sources have in common."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tidemill.client.remote.connection import Connection
from tidemill.store.queries.repeats import Repeat

if TYPE_CHECKING:
    from tidemill.search.entities import Entity


class Relating:
    _connection: Connection

    def entities(
        self, beside: str | Sequence[str] = (), *, type: str | None = None, limit: int = 50
    ) -> "list[Entity]":
        from tidemill.search.entities import Entity

        names = [beside] if isinstance(beside, str) else list(beside)
        return self._connection.get("/entities", list[Entity], beside=names, type=type, limit=limit)

    def repeated_invoices(self) -> list[Repeat]:
        return self._connection.get("/repeated-invoices", list[Repeat])
