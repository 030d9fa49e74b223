"""Commands that take turns on one folder add to its records, and store nothing once each has run."""

import random
import sys
from unittest import mock

import pytest
from msgspec.structs import replace

from harness.feed import STEPS, Mirror
from harness.nightly import opened
from harness.site import zipped
from harness.steps import ECHO, echo
from tidemill import UsageError
from tidemill.jobs.change_detector import ChangeDetector
from tidemill.jobs.job import Job

FILES = {"a.txt": "tide", "b.txt": "mill", "c.zip": zipped({"d.txt": "pond"}), "empty.txt": "", ".x": "x"}
COMMANDS = [
    {"steps": STEPS},
    {"steps": ["parse"]},
    {"steps": [ECHO]},
    {"steps": [ECHO], "params": {f"{ECHO}.artifact": True}},
    {"steps": [*STEPS, "chunk"], "meta": {"for": "tables"}},
]


@pytest.mark.parametrize(("setup", "other"), [("embedded", "parse"), ("redis", ECHO)])
def test_taking_turns_stores_nothing_and_gives_no_chunk_again(make_site, setup, other):
    with opened(make_site(setup)) as nightly:
        inbox = nightly.site.write(FILES)
        rows, chunks = (Mirror(nightly.mill, chunks=chunks) for chunks in (False, True))
        sizes = []
        for night in range(3):
            for steps in (STEPS, [other]):
                job = nightly.job(inbox, steps=steps)
                assert job.progress().total == len(list(job.results())) == len(list(nightly.mill.results()))
                assert not rows.check() or not night
                assert not chunks.check() or not night
            sizes.append(list(map(nightly.count, ("items", "needs", "results", "item_sets", "revisions"))))
        assert sizes[1] == sizes[-1]
        assert not nightly.mill.check()


def shown(mill):
    return (
        [replace(row, reuse=None) for row in mill.export(vectors=True)],
        list(mill.export(chunks=True, vectors=True)),
        sorted(hit.source for hit in mill.search("tide", limit=20)),
    )


def take_turns(nightly, seed, turns):
    """Beside a tenant that gets a new item even for an unchanged file."""
    chance, inbox = random.Random(seed), nightly.site.write(FILES)
    mill, plain = both = nightly.mill, nightly.mill.for_tenant("plain")
    mirrors = [Mirror(mill, chunks=chunks) for chunks in (False, True)]
    for _ in range(turns):
        command = chance.choice(COMMANDS)
        mill.ingest(inbox, **command)
        with mock.patch.object(ChangeDetector, "_same", return_value={}):
            plain.ingest(inbox, **command)
        nightly.run()
        assert shown(mill) == shown(plain)
        for mirror in mirrors:
            mirror.check()
        text, luck = chance.choice(["tide", "mill", "tide mill"]), chance.random()
        if luck < 0.3:
            nightly.site.write(chance.choice([{"a.txt": text}, {"c.zip": zipped({"d.txt": text})}]))
        elif luck < 0.5:
            for one in both:
                one.correct(inbox / "b.txt", text)
            nightly.run()
    assert not mill.check()


def test_an_unchanged_file_shows_what_a_new_item_would(embedded):
    with opened(embedded) as nightly:
        take_turns(nightly, 2, 8)


@pytest.mark.parametrize("setup", ["embedded", "redis"])
def test_one_reindex_runs_the_steps_of_both_commands(make_site, setup):
    with opened(make_site(setup)) as nightly:
        inbox = nightly.site.write({"a.txt": "tide"})
        nightly.job(inbox, steps=STEPS), nightly.job(inbox, steps=[ECHO])
        nightly.site.write({"a.txt": "old doctor", "b.txt": "red car"})
        assert len(nightly.mill.reindex().start()) == 1
        nightly.run()
        assert nightly.names(nightly.mill.export(chunks=True)) == ["a.txt", "b.txt"]
        assert not nightly.mill.reindex().start()


def metadata(mill):
    """Of every row and chunk."""
    return {record.meta["run"] for chunks in (False, True) for record in mill.export(chunks=chunks)}


@pytest.mark.parametrize("later_job_carries", [False, True])
def test_a_job_that_ends_after_a_later_one_does_not_have_the_last_word(embedded, later_job_carries):
    with opened(embedded) as nightly:
        inner = zipped({"d.txt": "tide pond"})
        inbox = nightly.site.write({"a.txt": "tide", "b.zip": zipped({"c.txt": "tide mill", "e.zip": inner})})
        if later_job_carries:
            nightly.job(inbox, steps=STEPS, meta={"run": "later"})
        slow = nightly.mill.ingest(inbox, steps=STEPS, meta={"run": "earlier"}, force=True)
        nightly.mill.ingest(inbox, steps=STEPS, meta={"run": "later"})
        nightly.run(held=lambda batch: batch.job_id == slow.id)
        nightly.run()
        assert metadata(nightly.mill) == {"later"}
        found = [len(nightly.mill.search("tide", meta={"run": run})) for run in ("earlier", "later")]
        assert found == [0, 3]
        assert not nightly.mill.check()


