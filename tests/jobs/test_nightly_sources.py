"""Patterns, trials, manifests and S3 listings."""

import json
import os
import shutil

import numpy as np
import pytest

from harness.nightly import opened
from harness.servers import BUCKET
from harness.steps import ECHO
from tidemill.client.remote import Remote
from tidemill.errors import UsageError
from tidemill.sources.selection import Selection
from tidemill.sources.walk import walk
from tidemill.store.blobs import s3

TREE = ["a.txt", "b.md", "old/c.txt", "old/keep.txt", "x/old/d.txt", "x/e.txt", "x/f.md"]
CHOICES = [
    (["*.md"], [], ["b.md", "x/f.md"]),
    (["x/"], ["*.md"], ["x/e.txt", "x/old/d.txt"]),
    (["*.txt"], ["old/"], ["a.txt", "x/e.txt"]),
    (["*.txt"], ["./old"], ["a.txt", "x/e.txt", "x/old/d.txt"]),
    (["*.txt"], ["x", "old/", "!keep.txt"], ["a.txt"]),
    (["*.txt"], ["x", "old/*", "!keep.txt"], ["a.txt", "old/keep.txt"]),
    (["*.txt"], ["x", "old/**", "!keep.txt"], ["a.txt", "old/keep.txt"]),
    ([], ["*", "!*/", "!*.md"], ["b.md", "x/f.md"]),
]


@pytest.fixture
def nightly(embedded):
    with opened(embedded) as one:
        yield one


class Bucket:
    """A prefix of the real S3, and the requests that this process makes of it."""

    def __init__(self, site):
        self.client, self.prefix = site.servers.s3(), f"{site.name}-in/"
        self.url, self.requests = f"s3://{BUCKET}/{self.prefix}", []
        s3._client().meta.events.register("provide-client-params.s3", self._note)

    def _note(self, params, model, **_):
        if params.get("Key", params.get("Prefix", "")).startswith(self.prefix[:-1]):
            self.requests.append(model.name)
            if model.name == "ListObjectsV2":
                params["MaxKeys"] = 4

    def put(self, *names, text="tide"):
        for name in names:
            self.client.put_object(Bucket=BUCKET, Key=self.prefix + name, Body=f"{text} {name}".encode())

    def names(self, found):
        return sorted(one.name.decode().removeprefix(self.url) for one in found)


@pytest.fixture
def cloud(embedded, servers):
    embedded.servers = servers
    embedded.environment |= servers.s3_settings
    s3._client.cache_clear()
    with opened(embedded) as nightly:
        yield nightly, Bucket(embedded)
    s3._client.cache_clear()


@pytest.mark.parametrize(("include", "exclude", "wanted"), CHOICES)
@pytest.mark.parametrize("root", ["", "/**/*"])
def test_patterns_work_as_in_gitignore(embedded, include, exclude, wanted, root):
    inbox = os.fsencode(embedded.write(dict.fromkeys(TREE, "x")))
    found = walk([inbox + root.encode()], (), Selection.of(include, exclude))
    assert sorted({one.name[len(inbox) + 1 :].decode() for one in found}) == wanted


def test_an_excluded_folder_is_not_opened(embedded, monkeypatch):
    inbox, scandir, listed = embedded.write(dict.fromkeys(TREE, "x")), os.scandir, []
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    list(walk([os.fsencode(inbox)], (), Selection.of([], ["old"])))
    assert listed == [os.fsencode(inbox), os.fsencode(inbox / "x")]


@pytest.mark.parametrize("pattern", ["", "# note", "!", "a\\"])
def test_what_is_no_pattern_is_refused(pattern):
    with pytest.raises(UsageError, match="no pattern"):
        Selection.of([], [pattern])


def test_reindex_remembers_patterns_and_deletes_nothing_for_them(nightly):
    site = nightly.site
    nightly.job(site.write(dict.fromkeys(TREE, "x")))
    # It only carries items, and still has the last word.
    assert nightly.job(site.inbox, include="*.txt", exclude="/old").progress().total == 3
    for at, scope in enumerate([(), (site.inbox / "x", site.inbox / "old"), ()]):
        site.write({f"x/{at}.txt": "y", f"x/{at}.md": "y", f"old/{at}.txt": "y", "old/c.txt": f"secret {at}"})
        stale = nightly.reindex(*scope)
        assert (stale.new, stale.changed, stale.deleted) == (1, 0, 0)
    assert nightly.names(nightly.mill.results()) == sorted([*TREE, "x/0.txt", "x/1.txt", "x/2.txt"])


