"""Forgetting what a job that was cut short has left."""

from harness.feed import STEPS
from harness.nightly import opened
from harness.site import zipped


def test_nothing_stays_of_what_a_file_held_before_its_job_went_on(embedded):
    with opened(embedded) as nightly:
        inbox = embedded.write({"a.txt": "secret"})
        job = nightly.mill.ingest(inbox, steps=STEPS)
        nightly.run(held=lambda batch: batch.step == STEPS[-1])
        job.pause()
        embedded.write({"a.txt": "edited"})
        assert nightly.job(inbox, steps=STEPS).id == job.id
        nightly.mill.forget(inbox)
        assert [nightly.count(table) for table in ("results", "contents", "words")] == [0, 0, 0]


def test_a_cancelled_member_keeps_the_bytes_that_it_shared_with_a_forgotten_one(embedded):
    with opened(embedded) as nightly:
        inbox = embedded.write({"a.zip": zipped({"x.txt": "tide"}), "b.zip": zipped({"y.txt": "tide"})})
        nightly.job(inbox / "a.zip", steps=["parse"])
        job = nightly.mill.ingest(inbox / "b.zip", steps=["parse"])
        while job.counts().total == 1:
            nightly.advance(nightly.batches()[0])
        job.cancel()
        nightly.mill.forget(inbox / "a.zip")
        assert [row.text for row in nightly.job(inbox / "b.zip", steps=["parse"]).results()] == ["", "tide"]
