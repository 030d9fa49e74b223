"""Metrics and traces through the real stages, and the dashboard and alerts that read those metrics."""

import json
import os
import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
import yaml
from sqlalchemy import event, select

from fixtures.invoices import encoded, invoice
from harness.inline import Inline
from harness.monitoring import Collector, Scrape
from harness.pictures import GLANCE
from harness.steps import ECHO, OTHER
from tidemill.api import metrics
from tidemill.datatypes.outcomes import Ending, Outcome
from tidemill.errors import Problem
from tidemill.monitoring import tracing
from tidemill.monitoring.counters import count_endings
from tidemill.pipeline.leases import dissolve
from tidemill.pipeline.queues import INFERENCE, POOL, Offer, announce
from tidemill.pipeline.retries import CRASH, take_back
from tidemill.store.schema.core import batches

SHIPPED = Path(__file__).parents[2] / "monitoring"


def rules():
    return yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"][0]["rules"]


def targets():
    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    return [target for panel in panels for target in panel["targets"]]


class Bench(Inline):
    def __init__(self, site):
        super().__init__(site.home)
        self.site = site

    def submit(self, files, folder="", step=ECHO, **options):
        return self.mill.ingest(self.site.write(files, folder), steps=[step], **options)

    def read(self, *arguments, **options):
        job = self.submit(*arguments, **options)
        self.run()
        return job

    def split_at(self, stage):
        self.run(lambda batch: batch.stage == stage)
        [batch] = self.batches()
        with self.store.write() as tx:
            take_back(tx, batch, CRASH)

    def scrape(self):
        return Scrape(metrics.exposition(self.store))


@pytest.fixture
def bench(open_bench, embedded):
    return open_bench(embedded)


@pytest.fixture
def promtool(tmp_path):
    if not shutil.which("promtool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs promtool, which .ci/run unpacks")

    def run(*arguments, input=None, file=None):
        if file:
            (tmp_path / "file.yml").write_text(yaml.safe_dump(file))
            arguments += (tmp_path / "file.yml",)
        ended = subprocess.run(["promtool", *arguments], input=input, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr

    return run


def busy_scrape(bench):
    """Everything has happened once, and a job is under way."""
    bench.read(["one", "infer:raise"], "first")
    bench.submit(["two", "three"], "second", OTHER)
    bench.split_at("infer")
    bench.run()
    bench.submit(["four"], "third")
    with bench.store.write() as tx:
        announce(tx, "elsewhere/1/1", "pool@elsewhere", Offer([POOL], 2, "cpu"), 1e6)
    return bench.scrape()


def test_counters_tell_what_happened_and_never_fall(open_bench, site):
    bench = open_bench(site)
    job = bench.read({"a.txt": "one", "b.txt": "one", "c.txt": "one ", "d.txt": "infer:raise"}, "private")
    first = bench.scrape()
    assert (first("jobs_submitted_total"), first("items_submitted_total")) == (1, 4)
    assert (first("items_ended_total", status="done"), first("items_ended_total", status="failed")) == (3, 1)
    assert first("item_problems_total", status="failed", code="error") == 1
    tiers = {
        tier: first("results_total", tier=tier) for tier in ("computed", "exact", "same_input", "proven")
    }
    assert tiers == {"computed": 2, "exact": 1, "same_input": 1, "proven": 0}
    for stage in ("prepare", "dedupe", "infer", "store", "load"):
        runs = first("stage_seconds_count", step=ECHO, stage=stage)
        assert 0 < runs == first("stage_seconds_bucket", step=ECHO, stage=stage, le="+Inf")
    timed = sum(timing.seconds for timing in job.timings() if timing.stage == "infer")
    assert first("device_busy_seconds_total", device="cpu") == pytest.approx(timed, abs=0.001)
    assert first("cpu_seconds_total") > 0
    assert "private" not in first.text and "default" not in first.text

    site.flag("mended")
    bench.mill.retry(job.id)
    scrapes = [first, bench.scrape()]
    bench.run()
    scrapes.append(bench.scrape())
    assert bench.mill.forget(site.inbox) == 4
    scrapes.append(bench.scrape())
    for before, after in pairwise(scrapes):
        later = after.counters()
        assert all(later[series] >= value for series, value in before.counters().items())
    assert scrapes[-1]("items_ended_total", status="done") == 4


def test_a_proven_copy_has_its_own_tier(bench):
    bench.read({"a.png": encoded(invoice(1))}, "first", GLANCE)
    bench.read({"b.jpg": encoded(invoice(1), "JPEG", 70, 0.75)}, "second", GLANCE)
    scrape = bench.scrape()
    assert scrape("results_total", tier="computed") == scrape("results_total", tier="proven") == 1
    assert scrape("results_total") == 2


def test_a_batch_that_is_done_again_counts_its_results_once(bench):
    bench.submit(["one", "two"])
    bench.split_at("store")
    bench.run()
    scrape = bench.scrape()
    assert scrape("results_total") == scrape("items_ended_total") == 2
    assert scrape("batches_taken_back_total", step=ECHO, code="crashed") == 1


def test_a_code_that_a_caller_made_up_is_no_label(bench):
    with bench.store.write() as tx:
        count_endings(tx, [Ending(1, 1, Outcome("failed", Problem("my_payroll", "")))])
    scrape = bench.scrape()
    assert scrape("item_problems_total", code="other") == 1 and "payroll" not in scrape.text


def test_model_switches(bench):
    for at, step in enumerate((ECHO, ECHO, OTHER, ECHO)):
        bench.read([f"text {at}"], str(at), step)
    assert bench.scrape()("model_switches_total", device="cpu") == 2


def test_gauges_show_what_waits(open_bench, site, monkeypatch):
    bench = open_bench(site)
    job = bench.submit([f"text {at}" for at in range(80)])
    bench.run(lambda batch: batch.stage == "infer")
    site.sql("UPDATE tidemill_batches SET since = since - 100")
    scrape = bench.scrape()
    assert (scrape("jobs", state="running"), scrape("items_unfinished", state="running")) == (1, 80)
    assert scrape("queue_batches") == scrape("queue_batches", queue=INFERENCE, state="waiting") == 2
    assert 100 <= scrape("queue_age_seconds", queue=INFERENCE, state="waiting") < 700
    assert scrape("results_queued", step=ECHO) == 30
    assert (scrape("queue_consumers", queue=POOL), scrape("step_unserved")) == (1, 0)

    site.sql("DELETE FROM tidemill_workers")
    monkeypatch.setattr(metrics, "MOST_COUNTED", 10)
    scrape = bench.scrape()
    assert (scrape("queue_consumers"), scrape("step_unserved", step=ECHO)) == (0, 1)
    assert scrape("results_queued") == 10
    job.cancel()
    assert bench.scrape()("items_unfinished") == 0


def test_a_scrape_walks_no_table_that_grows(bench):
    bench.submit(["one"])
    queries = []
    event.listen(
        bench.store.database.engine, "before_cursor_execute", lambda *call: queries.append(call[2:4])
    )
    bench.scrape()
    with bench.store.read() as tx:
        plans = [
            row[-1]
            for sql, values in [query for query in queries if query[0].startswith("SELECT")]
            for row in tx.connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values)
        ]
    assert any("results_queued" in step for step in plans)
    assert not [step for step in plans if re.match(r"SCAN tidemill_(items|results|jobs|stops|timings)", step)]


