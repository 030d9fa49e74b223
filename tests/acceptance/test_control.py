"""Priority, fairness, detaching, cancelling and watching."""

import json
import signal
import time

from harness.setups import only_distributed
from harness.steps import ECHO, OTHER, echo


def test_an_urgent_file_overtakes_a_backlog_and_equal_jobs_take_turns(any_broker):
    site = any_broker
    site.start_worker()
    site.block_after(0)
    site.ingest(site.write([f"a {n}" for n in range(200)], "a"), "--detach")
    site.until(lambda: site.ledger("blocked"))
    site.ingest(site.write([f"b {n}" for n in range(200)], "b"), "--detach")
    site.ingest(site.write(["urgent"], "urgent"), "--detach", "--priority", "5")
    site.until(lambda: site.sql("SELECT count(*) FROM tidemill_batches WHERE stage = 'infer'") == [(3,)])
    site.until(lambda: not site.sql("SELECT 1 FROM tidemill_items WHERE content_id IS NULL"))
    site.flag("go")
    site.run("status", "--watch")
    order = [text.split()[0] for text in site.ledger("inferred")]
    assert len(order) == 401
    assert order.index("urgent") <= 25
    assert 75 <= order[:250].count("b") <= 150


def test_cancel_ends_a_job_but_not_the_work_that_another_needs(site):
    site.start_worker()
    shared = [f"shared {n}" for n in range(100)]
    mine = [*shared, *(f"mine {n}" for n in range(101))]
    site.block_after(0)
    client = site.start("ingest", site.write(mine, "mine"), "--steps", ECHO, "--json")
    site.until(lambda: site.ledger("blocked") and site.sql("SELECT count(*) FROM tidemill_needs") == [(201,)])
    other = site.ingest(site.write(shared, "other"), "--detach")["job"]
    site.until(lambda: site.sql("SELECT count(*) FROM tidemill_needs") == [(301,)])
    site.run("cancel", 1)
    summary = site.finish(client, expect=1)
    site.flag("go")
    site.until_finished(other)
    assert summary["cancelled"] == 201
    assert [row["text"] for row in site.rows(other).values()] == list(map(echo, shared))
    assert sum(text.startswith("mine") for text in site.ledger("inferred")) <= 50
    assert site.json("check") == []


def test_a_detached_job_keeps_its_workers_until_it_ends(embedded):
    job = embedded.ingest(embedded.write(["infer:block one", "two"]), "--detach")["job"]
    embedded.until(lambda: embedded.ledger("blocked"))
    assert embedded.json("status", job)["state"] == "running"
    embedded.flag("go")
    assert embedded.json("status", job, "--watch")["done"] == 2
    embedded.until(lambda: embedded.processes() == [])


@only_distributed
def test_a_job_that_no_worker_serves_says_so(site):
    site.start_worker("--steps", OTHER)
    job = site.ingest(site.write(["one"], "one"), "--detach", env={"TIDEMILL_OWN_WORKERS": "0"})["job"]
    site.until(lambda: f"No running worker serves {ECHO}" in (site.json("status", job)["waiting"] or ""))
    assert (
        site.ingest(site.write(["two"], "two"), steps=OTHER, env={"TIDEMILL_OWN_WORKERS": "0"})["done"] == 1
    )
    assert site.ledger("inferred") == ["two"]
    said = site.run("ingest", site.write(["three"], "three"), "--steps", ECHO).said
    assert f"No running worker serves {ECHO}, so workers are started here" in said


def test_watch_waits_for_a_half_written_file(embedded):
    embedded.write({"there.txt": "there", "download.part": "not yet"})
    watcher = embedded.start("ingest", embedded.inbox, "--steps", ECHO, "--watch", "--json")
    assert json.loads(watcher.stdout.readline())["done"] == 1
    with (embedded.inbox / "slow.txt").open("w", buffering=1) as file:
        for _ in range(30):
            file.write("line\n")
            time.sleep(0.1)
    assert json.loads(watcher.stdout.readline())["done"] == 1
    watcher.send_signal(signal.SIGINT)
    embedded.finish(watcher)
    assert embedded.ledger("inferred") == ["there", *["line"] * 30]
    assert embedded.processes() == []
