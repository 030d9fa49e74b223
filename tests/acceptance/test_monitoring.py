"""Metrics, probes, traces and logs of a real server and real workers."""

import json
import os
import re
import shutil
import socket

import urllib3

from harness.monitoring import Collector, Scrape
from harness.steps import ECHO

TRACE, CALLERS_SPAN = "4c1d" * 8, "77e0" * 4
STAGES = {"identify", "prepare", "dedupe", "infer", "store"}


def serve(site, **options):
    process = site.start("serve", "--port", 0, **options)
    url = site.until(lambda: re.search(r"http://127\.0\.0\.1:\d+", process.log.read_text()))[0]

    def ask(path, key=None, body=None, **headers):
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        return urllib3.request("POST" if body else "GET", url + path, json=body, headers=headers, timeout=30)

    return process, ask


def install_echo(site):
    """The API runs only steps that are installed."""
    package = site.desk / "echo-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: echo\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[tidemill.steps]\necho = {ECHO}\n")
    site.environment["PYTHONPATH"] += f"{os.pathsep}{site.desk}"


def stages_in(collector, trace):
    return {span.attributes.get("tidemill.stage") for span in collector.spans if span.trace == trace} - {None}


def test_one_request_is_traced_logged_and_counted_across_processes(site):
    site.set(log_format="json")
    install_echo(site)
    operator = site.run("keys", "create", "--operator").stdout.decode().strip()
    tenant = site.run("keys", "create", "--tenant", "acme").stdout.decode().strip()
    with Collector() as collector:
        site.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
        worker = site.start_worker("--verbose")
        server, ask = serve(site)
        texts = [
            {"name": "payroll.txt", "text": "high tide"},
            {"name": "payroll2.txt", "text": "infer:raise"},
        ]
        body = {"texts": texts, "steps": ["echo"]}
        # Or the job could have ended before the answer is made.
        site.block_after(0)
        answer = ask("/api/v1/jobs", tenant, body, traceparent=f"00-{TRACE}-{CALLERS_SPAN}-01")
        assert answer.status == 202, answer.data
        site.flag("go")
        site.until_finished(1)
        assert ask("/api/v1/jobs/1?signature=payroll", tenant).status == 200
        site.until(lambda: stages_in(collector, TRACE) == STAGES and collector.named("GET"))

    [request], [submit], [look] = map(collector.named, ("POST", "submit", "GET"))
    assert (request.name, request.trace, request.parent) == ("POST /api/v1/jobs", TRACE, CALLERS_SPAN)
    assert look.name == "GET /api/v1/jobs/{job}" and look.trace != TRACE
    assert submit.parent == request.id
    assert {span.parent for span in collector.spans if "tidemill.stage" in span.attributes} == {submit.id}
    assert len({span.resource["process.pid"] for span in collector.spans}) >= 3
    assert not any(b"payroll" in sent.body for sent in collector.requests)

    assert [ask("/metrics", key).status for key in (None, "tm_wrong", tenant)] == [401, 401, 403]
    scrape = Scrape(ask("/metrics", operator).data)
    assert scrape("items_ended_total", status="done") == scrape("item_problems_total", code="error") == 1
    assert scrape("worker_processes", device="cpu") == 1 and scrape("context_switches_total") > 0
    assert "payroll" not in scrape.text and "acme" not in scrape.text
    assert ask("/healthz").status == 200
    assert ask("/readyz").json() == {"database": True, "storage": True}

    served = [json.loads(line) for line in server.log.read_text().splitlines() if "Serving at" not in line]
    [accepted] = [line for line in served if line["message"] == "POST /api/v1/jobs"]
    assert (accepted["job"], accepted["status"], accepted["trace"]) == (1, 202, TRACE)
    worked = [json.loads(line) for line in worker.log.read_text().splitlines()]
    bug = next(line for line in worked if "exception" in line)
    assert (bug["job"], bug["stage"], bug["trace"]) == (1, "infer", TRACE) and bug["batch"]
    assert "ZeroDivisionError" in bug["exception"]
    assert tenant not in site.logs() and "payroll" not in server.log.read_text()


def test_a_server_without_its_storage_is_alive_but_not_ready(embedded):
    _, ask = serve(embedded)
    assert ask("/readyz").status == ask("/metrics").status == 200
    shutil.move(embedded.home / "storage", embedded.home / "away")
    embedded.until(lambda: ask("/readyz").status == 503)
    assert ask("/healthz").status == 200
    shutil.move(embedded.home / "away", embedded.home / "storage")
    embedded.until(lambda: ask("/readyz").status == 200)


def test_a_trace_survives_a_lost_message_and_no_password_is_logged(embedded):
    with Collector() as collector, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        embedded.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
        embedded.start_worker("--verbose")
        sources = embedded.write(["one"]), f"http://{address}/a.txt?sig=hunter33"
        lost = {"TIDEMILL_BROKER_URL": f"redis://:hunter22@{address}/0"}
        embedded.ingest(*sources, "--detach", env=lost)
        away = embedded.run(
            "status",
            env={"TIDEMILL_DATABASE_URL": f"postgresql://mill:hunter22@{address}/mill?password=hunter44"},
            expect=2,
        )
        [submit] = collector.named("submit")
        embedded.until(lambda: stages_in(collector, submit.trace) == STAGES)
    logged = embedded.logs() + away.said
    assert "passed infer" in logged and "cannot be used" in logged and "hunter" not in logged


def test_a_commands_own_workers_export_their_last_spans(embedded):
    with Collector() as collector:
        embedded.ingest(embedded.write(["one"]), env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})
    assert stages_in(collector, collector.named("submit")[0].trace) == STAGES


def test_nothing_of_monitoring_is_imported_unless_it_is_asked_for(embedded):
    listing_imports = {"PYTHONPROFILEIMPORTTIME": "1"}
    worker = embedded.start_worker(env=listing_imports)
    ended = embedded.run("ingest", embedded.write(["one"]), "--steps", ECHO, env=listing_imports)
    imported = ended.said + worker.log.read_text()
    assert "tidemill.pipeline.runner" in imported
    assert "opentelemetry" not in imported and "prometheus" not in imported
