"""Checking, backing up, compressing, monitoring, and the ways to start a worker."""

import gzip
import json
import sys
import urllib.error
import urllib.request
from contextlib import suppress

import pytest

from harness.chaos import fill_disk, small_disk
from harness.servers import free_ports
from harness.steps import ECHO, echo

WITH_ARTIFACTS = "--set", f"{ECHO}.artifact=true"


def test_check_finds_damage_and_repair_mends_it(site):
    site.start_worker()
    site.ingest(site.write([f"sack {n}" for n in range(6)]), *WITH_ARTIFACTS)
    rows = site.rows()
    assert site.json("check") == []

    site.unstore(rows["00000.txt"][ECHO][0]["artifact"])
    ids = [result_id for (result_id,) in site.sql("SELECT id FROM tidemill_results ORDER BY id")]
    site.sql(f"UPDATE tidemill_results SET output = input_hash WHERE id = {ids[1]}")
    site.sql(f"DELETE FROM tidemill_results WHERE id = {ids[2]}")
    site.sql("UPDATE tidemill_items SET status = 'waiting', finished_at = NULL WHERE id = 4")
    found = {finding["code"] for finding in site.json("check", expect=1)}
    assert found == {"artifact", "result", "reference", "stuck_item", "counts", "index"}

    assert all(finding["repaired"] for finding in site.json("check", "--repair"))
    assert site.json("check") == []
    assert site.rows() == rows
    assert len(site.json("search", "sack")) == 6
    assert len(site.ledger("inferred")) == 9


@pytest.mark.parametrize(
    ("origin", "target"), [("embedded", "embedded"), ("redis", "embedded"), ("embedded", "redis")]
)
def test_a_backup_taken_while_a_job_runs_restores_anywhere(make_site, origin, target):
    site, other = make_site(origin), make_site(target, "other")
    texts = [f"sack {n}" for n in range(100)]
    site.block_after(40)
    command = "ingest", site.write(texts), "--steps", ECHO, *WITH_ARTIFACTS, "--json"
    client = site.start(*command)
    site.until(lambda: site.ledger("blocked") and site.sql("SELECT 1 FROM tidemill_jobs WHERE done > 0"))
    site.run("backup", site.folder / "copy")
    assert "in the way" in site.run("backup", site.folder / "copy", expect=2).said
    assert "would overwrite" in site.run("restore", site.folder / "copy", expect=2).said
    site.flag("go")
    site.finish(client)

    other.run("restore", site.folder / "copy")
    done = other.json("status", 1)["done"]
    assert len(other.json("search", "sack", "--limit", 200)) == done > 0
    other.flag("go")
    assert json.loads(other.run(*command).stdout)["job"] == 1
    assert len(other.ledger("inferred")) == len(texts) - done
    assert other.run("export").stdout == site.run("export").stdout
    assert other.json("check") == []


def test_cold_artifacts_are_compressed_and_still_open(site):
    site.ingest(site.write({"cold.txt": "cold " * 99 + "end", "warm.txt": "warm"}), *WITH_ARTIFACTS)
    site.sql("UPDATE tidemill_artifacts SET touched_at = touched_at - 31 * 86400")
    assert site.run("show", site.inbox / "warm.txt", "--artifact", ECHO).stdout == b"warm"
    site.start_worker("--device", "none", serving=1)
    site.until(lambda: site.sql("SELECT 1 FROM tidemill_artifacts WHERE compressed"))
    [compressed] = [key for key in site.stored("artifacts") if key.endswith(".gz")]
    assert len(site.stored("artifacts")) == 2
    assert site.run("show", site.inbox / "cold.txt", "--artifact", ECHO).stdout == b"cold " * 99 + b"end"
    if site.setup == "embedded":
        assert gzip.decompress((site.home / "storage" / compressed).read_bytes()).startswith(b"cold")
    assert site.json("check") == []


