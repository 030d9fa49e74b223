"""A database and the storage that belongs to it."""

import functools
import os
from pathlib import Path

from tidemill import forks
from tidemill.errors import SetupError
from tidemill.settings import Settings
from tidemill.store.database import Database
from tidemill.store.read_only import refusal
from tidemill.store.schema import ensure_schema
from tidemill.store.storage import Storage, open_storage


class Store:
    def __init__(self, settings: Settings, *, upgrade: bool = False) -> None:
        self.settings = settings
        try:
            # Private, since it holds the text of every file.
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(
                f"The home {settings.home} cannot be made: {error.strerror}. Set TIDEMILL_HOME."
            ) from error
        self.database = Database(settings)
        forks.protect(self)
        self.read, self.write = self.database.read, self.database.write
        # Other machines may still run the old release on a shared database.
        ensure_schema(self.database, may_upgrade=upgrade or self.database.is_sqlite)
        self._inode = self.database.inode()

    def is_replaced(self) -> bool:
        """Whether SQLite's file has been deleted, or swapped for another, since this was opened."""
        return self.database.inode() != self._inode

    @functools.cached_property
    def storage(self) -> Storage:
        """Checked on first use, since a machine with other storage would keep artifacts from the rest."""
        if not self.has_own_storage():
            raise SetupError(
                f"{self.settings.storage_url or self.settings.home / 'storage'} is not the storage of this "
                "database. Give every machine the same TIDEMILL_STORAGE_URL. If the storage is lost, run "
                "`tidemill check --repair`."
            )
        return open_storage(self.settings)

    def has_own_storage(self) -> bool:
        """The first to ask leaves a mark in the storage, which the rest look for."""
        storage = open_storage(self.settings)
        with self.read() as tx:
            mark, is_marked = f"store-{tx.counter('store_id'):x}", tx.counter("storage_marked")
        if is_marked:
            return storage.exists(mark)
        if self.database.is_read_only:
            return True
        storage.write(mark, b"This file ties the storage to its Tidemill database.\n")
        with self.write() as tx:
            tx.set_counter("storage_marked", 1)
        return True

    def local_folder(self, name: str) -> Path:
        """A folder in this machine's home, for what no other machine needs."""
        folder = self.settings.home / name
        if self.database.is_read_only and not os.access(self.settings.home, os.W_OK):
            raise refusal(self.database.file)
        folder.mkdir(exist_ok=True)
        return folder

    def close(self) -> None:
        """Drop every connection. The store stays usable, and a fork inherits nothing open."""
        self.database.close()
        if "storage" in self.__dict__:
            self.storage.close()

    def before_fork(self) -> None:
        self.close()

    def after_fork_in_child(self) -> None:
        """Forgets any connection that another thread gave back in the meantime."""
        self.database.engine.dispose(close=False)
