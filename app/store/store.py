"""A database and the storage that belongs to it."""

import functools
import glob
import os
from pathlib import Path

from tidemill.errors import SetupError
from tidemill.settings import Settings
from tidemill.store.blobs.base import Storage
from tidemill.store.blobs.storage import OWN_KEYS, open_storage, storage_folder
from tidemill.store.database import Database
from tidemill.store.migration import ensure_schema
from tidemill.store.read_only import refusal
from tidemill.system import forks
from tidemill.system.files import make_folder, mend

# What Tidemill makes in a home. Whatever else lies there is the user's.
_OWN_PATHS = (
    r"(tidemill|broker)\.db(-wal|-shm|-lock|-journal)?|(workers|workers\.old|indexing)\.log"
    r"|(broker\.db-bells|export-ledgers|incoming|indexes|recordings|restoring|run|temporary)(/.*)?"
    rf"|storage(/({OWN_KEYS}))?"
)


class Store:
    def __init__(self, settings: Settings, *, upgrade: bool = False) -> None:
        self.settings = settings
        try:
            make_folder(settings.home)
        except OSError as error:
            raise SetupError(
                f"The home {settings.home} cannot be made: {error.strerror}. Set TIDEMILL_HOME."
            ) from error
        self.database = Database(settings)
        for path in (settings.home, *([self.database.file] if self.database.is_sqlite else [])):
            if os.path.exists(path) and not os.access(path, os.R_OK):
                raise SetupError(
                    f"{path} is private to another user. Set TIDEMILL_HOME to a folder of your own, or have "
                    "its owner set the home up for a group: `chgrp GROUP` and `chmod 2770` on the folder."
                )
        forks.protect(self)
        self.read, self.write = self.database.read, self.database.write
        # Other machines may still run the old release on a shared database.
        ensure_schema(self.database, may_upgrade=upgrade or self.database.is_sqlite)
        self._inode = self.database.inode()
        mend(settings.home, _OWN_PATHS)
        self._mend_storage()

    def _mend_storage(self) -> None:
        """Only a folder that bears a mark, since a wrong setting may name any."""
        folder = storage_folder(self.settings)
        if folder and glob.glob("store-*", root_dir=folder):
            mend(folder, OWN_KEYS)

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
        self._mend_storage()
        with self.write() as tx:
            tx.set_counter("storage_marked", 1)
        return True

    def local_folder(self, name: str) -> Path:
        """A folder in this machine's home, for what no other machine needs."""
        folder = self.settings.home / name
        if self.database.is_read_only and not os.access(self.settings.home, os.W_OK):
            raise refusal(self.database.file)
        make_folder(folder, parents=False)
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