def test_a_commands_own_workers_leave_nothing_behind(embedded, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    embedded.ingest(embedded.write(["sack"]), env={"TMPDIR": str(temporary)})
    embedded.until(lambda: not embedded.processes())
    assert list(temporary.iterdir()) == []
    assert [path for path in embedded.home.rglob("*") if not (path.is_file() or path.is_dir())] == []


def test_a_supervisor_that_was_started_ahead_and_is_not_needed_does_nothing(embedded):
    embedded.run("ingest", embedded.write(["sack"]), "--steps", "no-such-step", expect=2)
    assert embedded.processes() == []
    assert not (embedded.home / "workers.log").exists()


def test_a_full_disk_fails_nothing(embedded):
    texts = ["infer:block first", *(f"sack {n}" for n in range(80))]
    with small_disk(embedded.home, 64) as is_mounted:
        if not is_mounted:
            pytest.skip("needs the right to mount")
        client = embedded.start("ingest", embedded.write(texts), "--steps", ECHO, *WITH_ARTIFACTS, "--json")
        embedded.until(lambda: embedded.ledger("blocked"))
        ballast = fill_disk(embedded.home)
        embedded.flag("go")
        embedded.until(lambda: "disk is full" in client.log.read_text())
        ballast.unlink()
        assert embedded.finish(client)["done"] == len(texts)
        assert client.log.read_text().count("disk is full") == 1
        assert embedded.json("check") == []


def test_a_plain_celery_worker_serves_jobs_with_an_operators_overrides(any_broker):
    site = any_broker
    site.set(own_workers=0)
    (site.folder / "overrides.py").write_text("worker_concurrency = 1\n")
    site.start(
        "-m",
        "celery",
        "-A",
        "tidemill.tasks",
        "worker",
        program=[sys.executable],
        env={"CELERY_CONFIG_MODULE": "overrides"},
    )
    assert site.ingest(site.write(["one"]), timeout=90)["done"] == 1
    [worker] = site.json("status")["workers"]
    queues = ["tidemill.calls", "tidemill.cpu", "tidemill.infer"]
    assert worker["offer"] == {"queues": queues, "processes": 1, "device": "cpu", "stall_seconds": 300}


def test_each_gpu_gets_a_pinned_worker_that_can_be_warmed(embedded):
    """No GPU is used: a stand-in for nvidia-smi lists two, and the step only notes what it was given."""
    lister = embedded.desk / "nvidia-smi"
    lister.write_text("#!/bin/sh\necho 'GPU 0: A (UUID: GPU-aaaa)'\necho 'GPU 1: B (UUID: GPU-bbbb)'\n")
    lister.chmod(0o755)
    embedded.environment["PATH"] = f"{embedded.desk}:{embedded.environment['PATH']}"
    embedded.environment.pop("CUDA_VISIBLE_DEVICES", None)
    assert "shows 2 usable GPUs" in embedded.run("worker", "--device", "cuda:2", expect=2).said
    embedded.start_worker("--device", "auto", "--steps", ECHO, "--warm", serving=3)
    embedded.until(lambda: len(embedded.ledger("loads")) == 2)
    assert embedded.ingest(embedded.write(["one"]))["done"] == 1
    assert sorted(embedded.ledger("loads")) == ["cuda:0 GPU-aaaa", "cuda:1 GPU-bbbb"]
    assert embedded.rows()["00000.txt"]["text"] == echo("one")


def test_flower_shows_workers_and_readable_tasks_on_loopback(site):
    assert "FLOWER_BASIC_AUTH" in site.run("flower", "--address", "0.0.0.0", expect=2).said
    [port] = free_ports(1)
    site.start_worker()
    site.start("flower", "--port", port, env={"FLOWER_UNAUTHENTICATED_API": "true"})

    def get(path):
        with (
            suppress(OSError),
            urllib.request.urlopen(f"http://127.0.0.1:{port}/api/{path}", timeout=20) as answer,
        ):
            return json.load(answer)
        return {}

    site.until(lambda: len(get("workers?refresh=1")) == 2)
    queues = {queue["name"] for worker in get("workers").values() for queue in worker["active_queues"]}
    assert queues == {"tidemill.cpu", "tidemill.infer"}
    folder = site.write(["one"])
    # Flower turns events on within some seconds of its start.
    site.until(
        lambda: (
            site.ingest(folder, "--force")
            and any(task["name"] == "tidemill.infer" for task in get("tasks").values())
        )
    )
    assert any(f"{ECHO}: 1 of job" in (task["args"] or "") for task in get("tasks").values())
    listening = [
        link.laddr.ip for one in site.processes() for link in one.net_connections() if link.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]


def test_workers_stop_when_their_database_has_been_deleted(embedded):
    worker = embedded.start_worker()
    embedded.home.rename(embedded.folder / "deleted")
    embedded.finish(worker, expect=2)
    assert "was deleted or replaced" in worker.log.read_text()
