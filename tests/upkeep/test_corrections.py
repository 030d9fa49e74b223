"""Corrections through the real stages."""

import pytest
from sqlalchemy import select

from fixtures.invoices import encoded, invoice
from harness.embedding import MEANING
from harness.inline import Inline
from harness.pictures import GLANCE
from tidemill import Tidemill
from tidemill.errors import UsageError
from tidemill.store.schema.core import needs, results
from tidemill.store.schema.corrections import corrections

STEPS = ["parse", MEANING]
WRONG, RIGHT = "The doctcr sold a zebra.", "The doctor sold a car."


@pytest.fixture
def open_bench(monkeypatch, request):
    def opened(site):
        for name, value in (site.environment | {"TIDEMILL_OWN_WORKERS": "0"}).items():
            monkeypatch.setenv(name, value)
        bench = Inline(site.home)
        request.addfinalizer(bench.close)
        bench.site, bench.note = site, site.write({"note.txt": WRONG}) / "note.txt"
        bench.ingest(bench.note, steps=STEPS)
        return bench

    return opened


@pytest.fixture
def bench(open_bench, embedded):
    return open_bench(embedded)


def found(mill, query):
    return [hit.snippet for hit in mill.search(query) if hit.score > 0.05]


def assert_corrected(mill, source):
    row = mill.result(source, vectors=True)
    assert (row.status, row.text, [one.text for one in row.segments]) == ("done", RIGHT, [RIGHT])
    assert [entry["text"] for entry in row.outputs[MEANING]] == [RIGHT]
    assert set(found(mill, "physician automobile")) == {RIGHT}
    assert found(mill, "zebra") == []
    assert mill.check() == []


def test_a_correction_is_the_tenants_own_and_can_be_withdrawn(open_bench, site):
    bench = open_bench(site)
    mill = bench.mill
    with Tidemill(site.home, tenant="other") as other:
        other.ingest(bench.note, steps=STEPS)
        bench.run()

        [job] = mill.correct(bench.note, RIGHT)
        assert found(mill, "doctor") == [RIGHT], "words are found before any worker has run"
        bench.run()
        assert (job.progress().state, job.progress().done) == ("finished", 1)
        assert_corrected(mill, bench.note)
        assert (other.result(bench.note).text, found(other, "zebra")) == (WRONG, [WRONG])
        assert list(other.corrections()) == []

        [pair] = mill.corrections()
        assert (pair.source, pair.page, pair.original, pair.text) == (str(bench.note), 1, WRONG, RIGHT)
        with pytest.raises(UsageError, match="no correction"):
            other.withdraw_correction(pair.id)
    mill.withdraw_correction(pair.id)
    bench.run()
    assert (mill.result(bench.note).text, found(mill, "zebra")) == (WRONG, [WRONG])
    assert (found(mill, "automobile"), mill.check()) == ([], [])


def test_it_survives_ingesting_forcing_reindexing_and_a_backup(bench, tmp_path):
    mill = bench.mill
    mill.correct(bench.note, RIGHT)
    bench.run()
    copy = bench.site.write({"copy.txt": WRONG}) / "copy.txt"
    again = mill.ingest(bench.note, copy, steps=STEPS)
    bench.run()
    assert (again.progress().computed, again.progress().reused) == (0, 2)
    assert_corrected(mill, copy)

    bench.ingest(bench.note, steps=STEPS, force=True)
    assert_corrected(mill, bench.note)
    bench.note.write_text(WRONG)
    assert mill.reindex().start()
    bench.run()
    assert_corrected(mill, bench.note)

    mill.backup(tmp_path / "backup")
    with Tidemill(tmp_path / "backup") as restored:
        assert_corrected(restored, bench.note)
        assert [pair.original for pair in restored.corrections()] == [WRONG]


def test_a_second_correction_keeps_the_first_original(bench):
    bench.mill.correct(bench.note, "An interim giraffe.")
    bench.mill.correct(bench.note, RIGHT)
    bench.run()
    assert [(pair.original, pair.text) for pair in bench.mill.corrections()] == [(WRONG, RIGHT)]
    assert found(bench.mill, "giraffe") == []
    assert_corrected(bench.mill, bench.note)
    bench.mill.correct(bench.note, WRONG)
    assert list(bench.mill.corrections()) == []


def test_the_days_before_a_correction_are_not_counted_as_the_jobs_time(bench):
    bench.site.sql("UPDATE tidemill_jobs SET created_at = created_at - 1e6, finished_at = finished_at - 1e6")
    [job] = bench.mill.correct(bench.note, RIGHT)
    bench.run()
    assert 0 < job.progress().seconds < 1e5


def test_it_stays_with_the_bytes_when_the_file_changes(bench):
    bench.mill.correct(bench.note, RIGHT)
    bench.run()
    bench.note.write_text("Quite another note.")
    assert bench.ingest(bench.note, steps=STEPS)["note.txt"].text == "Quite another note."
    assert found(bench.mill, "doctor") == []


def test_forgetting_leaves_neither_text(bench):
    bench.mill.correct(bench.note, "An interim giraffe.")
    bench.run()
    bench.mill.correct(bench.note, RIGHT)
    bench.run()
    bench.mill.forget(bench.note)
    with bench.store.read() as tx:
        assert not tx.rows(select(corrections)) and not tx.rows(select(results))
    assert bench.ingest(bench.note, steps=STEPS)["note.txt"].text == WRONG


def test_a_picture_keeps_its_boxes_and_lends_its_copy_nothing(bench):
    page = invoice(1)
    inbox = bench.site.write({"a.png": encoded(page), "b.jpg": encoded(page, "JPEG", 70, 0.75)})
    [line] = bench.ingest(inbox / "a.png", steps=[GLANCE])["a.png"].segments
    assert bench.mill.correct(inbox / "a.png", "Invoice 7") == []
    [corrected] = bench.mill.result(inbox / "a.png").segments
    assert (corrected.text, corrected.box) == ("Invoice 7", line.box)
    assert bench.ingest(inbox / "b.jpg", steps=[GLANCE])["b.jpg"].text == line.text


@pytest.mark.parametrize("place", [{"page": 2}, {"page": 0}, {"start": 0, "end": 1}])
def test_a_place_that_the_file_lacks_is_refused(bench, place):
    with pytest.raises(UsageError, match="page from 1 to 1"):
        bench.mill.correct(bench.note, RIGHT, **place)


def test_check_finds_an_item_that_ignores_its_correction(bench):
    bench.mill.correct(bench.note, RIGHT)
    bench.run()
    with bench.store.write() as tx:
        tx.run(needs.delete().filter_by(stop=0))
        tx.run(needs.update().filter_by(stop=~0).values(stop=0))
    assert [finding.code for finding in bench.mill.check(repair=True)] == ["correction"]
    bench.run()
    assert_corrected(bench.mill, bench.note)
