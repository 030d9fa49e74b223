"""Reuse by piece, through the real stages."""

import hashlib

import pytest

from harness.inline import Inline
from harness.pieces import LINES, OTHER_LINES
from harness.steps import echo


class Bench(Inline):
    def __init__(self, site):
        super().__init__(site.home)
        self.site = site

    def cost(self, *texts, step=LINES, mill=None, **options):
        """The pieces that the model is given for these files, each named by its words, one to a line."""
        before = len(self.site.ledger("inferred"))
        self.site.write({f"{text}.txt": text.replace(" ", "\n") for text in texts})
        job = (mill or self.mill).ingest(*map(self.path, texts), steps=[step], **options)
        self.run()
        self.rows = {row.source: row for row in job.results()}
        for text in texts:
            if "raise" not in text:
                segments = self.row(text)["segments"]
                assert [segment["text"] for segment in segments] == [echo(word) for word in text.split()]
        return " ".join(sorted(self.site.ledger("inferred")[before:]))

    def path(self, text):
        return self.site.inbox / f"{text}.txt"

    def row(self, text):
        return self.rows[str(self.path(text))].as_dict()


@pytest.fixture
def bench(open_bench, embedded):
    return open_bench(embedded)


def test_a_piece_is_computed_once_until_it_is_forgotten(open_bench, site):
    bench = open_bench(site)
    assert bench.cost("a b a", "b c") == "a b c"
    assert bench.cost("c d a b") == "d"
    assert bench.cost("d c") == ""
    assert bench.cost("d a", step=OTHER_LINES) == "a d"
    bench.mill.forget(bench.path("c d a b"))
    assert site.sql("SELECT count(*) FROM tidemill_pieces") == [(5,)]
    assert bench.cost("a d c") == "d"
    assert bench.mill.check() == []


def test_force_takes_no_piece_and_its_own_are_the_ones_used_later(bench):
    bench.cost("a b")
    assert bench.cost("a c c", "c d", force=True) == "a c c c d"
    bench.site.sql(
        "UPDATE tidemill_results SET output = x'00' WHERE id = (SELECT min(id) FROM tidemill_results)"
    )
    assert bench.cost("d c a") == ""


def test_a_cleared_piece_does_not_live_on_in_a_result_that_took_it(bench):
    bench.cost("a b")
    assert bench.cost("a c") == "c"
    bench.mill.clear(hashlib.sha256(b"a\nb").hexdigest())
    assert bench.cost("c b a") == "a b"


def test_a_damaged_result_gives_no_piece(bench):
    bench.cost("a b")
    bench.site.sql("UPDATE tidemill_results SET output = x'c1'")
    assert bench.cost("b a") == "a b"


def test_a_bad_piece_fails_only_the_inputs_that_hold_it(bench):
    texts = "a infer:raise", "infer:raise b", "a b"
    bench.cost(*texts)
    assert [bench.row(text)["status"] for text in texts] == ["failed", "failed", "done"]


def test_a_refused_pair_shares_no_piece(bench):
    bench.cost("a b")
    bench.cost("a c", step=OTHER_LINES)
    bench.mill.refuse_duplicate(bench.path("a c"), bench.path("a b"))
    assert bench.cost("a c") == "a c"


def test_a_tenant_is_not_told_of_another_s_pieces(bench):
    bench.cost("a b")
    stranger = bench.mill.for_tenant("stranger")
    assert bench.cost("b a", mill=stranger) == ""
    row, [progress] = bench.row("b a"), stranger.jobs()
    assert not (row.get("reuse") or row.get("duplicate_of"))
    assert (progress.reused, progress.computed) == (0, 1)
