"""Ways in which what was computed could be hidden, lost or brought back, each by the steps that led to it."""

import hashlib
import os
import threading
from contextlib import contextmanager
from unittest import mock

import pytest
from PIL import Image
from sqlalchemy import Engine, event

from fixtures.documents import text_pdf
from harness.embedding import FIRST_WORD
from harness.feed import Mirror
from harness.histories import bench
from harness.service import sha
from harness.site import zipped
from tidemill import Removal
from tidemill.store.blobs.storage import content_key

CHUNKED = ["parse", "chunk"]


@pytest.fixture
def nightly(site):
    with bench(site) as opened:
        yield opened
        assert opened.mill.check() == []


@pytest.fixture
def local(embedded):
    with bench(embedded) as opened:
        yield opened
        assert opened.mill.check() == []


def views(mill, *words):
    """The text that export and the chunks hold, and those of these words that search finds."""
    return (
        [row.text for row in mill.export()],
        [chunk.text for chunk in mill.export(chunks=True)],
        [word for word in words if mill.search(word)],
    )


def identify(nightly):
    nightly.run(held=lambda batch: batch.stage != "identify")


def test_steps_add_to_one_row(nightly):
    inbox = nightly.site.write({"a.txt": "tide", "b.txt": "mill"})
    nightly.job(inbox, steps=["parse", FIRST_WORD])
    nightly.job(inbox / "a.txt", steps=["weigh"])
    rows = [nightly.mill.result(inbox / "a.txt")]
    nightly.job(inbox, steps=["parse", FIRST_WORD])
    rows.append(nightly.mill.result(inbox / "a.txt"))
    for row in rows:
        assert (row.text, [label.name for label in row.labels[:1]]) == ("tide", ["tide"])
        assert row.outputs.get("weigh") == {"level": 0, "of": "tide"}


def test_a_step_that_does_not_apply_changes_nothing(nightly):
    text_pdf(pdf := nightly.site.inbox / "a.pdf", ["The pond fills."])
    nightly.job(pdf, steps=CHUNKED)
    mirror, before = Mirror(nightly.mill, chunks=False), nightly.mill.result(pdf)
    mirror.check()
    assert [row.status for row in nightly.job(pdf, steps=["look"]).results()] == ["skipped"]
    assert nightly.mill.result(pdf) == before
    mirror.check()
    assert mirror.held[str(pdf)][0]["text"] == "The pond fills."
    assert nightly.names(nightly.mill.search("pond")) == ["a.pdf"]


def test_the_row_and_the_filter_agree_on_metadata(nightly):
    inbox = nightly.site.write({"a.txt": "tide"})
    nightly.job(inbox, steps=["parse"], meta={"team": "hr"})
    nightly.job(inbox, steps=["weigh"], meta={"team": "legal"})
    assert nightly.mill.result(inbox / "a.txt").meta == {"team": "legal"}
    assert [team for team in ("hr", "legal") if nightly.mill.search("tide", meta={"team": team})] == ["legal"]


def test_metadata_stays_until_it_is_removed(nightly):
    inbox = nightly.site.write({"a.txt": "tide"})
    nightly.job(inbox, meta={"team": "hr", "year": 2024})
    nightly.job(inbox)
    assert nightly.mill.result(inbox / "a.txt").meta == {"team": "hr", "year": 2024}
    nightly.job(inbox, meta={"team": ""})
    assert nightly.mill.result(inbox / "a.txt").meta == {"year": 2024}
    assert not nightly.mill.search("tide", meta={"team": "hr"})


def test_a_lookup_by_hash_has_the_text_whichever_step_ran_last(site, open_service):
    service = open_service(site)
    text_pdf(pdf := site.inbox / "a.pdf", ["The pond fills."])
    for step in ("parse", "thumbnail", "parse"):
        service.ingest(pdf, steps=[step])
        assert service.api.get(f"/contents/{sha(pdf.read_bytes())}")["text"] == "The pond fills."


def test_a_member_that_was_computed_again_outlasts_a_reindex(nightly):
    inbox = nightly.site.write({"box.zip": zipped({"m.txt": "tide"})})
    nightly.job(inbox, steps=CHUNKED)
    assert nightly.mill.clear(sha("tide"), reprocess=True).jobs
    nightly.run()
    assert nightly.reindex().deleted == 0
    assert views(nightly.mill, "tide") == (["", "tide"], ["tide"], ["tide"])


