"""What every part of the client stands on: settings, the store, the workers and the tenant."""

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tidemill.jobs.job import Job
from tidemill.jobs.producer import Producer
from tidemill.models import cache
from tidemill.settings import Settings
from tidemill.store.blobs.storage import FolderStorage, open_storage
from tidemill.store.queries.job_items import find_job
from tidemill.store.store import Store

if TYPE_CHECKING:
    from tidemill.search.searcher import Searcher

Source = str | os.PathLike[str]


class ClientBase:
    def __init__(
        self,
        home: Source | None = None,
        *,
        database_url: str | None = None,
        broker_url: str | None = None,
        storage_url: str | None = None,
        config: Source | None = None,
        tenant: str = "default",
    ) -> None:
        self.settings = Settings.load(
            home=home and os.fspath(home),
            config=config and os.fspath(config),
            database_url=database_url,
            broker_url=broker_url,
            storage_url=storage_url,
        )
        cache.follow(self.settings)
        self.tenant = tenant
        self._store = Store(self.settings)
        self._producer = Producer(self._store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._producer.close()
        self._store.close()

    @property
    def store(self) -> Store:
        return self._store

    def for_tenant(self, tenant: str) -> Self:
        """A client that shares this one's connections, workers and models. Close only the first."""
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__ | {"tenant": tenant, "_searcher": self._searcher}
        return other

    def job(self, job_id: int) -> Job:
        with self._store.read() as tx:
            return Job(self._producer, self.tenant, find_job(tx, self.tenant, job_id).id)

    def own_folders(self) -> list[Path]:
        """Never ingested, even where they lie within a folder that is."""
        storage = None if self.settings.storage_url.startswith("s3://") else open_storage(self.settings)
        return [
            self.settings.home,
            self.settings.cache,
            *([storage.root] if isinstance(storage, FolderStorage) else []),
        ]

    @functools.cached_property
    def _searcher(self) -> "Searcher":
        from tidemill.search.searcher import Searcher

        return Searcher(self._store)
