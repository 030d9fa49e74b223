"""Keys, tenants, and what the server refuses."""

import pytest

from fixtures.invoices import encoded, invoice
from harness.embedding import MEANING
from harness.service import Api, Peer, sha
from harness.steps import ECHO, echo
from tidemill import Remote

SECRET = "a secret of some length"


@pytest.fixture
def service(open_service, embedded):
    return open_service(embedded, upload_limit_gb=1 / 1024, allowed_hosts="mill.example")


def test_a_host_or_an_origin_of_another_site_is_refused(service):
    api = service.api
    for host in ("rebound.example", "localhost.rebound.example", "10.0.0.1", "[", ""):
        api.get("/jobs", 400, {"Host": host})
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        api.submit(expect=403, headers={"Origin": origin}, texts=["a"])
    api.get("/jobs", 200, {"Origin": service.url})
    api.get("/jobs", 200, {"Host": "localhost:9", "Origin": "http://localhost:9"})
    api.get("/jobs", 200, {"Host": "mill.example:8443", "Origin": "https://mill.example:8443"})
    assert api.get("/jobs") == []


def test_keys_are_hashed_close_the_server_for_good_and_can_be_revoked(open_service, site):
    service = open_service(site)
    assert service.api.get("/session")["needs_key"] is False
    api = service.caller("one")
    cookie = api.call("POST", "/session").headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and api.key not in cookie
    browser = {"Cookie": cookie.partition(";")[0]}
    assert service.api.get("/session", headers=browser)["tenant"] == "one"
    stored = repr(site.sql("SELECT * FROM tidemill_keys") + site.sql("SELECT * FROM tidemill_sessions"))
    assert api.key not in stored and browser["Cookie"].partition("=")[2] not in stored
    service.api.call("DELETE", "/session", 204, browser)
    service.api.get("/jobs", 401, browser)

    browser = {"Cookie": api.call("POST", "/session").headers["set-cookie"].partition(";")[0]}
    service.mill.revoke_key(1)
    service.app.state.gate.forget()
    for headers in (browser, {"Authorization": f"Bearer {api.key}"}, {}):
        service.api.get("/jobs", 401, headers)


def test_an_exposed_server_answers_no_route_without_a_key(open_service, embedded):
    service = open_service(embedded, is_exposed=True)
    hexadecimal = {"sha256": "0" * 64, "upload": "0" * 32, "view": "html"}
    for path, methods in service.app.openapi()["paths"].items():
        for method, operation in methods.items() if path.startswith("/api/") else ():
            names = {one["name"]: "1" for one in operation.get("parameters", ())} | hexadecimal
            service.api.call(method.upper(), path.removeprefix("/api/v1").format(**names), 401)
    Api(service.url, "tm_wrong").get("/jobs", 401)
    assert service.caller("one").get("/jobs", headers={"Host": "192.0.2.7:8000"}) == []


def test_tenants_share_computation_and_see_nothing_of_each_other(open_service, site):
    service = open_service(site)
    one, other = service.caller("one"), service.caller("other")
    options = {"params": {"echo.artifact": True}}
    [item] = service.done(one, [("payroll.txt", "wages")], **options)
    one.call("POST", "/contents", body=b"only sent")
    artifact, content = f"/{item['echo'][0]['artifact']}", f"/contents/{sha('wages')}"
    assert one.call("GET", artifact).data == b"wages"
    assert one.get(content)["text"] == echo("wages")

    for path in (
        "/jobs/1",
        "/jobs/1/items",
        "/jobs/1/events",
        "/jobs/1/errors",
        "/items/1",
        artifact,
        content,
    ):
        other.get(path, 404)
    for path in ("/jobs/1/cancel", "/jobs/1/retry"):
        other.post(path, expect=404)
    other.get("/export", 404, job=1)
    other.get("/search", 404, like=item["source"])
    assert other.get("/jobs") == other.get("/search", q="wages") == other.get("/workers") == []
    assert other.get("/items", source=item["source"])["items"] == []
    assert other.call("GET", "/export").data == b""
    hashes = [sha("wages"), sha("only sent"), sha("nobody's")]
    assert other.post("/precheck", {"sha256": hashes}) == {"known": [], "missing": hashes}
    refusals = {str(other.submit(expect=409, uploads=[{"sha256": h}])).replace(h, "") for h in hashes}
    assert len(refusals) == 1

    shared, fresh = (other.submit([("mine.txt", text)], 202, **options) for text in ("wages", "fresh"))
    service.run()
    assert site.ledger("inferred") == ["wages", "fresh"]
    [row] = other.items(shared)
    assert (row["text"], row["reuse"], row["duplicate_of"]) == (echo("wages"), None, None)
    told = [other.get(f"/jobs/{job['job']}") for job in (shared, fresh)]
    assert [(progress["reused"], progress["computed"]) for progress in told] == [(0, 0)] * 2
    assert other.get("/duplicates") == []