@pytest.mark.parametrize("how", ["cancelled", "cleared"])
def test_a_deleted_file_leaves_whatever_became_of_its_item(nightly, how):
    inbox = nightly.site.write({"a.txt": "tide", "b.txt": "mill"})
    job = nightly.mill.ingest(inbox, steps=["parse"])
    if how == "cancelled":
        job.cancel()
    else:
        nightly.run()
        nightly.mill.clear(sha("tide"))
    (inbox / "a.txt").unlink()
    nightly.reindex()
    assert nightly.names(nightly.mill.export()) == ["b.txt"]


def test_a_file_that_is_unreadable_for_a_night_keeps_what_is_known(nightly):
    file = nightly.site.write({"a.txt": "tide"}) / "a.txt"
    nightly.job(file.parent, steps=CHUNKED)
    # A link to itself is unreadable even for root.
    away = file.rename(nightly.site.desk / "a.txt")
    file.symlink_to(file)
    nightly.job(file.parent, steps=CHUNKED)
    row = nightly.mill.result(file)
    assert views(nightly.mill, "tide") == (["tide"], ["tide"], ["tide"])
    assert (row.status, row.error.code, row.sha256) == ("failed", "unreadable", sha("tide"))
    away.replace(file)
    nightly.reindex()
    row = nightly.mill.result(file)
    assert (row.status, row.error, row.text) == ("done", None, "tide")


def test_an_edit_that_is_cancelled_unread_changes_nothing(nightly):
    inbox = nightly.site.write({"a.txt": "tide"})
    nightly.job(inbox, steps=CHUNKED)
    before = list(nightly.mill.export())
    nightly.mill.ingest(nightly.site.write({"a.txt": "ponds"}), steps=CHUNKED).cancel()
    assert list(nightly.mill.export()) == before
    assert views(nightly.mill, "tide", "ponds") == (["tide"], ["tide"], ["tide"])


def test_an_edit_that_is_cancelled_once_read_leaves_its_steps_stale(nightly):
    inbox = nightly.site.write({"a.txt": "tide"})
    nightly.job(inbox, steps=CHUNKED)
    job = nightly.mill.ingest(nightly.site.write({"a.txt": "ponds"}), steps=CHUNKED)
    identify(nightly)
    job.cancel()
    nightly.run()
    assert views(nightly.mill, "tide", "ponds") == ([""], [], [])
    row = nightly.mill.result(inbox / "a.txt")
    assert (row.status, row.sha256, row.stale) == ("cancelled", sha("ponds"), ["chunk", "parse"])
    nightly.reindex()
    assert views(nightly.mill, "tide", "ponds") == (["ponds"], ["ponds"], ["ponds"])


@pytest.mark.parametrize(("act", "state"), [("pause", "paused"), ("cancel", "cancelled")])
def test_a_correction_leaves_a_stopped_job_as_it_is(nightly, act, state):
    inbox = nightly.site.write({"a.txt": "tide"})
    nightly.job(inbox, steps=CHUNKED)
    # Its copy of that file ends as soon as it is identified, and the other does not.
    job = nightly.mill.ingest(nightly.site.write({"b.txt": "tide", "c.txt": "mill"}, "more"), steps=CHUNKED)
    identify(nightly)
    getattr(job, act)()
    nightly.mill.correct(inbox / "more" / "b.txt", "tides")
    nightly.run()
    assert job.progress().state == state
    assert [chunk.text for chunk in nightly.mill.export(chunks=True)] == ["tides", "tides"]


def test_a_correction_leaves_with_the_bytes_that_it_was_for(local):
    local.job(inbox := local.site.write({"a.txt": "tide"}), steps=CHUNKED)
    local.mill.correct(inbox / "a.txt", "tides")
    local.site.write({"a.txt": "mill"})
    local.reindex()
    assert views(local.mill, "tides", "mill") == (["mill"], ["mill"], ["mill"])


