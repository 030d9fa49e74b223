"""A site whose stages run in this process, with the echoing step."""

import os
from contextlib import contextmanager
from unittest import mock

from harness.inline import Inline
from harness.steps import ECHO


class Nightly(Inline):
    def __init__(self, site):
        site.home.mkdir(exist_ok=True)
        super().__init__(site.home)
        self.site = site
        # Messages only wake workers, and there are none.
        self.mill._producer.commit = self._commit

    def _commit(self, change):
        with self.store.write() as tx:
            return change(tx)

    def job(self, *sources, steps=(ECHO,), **options):
        job = self.mill.ingest(*sources, steps=steps, **options)
        self.run()
        return job

    def names(self, rows):
        return sorted(row.source.removeprefix(f"{self.site.inbox}/") for row in rows)

    def reindex(self, *sources):
        stale = self.mill.reindex(*sources)
        stale.start()
        self.run()
        return stale

    def count(self, table):
        return self.site.sql(f"SELECT count(*) FROM tidemill_{table}")[0][0]


@contextmanager
def opened(site):
    with mock.patch.dict(os.environ, site.environment | {"TIDEMILL_OWN_WORKERS": "0"}, clear=True):
        nightly = Nightly(site)
        try:
            yield nightly
        finally:
            nightly.close()
