"""The part of the client that looks after keys and the store."""

from pathlib import Path
from typing import TYPE_CHECKING

from tidemill.client.local.base import ClientBase, Source
from tidemill.store.queries import keys
from tidemill.store.queries.keys import Key
from tidemill.store.switches import keeps_indexes

if TYPE_CHECKING:
    from tidemill.upkeep.check import Finding


class Administering(ClientBase):
    def create_key(self, name: str = "", *, operator: bool = False) -> tuple[Key, str]:
        """An API key for this tenant, and its secret."""
        with self._store.write() as tx:
            return keys.create(tx, self.tenant, name, operator=operator)

    def revoke_key(self, key_id: int) -> None:
        with self._store.write() as tx:
            keys.revoke(tx, key_id)

    def api_keys(self) -> list[Key]:
        """Those of every tenant."""
        with self._store.read() as tx:
            return keys.listing(tx)

    def check(self, *, repair: bool = False) -> "list[Finding]":
        """What is wrong with rows, artifacts and indexes. With `repair`, it is mended or queued again."""
        from tidemill.upkeep.check import check

        return check(self._store, repair=repair)

    def keeps_indexes(self) -> bool:
        with self._store.read() as tx:
            return keeps_indexes(tx)

    def set_indexes(self, on: bool) -> None:
        """Build the search indexes from the stored results, or drop them and keep none. For every tenant."""
        from tidemill.search.index.switches import set_indexes

        set_indexes(self._store, on)

    def backup(self, folder: Source) -> None:
        """Copy everything as of one instant into a new folder, while jobs run."""
        from tidemill.upkeep.backup import back_up

        back_up(self._store, Path(folder))

    def restore(self, folder: Source) -> None:
        """Fill this empty home or database from a backup."""
        from tidemill.upkeep.backup import restore

        restore(Path(folder), self._store)