def test_a_file_that_returns_is_read_by_the_very_next_reindex(local):
    local.job(inbox := local.site.write({"a.txt": "tide", "b.txt": "mill"}), steps=["parse"])
    (inbox / "a.txt").unlink()
    local.reindex()
    local.site.write({"a.txt": "pond"})
    local.reindex()
    assert local.mill.result(inbox / "a.txt").text == "pond"


def test_a_reindex_gives_members_the_steps_that_a_cancelled_job_did_not(local):
    inbox = local.site.write({"box.zip": zipped({"m.txt": "tide"})})
    job = local.mill.ingest(inbox, steps=["parse"])
    local.advance(*local.batches())
    job.cancel()
    local.job(inbox, steps=["weigh"])
    local.reindex()
    assert local.mill.result(inbox / "box.zip!" / "m.txt").text == "tide"


def test_a_reindex_chunks_the_text_that_a_later_step_gave_a_member(local):
    inbox = local.site.write({"a.txt": "tide", "box.zip": zipped({"m.txt": "mill"})})
    local.job(inbox, steps=CHUNKED)
    local.job(inbox, steps=["reverse"])
    local.reindex()
    assert [chunk.text for chunk in local.mill.export(chunks=True)] == ["tide", "edit", "mill", "llim"]


def test_a_watch_keeps_a_step_that_only_came_along(local):
    local.job(inbox := local.site.write({"a.txt": "tide"}), steps=["chunk"])
    local.job(inbox, steps=["chunk", "reverse"])
    local.site.write({"b.txt": "mill"})
    local.reindex()
    assert [sorted(row.text.split()) for row in local.mill.export()] == [["edit", "tide"], ["llim", "mill"]]


@pytest.mark.parametrize("target", ["sub", "sub/a.txt"])
@pytest.mark.parametrize("when", ["surveyed", "started", "identified"])
def test_forgetting_holds_against_a_reindex(nightly, when, target):
    nightly.job(inbox := nightly.site.write({"b.txt": "mill", "sub/a.txt": "tide"}), steps=CHUNKED)
    nightly.site.write({"b.txt": "mills", "sub/a.txt": "tides"})
    stale = nightly.mill.reindex()
    for phase, go_on in (
        ("surveyed", stale.start),
        ("started", lambda: identify(nightly)),
        ("identified", list),
    ):
        if phase == when:
            nightly.mill.forget(inbox / target)
        go_on()
    nightly.run()
    nightly.reindex()
    assert views(nightly.mill, "tides") == (["mills"], ["mills"], [])
    nightly.job(inbox, steps=CHUNKED)
    assert nightly.names(nightly.mill.search("tides")) == ["sub/a.txt"]


def test_forgetting_holds_against_a_folder_that_is_being_listed(nightly):
    # More than are listed at once.
    inbox, forgotten = nightly.site.write(["tide"] * 1010), []

    def forget_once(_):
        if not forgotten:
            forgotten.append(nightly.mill.forget(inbox))

    job = nightly.job(inbox, on_progress=forget_once)
    assert 0 < forgotten[0] < 1010
    assert (nightly.names(nightly.mill.export()), job.progress().state) == ([], "finished")
    nightly.reindex()
    assert not list(nightly.mill.export())


@contextmanager
def overtaken(storage, method, content, rival):
    """Runs `rival` just after storage says that it has these bytes, or just before it deletes them.

    In a thread, which is given up on for a while if it waits for a lock that the caller holds.
    """
    real, key = getattr(type(storage), method), content_key(hashlib.sha256(content).digest())
    thread = threading.Thread(target=rival)

    def hooked(self, name, *size):
        answer = real(self, name, *size) if method == "exists" else None
        if name == key and not thread.ident:
            thread.start()
            thread.join(3)
        return answer if method == "exists" else real(self, name)

    with mock.patch.object(type(storage), method, hooked):
        yield
        assert thread.ident, f"storage.{method} was never called"
        thread.join()


