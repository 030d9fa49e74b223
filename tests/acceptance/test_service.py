"""`tidemill serve` as a process: its own workers, crashes, its clients, and its OpenAPI document."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
import urllib3

from harness.chat_server import ChatServer
from harness.service import Peer, install_echo, serve, sha
from harness.steps import echo
from tidemill import Remote, SetupError, UsageError
from tidemill.client.http import uploads


def test_every_accepted_job_and_its_webhook_survive_kill_9(site):
    with Peer() as peer:
        peer.answers["/"] = [(200, "")]
        install_echo(site)
        site.set(allowed_addresses=peer.address, own_workers=0)
        server, api = serve(site)
        hook = {"url": f"{peer.url}/", "secret": "a secret of some length"}
        accepted = {}

        def submit(api, number):
            files, key = [("a.txt", f"sack {number}")], {"Idempotency-Key": str(number)}
            accepted[number] = api.submit(files, headers=key, texts=[f"note {number}"], webhook=hook)

        def keep_submitting():
            with suppress(urllib3.exceptions.HTTPError):
                for number in range(500):
                    submit(api, number)

        submitter = threading.Thread(target=keep_submitting)
        submitter.start()
        site.until(lambda: len(accepted) >= 5)
        server.kill()
        submitter.join()

        site.set(own_workers=1)
        _, api = serve(site)
        # The request that got no answer is sent again.
        submit(api, len(accepted))
        job_ids = {job["job"] for job in accepted.values()}
        site.until(lambda: {json.loads(body)["data"]["job"] for *_, body in peer.seen} == job_ids)
    assert {job["job"] for job in api.get("/jobs", limit=1000)} == job_ids
    for number, job in accepted.items():
        assert [item["text"] for item in api.items(job)] == [echo(f"sack {number}"), echo(f"note {number}")]
    site.run("check")


def test_the_command_line_works_against_a_server(make_site):
    site, desk = make_site(), make_site(name="desk")
    install_echo(site)
    assert "keys create" in site.run("serve", "--host", "0.0.0.0", expect=2).said
    key = site.run("keys", "create", "--tenant", "one").stdout.decode().strip()
    server, api = serve(site)
    desk.set(server_url=api.url, api_key=key)
    inbox = desk.write({"a.txt": "barley", "b/[c].txt": "barley", "d.txt": "prepare:raise", ".hidden": "x"})

    summary = desk.ingest(inbox, steps="echo", expect=1)
    assert [summary[name] for name in ("done", "failed", "skipped")] == [2, 1, 1]
    site.flag("mended")
    assert desk.json("retry")["done"] == 3
    assert desk.json("status", 1)["state"] == "finished"
    assert len(desk.run("export", "--format", "csv").stdout.splitlines()) == 5
    assert desk.json("show", inbox / "b/[c].txt")["text"] == echo("barley")
    [hit] = desk.json("search", "barley", "--path", inbox / "b")
    assert hit["source"] == f"upload://{sha('barley')[:16]}{inbox}/b/[c].txt"
    assert [group["kind"] for group in desk.json("duplicates")] == ["exact"]
    assert "no job 9" in desk.run("cancel", 9, expect=2).said
    assert "TIDEMILL_SERVER_URL" in desk.run("reindex", inbox, expect=2).said
    assert not desk.home.exists()
    server.terminate()
    assert server.wait() == 0
    site.until(lambda: not site.processes())


def test_the_python_client_gives_the_same_results_and_sends_only_what_is_new(open_service, site, monkeypatch):
    service = open_service(site)
    monkeypatch.setattr(uploads, "_BUNDLE_BYTES", 20)
    monkeypatch.setattr(uploads, "PRESIGNED_BYTES", 100)
    inbox = site.write(["one", "two", "rye " * 10, "oats " * 100, ""])
    local, options = service.mill.for_tenant("one"), {"steps": ["echo"], "params": {"echo.artifact": True}}
    with Remote(service.url, service.caller("one").key) as remote:
        job = remote.ingest(inbox, listed=[inbox / "absent"], meta={"lot": "7"}, **options)
        with pytest.raises(TimeoutError):
            job.wait(0)
        service.run()
        assert job.wait().done == 4
        assert list(job.results()) == list(remote.results()) == list(local.results())
        assert list(job.results(status="failed")) == list(local.job(1).results(status="failed"))
        assert job.error_counts() == {"empty": 1, "missing": 1}
        assert remote.search("rye", meta={"lot": "7"}) == local.search("rye") != []
        assert remote.artifact(remote.result(inbox / "00000.txt").outputs["echo"][0]["artifact"]) == b"one"

        site.sql("DELETE FROM tidemill_uploads")
        assert remote.ingest(inbox, **options).wait(0).reused == 4
        assert site.sql("SELECT * FROM tidemill_uploads") == []
        with pytest.raises(UsageError, match="no step called"):
            remote.ingest(inbox, steps=["none"])
    with Remote(service.url, "tm_wrong") as remote, pytest.raises(SetupError, match="TIDEMILL_API_KEY"):
        remote.jobs()


def test_schemathesis_finds_nothing(open_service, embedded, monkeypatch, request):
    """TEST_SCHEMATHESIS holds options for a deeper run."""
    # No stage runs, so no URL is fetched. Nor is a webhook's name looked up, or anything sent to it.
    monkeypatch.setattr("tidemill.sources.guarded_http.allowed_addresses", lambda *_: [])
    monkeypatch.setattr("tidemill.jobs.webhooks.take_due", lambda *_: [])
    request.addfinalizer((model := ChatServer().start()).stop)
    model.register(embedded.home, inputs=["text", "image"])
    service = open_service(embedded, rate_limit=1e6)
    api = service.caller("one", operator=True)
    service.done(api, texts=["one", ""])
    process = embedded.start(
        *("run", f"{service.url}/openapi.json", "--checks", "all", "--no-color"),
        *("--header", f"Authorization: Bearer {api.key}", "--seed", "1"),
        *("--request-timeout", "120", "--suppress-health-check", "too_slow"),
        *os.environ.get("TEST_SCHEMATHESIS", "--phases fuzzing --max-examples 3").split(),
        program=[sys.executable, "-m", "schemathesis.cli"],
    )
    mill = service.mill.for_tenant("one")
    while True:
        with suppress(subprocess.TimeoutExpired):
            report = process.communicate(timeout=0.2)[0].decode()
            break
        # A job's events go on until it ends.
        for job in mill.jobs(0):
            mill.job(job.job).cancel()
    print(report)
    assert process.returncode == 0, report + process.log.read_text()
