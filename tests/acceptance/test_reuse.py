"""Nothing is computed twice, and nothing is reused wrongly."""

import os
import sys

from harness.setups import only_embedded
from harness.steps import ECHO, echo


def test_the_same_bytes_are_computed_once_and_only_changes_again(any_broker):
    site = any_broker
    site.write({"a.txt": "alpha", "b.txt": "beta", "deep/copy.md": "alpha", "padded.txt": "beta\n\n"})
    first = site.ingest(site.inbox, site.inbox / "a.txt")
    rows = site.rows()
    assert (first["done"], first["reused"]) == (4, 2)
    assert sorted(site.ledger("inferred")) == ["alpha", "beta"]
    assert {name: row["text"] for name, row in rows.items()} == {
        "a.txt": echo("alpha"),
        "b.txt": echo("beta"),
        "deep/copy.md": echo("alpha"),
        "padded.txt": echo("beta"),
    }
    assert rows["a.txt"]["reuse"] is rows["a.txt"]["duplicate_of"] is None
    assert rows["deep/copy.md"]["reuse"] == {"kind": "exact", "of": str(site.inbox / "a.txt")}
    assert rows["deep/copy.md"]["duplicate_of"] == str(site.inbox / "a.txt")
    # Other bytes, but the very same input for the model.
    assert rows["padded.txt"]["reuse"] == {
        "kind": "verified",
        "of": str(site.inbox / "b.txt"),
        "evidence": {"proof": "same model input"},
    }

    # With no workers allowed, only a run that needs none can end.
    again = site.ingest(site.inbox, env={"TIDEMILL_OWN_WORKERS": "0"}, timeout=60)
    assert (again["done"], again["reused"]) == (4, 4)
    assert site.rows(again["job"]) == rows

    # An edit that keeps the size and the modification time.
    before = (site.inbox / "b.txt").stat()
    site.write({"b.txt": "zeta"})
    os.utime(site.inbox / "b.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert site.ingest(site.inbox)["reused"] == 3
    assert site.rows()["b.txt"]["text"] == echo("zeta")
    assert site.rows(first["job"])["b.txt"]["text"] == echo("beta")
    assert site.ledger("inferred")[2:] == ["zeta"]
    assert [hit["source"] for hit in site.json("search", "beta")] == [str(site.inbox / "padded.txt")]
    assert site.stored("scratch") == []
    assert site.processes() == []


def test_an_unchanged_folder_is_not_read_and_imports_no_runtime(embedded):
    embedded.write({"a.txt": "alpha", "broken.pdf": b"%PDF-1.7 and no more", "blob.bin": bytes(range(256))})
    embedded.ingest(embedded.inbox, steps="parse", expect=1)
    spy = f"""
import sys
seen = []
def spy(event, details):
    if event in ("subprocess.Popen", "socket.connect") or event == "open" and "/in/" in str(details[0]):
        seen.append((event, details[0]))
sys.addaudithook(spy)
from tidemill import Tidemill
with Tidemill() as mill:
    progress = mill.ingest({str(embedded.inbox)!r}, steps=["parse"]).wait(30)
    list(mill.results())
heavy = {{"torch", "openvino", "ctranslate2", "transformers", "numpy", "celery", "PIL", "alembic"}}
print(progress.done, progress.failed, progress.skipped, seen, heavy & set(sys.modules))
"""
    process = embedded.start("-c", spy, program=[sys.executable])
    assert process.communicate()[0].decode().strip() == "1 1 1 [] set()"


def test_two_jobs_at_once_share_their_work(site):
    texts = ["infer:block first", *(f"text {n}" for n in range(80))]
    one = site.start("ingest", site.write(texts, "one"), "--steps", ECHO, "--json")
    site.until(lambda: site.ledger("blocked"))
    two = site.start("ingest", site.write(texts, "two"), "--steps", ECHO, "--json")
    site.until(
        lambda: site.sql("SELECT count(*) FROM tidemill_items WHERE content_id IS NOT NULL") == [(162,)]
    )
    site.flag("go")
    assert site.finish(one)["done"] == site.finish(two)["reused"] == 81
    assert sorted(site.ledger("inferred")) == sorted(texts)
    assert len(site.ledger("loads")) == 1


@only_embedded
def test_force_and_another_recipe_compute_afresh(site):
    site.start_worker()
    site.write(["alpha", "alpha"])
    site.ingest(site.inbox)
    assert site.ingest(site.inbox, "--set", f"{ECHO}.fits=1000")["reused"] == 2
    assert site.ingest(site.inbox, "--set", f"{ECHO}.fits=9")["reused"] == 1
    assert site.ingest(site.inbox, "--force")["reused"] == 1
    assert site.ledger("inferred") == ["alpha"] * 3
    assert site.json("check") == []


def test_the_same_bytes_are_read_by_their_format(embedded):
    embedded.write({"table.csv": "a,b\n1,2\n", "table.txt": "a,b\n1,2\n"})
    embedded.ingest(embedded.inbox, steps="parse")
    rows = embedded.rows()
    assert "|" in rows["table.csv"]["text"]
    assert rows["table.txt"]["text"] == "a,b\n1,2"
    assert rows["table.txt"]["duplicate_of"] == str(embedded.inbox / "table.csv")


def test_a_file_that_changes_or_vanishes_while_it_waits(embedded):
    embedded.set(own_workers=0)
    embedded.write({"edited.txt": "old", "gone.txt": "gone", "twin1.txt": "twin", "twin2.txt": "twin"})
    embedded.start_worker("--device", "none", serving=1)
    job = embedded.ingest(embedded.inbox, "--detach")["job"]
    embedded.until(lambda: embedded.sql("SELECT count(*) FROM tidemill_results") == [(3,)])
    embedded.write({"edited.txt": "new", "twin1.txt": "changed"})
    (embedded.inbox / "gone.txt").unlink()
    embedded.start_worker()
    embedded.until_finished(job)
    rows = embedded.rows()
    assert rows.pop("gone.txt")["error"]["code"] == "missing"
    assert {name: row["text"] for name, row in rows.items()} == {
        "edited.txt": echo("new"),
        "twin1.txt": echo("changed"),
        "twin2.txt": echo("twin"),
    }
    assert embedded.json("check") == []