def test_watch_keeps_to_patterns(nightly):
    inbox = nightly.site.write(dict.fromkeys(TREE, "x"))
    job = next(nightly.mill.watch(inbox, steps=[ECHO], include=["/x/*.txt"], settle_seconds=0.01))
    nightly.run()
    assert nightly.names(job.results()) == ["x/e.txt"]
    assert nightly.reindex().new == 0


def test_a_trial_takes_the_first_files_and_orders_no_more(nightly):
    inbox = nightly.site.write({name: name for name in [".hidden", *TREE]})
    assert nightly.names(nightly.job(inbox, limit=2).results()) == ["a.txt", "b.md"]
    assert nightly.reindex().new == 0
    assert nightly.job(inbox).progress().reused == 2


def test_a_manifest_gives_typed_metadata_that_changes_without_computing(site):
    site.write({"a.txt": "otter one", "b.txt": "otter two"})
    manifest = site.inbox / "list.jsonl"

    def ingest(year):
        lines = [
            {"source": "a.txt", "id": 7, "meta": {"year": year, "ok": True, "tags": ["x", 2], "nul": "\0"}},
            {"source": str(site.inbox / "b.txt"), "id": "b-1", "year": "2020", "team": "own", "score": 1.5},
        ]
        manifest.write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(map(json.dumps, lines)).encode())
        return nightly.job(manifest=manifest, meta={"team": "all"})

    def found(**meta):
        return nightly.names(nightly.mill.search("otter", meta=meta))

    with opened(site) as nightly:
        meta = next(ingest(2020).results()).meta
        assert meta == {"id": 7, "year": 2020, "ok": True, "tags": ["x", 2], "nul": "\\x00", "team": "all"}
        assert found(year="2020") == found(year=2020) == ["a.txt", "b.txt"]
        assert found(ok="true") == found(tags="x") == found(tags=2, id="7") == found(team="all") == ["a.txt"]
        assert found(score="1.5") == found(id="b-1") == ["b.txt"]
        assert found(ok="1") == found(tags="y") == found(id="9" * 30) == []
        assert ingest(2021).progress().reused == 2
        assert (found(year="2021"), found(year="2020")) == (["a.txt"], ["b.txt"])
        assert (len(site.ledger("inferred")), nightly.count("items")) == (2, 3)
        site.write({"a.txt": "otter three"})
        assert (nightly.reindex().changed, found(year="2021")) == (1, ["a.txt"])


@pytest.mark.parametrize(
    "line",
    [b"{", b"[1]", b'{"path": "a"}', b'{"source": "a", "meta": 1}', b'{"source": "\xff"}',
     b'{"source": "\\u0000"}', b"[" * 50_000, b" " * 70_000 + b"x", rb'{"source": "in\\a.txt"}',
     b'{"source": "file:///a.txt"}'],
    ids=range(10),
)  # fmt: skip
def test_a_bad_line_fails_alone_until_it_is_mended(nightly, line):
    good = b'{"source": "a.txt"}\n%s\n{"source": "b.txt"}'
    manifest = nightly.site.write({"a.txt": "a", "b.txt": "b", "m.jsonl": good % line}) / "m.jsonl"
    job = nightly.job(manifest=manifest)
    [failed] = job.results(status="failed")
    assert (job.progress().done, failed.error.code) == (2, "bad_line")
    assert failed.error.message.startswith(f"Line 2 of {manifest} ")
    manifest.write_bytes(good % b"")
    nightly.job(manifest=manifest)
    assert nightly.names(nightly.mill.results()) == ["a.txt", "b.txt"]


def test_the_numbers_of_a_data_frame_stay_numbers(nightly):
    file = nightly.site.write({"a.txt": "a"}) / "a.txt"
    line = {"source": file, "id": np.int64(3), "signed": np.False_, "tags": np.array(["x"])}
    assert [row.meta for row in nightly.job(manifest=[line]).results()] == [
        {"id": 3, "signed": False, "tags": ["x"]}
    ]


