"""A reindex asks again for what each ingest asked, whatever has become of the files that it found."""

import msgspec
import pytest

from harness.feed import STEPS
from harness.nightly import opened
from harness.site import zipped
from harness.steps import ECHO, Echo


@pytest.fixture
def nightly(embedded):
    with opened(embedded) as nightly:
        yield nightly


def shown(nightly, field, **options):
    folder = f"{nightly.site.inbox}/"
    return {one.source.removeprefix(folder): getattr(one, field) for one in nightly.mill.export(**options)}


def test_new_files_get_the_metadata_of_their_folders_last_ingest_every_night(nightly):
    inbox = nightly.site.write({"a.txt": "tide", "sub/a.txt": "tide"})
    nightly.job(inbox, steps=["parse"], meta={"team": "all"})
    nightly.job(inbox / "sub", steps=["parse"], meta={"team": "sub"})
    for name in ("b.txt", "c.txt"):
        nightly.site.write({name: "tide", f"sub/{name}": "tide"})
        nightly.reindex()
        metas = shown(nightly, "meta")
        assert (metas[name], metas[f"sub/{name}"]) == ({"team": "all"}, {"team": "sub"})


def test_a_folder_is_still_followed_once_its_files_are_all_deleted(nightly):
    inbox = nightly.site.write({"a.txt": "tide", "notes.log": "left out"})
    nightly.job(inbox, steps=["parse"], include=["*.txt"])
    (inbox / "a.txt").unlink()
    assert nightly.reindex().deleted == 1
    nightly.site.write({"b.txt": "mill"})
    nightly.reindex()
    assert shown(nightly, "text") == {"b.txt": "mill"}


def test_a_forgotten_folder_is_followed_no_more_until_it_is_ingested_again(nightly):
    inbox = nightly.site.write({"private/a.txt": "tide", "work/a.txt": "mill"})
    nightly.job(inbox / "private", inbox / "work", steps=["parse"])
    nightly.mill.forget(inbox / "private")
    nightly.site.write({"private/b.txt": "secret", "work/b.txt": "pond"})
    nightly.reindex()
    assert sorted(shown(nightly, "text")) == ["work/a.txt", "work/b.txt"]
    nightly.job(inbox / "private", steps=["parse"])
    nightly.site.write({"private/c.txt": "gate"})
    nightly.reindex()
    assert len(shown(nightly, "text")) == 5


def test_steps_that_an_edit_missed_are_run_and_the_last_command_keeps_the_row(nightly):
    inbox = nightly.site.write({"a.txt": "tide"})
    nightly.job(inbox, steps=STEPS, meta={"by": "first"})
    nightly.site.write({"a.txt": "mill"})
    nightly.job(inbox, steps=["parse"], meta={"by": "last"})
    nightly.reindex()
    assert shown(nightly, "text", chunks=True) == {"a.txt": "mill"}
    assert shown(nightly, "meta") == {"a.txt": {"by": "last"}}
    assert not nightly.mill.reindex().start()


def test_a_reindex_for_one_command_does_not_put_it_after_a_later_one(nightly):
    inbox = nightly.site.write({"a.txt": "tide", "sub/b.txt": "tide"})
    nightly.job(inbox, steps=["parse"], meta={"by": "first"})
    nightly.job(inbox / "sub", steps=[ECHO], meta={"by": "last"})
    for name in ("a.txt", "sub/b.txt"):
        nightly.site.write({name: "mill"})
        nightly.reindex()
    assert shown(nightly, "meta") == {"a.txt": {"by": "first"}, "sub/b.txt": {"by": "last"}}


def test_a_new_parameter_for_one_folder_is_not_for_another_ones_new_files(nightly):
    inbox = nightly.site.write({"here/a.txt": "tide", "there/a.txt": "tide"})
    nightly.job(inbox / "here", inbox / "there")
    nightly.mill.reindex(inbox / "here", params={f"{ECHO}.artifact": True}).start()
    nightly.run()
    nightly.site.write({"here/b.txt": "tide", "there/b.txt": "tide"})
    nightly.reindex()
    assert nightly.names(row for row in nightly.mill.export() if row.outputs) == ["here/a.txt", "here/b.txt"]


def test_a_reindex_during_an_ingest_keeps_the_metadata_that_it_gives(nightly):
    inbox = nightly.site.write({"a.txt": "tide"})
    nightly.job(inbox, steps=["parse"], meta={"id": "old"})
    nightly.site.write({"a.txt": "mill", "b.txt": "pond"})
    lines = [{"source": str(inbox / name), "id": name} for name in ("a.txt", "b.txt")]
    nightly.mill.ingest(manifest=lines, steps=["parse"])
    nightly.reindex()
    assert shown(nightly, "meta") == {"a.txt": {"id": "a.txt"}, "b.txt": {"id": "b.txt"}}


def test_a_file_that_an_ingest_could_not_reach_gets_its_row_back(nightly):
    inbox = nightly.site.write({"a.txt": "tide"})
    nightly.job(inbox, steps=["parse"])
    away = inbox.rename(inbox.with_name("away"))
    assert nightly.job(listed=[inbox / "a.txt"], steps=["parse"]).counts().failed == 1
    away.rename(inbox)
    nightly.reindex()
    assert shown(nightly, "text") == {"a.txt": "tide"}


def test_an_order_with_no_files_left_does_not_stop_reindex_once_it_cannot_run(nightly, monkeypatch, caplog):
    inbox = nightly.site.write({"a.txt": "tide"})
    nightly.job(inbox, params={f"{ECHO}.fits": 5})
    nightly.job(inbox / "a.txt")
    monkeypatch.setattr(Echo, "Params", msgspec.defstruct("Renamed", [], frozen=True))
    nightly.site.write({"a.txt": "mill"})
    assert nightly.mill.reindex().changed == 1
    assert "fits" in caplog.text


def test_a_new_parameter_keeps_the_metadata_that_a_later_command_gave(nightly):
    inbox = nightly.site.write({"a.txt": "tide"})
    nightly.job(inbox, steps=["parse", ECHO], meta={"id": "old", "team": "mill"})
    nightly.job(inbox, steps=["parse"], meta={"id": "new"})
    nightly.mill.reindex(params={f"{ECHO}.artifact": True}).start()
    nightly.run()
    assert shown(nightly, "meta") == {"a.txt": {"id": "new", "team": "mill"}}


def test_a_job_that_goes_on_late_does_not_bring_back_what_an_archive_held(nightly):
    inner = zipped({"c.txt": "older"})
    inbox = nightly.site.write({"a.zip": zipped({"b.txt": "older", "inner.zip": inner})})
    first = nightly.mill.ingest(inbox, steps=["parse"])
    while first.counts().total == 1:
        nightly.advance(nightly.batches()[0])
    nightly.site.write({"a.zip": zipped({"b.txt": "newer", "inner.zip": zipped({"d.txt": "newer"})})})
    nightly.mill.ingest(inbox, steps=["parse"], priority=1)
    nightly.run(held=lambda batch: batch.job_id == first.id)
    nightly.run()
    present = ["a.zip!/b.txt", "a.zip!/inner.zip!/d.txt"]
    assert [name for name, text in sorted(shown(nightly, "text").items()) if text] == present
    assert nightly.names(nightly.mill.search("newer")) == present
    assert not nightly.mill.search("older") and not nightly.mill.check()