def test_every_metric_and_label_that_is_named_is_exported(bench):
    scrape = busy_scrape(bench)
    labels = {}
    for sample in scrape.samples:
        labels.setdefault(sample.name, {"job", "instance"}).update(sample.labels)
    queries = [
        (rule["expr"], str(rule["annotations"])) for rule in rules() if rule["alert"] != "TidemillDown"
    ]
    queries += [(target["expr"], target["legendFormat"]) for target in targets()]
    for query, text in queries:
        names = re.findall(r"tidemill_\w+", query)
        assert names and set(names) <= labels.keys(), query
        for name, selector in re.findall(r"(tidemill_\w+)\{(.*?)\}", query):
            for label, value in re.findall(r'(\w+)!?="(.*?)"', selector):
                assert any(s.name == name and s.labels.get(label) == value for s in scrape.samples), query
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", query)))
        shown = re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", text)
        assert {*grouped, *shown} <= set().union(*(labels[name] for name in names)), query
    manual = (SHIPPED.parent / "docs/reference/monitoring.md").read_text()
    assert all(f"`{family.name.removeprefix('tidemill_')}" in manual for family in scrape.families)
    assert all(f"`{rule['alert']}`" in manual for rule in rules())


def test_promtool_accepts_the_metrics_the_rules_and_the_dashboards_queries(bench, promtool):
    promtool("check", "metrics", input=busy_scrape(bench).text)
    promtool("check", "config", SHIPPED / "prometheus.yml")
    recorded = [
        {"record": f"panel:{at}", "expr": target["expr"].replace("$__rate_interval", "1m")}
        for at, target in enumerate(targets())
    ]
    promtool("check", "rules", file={"groups": [{"name": "panels", "rules": recorded}]})


