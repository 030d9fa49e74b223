"""Leases hold, and nothing stays behind, whatever is killed."""

import os
import signal
from contextlib import suppress

import psutil

from harness.setups import only_distributed, only_embedded
from harness.steps import ECHO, echo

TEXTS = [f"text {n}" for n in range(150)]
BLOCKING = [*TEXTS, "infer:block last"]


def start_blocked(site):
    client = site.start("ingest", site.write(BLOCKING), "--steps", ECHO, "--json")
    return client, int(site.until(lambda: site.ledger("blocked"))[0])


def assert_whole(site):
    assert sorted(row["text"] for row in site.rows().values()) == sorted(map(echo, BLOCKING))
    assert site.sql("SELECT sum(computed) FROM tidemill_jobs") == [(len(BLOCKING),)]
    assert site.json("check") == []


@only_embedded
def test_ctrl_c_stops_cleanly_and_the_same_command_goes_on(site):
    client, _ = start_blocked(site)
    os.killpg(client.pid, signal.SIGINT)
    site.finish(client, expect=130)
    assert "same command" in client.log.read_text()
    assert site.processes() == []
    assert site.stored("scratch") == []
    assert site.json("status", 1)["state"] == "paused"
    site.flag("go")
    assert site.ingest(site.inbox)["job"] == 1
    assert_whole(site)


def test_no_process_outlives_a_killed_client_or_supervisor(embedded):
    client, child = start_blocked(embedded)
    supervisor = psutil.Process(child).parent().parent()
    family = [supervisor, *supervisor.children(recursive=True)]
    supervisor.kill()
    embedded.until(lambda: not set(family) & set(embedded.processes()))
    # The client starts another.
    embedded.until(lambda: len(embedded.ledger("blocked")) == 2)
    client.kill()
    embedded.until(lambda: embedded.processes() == [])
    assert embedded.stored("scratch") == []


def test_after_everything_is_killed_only_the_batches_in_flight_are_repeated(site):
    # Far beyond the test's patience, so the old leases must be known for dead.
    site.set(lease_seconds=3600)
    site.block_after(100)
    site.flag("mended")
    start_blocked(site)
    site.until(lambda: site.sql("SELECT 1 FROM tidemill_jobs WHERE done >= 100"))
    site.kill_everything()
    [(done,)] = site.sql("SELECT count(*) FROM tidemill_results WHERE status = 'done'")
    before = len(site.ledger("inferred"))
    site.flag("go")
    assert site.ingest(site.inbox)["done"] == len(BLOCKING)
    assert len(site.ledger("inferred")) - before == len(BLOCKING) - done
    assert_whole(site)


def test_a_stalled_worker_that_wakes_up_stores_nothing(site):
    site.set(lease_seconds=2, own_workers=0)
    first = site.start_worker()
    client, _ = start_blocked(site)
    stalled = [psutil.Process(first.pid), *psutil.Process(first.pid).children(recursive=True)]
    # Stopped while it cannot be writing, as SQLite would make all others wait for it.
    with site.store.write():
        waiting = [process for process in stalled if process.pid == int(site.ledger("blocked")[0])]
        for process in (stalled[0], *waiting):
            process.suspend()
    site.flag("go")
    site.start_worker()
    assert site.finish(client)["done"] == len(BLOCKING)
    before = site.sql("SELECT * FROM tidemill_results ORDER BY id")
    for process in stalled:
        process.resume()
    site.until(lambda: "was taken back, so this infer is dropped" in first.log.read_text())
    assert site.ledger("inferred").count("infer:block last") == 2
    assert site.sql("SELECT * FROM tidemill_results ORDER BY id") == before
    assert_whole(site)


@only_distributed
def test_a_task_that_outlasts_many_leases_runs_once(site):
    site.set(lease_seconds=2)
    site.start_worker()
    site.start_worker()
    site.ingest(site.write(["slow"]), "--set", f"{ECHO}.seconds=6.5")
    assert site.ledger("inferred") == ["slow"]
    assert site.sql("SELECT attempts FROM tidemill_results") == [(0,)]


def test_losing_the_broker_loses_nothing(any_broker):
    site = any_broker
    site.block_after(0)
    client, _ = start_blocked(site)
    site.until(lambda: site.sql("SELECT count(*) FROM tidemill_batches WHERE stage = 'infer'") == [(2,)])
    site.flush_broker()
    if site.setup == "redis":
        site.servers.restart("redis")
    site.flag("go")
    site.finish(client)
    assert sorted(site.ledger("inferred")) == sorted(BLOCKING)
    assert_whole(site)


def test_work_in_hand_survives_the_database_being_away(distributed):
    distributed.set(lease_seconds=2)
    client, _ = start_blocked(distributed)
    distributed.servers.kill("postgres")
    distributed.flag("go")
    distributed.until(lambda: "cannot be used" in client.log.read_text())
    distributed.servers.restart("postgres", pause=3)
    distributed.store.close()
    distributed.finish(client)
    assert sorted(distributed.ledger("inferred")) == sorted(BLOCKING)
    assert_whole(distributed)


@only_distributed
def test_sigterm_finishes_the_batch_in_hand(site):
    site.set(own_workers=0)
    worker = site.start_worker()
    site.ingest(site.write(["infer:block only"]), "--detach")
    site.until(lambda: site.ledger("blocked"))
    worker.terminate()
    site.until(lambda: site.sql("SELECT 1 FROM tidemill_workers WHERE offer LIKE '%[]%'"))
    site.flag("go")
    site.finish(worker)
    assert site.json("status", 1)["done"] == 1
    assert site.json("status")["workers"] == []
    assert site.processes() == []


def test_twenty_commands_share_one_set_of_workers(embedded):
    folders = [embedded.write([f"infer:block {n}", "common"], str(n)) for n in range(20)]
    clients = [embedded.start("ingest", folder, "--steps", ECHO, "--json") for folder in folders]
    embedded.until(lambda: embedded.sql("SELECT count(*) FROM tidemill_jobs WHERE submitted") == [(20,)])
    embedded.flag("go")
    assert [embedded.finish(client)["done"] for client in clients] == [2] * 20
    assert len(embedded.ledger("loads")) == 1
    assert len(embedded.ledger("inferred")) == 21
    embedded.until(lambda: embedded.processes() == [])


def test_sigterm_to_every_process_blames_no_file(embedded):
    embedded.set(own_workers=0)
    embedded.ingest(embedded.write(["infer:block only"]), "--detach")
    for stops in range(3):
        worker = embedded.start_worker()
        embedded.until(lambda stops=stops: len(embedded.ledger("blocked")) > stops)
        for process in embedded.processes():
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        embedded.finish(worker)
        assert embedded.sql("SELECT status, attempts FROM tidemill_results") == [("pending", 0)]
    embedded.flag("go")
    embedded.start_worker()
    embedded.until_finished(1)
    assert embedded.json("status", 1)["done"] == 1


def test_a_command_says_when_the_workers_have_a_shorter_stall_limit(embedded):
    embedded.start(
        "ingest", embedded.write(["infer:block"], "a"), "--steps", ECHO, env={"TIDEMILL_STALL_SECONDS": "200"}
    )
    embedded.until(lambda: embedded.ledger("blocked"))
    said = embedded.run("ingest", embedded.write(["sack"], "b"), "--steps", "parse").said
    assert said.count("TIDEMILL_STALL_SECONDS=200, not 300") == 1