@pytest.mark.parametrize("force", [False, True])
def test_a_command_that_goes_on_after_a_later_job_has_the_last_word(embedded, force):
    with opened(embedded) as nightly:
        inbox = nightly.site.write({"a.txt": "tide", "b.txt": "mill"})
        stopped = nightly.mill.ingest(inbox, steps=[ECHO, *STEPS], force=force)
        nightly.run(held=lambda batch: batch.step == STEPS[-1])
        stopped.pause()
        nightly.site.write({"a.txt": "old doctor"})
        nightly.mill.ingest(inbox, steps=["parse"], meta={"run": "between"})
        nightly.run(held=lambda batch: batch.job_id == stopped.id)
        nightly.site.write({"a.txt": "red car"})
        assert nightly.job(inbox, steps=[ECHO, *STEPS], force=force).progress().done == 2
        rows = list(nightly.mill.export())
        assert "red car" in rows[0].text and [row.meta for row in rows] == [{"run": "between"}] * 2
        assert nightly.site.ledger("inferred").count("mill") == 1
        assert stopped.progress().state == "cancelled"
        assert not nightly.mill.check()


def test_a_job_that_ends_late_brings_back_no_chunk_of_an_old_content(embedded):
    with opened(embedded) as nightly:
        inbox = nightly.site.write({"a.txt": "tide"})
        slow = nightly.mill.ingest(inbox, steps=STEPS)
        nightly.run(held=lambda batch: batch.step == STEPS[-1])
        nightly.site.write({"a.txt": "old doctor"})
        nightly.mill.ingest(inbox, steps=["parse"])
        nightly.run(held=lambda batch: batch.job_id == slow.id)
        nightly.run()
        assert slow.progress().done == 1
        assert not list(nightly.mill.export(chunks=True))


@pytest.mark.parametrize("at_once", [1, 100])
def test_the_later_line_for_a_source_counts_night_after_night(embedded, monkeypatch, at_once):
    monkeypatch.setattr("tidemill.jobs.submit._CHUNK_SOURCES", at_once)
    with opened(embedded) as nightly:
        file = nightly.site.write({"a.zip": zipped({"b.txt": "tide"})}) / "a.zip"
        for runs in ("ab", "ab", "ab", "a", "b", "ba", "bc", "abb", "cbc"):
            job = nightly.job(manifest=[{"source": file, "run": run} for run in runs], steps=STEPS)
            assert [row.meta["run"] for row in job.results()] == [runs[-1]] * 2, runs
            assert metadata(nightly.mill) == {runs[-1]}, runs
        assert not nightly.mill.check()


def test_a_step_that_was_tried_and_removed_does_not_stop_reindex_for_good(embedded, monkeypatch, caplog):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(embedded.folder)
    module = embedded.folder / "tried_once.py"
    module.write_text("from harness.feed import Measure\nclass Mine(Measure): pass")
    with opened(embedded) as nightly:
        inbox = nightly.site.write({"a.txt": "tide", "b.txt": "mill"})
        nightly.job(inbox, steps=["tried_once:Mine"])
        module.write_text("")
        with pytest.raises(UsageError, match=r"tried_once:Mine cannot be imported.*To do without it"):
            nightly.reindex()
        nightly.job(inbox, steps=["parse"])
        (inbox / "a.txt").rename(inbox / "c.txt")
        nightly.reindex()
        assert nightly.names(nightly.mill.results()) == ["b.txt", "c.txt"]
        assert "tried_once:Mine cannot be imported" in caplog.text


def holding(text):
    return {"a.txt": text, "b.zip": zipped({"c.zip": zipped({"d.txt": text})})}


@pytest.mark.parametrize("stop", [Job.cancel, Job.pause])
def test_a_reindex_that_was_stopped_leaves_its_edits_to_the_next(embedded, stop):
    with opened(embedded) as nightly:
        nightly.job(nightly.site.write(holding("tide")))
        nightly.site.write(holding("mill"))
        [job] = nightly.mill.reindex().start()
        nightly.run(held=lambda batch: batch.stage != "identify")
        stop(job)
        assert nightly.reindex().changed == 2
        assert [row.text for row in nightly.mill.results() if row.text] == [echo("mill")] * 2
        assert not nightly.mill.reindex().changed and not nightly.mill.check()


def test_reindex_takes_an_edit_that_only_an_earlier_job_has_read(embedded):
    with opened(embedded) as nightly:
        inbox = nightly.site.write({"a.txt": "tide"})
        slow, _ = (nightly.mill.ingest(inbox, steps=[ECHO]) for _ in range(2))
        nightly.run(held=lambda batch: batch.job_id == slow.id)
        nightly.site.write({"a.txt": "mill"})
        nightly.run()
        nightly.reindex()
        assert [row.text for row in nightly.mill.results()] == [echo("mill")]
