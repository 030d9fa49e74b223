"""Reindexing, scheduled rescans, forecasts and forgetting."""

import shutil

import pytest

from fixtures.documents import text_pdf
from harness.chaos import small_disk
from harness.site import zipped
from harness.steps import ECHO, echo


def found(site, query):
    return sorted(hit["source"].removeprefix(f"{site.inbox}/") for hit in site.json("search", query))


def changes(report):
    return {
        name: report[name]
        for name in ("new", "changed", "outdated", "deleted", "unavailable")
        if report[name]
    }


def test_changed_moved_and_deleted_files_are_reflected(site):
    site.start_worker()
    site.write({"kept.txt": "kept", "edited.txt": "barley", "moved.txt": "oats", "sub/deleted.txt": "rye"})
    site.write({"box.zip": zipped({"stays.txt": "millet", "goes.txt": "spelt"})})
    site.ingest(site.inbox, "--meta", "mill=north")
    assert site.json("reindex")["jobs"] == []

    site.write({"edited.txt": "wheat", "added.txt": "maize", "box.zip": zipped({"stays.txt": "millet"})})
    (site.inbox / "moved.txt").rename(site.inbox / "renamed.txt")
    shutil.rmtree(site.inbox / "sub")
    before = site.ledger("inferred")
    report = site.json("reindex", "--dry-run")
    assert changes(report) == {"new": 2, "changed": 2, "deleted": 2}
    assert report["forecast"]["inputs"] == {ECHO: 2}
    assert found(site, "rye") == ["sub/deleted.txt"]

    site.run("reindex")
    assert sorted(site.ledger("inferred")[len(before) :]) == ["maize", "wheat"]
    rows = site.rows()
    assert sorted(rows) == [
        "added.txt",
        "box.zip",
        "box.zip!/stays.txt",
        "edited.txt",
        "kept.txt",
        "renamed.txt",
    ]
    assert {str(row["meta"]) for row in rows.values()} == {"{'mill': 'north'}"}
    assert found(site, "barley rye spelt") == []
    assert found(site, "wheat oats") == ["edited.txt", "renamed.txt"]
    assert changes(site.json("reindex")) == {}
    assert site.json("check") == []


def test_a_folder_that_is_missing_or_empty_deletes_nothing(embedded):
    embedded.ingest(embedded.write({"a.txt": "barley", "sub/b.txt": "oats"}, "share"))
    (embedded.inbox / "share").rename(embedded.folder / "away")
    assert changes(embedded.json("reindex")) == {"unavailable": 2}
    (embedded.inbox / "share").mkdir()
    assert changes(embedded.json("reindex")) == {"unavailable": 2}
    assert len(found(embedded, "barley oats")) == 2


def test_a_disk_that_is_unmounted_within_the_folder_deletes_nothing(embedded):
    with small_disk(embedded.inbox / "disk", 1) as is_mounted:
        if not is_mounted:
            pytest.skip("needs the right to mount")
        embedded.ingest(embedded.write({"here.txt": "barley", "disk/there.txt": "oats"}))
    assert changes(embedded.json("reindex")) == {"unavailable": 1}


def test_search_answers_from_the_old_recipe_until_an_interrupted_reindex_is_whole(site):
    site.ingest(site.write([f"sack {n}" for n in range(100)]), steps=f"parse,{ECHO}")
    site.block_after(140)
    live = "SELECT job_id, count(DISTINCT source_id) FROM tidemill_outputs GROUP BY job_id"
    command = "reindex", "--set", f"{ECHO}.fits=500", "--json"
    client = site.start(*command)
    site.until(
        lambda: site.ledger("blocked") and site.sql("SELECT 1 FROM tidemill_jobs WHERE id = 2 AND done > 0")
    )
    client.terminate()
    site.finish(client, expect=130)
    assert f"100 for {ECHO}" in client.log.read_text()
    assert site.sql(live) == [(1, 100)]
    assert len(site.json("search", "sack", "--limit", 200)) == 100

    site.flag("go")
    assert site.json(*command[:-1])["jobs"] == [2]
    assert site.sql(live) == [(2, 100)]
    # The other step was not run again.
    assert site.sql("SELECT computed FROM tidemill_jobs ORDER BY id") == [(200,), (100,)]
    assert changes(site.json("reindex")) == {}
    assert changes(site.json("reindex", "--dry-run", env={"TEST_STEP_VERSION": "2"})) == {"outdated": 100}


