"""Verified reuse through the real stages, in whichever order batches may meet."""

import pytest
from sqlalchemy import func, select

from fixtures.invoices import encoded, invoice
from harness.inline import Inline
from harness.pictures import GLANCE
from tidemill import Tidemill
from tidemill.errors import UsageError
from tidemill.pipeline.retries import CRASH, take_back
from tidemill.store.schema.core import results
from tidemill.store.schema.reuse import comparisons, likenesses, reuses, sketches
from tidemill.store.schema.reuse import copies as copies_table

PAGE = invoice(1)
ORIGINAL, COPY = encoded(PAGE), encoded(PAGE, "JPEG", 70, 0.75)


class Bench(Inline):
    def __init__(self, site):
        super().__init__(site.home)
        self.site = site

    def submit(self, name, data, **options):
        return self.mill.ingest(self.site.write({name: data}) / name, steps=[GLANCE], **options)

    def read(self, files, folder="", steps=(GLANCE,), **options):
        inbox = self.site.write(files, folder)
        return self.ingest(*(inbox / name for name in files), steps=steps, **options)

    def row(self, name):
        return self.mill.result(self.site.inbox / name)

    def groups(self):
        return [
            (one.kind, [name.rpartition("/")[2] for name in one.sources]) for one in self.mill.duplicates()
        ]

    def leave_waiting(self, copy=COPY):
        """The original is about to be inferred, and its copy in another job has found it."""
        jobs = self.submit("a.png", ORIGINAL), None
        self.run(lambda batch: batch.stage == "infer")
        jobs = jobs[0], self.submit("b.jpg", copy)
        self.run(lambda batch: batch.stage == "infer" and batch.job_id == jobs[0].id)
        [batch] = self.batches()
        assert self.row("b.jpg").status == "pending"
        return *jobs, batch

    @property
    def inferences(self):
        return len(self.site.ledger("inferred"))


@pytest.fixture
def bench(open_bench, embedded):
    bench = open_bench(embedded)
    yield bench
    assert bench.mill.check() == []


def test_a_copy_takes_the_text_with_its_boxes_and_evidence(bench):
    original = bench.read({"a.png": ORIGINAL})["a.png"]
    rows = bench.read({"b.jpg": COPY, "c.jpg": encoded(invoice(1, change="decimal point"), "JPEG", 70, 0.75)})
    copy = rows["b.jpg"].as_dict()
    assert (copy["text"], copy["duplicate_of"]) == (original.text, original.source)
    assert list(copy["segments"][0]["box"]) == [150, 0, 300, 225]
    assert copy[GLANCE] == [{"width": 300, "height": 225}]
    evidence = {"proof": "made again", "size": (300, 225), "scale": 0.75, "filter": "Pillow lanczos"}
    assert copy["reuse"] == {
        "kind": "verified",
        "of": original.source,
        "evidence": evidence | {"compression": "JPEG"},
    }
    assert rows["c.jpg"].reuse is rows["c.jpg"].duplicate_of is None
    assert bench.inferences == 2


def test_in_one_batch_the_better_is_read_whichever_comes_first(bench):
    rows = bench.read({"a.jpg": COPY, "b.png": ORIGINAL})
    assert (rows["a.jpg"].reuse.of, rows["b.png"].reuse, bench.inferences) == (rows["b.png"].source, None, 1)


def test_never_from_a_poorer_copy_nor_through_a_chain(bench):
    bench.read({"poor.jpg": COPY})
    assert bench.read({"a.png": ORIGINAL})["a.png"].reuse is None
    smaller = PAGE.resize((360, 270))
    assert bench.read({"b.png": encoded(smaller)})["b.png"].reuse.of.endswith("a.png")
    assert bench.read({"c.jpg": encoded(smaller, "JPEG", scale=0.9)})["c.jpg"].reuse is None
    assert bench.read({"d.bmp": encoded(smaller, "BMP")})["d.bmp"].reuse.of.endswith("a.png")


def test_force_takes_nothing(bench):
    rows = bench.read({"a.png": ORIGINAL, "b.jpg": COPY, "c.bmp": encoded(PAGE, "BMP")}, force=True)
    assert ([row.reuse for row in rows.values()], bench.inferences) == ([None] * 3, 3)


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_an_original_whose_bytes_are_gone_proves_nothing(bench, fate):
    bench.read({"a.png": ORIGINAL})
    changed = invoice(1, change="digit")
    (bench.site.inbox / "a.png").unlink()
    if fate == "replaced":
        bench.site.write({"a.png": encoded(changed)})
    rows = bench.read({"b.jpg": COPY, "c.jpg": encoded(changed, "JPEG")})
    assert [(row.status, row.reuse) for row in rows.values()] == [("done", None)] * 2


