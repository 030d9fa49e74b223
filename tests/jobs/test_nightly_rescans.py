"""A repeated ingest stores nothing for unchanged sources, yet every reader sees them as the job's."""

import io
import random
import zipfile
from collections import Counter

import pytest

from harness.nightly import opened
from harness.steps import ECHO, OTHER, echo
from tidemill.store.queries import job_items, pages
from tidemill.web.listing import files_of_job


@pytest.fixture
def nightly(embedded):
    with opened(embedded) as one:
        yield one


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def seen_by_readers(nightly, job):
    """Its rows, once every other view of the job has agreed with them."""
    rows, progress, store = list(job.results()), job.progress(), nightly.store
    listed = [(row.source, row.status) for row in rows]
    statuses = Counter(row.status for row in rows)
    assert len({row.source for row in rows}) == len(rows) == progress.total
    assert statuses == Counter(
        {name: getattr(progress, name) for name in ("done", "failed", "skipped", "cancelled")}
    )
    assert sum(job.error_counts().values()) == len(list(job.results(status="failed"))) == progress.failed
    for descending in (False, True):
        paged, page = [], pages.Page([], None)
        while not paged or page.next:
            page = pages.page(store, "default", job=job.id, after=page.next, limit=7, descending=descending)
            paged += [(item.row.source, item.row.status) for item in page.items]
            if not page.items:
                break
        assert paged == (listed[::-1] if descending else listed)
    files = files_of_job(store, job.id, None, None, 0, 0, 1000).files
    assert [(file.source, file.status) for file in files] == listed
    assert sum(file.reused for file in files) == progress.reused
    ended = []
    with store.read() as tx:
        while more := pages.ended_since(
            tx, job.id, (ended[-1].finished_at, ended[-1].item) if ended else (0, 0), 7
        ):
            ended += more
    assert sorted((one.source, one.status) for one in ended) == sorted(listed)
    return {row.source.removeprefix(f"{nightly.site.inbox}/"): (row.status, row.text) for row in rows}


def expected(files):
    rows = {}
    for name, text in files.items():
        if name.endswith(".zip"):
            rows |= {name: ("done", ""), f"{name}!/in.txt": ("done", echo(text))}
        elif name.startswith("."):
            rows[name] = "skipped", ""
        else:
            rows[name] = ("done", echo(text)) if text else ("failed", "")
    return rows


@pytest.mark.parametrize(("setup", "seed"), [("embedded", 1), ("embedded", 2), ("redis", 3)])
def test_every_job_keeps_its_rows_whatever_happens_later(make_site, setup, seed, monkeypatch):
    monkeypatch.setattr(job_items, "_AT_ONCE", 4)
    monkeypatch.setattr("tidemill.jobs.submit._CHUNK_SOURCES", 9)
    rng, site, files, history = random.Random(seed), make_site(setup), {}, []

    def write(name):
        files[name] = "" if name.endswith("7.txt") and rng.random() < 0.8 else f"tide {rng.randrange(60)}"
        site.write({name: zipped({"in.txt": files[name]}) if name.endswith(".zip") else files[name]})

    def interrupt(_):
        raise KeyboardInterrupt

    for name in (*(f"{at % 3}/{at}.txt" for at in range(20)), ".hidden", "a.zip", "1/b.zip"):
        write(name)
    with opened(site) as nightly:
        mill = nightly.mill
        for night in range(12):
            for change in rng.choices(["edit", "add", "delete"], k=rng.randrange(3)):
                name = f"{night % 3}/new{night}.txt" if change == "add" else rng.choice(sorted(files))
                if change == "delete":
                    (site.inbox / name).unlink()
                    del files[name]
                else:
                    write(name)
            event = (
                rng.choice(["none", "part", "stop", "cancel", "retry", "forget", "reindex"])
                if night
                else "none"
            )
            if event == "part":
                part = {name: text for name, text in files.items() if name.startswith("1/")}
                history.append((nightly.job(site.inbox / "1"), expected(part)))
            elif event == "stop":
                with pytest.raises(KeyboardInterrupt):
                    mill.ingest(site.inbox, steps=[ECHO], on_progress=interrupt)
            elif event == "cancel":
                mill.ingest(site.inbox, steps=[ECHO]).cancel()
            elif event == "retry":
                job, rows = rng.choice(history)
                # A retry reads files as they are now.
                if all(files.get(name) == "" for name, row in rows.items() if row[0] == "failed"):
                    mill.retry(job.id)
                    nightly.run()
            elif event == "forget":
                name = rng.choice(
                    [name for name in history[-1][1] if name.endswith(".txt") and "!" not in name]
                )
                mill.forget(site.inbox / name)
                for _, rows in history:
                    rows.pop(name, None)
            elif event == "reindex":
                nightly.reindex()
            history.append((nightly.job(site.inbox), expected(files)))
            assert history[-1][0].progress().state == "finished"
            assert {row.source: row.text for row in history[-1][0].results()}.items() <= {
                row.source: row.text for row in mill.results()
            }.items()
        for job, rows in history:
            assert seen_by_readers(nightly, job) == rows
        assert not mill.check()
        assert nightly.count("items") < 3 * len(files)


