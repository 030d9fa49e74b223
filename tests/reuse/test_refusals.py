"""One tenant's "not a duplicate" is that tenant's alone."""

import pytest

from fixtures.invoices import encoded, invoice
from harness.inline import Inline
from harness.pictures import GLANCE


class Bench(Inline):
    def __init__(self, site):
        super().__init__(site.home)
        page = invoice(1)
        self.inbox = site.write({"a.png": encoded(page), "b.jpg": encoded(page, "JPEG", 70, 0.75)})
        self.site, self.other = site, self.mill.for_tenant("other")

    def read(self, mill, **options):
        for name in ("a.png", "b.jpg"):
            mill.ingest(self.inbox / name, steps=[GLANCE], **options)
            self.run()

    def refuse(self):
        self.mill.refuse_duplicate(self.inbox / "b.jpg", self.inbox / "a.png")
        self.run()

    def seen_by(self, mill):
        """Whether the two have one text, a `duplicate_of`, one row in a unique export, and a group."""
        a, b = mill.results()
        unique = list(mill.results(unique=True))
        return {a.text == b.text, b.duplicate_of == a.source, len(unique) == 1, bool(mill.duplicates())}


def test_a_refusal_changes_nothing_for_another_tenant(open_bench, site):
    bench = open_bench(site)
    bench.read(bench.other), bench.read(bench.mill)
    before = bench.other.export()
    rows = list(before)
    bench.refuse()
    assert (bench.seen_by(bench.mill), bench.seen_by(bench.other)) == ({False}, {True})
    assert list(bench.other.export(since=before.cursor)) == []

    bench.read(bench.other), bench.read(newcomer := bench.mill.for_tenant("newcomer"))
    assert (list(bench.other.export()), bench.seen_by(newcomer)) == (rows, {True})
    assert len(site.ledger("inferred")) == 2
    assert bench.mill.check() == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_refusal_holds_whoever_computes_first(open_bench, embedded, order):
    bench = open_bench(embedded)
    bench.ingest(bench.inbox, steps=["thumbnail"])
    bench.refuse()
    for mill in (bench.mill, bench.other)[::order]:
        bench.read(mill)
    assert (bench.seen_by(bench.mill), bench.seen_by(bench.other)) == ({False}, {True})
    assert bench.mill.check() == []


def test_forget_leaves_nothing_of_a_refused_copy(open_bench, embedded):
    bench = open_bench(embedded)
    bench.read(bench.mill)
    bench.refuse()
    bench.mill.forget(bench.inbox)
    assert embedded.sql("SELECT id FROM tidemill_results") == []
