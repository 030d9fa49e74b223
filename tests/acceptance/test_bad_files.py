"""One bad file costs one file, and a fault of the set-up costs none."""

import pytest

from harness.setups import only_distributed, only_embedded
from harness.steps import ECHO, echo

GOOD = [f"good {n}" for n in range(30)]


def codes(site):
    return {name: row["error"]["code"] for name, row in site.rows().items() if row["error"]}


@only_embedded
def test_a_file_that_crashes_hangs_or_bloats_its_worker_fails_alone(site):
    site.set(stall_seconds=4, memory_limit_gb=0.6)
    site.write(GOOD)
    orders = [
        "prepare:crash",
        "prepare:hang",
        "prepare:bloat",
        "prepare:raise",
        "infer:crash",
        "infer:raise",
        "infer:oom",
    ]
    site.write({f"00010-{order}.txt": f"{order} now" for order in orders})
    summary = site.ingest(site.inbox, expect=1)
    assert (summary["done"], summary["failed"]) == (30, 7)
    expected = ["crashed", "timed_out", "out_of_memory", "error", "crashed", "error", "out_of_memory"]
    assert codes(site) == {f"00010-{order}.txt": code for order, code in zip(orders, expected, strict=True)}
    assert sorted(row["text"] for row in site.rows().values() if row["text"]) == sorted(map(echo, GOOD))
    assert site.stored("scratch") == []

    # What is known to be bad is not tried again, until `retry`.
    site.flag("mended")
    assert site.ingest(site.inbox, expect=1, env={"TIDEMILL_OWN_WORKERS": "0"}, timeout=60)["failed"] == 7
    inferred = len(site.ledger("inferred"))
    assert site.json("retry", 2, "--code", "crashed", expect=1)["failed"] == 5
    assert site.json("retry")["done"] == 37
    assert len(site.ledger("inferred")) == inferred + 7
    assert site.json("check") == []


def test_running_out_of_memory_shrinks_the_batch(embedded):
    assert embedded.ingest(embedded.write(GOOD), "--set", f"{ECHO}.fits=3")["done"] == 30
    assert sorted(embedded.ledger("inferred")) == sorted(GOOD)


@only_embedded
def test_a_model_that_cannot_load_stops_the_command_and_fails_nothing(site):
    site.flag("no-model")
    stopped = site.run("ingest", site.write(GOOD), "--steps", ECHO, expect=2)
    assert stopped.said.count("cannot be downloaded") == 1
    assert {row["status"] for row in site.rows().values()} == {"pending"}
    assert site.processes() == []
    (site.desk / "no-model").unlink()
    assert site.ingest(site.inbox) | {"seconds": 0} == {
        "job": 1, "done": 30, "failed": 0, "skipped": 0, "cancelled": 0, "reused": 0, "seconds": 0,
    }  # fmt: skip


def test_standing_workers_wait_for_the_model_and_go_on(embedded):
    embedded.flag("no-model")
    embedded.start_worker()
    client = embedded.start("ingest", embedded.write(GOOD), "--steps", ECHO, "--json")
    embedded.until(lambda: "cannot be downloaded" in client.log.read_text())
    assert "cannot be downloaded" in embedded.json("status", 1)["waiting"]
    (embedded.desk / "no-model").unlink()
    assert embedded.finish(client)["done"] == 30


@only_distributed
def test_a_worker_of_another_version_stores_nothing(site):
    site.set(own_workers=0)
    older = site.start_worker(env={"TEST_STEP_VERSION": "0"})
    job = site.ingest(site.write(GOOD), "--detach")["job"]
    site.until(lambda: site.sql("SELECT 1 FROM tidemill_batches WHERE fault LIKE '%version 1 of the step%'"))
    assert site.ledger("inferred") == []
    older.terminate()
    site.finish(older)
    site.start_worker()
    site.until_finished(job)
    assert site.json("status", job)["done"] == 30


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["nowhere"], "does not exist"),
        (["in", "--steps", "prase"], "no step called 'prase'"),
        (["in", "--steps", "chunk", "--model", "chunk=x"], "uses no model"),
        (["in", "--steps", "parse", "--set", "ocr.language=en"], "not among the steps"),
        (["in", "--steps", ECHO, "--set", f"{ECHO}.fits=many"], "Expected `int`"),
        (["in", "--set", "nonsense"], "STEP.PARAM=VALUE"),
        (["http://user:secret@127.0.0.1/a.pdf"], "password"),
    ],
)
def test_wrong_usage_is_refused_before_a_job_is_made(embedded, arguments, said):
    assert said in embedded.run("ingest", *arguments, expect=2).said
    assert embedded.sql("SELECT * FROM tidemill_jobs") == []