def test_what_is_no_manifest_is_refused_before_any_job(nightly):
    with pytest.raises(UsageError, match="Line 1 of"):
        nightly.job(manifest=nightly.site.write({"m.csv": "source,id\na.txt,1\n"}) / "m.csv")
    assert not nightly.mill.jobs()


def test_a_manifest_of_paths_from_the_current_folder_is_refused(nightly, monkeypatch):
    folder = nightly.site.write({"a.txt": "tide", "lists/m.jsonl": '{"source": "a.txt"}'})
    monkeypatch.chdir(folder)
    with pytest.raises(UsageError, match="lead from the current folder"):
        nightly.job(manifest="lists/m.jsonl")


def test_a_manifests_file_that_is_deleted_with_its_folder_leaves(nightly):
    folder = nightly.site.write({"17/a.txt": "tide", "18/a.txt": "mill"})
    nightly.job(manifest=[{"source": folder / name} for name in ("17/a.txt", "18/a.txt")])
    shutil.rmtree(folder / "17")
    assert (nightly.reindex().unavailable, nightly.reindex(folder).deleted) == (1, 1)
    shutil.rmtree(folder / "18")
    assert nightly.reindex(folder).unavailable == 1


def test_patterns_that_match_nothing_say_so(nightly, caplog):
    nightly.job(nightly.site.write({"a.txt": "tide"}), include=["*.TXT"])
    assert "No file matches *.TXT" in caplog.text


def test_an_unchanged_object_costs_no_request_beyond_the_listing(cloud):
    nightly, bucket = cloud
    names = [f"{at:02}.txt" for at in range(12)]
    bucket.put(*names)
    nightly.job(bucket.url)
    assert bucket.requests.count("GetObject") == 12
    entries = [{"source": bucket.url + name, "id": name} for name in reversed(names)]
    for again in (lambda: nightly.job(bucket.url), lambda: nightly.job(manifest=entries)):
        bucket.requests.clear()
        assert again().progress().reused == 12
        assert bucket.requests == ["ListObjectsV2"] * 3
    bucket.put(names[3], text="changed")
    bucket.requests.clear()
    assert nightly.job(bucket.url).progress().reused == 11
    assert bucket.requests == ["ListObjectsV2"] * 3 + ["GetObject"]


def test_a_prefix_is_selected_as_a_folder_is(cloud):
    _, bucket = cloud
    bucket.put(*TREE)
    for include, exclude, wanted in CHOICES:
        assert bucket.names(walk([bucket.url.encode()], (), Selection.of(include, exclude))) == wanted
    bucket.put(*(f"old/{at}.txt" for at in range(20)))
    bucket.requests.clear()
    assert len(list(walk([bucket.url[:-1].encode()], (), Selection.of([], ["old/"])))) == 4
    assert len(bucket.requests) == 2


@pytest.mark.parametrize("how", ["excluded", "trial", "manifest"])
def test_an_object_is_deleted_only_if_it_is_gone(cloud, how):
    nightly, bucket = cloud
    bucket.put("a.txt", "old/b.txt", "old/c.txt", "z.txt")
    if how == "manifest":
        nightly.job(manifest=[{"source": f"{bucket.url}old/{name}.txt"} for name in "bc"])
    else:
        nightly.job(bucket.url, limit=3 if how == "trial" else None)
    if how == "excluded":
        nightly.job(bucket.url, exclude="old/")
    assert nightly.reindex().deleted == 0
    bucket.client.delete_object(Bucket=BUCKET, Key=f"{bucket.prefix}old/b.txt")
    assert nightly.reindex().deleted == 1


def test_a_server_is_sent_what_is_chosen_with_its_metadata(open_service, embedded):
    service, inbox = open_service(embedded), embedded.write({"a.txt": "a", "b.md": "b", "c.txt": ""})
    entries = [{"source": inbox / name, "id": at} for at, name in enumerate(("a.txt", "b.md", "c.txt"))]
    with Remote(service.url) as remote:
        for _ in range(2):
            job = remote.ingest(manifest=entries, steps=["echo"], exclude="*.md", max_failures="50%")
            service.run()
            assert job.wait().is_ok
            assert [(row.meta["id"], row.status) for row in job.results()] == [(0, "done"), (2, "failed")]
        assert embedded.sql("SELECT count(*) FROM tidemill_items") == [(2,)]
        assert remote.retry(job.id) == 1