def test_a_month_of_rescans_grows_the_store_by_its_changes(nightly):
    site = nightly.site
    site.write([f"sack {at}" for at in range(150)])
    site.write(
        {
            "empty.txt": "",
            ".hidden": "x",
            "a.zip": zipped({"b.zip": zipped({"c.txt": "c"})}),
            "x.bin": b"\0\1",
        }
    )
    nightly.job(site.inbox), nightly.job(site.inbox)
    tables = "items", "needs", "results", "sources", "outputs", "item_sets"
    before = list(map(nightly.count, tables))
    records = site.sql("SELECT * FROM tidemill_sources")
    for _ in range(30):
        progress = nightly.mill.ingest(site.inbox, steps=[ECHO]).progress()
    assert (progress.state, progress.done, progress.reused, progress.failed) == ("finished", 153, 153, 1)
    assert list(map(nightly.count, tables)) == before
    assert site.sql("SELECT * FROM tidemill_sources") == records
    for night in range(15):
        site.write({f"{night * 7:05}.txt": f"night {night}", f"new{night}.txt": "new"})
        # As a shell expands `folder/*`.
        nightly.job(*sorted(site.inbox.glob("*.txt")))
    assert nightly.count("items") == before[0] + 30
    assert site.sql("SELECT sum(length(bitmap)) FROM tidemill_item_sets")[0][0] < 16 * 150


def test_retrying_mends_an_unchanged_failure_for_that_job(nightly):
    site, mill = nightly.site, nightly.mill
    site.write({"good.txt": "fine", "bad.txt": "infer:raise"})
    first, second, third = (nightly.job(site.inbox) for _ in range(3))
    site.flag("mended")
    assert mill.retry(third.id) == 1
    assert third.progress().state == "running"
    nightly.run()
    assert [job.progress().failed for job in (first, second, third)] == [1, 1, 0]
    assert seen_by_readers(nightly, third)["bad.txt"] == ("done", echo("infer:raise"))
    assert nightly.job(site.inbox).progress().reused == 2


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_retry_leaves_later_jobs_as_they_ended(nightly, is_cancelled):
    nightly.site.write({"good.txt": "fine", "bad.txt": "infer:raise"})
    first, second = nightly.job(nightly.site.inbox), nightly.job(nightly.site.inbox)
    nightly.site.flag("mended")
    nightly.mill.retry(first.id)
    first.cancel() if is_cancelled else nightly.run()
    assert seen_by_readers(nightly, first)["bad.txt"][0] == ("cancelled" if is_cancelled else "done")
    assert seen_by_readers(nightly, second)["bad.txt"][0] == "failed"
    assert nightly.mill.result(nightly.site.inbox / "bad.txt").status == (
        "failed" if is_cancelled else "done"
    )
    assert not nightly.mill.check()


def test_nothing_counts_as_unchanged_that_would_come_out_otherwise(nightly):
    site = nightly.site
    site.write({"a.txt": "twin", "b.txt": "twin"})
    nightly.job(site.inbox), nightly.job(site.inbox, steps=[OTHER])
    for change in ({"meta": {"n": 1}}, {"meta": {"n": True}}):
        before = nightly.count("items")
        assert nightly.job(site.inbox, **change).progress().reused == 2
        assert nightly.count("items") == before + 2
    nightly.job(site.inbox)
    nightly.job(site.inbox / "a.txt", force=True)
    nightly.job(site.inbox)
    shown = (
        "SELECT 1 FROM tidemill_outputs o, tidemill_needs n, tidemill_results r WHERE n.item_id = o.item_id"
    )
    assert not site.sql(f"{shown} AND r.id = n.result_id AND r.superseded_at IS NOT NULL")


def test_search_narrows_to_a_jobs_unchanged_files(site):
    site.write({"in/a.txt": "otter one", "in/b.txt": "otter two", "c.txt": "otter three"})
    with opened(site) as nightly:
        nightly.job(site.inbox)
        part = nightly.job(site.inbox / "in")
        assert nightly.count("items") == 3
        assert nightly.names(nightly.mill.search("otter", job=part.id)) == ["in/a.txt", "in/b.txt"]


def test_check_mends_the_counts_of_a_job_with_unchanged_files(nightly):
    nightly.site.write(["a", "b"])
    _, second = nightly.job(nightly.site.inbox), nightly.job(nightly.site.inbox)
    nightly.site.sql(f"UPDATE tidemill_jobs SET done = 0, total = 0 WHERE id = {second.id}")
    assert nightly.mill.check(repair=True)
    assert (second.progress().done, second.progress().total) == (2, 2)