@pytest.mark.parametrize("method", ["exists", "delete"])
def test_forgetting_an_archive_takes_no_member_from_another_tenant(nightly, method):
    inbox = nightly.site.write({"a.zip": zipped({"m.txt": "tide"}), "b.zip": zipped({"n.txt": "tide"})})
    nightly.job(inbox / "a.zip")
    other = nightly.mill.for_tenant("other")
    other.ingest(inbox / "b.zip", steps=["parse"])
    [unpacking] = nightly.batches()
    acts = [lambda: nightly.attempt(unpacking), lambda: nightly.mill.forget(inbox / "a.zip")]
    first, rival = acts if method == "exists" else reversed(acts)
    with overtaken(nightly.store.storage, method, b"tide", rival):
        first()
    nightly.run()
    assert [(row.status, row.text) for row in other.export()] == [("done", ""), ("done", "tide")]
    assert not list(nightly.mill.export())


@pytest.mark.parametrize("method", ["exists", "delete"])
def test_forgetting_an_upload_takes_none_from_another_tenant(site, open_service, method):
    service = open_service(site)
    first_caller, second_caller = service.caller("first"), service.caller("second")
    [item] = service.done(first_caller, [("a.txt", "tide")])
    acts = [
        lambda: second_caller.submit([("b.txt", "tide")], steps=["parse"]),
        lambda: service.mill.for_tenant("first").forget(item["source"]),
    ]
    first, rival = acts if method == "exists" else reversed(acts)
    with overtaken(service.store.storage, method, b"tide", rival):
        first()
    service.run()
    assert [(row.status, row.text) for row in service.mill.for_tenant("second").export()] == [
        ("done", "tide")
    ]
    assert service.mill.check() == []


def test_a_reindex_with_nothing_stale_grows_no_faster_than_the_jobs(local):
    def asked_after(names):
        """How many statements it sends, and how long they are with their values."""
        for name in names:
            local.mill.ingest(local.site.write({f"{name}.txt": "tide"}) / f"{name}.txt", steps=["parse"])
        local.run()
        event.listen(Engine, "before_cursor_execute", note := mock.Mock())
        try:
            assert local.mill.reindex().start() == []
        finally:
            event.remove(Engine, "before_cursor_execute", note)
        return note.call_count, sum(len(repr(call.args[2:4])) for call in note.call_args_list)

    few, many = asked_after(range(25)), asked_after(range(25, 100))
    assert many[0] <= 4 * few[0]
    assert many[1] <= 4 * few[1]


@pytest.mark.parametrize("content", ["", "sour0", zipped({"m.txt": "sour0"}), "forbidden"], ids=range(4))
def test_a_rescan_stores_nothing_for_a_file_that_fails(nightly, content):
    inbox, real = nightly.site.write({"a.txt": "tide", "bad": content}), os.open

    def guarded(path, *arguments, **options):
        if content == "forbidden" and os.fsdecode(path) == str(inbox / "bad"):
            raise PermissionError(13, "Permission denied")
        return real(path, *arguments, **options)

    with mock.patch.object(os, "open", guarded):
        assert nightly.job(inbox, steps=["weigh"]).progress().failed == 1
        cursor = nightly.mill.export().cursor
        for _ in range(2):
            # As `tidemill beat` does it.
            assert nightly.mill.reindex(inbox).start() == []
    assert len(nightly.mill.jobs()) == 1
    assert not list(nightly.mill.export(since=cursor))


def test_a_reindex_leaves_a_hidden_file_unread(nightly):
    nightly.job(inbox := nightly.site.write({"a.txt": "tide", ".secret": "toll"}), steps=["parse"])
    assert nightly.reindex().changed == 0
    assert (nightly.mill.result(inbox / ".secret").status, nightly.mill.search("toll")) == ("skipped", [])


def test_a_reader_that_began_before_any_item_ended_hears_of_a_deletion(nightly):
    inbox = nightly.site.write({"a.txt": "tide", "b.txt": "mill"})
    nightly.mill.ingest(inbox, steps=["parse"])
    first = nightly.mill.export()
    assert nightly.names(first) == ["a.txt", "b.txt"]
    nightly.run()
    (inbox / "a.txt").unlink()
    nightly.reindex()
    assert Removal("delete", str(inbox / "a.txt")) in list(nightly.mill.export(since=first.cursor))