def test_a_dry_run_tells_new_from_reused_and_stores_nothing(embedded):
    embedded.ingest(embedded.write({"old.txt": "old"}))
    embedded.write({"copy.txt": "old", "new.txt": "new", "twin.txt": "new", "empty.txt": "", ".hidden": "."})
    forecast = embedded.ingest(embedded.inbox, "--dry-run")
    assert forecast.pop("seconds") >= 0
    assert forecast == {"new": 1, "reused": 3, "failed": 1, "skipped": 1, "unknown": 0, "inputs": {ECHO: 1}}
    assert embedded.sql("SELECT count(*) FROM tidemill_items") == [(1,)]


def test_a_dry_run_outlives_files_that_crash_or_stall_a_step(embedded):
    folder = embedded.write(["sack", "prepare:crash", "prepare:hang"])
    forecast = embedded.ingest(folder, "--dry-run", steps="harness.steps:Plain,chunk")
    assert (forecast["new"], forecast["inputs"]["harness.steps:Plain"]) == (3, 3)


def test_a_dry_run_tries_the_passwords(embedded):
    text_pdf(embedded.inbox / "ours.pdf", ["The key is under the millstone."], encrypt="ebb")
    text_pdf(embedded.inbox / "theirs.pdf", ["The gate is shut."], encrypt="flood")
    forecast = embedded.ingest(embedded.inbox, "--dry-run", "--password", "ebb", steps="parse")
    assert (forecast["new"], forecast["failed"], forecast["inputs"]) == (1, 1, {"parse": 1})


def test_two_beats_rescan_a_folder_without_harm(embedded):
    assert "Ingest it first" in embedded.run("schedule", embedded.inbox, "--every", "1s", expect=2).said
    embedded.ingest(embedded.write({"first.txt": "first"}))
    assert embedded.json("schedule", embedded.inbox, "--every", "1s")[0]["every_seconds"] == 1
    beats = [embedded.start("beat") for _ in range(2)]
    embedded.write({"second.txt": "second"})
    embedded.until(lambda: embedded.sql("SELECT 1 FROM tidemill_jobs WHERE id = 2 AND state = 'finished'"))
    embedded.until(lambda: "0 new" in "".join(beat.log.read_text() for beat in beats))
    assert embedded.rows()["second.txt"]["text"] == echo("second")
    assert embedded.ledger("inferred") == ["first", "second"]
    assert embedded.sql("SELECT count(*) FROM tidemill_outputs") == [(2,)]
    assert [beat.poll() for beat in beats] == [None, None]


def test_forget_removes_all_that_only_a_source_used(site):
    site.write(
        {"private/secret.txt": "xylophonic", "private/shared.txt": "common", "privateer.txt": "common"}
    )
    site.write({"private/box.zip": zipped({"inner.txt": "zeppelinesque"})})
    site.ingest(site.inbox, "--set", f"{ECHO}.artifact=true")
    assert (
        "Forget the container" in site.run("forget", site.inbox / "private/box.zip!/inner.txt", expect=2).said
    )
    assert "4 sources" in site.run("forget", site.inbox / "private").said

    [row] = site.rows().values()
    assert (row["text"], row["reuse"], row["duplicate_of"]) == (echo("common"), None, None)
    assert found(site, "xylophonic zeppelinesque common") == ["privateer.txt"]
    assert len(site.stored("artifacts")) == 1
    assert len(site.stored("contents")) == (site.setup != "embedded")
    for path in site.home.rglob("*"):
        if path.is_file():
            assert not any(word in path.read_bytes().lower() for word in (b"xylophon", b"zeppelin")), path
    assert site.json("status", 1)["total"] == 1
    assert site.json("check") == []
    assert changes(site.json("reindex")) == {}


def test_files_that_a_job_with_fewer_steps_read_first_get_their_folder_s_steps(embedded):
    embedded.start_worker()
    inbox = embedded.write({"kept.txt": "kept", "edited.txt": "barley", "replaced": "rye"})
    embedded.ingest(inbox, steps=f"parse,{ECHO}")
    (inbox / "replaced").unlink()
    embedded.write({"edited.txt": "wheat", "added.txt": "maize", "replaced/inner.txt": "kept"})
    embedded.ingest(inbox / "edited.txt", inbox / "added.txt", steps="parse")
    before = len(embedded.ledger("inferred"))
    assert changes(embedded.json("reindex")) == {"new": 2, "changed": 1, "deleted": 1}
    assert sorted(embedded.ledger("inferred")[before:]) == ["maize", "wheat"]
    assert found(embedded, "rye") == []
    assert changes(embedded.json("reindex")) == {}


def test_an_interval_beyond_the_calendar_is_refused(embedded):
    refused = embedded.run("schedule", embedded.inbox, "--every", "99999999999999d", expect=2)
    assert b"at most 3650d" in refused.stderr
