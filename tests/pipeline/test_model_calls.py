"""Generative steps in the pipeline: the cache, faults, limits, queues and accounts."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import pytest
from PIL import Image
from sqlalchemy import select

from harness.chat_server import CUT_OFF, PAST_CONTEXT, ChatServer, Silence, Status, busy, images_of, text_of
from harness.generating import DESCRIBE, RETELL
from harness.inline import Inline
from tidemill.generation import server as calling
from tidemill.generation.messages import ModelDown, Prompt, Usage
from tidemill.generation.router import Router
from tidemill.generation.selection import Preferences, Task
from tidemill.pipeline.execution import model_calls
from tidemill.pipeline.execution.shared_limits import SharedLimiter
from tidemill.pipeline.queues import CALLS
from tidemill.settings import Settings
from tidemill.store.schema.core import batches
from tidemill.store.schema.usage import calls

KEY = "sk-very-secret-0123456789"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(calling, "_FIRST_PAUSE", 0.001)


@pytest.fixture
def server():
    with ChatServer(lambda body: f"About {text_of(body)}") as running:
        yield running


class Resources:
    def __init__(self, folder):
        self.home, self.inbox = folder / "home", folder / "in"
        self.home.mkdir()
        self.inbox.mkdir()
        (self.home / "tidemill.toml").touch()
        self.inline = Inline(self.home)

    def submit(self, *texts, **options):
        for text in texts:
            (self.inbox / f"{text}.txt").write_text(text)
        return self.inline.mill.ingest(self.inbox, steps=[RETELL], **options)

    def rows(self, *texts, **options):
        self.job = self.submit(*texts, **options)
        self.inline.run()
        return {row.source.rpartition("/")[2][:-4]: row for row in self.job.results()}

    def run_until_held_up(self):
        while not (faulty := [batch for batch in self.inline.batches() if batch.fault]):
            first, *_ = self.inline.batches()
            self.inline._runner.run(first.id, first.stage)
        return faulty[0]


@pytest.fixture
def desk(tmp_path):
    with closing((made := Resources(tmp_path)).inline):
        yield made


def said(row):
    [entry] = row.outputs[RETELL]
    return entry


def test_rows_and_status_say_who_answered_and_at_what_cost(desk, server):
    server.register(desk.home, input_price=1e6, output_price=2e6)
    rows = desk.rows("mills", "tides")
    usage = {"model": "staged", "input_tokens": 1, "output_tokens": 2, "cost": 5}
    assert said(rows["mills"]) == {"text": "About mills", "usage": usage}
    assert desk.job.progress().spent == [Usage("staged", 2, 4, 10, 2)]
    desk.rows()
    assert (len(server.requests), desk.job.progress().spent) == (2, [])


def test_answers_are_reused_until_the_model_changes(desk, server):
    file = server.register(desk.home, "first", model="m")
    desk.rows("mills")
    file.write_text("")
    server.register(desk.home, "renamed", model="m", input_price=3)
    server.register(desk.home, "slower", speed=1, quality=1)
    desk.rows(params={"router.prefer": "speed"})
    desk.rows(models={RETELL: "renamed"})
    assert len(server.requests) == 1
    file.write_text("")
    server.register(desk.home, "renamed", model="m", revision="2")
    desk.rows()
    assert len(server.requests) == 2


def test_a_fallbacks_answer_is_never_reused_as_the_first_choices(desk, server):
    with ChatServer("From the spare") as spare:
        server.register(desk.home, quality=90)
        spare.register(desk.home, "spare")
        server.stop()
        entry = said(desk.rows("mills")["mills"])
    assert (entry["text"], entry["usage"]["model"]) == ("From the spare", "spare")
    assert entry["usage"]["fallback_for"] == "staged"
    first_job = desk.job
    server.start()
    assert said(desk.rows()["mills"])["text"] == "About mills"
    assert [said(row)["text"] for row in first_job.results()] == ["From the spare"]
    assert desk.inline.mill.check() == []


def test_one_bad_input_costs_one_and_a_cut_answer_is_never_whole(desk, server):
    faults = {"long": PAST_CONTEXT, "poison": Status(500), "wordy": CUT_OFF}
    server.reply = lambda body: faults.get(text_of(body), "Fine")
    server.register(desk.home)
    for _ in range(2):
        rows = desk.rows("good", *faults)
        codes = {name: row.error and row.error.code for name, row in rows.items()}
        assert codes == {"good": None, "long": "too_long", "poison": "model_failed", "wordy": "partial"}
    assert [text_of(body) for body in server.requests].count("good") == 1


def test_a_server_that_goes_down_loses_nothing_and_blames_nothing(desk, server):
    server.register(desk.home, concurrency=1)
    server.stage(None, None, *[Status(503)] * 50)
    job = desk.submit(*"abcde")
    batch = desk.run_until_held_up()
    progress = job.progress()
    assert (batch.lane, progress.done, progress.failed, progress.needs_help) == (CALLS, 2, 0, False)
    assert "answered 503" in progress.waiting
    server._staged.clear()
    desk.inline.run()
    assert (job.progress().done, job.progress().spent[0].calls) == (5, 5)


def test_a_batch_hands_back_what_it_has_no_time_to_begin(desk, server, monkeypatch):
    monkeypatch.setattr(model_calls, "_BEGINNING_SECONDS", 0.05)
    server.seconds = 0.06
    server.register(desk.home, concurrency=1)
    assert {row.status for row in desk.rows(*"abc").values()} == {"done"}
    assert len(server.requests) == 3


def test_a_worker_sends_nothing_to_a_server_that_its_own_file_lacks(desk, server):
    file = server.register(desk.home)
    job = desk.submit("mills")
    file.write_text("")
    assert "is not in" in desk.run_until_held_up().fault
    assert job.progress().needs_help and not server.requests


def limited(store, urgent=False, **preferences):
    """As one more process would call it."""
    router = Router(Settings.load(home=store.settings.home), limiter=SharedLimiter(store), urgent=urgent)
    return router.writer(Task("t"), "staged", Preferences(**preferences))


def test_every_process_shares_the_limits(site, server):
    server.register(site.home, concurrency=2, requests_per_minute=1200)
    server.seconds = 0.15
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: limited(site.store).complete_all([Prompt.of("a")] * 2), range(3)))
    with site.store.read() as tx:
        starts = sorted(tx.scalars(select(calls.c.started_at)))
    assert (len(starts), server.most_at_once <= 2) == (6, True)
    assert min(later - earlier for earlier, later in pairwise(starts)) > 0.049

    server.stage(busy(600))
    for urgent in (False, False, True):
        with pytest.raises(ModelDown, match="rate limit"):
            limited(site.store, urgent).complete(Prompt.of("a"))
    assert len(server.requests) == 7


def test_a_server_that_takes_one_call_at_a_time_fails_no_input(site, server):
    """Calls that meet another time out, as the last in a long line does."""
    server.register(site.home, timeout=2)
    server.seconds = 0.05
    server.reply = lambda _: Silence(3) if server.running > 1 else "Hello"
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda _: limited(site.store).complete_all([Prompt.of("a")] * 2), range(3))
    assert [one.text for some in found for one in some] == ["Hello"] * 6


@pytest.mark.parametrize("rate", [{}, {"tokens_per_minute": 10**6}], ids=["free", "rated"])
def test_calls_that_begin_together_keep_to_the_concurrency_and_all_end(site, server, rate):
    server.register(site.home, concurrency=12, **rate)
    server.seconds = 0.05
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: limited(site.store).complete_all([Prompt.of("a")] * 16), range(3)))
    with site.store.read() as tx:
        holders = tx.scalars(select(calls.c.holder))
    assert (len(server.requests), server.most_at_once <= 12) == (48, True)
    assert holders == [None] * (48 if rate else 0)


@pytest.mark.parametrize("limit", [{"requests_per_minute": 2}, {"tokens_per_minute": 35}])
def test_a_minutes_allowance_holds_for_urgent_calls_too(desk, server, limit):
    server.register(desk.home, **limit)
    prompt = Prompt.of("a b c d", max_tokens=1)
    for _ in range(2):
        limited(desk.inline.store, urgent=True).complete(prompt)
    with pytest.raises(ModelDown, match="rate limit"):
        limited(desk.inline.store, urgent=True, max_wait=1).complete(prompt)


def test_the_slot_of_a_process_that_died_comes_free(desk, server):
    server.register(desk.home, concurrency=1)
    model = limited(desk.inline.store)
    with desk.inline.store.write() as tx:
        call = {"key": "k", "quota": model.entry.quota, "urgent": False, "tokens": 0, "started_at": tx.now}
        tx.insert(calls, [call | {"holder": "elsewhere/1/1", "due_at": (due := tx.now + 0.2)}])
    model.complete(Prompt.of("a"))
    assert time.time() >= due


def test_real_workers_call_a_server_from_a_queue_of_their_own(site, server):
    server.reply = lambda body: f"{len(images_of(body))} picture"
    server.register(site.home, inputs=["text", "image"], api_key_env="THEIR_PASS", call_price=0.5)
    for name in ("red", "blue", "green"):
        Image.new("RGB", (40, 30), name).save(site.inbox / f"{name}.png")
    site.environment["THEIR_PASS"] = KEY
    # With no inference worker, only that queue can serve the step.
    site.set(device="none")
    ended = site.run("ingest", site.inbox, "--steps", DESCRIBE, "--prefer", "cost")
    assert [row[DESCRIBE][0]["text"] for row in site.rows().values()] == ["1 picture"] * 3
    assert "staged: 3 calls" in ended.said + ended.stdout.decode()
    assert {sent["Authorization"] for sent in server.headers} == {f"Bearer {KEY}"}
    assert not [path for path in site.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    with site.store.read() as tx:
        assert not tx.rows(select(batches)) and not tx.rows(select(calls))


def test_models_are_listed_and_checked(embedded, server):
    server.register(embedded.home, quality=70)
    server.register(embedded.home, "locked", api_key_env="UNSET_PASS")
    listed = {
        one["name"]: one for one in json.loads(embedded.run("models", "--check", "--json", expect=1).stdout)
    }
    assert (listed["staged"]["health"], listed["staged"]["chosen_for"]) == ("ok", ["text"])
    assert "UNSET_PASS holds no key" in listed["locked"]["health"]
    assert listed["smolvlm-500m"]["chosen_for"] == ["images"]


def test_over_http_only_listed_models_can_be_named(embedded, server, open_service):
    server.register(embedded.home, api_key_env="THEIR_PASS")
    api = open_service(embedded).api
    [listed] = api.get("/models")
    assert listed["name"] == "staged" and not {server.url, "THEIR_PASS"} & set(map(str, listed.values()))
    for model, status in (("staged", None), ("smollm2-360m", 403), ("someone/else", 403), ("/tmp", 403)):
        api.submit([("a.txt", b"mills")], status, steps=["summarize"], models={"summarize": model})