# A value that stands, or `+N` for a counter's rise each minute.
HEALTHY = {
    "up{}": "1",
    'tidemill_items_unfinished{state="running"}': "500",
    'tidemill_queue_consumers{queue="tidemill.cpu"}': "2",
    'tidemill_step_unserved{step="ocr"}': "0",
    'tidemill_device_busy_seconds_total{device="cpu"}': "+50",
    'tidemill_queue_batches{queue="tidemill.infer",state="deferred"}': "0",
    'tidemill_queue_age_seconds{queue="tidemill.infer",state="waiting"}': "3",
    'tidemill_items_ended_total{status="done"}': "+100",
    'tidemill_items_ended_total{status="failed"}': "+2",
    'tidemill_batches_taken_back_total{step="ocr",code="crashed"}': "+0.25",
    'tidemill_stage_seconds_sum{step="ocr",stage="infer"}': "+20",
    'tidemill_stage_seconds_sum{step="ocr",stage="load"}': "+1",
    'tidemill_stage_seconds_count{step="ocr",stage="load"}': "+2",
}
TROUBLES = {
    "TidemillDown": ("up{", "0"),
    "TidemillHasNoWorkers": ("consumers", "0"),
    "TidemillStepUnserved": ("unserved", "1"),
    "TidemillStalled": ("device_busy", "+0"),
    "TidemillSetupFault": ("deferred", "1"),
    "TidemillQueueIsOld": ("queue_age", "900"),
    "TidemillManyFailures": ("failed", "+10"),
    "TidemillWorkersCrash": ("taken_back", "+1"),
    "TidemillModelsThrash": ('sum{step="ocr",stage="load"', "+30"),
}


def test_each_alert_fires_for_its_own_trouble_alone(promtool):
    assert TROUBLES.keys() == {rule["alert"] for rule in rules()}
    tests = []
    for alert, (part, changed) in [*TROUBLES.items(), (None, ("nothing", ""))]:
        values = {series: changed if part in series else value for series, value in HEALTHY.items()}
        # Two servers report the same installation.
        series = [
            {
                "series": name.replace("{", f'{{job="tidemill",instance="{instance}",'),
                "values": f"0{value}x40" if value[0] == "+" else f"{value}+0x40",
            }
            for name, value in values.items()
            for instance in "ab"
        ]
        firing = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "40m",
            "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
        }
        tests.append({"interval": "1m", "input_series": series, "promql_expr_test": [firing]})
    promtool("test", "rules", file={"rule_files": [str(SHIPPED / "alerts.yml")], "tests": tests})


@pytest.fixture
def collector(monkeypatch):
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        tracing.spans.cache_clear()
        yield collector
        tracing.flush()
    tracing.spans.cache_clear()


def test_a_trace_survives_a_split_batch(collector, open_bench, site):
    bench = open_bench(site)
    bench.submit(["one", "two"], "private")
    bench.split_at("infer")
    bench.run()
    tracing.flush()
    [submit] = collector.named("submit")
    stages = [span for span in collector.spans if span is not submit]
    assert {(span.trace, span.parent) for span in stages} == {(submit.trace, submit.id)}
    assert {span.name.split()[0] for span in stages} == {"identify", "prepare", "dedupe", "infer", "store"}
    assert len({span.attributes["tidemill.batch"] for span in collector.named("store")}) == 2
    assert {request.path for request in collector.requests} == {"/v1/traces"}
    assert not any(b"private" in request.body for request in collector.requests)


def test_jobs_that_share_a_batch_each_see_it_in_their_trace(collector, bench):
    bench.submit(["one"], "first")
    bench.submit(["two"], "second")
    for batch in bench.batches():
        bench.advance(batch)
    with bench.store.write() as tx:
        dissolve(tx, tx.scalars(select(batches.c.id)))
    bench.run()
    tracing.flush()
    own, shared = sorted(collector.named("infer"), key=lambda span: span.links)
    assert {own.trace, shared.trace} == {span.trace for span in collector.named("submit")}
    assert own.trace != shared.trace and shared.links == [own.id]


def test_a_stage_that_is_held_back_is_an_error_in_the_trace(collector, bench):
    bench.site.flag("no-model")
    bench.submit(["one"])
    with pytest.raises(AssertionError, match="could not infer"):
        bench.run()
    tracing.flush()
    [infer] = collector.named("infer")
    assert infer.failed and infer.attributes["error.type"] == "SetupError"
    assert bench.scrape()("queue_batches", state="deferred") == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", ""),
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    ],
)
def test_tracing_stays_off(collector, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert tracing.spans() is None and tracing.submission_context() is None


def test_the_operators_variables_are_obeyed(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{collector.url}/own/path")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=mills")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "archive")
    tracing.submission_context()
    tracing.flush()
    [request], [span] = collector.requests, collector.spans
    assert (request.path, request.headers["x-team"]) == ("/own/path", "mills")
    assert span.resource["service.name"] == "archive"