def test_only_installed_steps_and_listed_models_can_be_named(open_service, embedded):
    api = open_service(embedded, allowed_models="/listed/model").api

    def refusal(status, **job):
        return api.submit(expect=status, texts=["a"], **job)["error"]["message"]

    assert "no step called" in refusal(422, steps=[ECHO])
    assert "no step called" in refusal(422, models={ECHO: "x"})
    for model in ("someone/else", str(embedded.inbox)):
        assert "TIDEMILL_ALLOWED_MODELS" in refusal(403, steps=["embed-text"], models={"embed-text": model})
    assert "does not exist" in refusal(409, steps=["embed-text"], models={"embed-text": "/listed/model"})
    assert "unknown field" in refusal(422, step="parse")
    assert embedded.stored("contents") == []


def test_no_server_path_is_read_unless_it_is_listed(open_service, site):
    listed, private = site.write({"a.txt": "open"}, "listed"), site.write({"b.txt": "closed"}, "private")
    (listed / "door").symlink_to(private)
    (listed / "link.txt").symlink_to(private / "b.txt")
    service = open_service(site, allowed_sources=listed)
    api = service.api
    for name in (private / "b.txt", private / "absent", listed / "../private", listed / "door", "s3://b/k"):
        api.submit(expect=403, urls=[str(name)])
    for name in (f"file://{private}/b.txt", "b.txt", "upload://0/a", "http://", "http://u:p@127.0.0.1/"):
        api.submit(expect=409, urls=[name])
    api.get("/search", 404, like=str(private / "b.txt"))

    def outcomes():
        service.run()
        items = api.items({"job": 1})
        return {item["source"].rpartition("/")[2]: item["text"] or item["error"]["code"] for item in items}

    api.submit(urls=[str(listed)])
    assert outcomes() == {"a.txt": echo("open"), "door": "forbidden", "link.txt": "forbidden"}
    api.post("/jobs/1/retry")
    assert outcomes() == {"a.txt": echo("open"), "door": "forbidden", "link.txt": "forbidden"}
    assert site.ledger("inferred") == ["open"]


def test_workers_connect_only_to_what_the_job_may_reach(open_service, embedded):
    with Peer() as listed, Peer() as unlisted:
        unlisted.answers["/a.txt"] = [(200, "closed")]
        listed.answers = {
            "/a.txt": [(200, "open")],
            "/near.txt": [(302, "/a.txt")],
            "/away.txt": [(302, f"{unlisted.url}/a.txt")],
            "/large.txt": [(200, "x" * (2 << 20))],
        }
        service = open_service(embedded, allowed_addresses=listed.address, upload_limit_gb=1 / 1024)
        spellings = "127.0.0.1", "localhost", "127.1", "2130706433"
        urls = [f"{listed.url}/{name}.txt" for name in ("near", "large", "away")]
        urls += [f"http://{host}:{unlisted.server_port}/a.txt" for host in spellings]
        items = service.done(urls=urls)
        outcomes = [item["text"] or item["error"]["code"] for item in items]
        assert outcomes == [echo("open"), "too_large", *["forbidden"] * 5]
        service.api.post("/jobs/1/retry")
        service.run()
        service.api.submit(expect=403, texts=["a"], webhook={"url": unlisted.url, "secret": SECRET})

        # As if the webhook's name had come to mean another address.
        service.api.submit(texts=["b"], webhook={"url": listed.url, "secret": SECRET})
        embedded.sql(f"UPDATE tidemill_webhooks SET url = '{unlisted.url}'")
        service.run()
        embedded.until(lambda: service.api.get("/jobs/2/webhook")["last_error"])
        assert unlisted.seen == []
        assert service.ingest(f"{unlisted.url}/a.txt", steps=["echo"])["a.txt"].text == echo("closed")