@pytest.mark.parametrize("copy", [COPY, encoded(PAGE, "BMP")], ids=["proven", "twin"])
def test_a_copy_waits_for_an_original_in_another_batch(bench, copy):
    first, _, _ = bench.leave_waiting(copy)
    first.cancel()
    bench.run()
    assert (bench.row("b.jpg").status, bench.inferences) == ("done", 1)


def test_a_copy_is_computed_if_its_original_fails(bench):
    bench.leave_waiting()
    bench.site.flag("fail-wide")
    bench.run()
    assert (bench.row("a.png").status, bench.row("b.jpg").status, bench.row("b.jpg").reuse) == (
        "failed",
        "done",
        None,
    )


def test_an_original_that_crashes_its_worker_costs_only_itself(bench):
    first, _, _ = bench.leave_waiting()

    def holds_original(batch):
        with bench.store.read() as tx:
            return batch.stage == "infer" and tx.first(
                select(results).filter_by(batch_id=batch.id, job_id=first.id)
            )

    for _ in range(CRASH.attempts + 1):
        [batch] = bench.batches()
        with bench.store.write() as tx:
            take_back(tx, batch, CRASH)
        bench.run(holds_original)
    assert (bench.row("a.png").error.code, bench.row("b.jpg").status) == ("crashed", "done")


def test_a_copy_outlives_an_original_that_is_forgotten_meanwhile(bench):
    bench.leave_waiting()
    bench.mill.forget(bench.site.inbox / "a.png")
    bench.run()
    assert (bench.row("b.jpg").status, bench.row("b.jpg").reuse, bench.inferences) == ("done", None, 1)


def test_another_tenant_is_spared_the_work_but_told_no_name(bench):
    bench.read({"a.png": ORIGINAL})
    with Tidemill(tenant="other") as other:
        other.ingest(bench.site.write({"b.jpg": COPY}, "other"), steps=[GLANCE])
        bench.run()
        [row] = other.results()
        assert (row.status, row.reuse, row.duplicate_of, other.duplicates()) == ("done", None, None, [])
    assert bench.inferences == 1


def test_a_refused_pair_stays_apart_for_good(open_bench, site):
    bench = open_bench(site)
    rows = bench.read({"a.png": ORIGINAL, "b.jpg": COPY, "c.webp": encoded(PAGE, "WEBP"), "d.png": ORIGINAL})
    assert bench.groups() == [
        ("exact", ["a.png", "d.png"]),
        ("verified", ["a.png", "b.jpg", "c.webp", "d.png"]),
    ]
    with pytest.raises(UsageError, match="same bytes"):
        bench.mill.refuse_duplicate(rows["a.png"].source, rows["d.png"].source)
    [job] = bench.mill.refuse_duplicate(rows["b.jpg"].source, rows["a.png"].source)
    bench.run()
    assert (job.progress().done, job.progress().reused, bench.inferences) == (1, 0, 2)
    assert bench.row("b.jpg").reuse is bench.row("b.jpg").duplicate_of is None
    assert bench.row("b.jpg").text != rows["a.png"].text
    assert bench.groups()[1:] == [("verified", ["a.png", "c.webp", "d.png"])]
    assert bench.mill.check() == []


def test_forget_leaves_no_sketch(bench):
    bench.read({"a.png": ORIGINAL, "b.jpg": COPY, "c.png": encoded(invoice(1, change="tick"))})
    bench.groups()
    bench.mill.forget(bench.site.inbox)
    with bench.store.read() as tx:
        for table in (sketches, reuses, copies_table, likenesses, comparisons):
            assert tx.scalar(select(func.count()).select_from(table)) == 0


def test_a_damaged_sketch_costs_only_a_reuse_and_is_mended(bench):
    bench.read({"a.png": ORIGINAL})
    with bench.store.write() as tx:
        tx.run(sketches.update().values(sketch=b"damaged"))
    assert bench.read({"b.jpg": COPY})["b.jpg"].status == "done"
    assert [(found.code, found.count) for found in bench.mill.check(repair=True)] == [("sketch", 1)]


def test_copies_are_proven_whatever_steps_were_run(bench):
    files = {
        "a.png": ORIGINAL,
        "b.jpg": COPY,
        "c.png": ORIGINAL,
        "d.png": encoded(invoice(1, change="digit")),
    }
    bench.read(files, steps=["thumbnail"])
    assert [row.source[-5:] for row in bench.mill.results(unique=True)] == ["a.png", "d.png"]
    assert bench.row("b.jpg").duplicate_of == bench.row("a.png").source
    assert bench.groups() == [
        ("exact", ["a.png", "c.png"]),
        ("verified", ["a.png", "b.jpg", "c.png"]),
        ("similar", ["a.png", "b.jpg", "c.png", "d.png"]),
    ]
    bench.read({"b.jpg": encoded(PAGE.rotate(90).resize((20, 20))), "c.png": COPY}, steps=["thumbnail"])
    assert bench.groups()[0] == ("verified", ["a.png", "c.png"])
