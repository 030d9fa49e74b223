"""Known content: the hot path, its cache, clearing it, and the rate limit that it is spared."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from fixtures.invoices import encoded, invoice
from harness.servers import answers, free_ports, until
from harness.service import sha
from harness.steps import echo
from tidemill.store.queries import hot_cache


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """On a busy machine, Redis could pass for being away."""
    monkeypatch.setattr(hot_cache, "_REDIS_TIMEOUT", 60)


def look(api, content, expect=None):
    response = api.call("GET", f"/contents/{sha(content)}", expect)
    return response.headers.get("x-cache"), response.json()


def test_known_content_needs_no_worker_and_no_allowance(open_service, site):
    service = open_service(site, rate_limit=2)
    api = service.api
    look(api, "one", 404)
    [first, _] = service.done(files=[("a.txt", "one"), ("b.txt", "two")])
    assert [look(api, "one")[0] for _ in range(2)] == ["miss", "hit"]
    assert look(api, "one")[1].items() < first.items()
    with ThreadPoolExecutor(6) as pool:
        texts = list(pool.map(lambda text: look(api, text)[1]["text"], ["one", "two"] * 6))
    assert texts == [echo("one"), echo("two")] * 6
    assert api.post("/precheck", {"sha256": [sha("new"), sha("one").upper()]}) == {
        "known": [sha("one")],
        "missing": [sha("new")],
    }

    api.submit([("a.txt", "new")], 202)
    refused = api.call("POST", "/jobs", 429, json={"texts": ["newer"], "steps": ["echo"]})
    assert 1 <= int(refused.headers["retry-after"]) <= 30
    api.submit([("a.txt", "one")], 429, steps=["parse"])
    assert len(site.stored("contents")) == 3
    for hit in (
        api.submit([("a.txt", "one")], 200),
        api.submit([("renamed.TXT", "one")], 200),
        api.submit(expect=200, uploads=[{"sha256": sha("one"), "name": "c.txt"}]),
    ):
        assert (hit["state"], hit["reused"]) == ("finished", 1)
    assert len(api.get("/jobs")) == 5
    assert service.mill.check() == []


def test_what_the_operator_ingested_from_a_path_need_not_be_sent(open_service, embedded):
    service = open_service(embedded)
    service.ingest(embedded.write(["kept", "deleted"]), steps=["echo"])
    (embedded.inbox / "00001.txt").unlink()
    assert look(service.api, "kept")[1]["text"] == echo("kept")
    assert service.done(uploads=[{"sha256": sha("kept"), "name": "a.txt"}])[0]["text"] == echo("kept")
    assert service.api.post("/precheck", {"sha256": [sha("deleted")]})["known"] == []
    service.api.submit(expect=409, uploads=[{"sha256": sha("deleted")}])


def test_an_answer_changes_as_soon_as_its_item_does(open_service, site):
    service = open_service(site)
    api = service.api
    [item] = service.done(texts=["one"])
    tag = api.call("GET", f"/contents/{sha('one')}").headers["etag"]
    api.call("GET", f"/contents/{sha('one')}", 304, {"If-None-Match": tag})
    service.done(texts=["one"], steps=["parse"])
    assert api.get(f"/contents/{sha('one')}", 200, {"If-None-Match": tag})["text"] == f"{item['text']}\n\none"
    service.mill.forget(item["source"])
    look(api, "one", 404)


def test_clearing_drops_or_recomputes_a_content_with_its_copies(open_service, site):
    service = open_service(site)
    api, other = service.caller("one"), service.caller("other")
    original, copy, apart = encoded(invoice(1)), encoded(invoice(1), "JPEG", 70, 0.75), encoded(invoice(2))
    service.done(api, [("a.png", original), ("c.png", apart)], steps=["glance"])
    assert service.done(api, [("b.jpg", copy)], steps=["glance"])[0]["reuse"]["kind"] == "verified"
    other.post("/cache/clear", {"image_hash": sha(original)}, 404)
    service.done(other, [("theirs.png", original)], steps=["glance"])
    before = look(api, original)[1]
    assert len(site.ledger("inferred")) == 2

    cleared = api.post("/cache/clear", {"image_hash": sha(original), "force_reprocess": True})
    assert (cleared["items"], cleared["results"]) == (2, 2)
    service.run()
    assert len(site.ledger("inferred")) == 4
    assert look(api, original)[1]["job"] in cleared["jobs"]
    assert look(api, original)[1]["text"] == before["text"]

    assert api.post("/cache/clear", {"image_hash": sha(apart)}) == {"results": 1, "items": 1, "jobs": []}
    look(api, apart, 404)
    assert len(api.get("/search", kind="image")) == 2
    service.done(api, [("c.png", apart)], steps=["glance"])
    assert len(site.ledger("inferred")) == 5
    assert look(other, original)[1]["text"] == before["text"]
    assert len(other.get("/search", q=before["text"])) == 1
    assert service.mill.check() == []


@pytest.fixture
def own_redis(servers, tmp_path):
    import redis

    [port] = free_ports(1)
    options = ["--port", str(port), "--bind", "127.0.0.1", "--save", "", "--dir", tmp_path]
    with subprocess.Popen([shutil.which("redis-server"), *options], stdout=subprocess.DEVNULL) as process:
        until(lambda: answers(port))
        yield process, f"redis://127.0.0.1:{port}/0", redis.Redis("127.0.0.1", port)
        process.kill()


def test_redis_holds_answers_for_an_hour_and_is_not_needed(open_service, embedded, own_redis):
    process, url, redis = own_redis
    service = open_service(embedded, hot_cache_url=url)
    api, operator = service.caller("one"), service.caller("boss", operator=True)
    service.done(api, texts=["one"])
    assert [look(api, "one")[0] for _ in range(2)] == ["miss", "hit"]
    [key] = redis.keys()
    redis.expire(key, 5)
    look(api, "one")
    assert 5 < redis.ttl(key) <= hot_cache.KEPT_SECONDS

    redis.set("a queue of the broker", 1)
    api.post("/cache/flush", expect=403)
    assert operator.post("/cache/flush") == {"count": 1}
    assert redis.keys() == [b"a queue of the broker"]
    process.kill()
    process.wait()
    assert look(api, "one")[1]["text"] == echo("one")