def test_a_retry_goes_by_what_the_operator_lists_now(open_service, site):
    with Peer() as struck, Peer() as added:
        struck.answers["/a.txt"] = [(404, ""), (404, ""), (200, "closed")]
        added.answers["/b.txt"] = [(200, "open")]
        before = open_service(site, allowed_addresses=struck.address)
        urls = [f"{struck.url}/a.txt", f"{added.url}/b.txt"]
        for _ in range(2):
            assert [item["error"]["code"] for item in before.done(urls=urls)] == ["missing", "forbidden"]
        after = open_service(site, allowed_addresses=added.address)
        after.api.post("/jobs/1/retry")
        after.run()
        for rows in (after.api.items({"job": 1}), after.api.get("/items")["items"]):
            assert [row["text"] or row["error"]["code"] for row in rows] == ["forbidden", echo("open")]
        assert len(struck.seen) == 2


def test_a_search_like_a_source_never_reads_its_file(service):
    folder = service.site.write({"a.txt": "red car", "b.txt": "red car park", "c.txt": "old doctor"})
    private = service.site.write({"notes.txt": "old doctor"}, "private")
    service.ingest(folder, steps=["parse", MEANING])
    assert service.api.get("/search", like=folder / "a.txt")[0]["source"] == str(folder / "b.txt")
    (folder / "a.txt").unlink()
    assert service.api.get("/search", like=folder / "a.txt")[0]["source"] == str(folder / "b.txt")
    (folder / "a.txt").symlink_to(private / "notes.txt")
    service.api.get("/search", 409, like=folder / "a.txt")
    service.api.post("/cache/clear", {"image_hash": sha("red car park")})
    service.api.get("/search", 409, like=folder / "b.txt")


def test_a_browser_keeps_no_picture_for_the_next_caller(service):
    [item] = service.done(files=[("a.png", encoded(invoice(1)))], steps=["thumbnail"])
    for path in (f"/{item['thumbnail'][0]['artifact']}", f"/items/{item['item']}/picture"):
        assert service.api.call("GET", path).headers["vary"] == "Authorization, Cookie, X-API-Key"


def test_one_listed_path_is_not_sent_as_its_characters(service, monkeypatch):
    monkeypatch.chdir(service.site.write({"a.txt": "meant", "other.txt": "not meant"}))
    with Remote(service.url) as mill:
        job = mill.ingest(listed="a.txt", steps=["echo"])
        service.run()
        assert [row.text for row in job.results()] == [echo("meant")]


def test_bodies_are_bounded_and_broken_ones_leave_nothing(service):
    api, form = service.api, {"Content-Type": "multipart/form-data; boundary=x"}
    api.submit([("a.txt", "x" * 600_000), ("b.txt", "y" * 600_000)], 413)
    api.call("POST", "/contents", 413, body=iter([b"x" * 600_000] * 2))
    api.call("POST", "/precheck", 413, {"Content-Length": str(1 << 30)})
    part = b'--x\r\nContent-Disposition: form-data; name="files"; filename="a.txt"\r\n\r\ncut sho'
    api.call("POST", "/jobs", 400, form, body=part)
    api.call("POST", "/jobs", 400, form, body=b"no form at all")
    api.call("POST", "/jobs", 415, {"Content-Type": "text/plain"}, body=b"{}")
    for body in (b"{", b"{}", b'{"texts": ["\xff"]}', b'{"params": {"a": ' + b"[" * 100_000):
        api.call("POST", "/jobs", 422, {"Content-Type": "application/json"}, body=body)
    assert api.get("/jobs") == service.site.stored("contents") == []
    assert list((service.site.home / "incoming").iterdir()) == []


def test_a_reindex_of_a_job_over_http_follows_no_new_link_out(open_service, embedded):
    listed = embedded.write({"a.txt": "open", "b.txt": "open too"}, "listed")
    private = embedded.write({"c.txt": "closed"}, "private")
    service = open_service(embedded, allowed_sources=listed)
    service.done(urls=[str(listed)])
    (listed / "b.txt").unlink()
    for name, target in {"b.txt": private / "c.txt", "new.txt": private / "c.txt", "door": private}.items():
        (listed / name).symlink_to(target)
    service.mill.reindex().start()
    service.run()
    assert "closed" not in embedded.ledger("inferred")
    assert len(service.api.get("/items", code="forbidden")["items"]) == 3
