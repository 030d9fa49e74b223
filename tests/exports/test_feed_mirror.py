"""Whatever happens, in whatever order, a copy that is fed only changes ends equal to a full export."""

import random
from contextlib import suppress

import pytest

from harness.embedding import FIRST_WORD
from harness.feed import STEPS, Mirror
from harness.site import zipped
from tidemill.errors import UsageError
from tidemill.exports import stored
from tidemill.pipeline.leases import dissolve
from tidemill.store.queries import rows
from tidemill.store.schema.core import results

WORDS = ["tide", "mill", "sluice", "pond", "wheel"]


class Crash(Exception):
    pass


class World:
    def __init__(self, service, seed):
        self.service, self.mill, self.chance = service, service.mill, random.Random(seed)
        self.folder = service.site.write({"anchor.txt": "anchor"})
        self.mirrors = [Mirror(self.mill, chunks=chunks) for chunks in (False, True)]

    def text(self):
        """Few texts, so that files and chunks repeat. An empty file fails."""
        return "\n\n".join(self.chance.choices(WORDS[:3], k=self.chance.choice([0, 1, 1, 1, 2, 4])))

    def some_file(self):
        return self.chance.choice(sorted(self.folder.glob("f*")) or [self.add()])

    def some_job(self):
        return self.chance.choice(self.mill.jobs(4) or [self.ingest().progress()]).job

    def add(self):
        path = self.folder / f"f{self.chance.randrange(10)}.txt"
        path.write_text(self.text())
        return path

    def pack(self):
        members = {f"{name}.txt": self.text() for name in self.chance.sample(WORDS, 2)}
        (self.folder / "f.zip").write_bytes(zipped(members))

    def edit(self):
        self.some_file().write_text(self.text())

    def move(self):
        self.some_file().replace(self.folder / f"f{self.chance.randrange(10)}.txt")

    def delete(self):
        self.some_file().unlink()

    def ingest(self):
        steps = self.chance.choice([STEPS, STEPS, STEPS, [FIRST_WORD], [*STEPS, FIRST_WORD]])
        meta = {"shelf": self.chance.choice("aab")}
        return self.mill.ingest(self.folder, steps=steps, meta=meta, force=self.chance.random() < 0.1)

    def reindex(self):
        self.mill.reindex().start()

    def forget(self):
        self.mill.forget(self.some_file())

    def correct(self):
        self.mill.correct(self.some_file(), self.chance.choice(WORDS))

    def withdraw(self):
        for correction in list(self.mill.corrections())[:1]:
            self.mill.withdraw_correction(correction.id)

    def clear(self):
        if sha256 := self.mill.result(self.some_file()).sha256:
            self.mill.clear(sha256, reprocess=self.chance.random() < 0.5)

    def retry(self):
        self.mill.retry(self.some_job())

    def cancel(self):
        self.mill.job(self.some_job()).cancel()

    def repair(self):
        self.service.run()
        with self.mill.store.write() as tx:
            ids = tx.scalars(results.select().with_only_columns(results.c.id).order_by(results.c.id))
            tx.among(results.delete(), results.c.id, self.chance.sample(ids, min(1, len(ids))))
        self.mill.check(repair=True)

    def work(self):
        for _ in range(self.chance.randint(1, 5)):
            if ready := self.service.batches():
                self.service.advance(self.chance.choice(ready))

    def crash_workers(self):
        batch_ids = [batch.id for batch in self.service.batches()]
        with self.mill.store.write() as tx:
            dissolve(tx, batch_ids)

    def pull(self):
        def meanwhile():
            if (luck := self.chance.random()) < 0.03:
                raise Crash
            if luck < 0.15:
                self.work()

        for mirror in self.mirrors:
            with suppress(Crash):
                mirror.pull(meanwhile)

    def settle(self):
        self.service.run()
        for mirror in self.mirrors:
            mirror.check()

    def live(self, turns):
        often = [self.add, self.edit, self.ingest, self.reindex, self.work, self.pull, self.settle]
        seldom = [self.pack, self.move, self.delete, self.forget, self.correct, self.withdraw, self.clear]
        seldom += [self.retry, self.cancel, self.repair, self.crash_workers]
        for act in self.chance.choices(often * 2 + seldom, k=turns):
            with suppress(UsageError):
                act()
        self.ingest()
        self.settle()


@pytest.fixture(autouse=True)
def short_pages(monkeypatch):
    monkeypatch.setattr(stored, "_PAGE_SOURCES", 3)
    monkeypatch.setattr(rows, "_PAGE_ITEMS", 3)


@pytest.mark.parametrize("seed", [3, 11, 23, 43])
def test_a_mirror_ends_equal_to_a_full_export(embedded, open_service, seed):
    world = World(open_service(embedded), seed)
    world.live(120)
    assert world.mirrors[0].held


def test_it_does_on_postgresql_too(distributed, open_service):
    world = World(open_service(distributed), 100)
    world.live(60)
    assert world.mirrors[0].held
