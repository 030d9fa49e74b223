"""What a record shows when jobs, reindexing and changes to its file cross one another."""

from itertools import permutations

import pytest
from PIL import Image

from harness.histories import bench
from harness.site import zipped


@pytest.fixture
def nightly(embedded):
    with bench(embedded) as opened:
        yield opened
        assert opened.mill.check() == []


def test_a_file_that_is_back_when_its_job_reads_it_has_a_record(nightly):
    inbox = nightly.site.write({"a.txt": "tide", "box.zip": zipped({"m.txt": "mill"})})
    nightly.mill.ingest(inbox / "box.zip", steps=["parse"], meta={"team": "hr"})
    (inbox / "box.zip").unlink()
    stale = nightly.mill.reindex()
    assert (stale.deleted, stale.start(), list(nightly.mill.export())) == (1, [], [])
    nightly.site.write({"box.zip": zipped({"m.txt": "pond"})})
    nightly.run()
    assert [(row.text, row.meta) for row in nightly.mill.export()] == [
        ("", {"team": "hr"}),
        ("pond", {"team": "hr"}),
    ]


@pytest.mark.parametrize(("steps", "code"), [([], "corrupt"), (["parse", "chunk"], "partial")])
def test_a_correction_hides_no_error_of_another_step(nightly, steps, code):
    inbox = nightly.site.write({"a.txt": "sour1"})
    nightly.job(inbox, steps=["parse", "chunk", "weigh"])
    failed = nightly.job(inbox, steps=[*steps, "weigh"], params={"weigh.level": 1})
    [repeat] = nightly.mill.correct(inbox / "a.txt", "sweet")
    nightly.run()
    nightly.mill.retry(repeat.id)
    nightly.run()
    [row] = nightly.mill.export()
    assert (row.text, row.stale, row.error and row.error.code) == ("sweet", [], code)
    assert nightly.mill.retry(failed.id) == 1


def test_an_overtaken_job_leaves_no_stale_step_that_cannot_apply(nightly):
    inbox = nightly.site.write({"a.txt": "tide"})
    slow = nightly.mill.ingest(inbox, steps=["reverse"])
    nightly.run(held=lambda batch: batch.stage == "store")
    [last] = nightly.batches()
    Image.new("RGB", (32, 32)).save(inbox / "a.txt", "PNG")
    nightly.mill.ingest(inbox, steps=["look"])
    nightly.run(held=lambda batch: batch.id == last.id)
    nightly.run()
    [row] = nightly.mill.export()
    assert (slow.progress().done, row.kind, list(row.outputs), row.stale) == (1, "image", ["look"], [])


def test_an_ingest_with_other_steps_does_not_go_on_with_a_paused_job(nightly):
    inbox = nightly.site.write({"a.txt": "tide"})
    paused = nightly.mill.ingest(inbox, steps=["reverse"])
    paused.pause()
    nightly.job(inbox, steps=["parse"])
    assert (paused.counts().state, nightly.mill.result(inbox / "a.txt").text) == ("paused", "tide")


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_overlapping_jobs_leave_the_same_record_whichever_ends_first(nightly, order):
    inbox = nightly.site.write({"a.txt": "sour1"})
    asked = (["weigh"], {}), (["weigh"], {"weigh.level": 1}), (["parse"], {})
    jobs = [nightly.mill.ingest(inbox, steps=steps, params=params) for steps, params in asked]
    for job in jobs:
        job.pause()
    for at in order:
        jobs[at].resume()
        nightly.run()
    [row] = nightly.mill.export()
    assert (row.status, row.text, row.outputs["weigh"]["level"]) == ("done", "sour1", 0)


def test_retrying_a_reindex_does_not_undo_a_later_parameter(nightly):
    nightly.job(nightly.site.write({"a.txt": "sour1"}), steps=["weigh"])
    [failed] = nightly.mill.reindex(params={"weigh.level": 1}).start()
    nightly.run()
    nightly.mill.reindex(params={"weigh.level": 2}).start()
    nightly.job(nightly.site.write({"a.txt": "sour1"}) / "a.txt", steps=["weigh"], params={"weigh.level": 1})
    assert nightly.mill.retry(failed.id) == 1
    nightly.run()
    inbox = nightly.site.write({"b.txt": "tide"})
    nightly.reindex()
    assert nightly.mill.result(inbox / "b.txt").outputs["weigh"]["level"] == 2


def test_a_reindex_that_cannot_see_a_file_hides_no_error_of_a_job_that_tried(nightly):
    file = nightly.site.write({"a.txt": "tide", "b.txt": "tide"}) / "a.txt"
    nightly.job(file.parent, steps=["weigh"])
    nightly.job(file.with_name("b.txt"), steps=["weigh"], params={"weigh.level": 1})
    nightly.mill.ingest(file, steps=["parse"])
    file.unlink()
    file.symlink_to(file)
    nightly.mill.reindex(params={"weigh.level": 1}).start()
    nightly.run()
    row = nightly.mill.result(file)
    assert (row.error and row.error.code, row.outputs["weigh"]["level"]) == ("unreadable", 1)


@pytest.mark.parametrize("text", ["tide", "pond"])
def test_retrying_a_repeat_mends_its_own_error(nightly, text):
    file = nightly.site.write({"a.txt": "tide"}) / "a.txt"
    nightly.job(file, steps=["parse"])
    file.unlink()
    [repeat] = nightly.mill.clear(nightly.mill.result(file).sha256, reprocess=True).jobs
    nightly.run()
    file.write_text(text)
    assert nightly.mill.retry(repeat) == 1
    nightly.run()
    assert [(row.status, row.text) for row in nightly.mill.export()] == [("done", text)]
