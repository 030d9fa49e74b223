"""The vector index is derived data: whatever becomes of it, search gives what an exact scan would."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness.embedding import MEANING, WIDTH, plant, vector
from tidemill import Tidemill
from tidemill.search.index import background, builder, reader, scanner, upkeep
from tidemill.search.index.snapshots import snapshots_of
from tidemill.search.index.upkeep import compact_indexes, refresh_indexes
from tidemill.store.store import Store

QUERY = "harbour"


class Shelf:
    """A home with one real job, to which vectors are added at known cosines to the query."""

    def __init__(self, site, monkeypatch):
        site.ingest(site.write(["Nothing of note."]), steps=f"parse,{MEANING}")
        for name, value in site.environment.items():
            monkeypatch.setenv(name, value)
        self.site, self.client = site, Tidemill()
        self.store = Store(self.client.settings)
        self.cosines, self.results, self.mended = {}, {}, []
        self._random = np.random.default_rng(0)

    def add(self, folder, count, low=0.3, high=0.9, chunks=3):
        query, cosines = vector(QUERY), self._random.uniform(low, high, (count, chunks, 1))
        aside = self._random.standard_normal((count, chunks, WIDTH))
        aside -= (aside @ query)[..., None] * query
        aside /= np.linalg.norm(aside, axis=-1, keepdims=True)
        names = [f"/{folder}/{at}" for at in range(count)]
        self.cosines |= dict(zip(names, cosines[..., 0], strict=True))
        self.results |= plant(
            self.store, 1, dict(zip(names, cosines * query + np.sqrt(1 - cosines**2) * aside, strict=True))
        )

    def assert_right(self, client=None, folder=None):
        own = [name for name in self.cosines if not folder or name.startswith(f"/{folder}/")]
        best = sorted(own, key=lambda name: -self.cosines[name].max())[:10]
        hits = (client or self.client).search(QUERY, path=folder and f"/{folder}")
        assert [(hit.source, hit.snippet) for hit in hits] == [
            (name, f"chunk {self.cosines[name].argmax()}") for name in best
        ]

    def snapshots(self):
        with self.store.read() as tx:
            return snapshots_of(tx)

    def findings(self, **options):
        # The planted items are not in their job's counts.
        return [finding.code for finding in self.client.check(**options) if finding.code != "counts"]


@pytest.fixture
def make_shelf(request, monkeypatch):
    def make(site):
        shelf = Shelf(site, monkeypatch)
        request.addfinalizer(shelf.store.close)
        request.addfinalizer(shelf.client.close)
        monkeypatch.setattr(upkeep, "SHORT_TAIL_BYTES", 100_000)
        monkeypatch.setattr(builder, "MOST_EXACT", 1000)
        return shelf

    return make


def test_search_is_right_through_an_index_s_life(site, make_shelf, monkeypatch, tmp_path):
    shelf = make_shelf(site)
    monkeypatch.setattr(background, "start", lambda _, chore: shelf.mended.append(chore))
    assert refresh_indexes(shelf.store) == 0
    shelf.add("first", 1500)
    shelf.add("faint", 1100, high=0.35, chunks=1)
    shelf.assert_right()
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(refresh_indexes, [shelf.store] * 3)) == 1
    [big] = shelf.snapshots()
    assert len(shelf.store.storage.read(big.key)) < big.vector_bytes / 3
    shelf.assert_right()

    shelf.add("second", 50, high=0.92)
    assert refresh_indexes(shelf.store) == 1
    shelf.add("tail", 2, low=0.95, high=0.99)
    assert refresh_indexes(shelf.store) == 0
    assert shelf.snapshots()[0] == big and len(shelf.snapshots()) == 2
    shelf.assert_right()

    # A filter loses nothing, even where only a sliver of the index is scanned for the rest.
    with monkeypatch.context() as patch:
        patch.setattr(scanner, "_FEWEST_SCANNED", 1)
        patch.setattr(scanner, "_SCANNED_PER_CANDIDATE", 0)
        shelf.assert_right(folder="faint")
    shelf.assert_right(folder="tail")

    # One source with thousands of better chunks crowds out no other.
    shelf.add("book", 1, low=0.93, high=0.94, chunks=3000)
    shelf.assert_right()

    if site.setup != "embedded":
        with Tidemill(tmp_path / "another machine") as other:
            shelf.assert_right(other)
            assert len([*(other.settings.home / "indexes").glob("*.faiss")]) == 2
    assert not shelf.mended

    shelf.client.forget("/second", "/tail/0")
    shelf.cosines = {
        name: own for name, own in shelf.cosines.items() if not name.startswith(("/second", "/tail/0"))
    }
    shelf.assert_right()
    # Forgetting has compacted it already.
    assert compact_indexes(shelf.store) == 0
    [compact] = shelf.snapshots()
    assert compact.vector_bytes == 4 * WIDTH * (1 + sum(map(len, shelf.cosines.values())))
    assert site.stored("indexes") == [compact.key]
    shelf.assert_right()

    whole = shelf.store.storage.read(compact.key)
    shelf.store.storage.write(compact.key, whole[:5000] + bytes(len(whole) - 5000))
    shutil.rmtree(site.home / "indexes")
    shelf.assert_right()
    assert shelf.mended == ["mend"]
    assert shelf.findings() == shelf.findings(repair=True) == ["vector_index"]
    assert shelf.findings() == [] and shelf.snapshots() not in ([], [compact])
    shelf.assert_right()

    shelf.client.backup(tmp_path / "backup")
    monkeypatch.delenv("TIDEMILL_DATABASE_URL", raising=False)
    monkeypatch.delenv("TIDEMILL_STORAGE_URL", raising=False)
    with Tidemill(tmp_path / "backup") as copy:
        assert copy.check() == []
        shelf.assert_right(copy)


def test_a_search_with_no_worker_about_has_the_index_built_and_mended(embedded, make_shelf, monkeypatch):
    shelf = make_shelf(embedded)
    shelf.add("many", 600, high=0.6, chunks=30)
    shelf.add("near", 20, low=0.7)
    shelf.assert_right()
    [built] = embedded.until(shelf.snapshots)
    embedded.until(lambda: not embedded.processes())
    shelf.assert_right()

    # Cut short under the mapping of a process that is still running.
    Path(embedded.home, "storage", built.key).write_bytes(b"")
    monkeypatch.setattr(reader, "_RETRY_SECONDS", 0)
    shelf.assert_right()
    embedded.until(lambda: shelf.snapshots() not in ([], [built]))
    embedded.until(lambda: not embedded.processes())

    # A superseded result stays in the index for as long as some source answers with it.
    best = max(shelf.cosines, key=lambda name: shelf.cosines[name].max())
    embedded.sql(f"UPDATE tidemill_results SET superseded_at = 1 WHERE id = {shelf.results[best]}")
    assert compact_indexes(shelf.store) == 0
    embedded.sql(f"DELETE FROM tidemill_outputs WHERE item_id = {shelf.client.search(QUERY)[0].item}")
    del shelf.cosines[best]
    shelf.assert_right()
    assert compact_indexes(shelf.store) == 1

    # On macOS, beside torch, FAISS is left alone.
    with monkeypatch.context() as patch, Tidemill() as fresh:
        patch.setattr(sys, "platform", "darwin")
        patch.setitem(sys.modules, "torch", object())
        patch.setitem(sys.modules, "faiss", None)
        shelf.assert_right(fresh)