def test_unique_rows_name_the_copies_that_are_still_there(nightly):
    old = nightly.site.write({"a.txt": "tide", "box.zip": zipped({"m.txt": "mill"}), "e": "", "f": ""}, "old")
    nightly.job(old, steps=CHUNKED)
    job = nightly.job(old.rename(old.with_name("new")), steps=CHUNKED)
    nightly.reindex()
    for rows in map(list, (nightly.mill.export(unique=True), job.results(unique=True))):
        assert nightly.names(rows) == ["new/a.txt", "new/box.zip", "new/box.zip!/m.txt", "new/e", "new/f"]
        assert not any(row.duplicate_of for row in rows)
    assert nightly.names(nightly.mill.export(unique=True, chunks=True)) == ["new/a.txt", "new/box.zip!/m.txt"]


def test_a_stored_copy_that_was_cut_off_is_stored_again(site, open_service):
    service = open_service(site)
    service.store.storage.write(content_key(hashlib.sha256(b"tide").digest()), b"ti")
    [item] = service.done(service.api, [("a.txt", "tide")], steps=["parse"])
    assert item["text"] == "tide"


def test_a_step_that_is_given_no_text_takes_no_chunks_away(local):
    Image.new("RGB", (32, 32)).save(local.site.inbox / "scan.png")
    local.job(local.site.inbox, steps=["harness.record_steps:Sign", "chunk"])
    before = views(local.mill, "open")
    assert before == (["open daily"], ["open daily"], ["open"])
    for _ in range(2):
        assert local.job(local.site.inbox, steps=["chunk"]).progress().skipped == 1
        assert views(local.mill, "open") == before
    assert (local.mill.result(local.site.inbox / "scan.png").status, local.count("items")) == ("done", 2)


def test_chunks_of_all_the_text_do_not_give_way_to_those_of_some(local):
    inbox = local.site.write({"a.txt": "tide"})
    for _ in range(2):
        local.job(inbox, steps=["parse", "reverse", "chunk"])
        local.job(inbox, steps=["chunk"])
        assert views(local.mill)[1] == ["tide", "edit"]
    assert local.count("items") == 2 and not local.mill.reindex().start()


def test_a_pdf_that_a_password_opened_keeps_its_text_when_it_is_touched(local):
    text_pdf(file := local.site.inbox / "a.pdf", ["The key is under the millstone."], encrypt="ebb")
    local.job(local.site.inbox, steps=["parse"], passwords=["ebb"])
    os.utime(file, (1, 1))
    local.reindex()
    [row] = local.mill.export()
    assert (row.error.code, "millstone" in row.text) == ("locked", True)
    assert not local.mill.reindex().start()


def test_a_link_to_nothing_stays_a_failed_row(local):
    inbox = local.site.write({"a.txt": "tide"})
    (inbox / "b.txt").symlink_to(inbox / "nowhere")
    local.job(inbox, steps=["parse"])
    assert not local.reindex().deleted
    assert [row.status for row in local.mill.export()] == ["done", "failed"]


def test_a_folder_that_is_watched_no_more_keeps_its_records(local):
    inbox = local.site.write({"a.txt": "tide"})
    local.job(inbox, steps=["parse"])
    local.mill.unwatch(inbox)
    local.site.write({"a.txt": "mill", "b.txt": "pond"})
    local.reindex()
    assert (local.mill.watches(), views(local.mill)[0]) == ([], ["mill"])
    assert [local.mill.forget(inbox) for _ in range(2)] == [1, 0]


def test_chunks_of_all_the_text_prevail_when_their_earlier_job_ends_last(local):
    inbox = local.site.write({"a.txt": "tide"})
    earlier = local.mill.ingest(inbox, steps=["parse", "reverse", "chunk"])
    earlier.pause()
    local.job(inbox, steps=["parse", "chunk"])
    earlier.resume()
    local.run()
    assert views(local.mill)[1] == ["tide", "edit"]
    assert not local.mill.reindex().start()


def test_computing_one_step_again_leaves_another_jobs_chunks_alone(local):
    inbox = local.site.write({"a.txt": "tide"})
    local.job(inbox, steps=["reverse", "chunk"])
    local.job(inbox, steps=["parse", "chunk"])
    [row] = local.mill.export()
    local.mill.job(local.mill.clear(row.sha256, reprocess=True).jobs[-1]).cancel()
    local.run()
    assert views(local.mill)[1] == ["tide"]
