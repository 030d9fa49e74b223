"""Submitting over HTTP, following jobs and getting their results."""

import base64
import hmac
import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet
import pytest
import urllib3

from fixtures.invoices import encoded, invoice
from harness.service import Peer, sha
from harness.site import zipped
from harness.steps import echo
from tidemill.jobs import webhooks
from tidemill.sources import uploads

SECRET = "a secret of some length"


@pytest.fixture
def service(open_service, embedded):
    return open_service(embedded)


def test_a_job_takes_any_mix_of_sources(open_service, site):
    with Peer() as peer:
        peer.answers["/far.txt"] = [(200, "far")]
        service = open_service(site, allowed_addresses=peer.address, allowed_sources=site.write(["listed"]))
        api = service.api
        [sent] = api.call("POST", "/contents", 201, body=b"sent before").json()
        files = [
            ("a.txt", "one"),
            ("a.txt", "two"),
            ("a.txt", "one"),
            ("../d/é.zip", zipped({"m.txt": "in"})),
        ]
        items = service.done(
            files=files,
            texts=["plain", {"text": "noted", "name": "n.md", "meta": {"by": "me"}}],
            uploads=[{"sha256": sent["sha256"], "name": "b.txt"}],
            urls=[f"{peer.url}/far.txt", str(site.inbox)],
            meta={"lot": "7"},
            priority=3,
        )
    texts = "one", "two", "one", "", "plain", "noted", "sent before", "far", "listed", "in"
    assert [item["text"] for item in items] == [text and echo(text) for text in texts]
    assert len({item["source"] for item in items}) == len(items)
    assert items[0]["source"] == f"upload://{sha('one')[:16]}/a.txt"
    assert items[-1]["source"].endswith("/d/é.zip!/m.txt")
    assert items[5]["meta"] == {"lot": "7", "by": "me"}
    assert api.get("/jobs/1")["priority"] == 3
    assert api.get(f"/items/{items[1]['item']}") == items[1]
    assert api.get("/items", source=items[1]["source"])["items"] == [items[1]]
    assert [hit["item"] for hit in api.get("/search", q="noted", meta="by=me")] == [items[5]["item"]]
    assert api.get("/duplicates") == [{"kind": "exact", "sources": [items[0]["source"], items[2]["source"]]}]
    assert list((site.home / "incoming").iterdir()) == []
    assert service.mill.check() == []


def test_an_idempotency_key_makes_one_job_and_without_one_each_request_does(service):
    api, key = service.api, {"Idempotency-Key": "k1"}
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda _: api.submit([("a.txt", "one")], headers=key)["job"], range(4)))
    assert jobs == [1] * 4
    assert api.submit([("a.txt", "two")], 409, key)["error"]["code"] == "conflict"
    assert [api.submit([("a.txt", "one")])["job"] for _ in range(2)] == [2, 3]
    assert service.caller("other").submit([("a.txt", "one")], headers=key)["job"] == 4


def test_items_come_in_pages_and_by_status_and_failures_can_be_retried(service):
    api = service.api
    job = api.submit(texts=[*map(str, range(5)), "prepare:raise", ""])
    assert len(api.items(job, status="pending")) == 7
    service.run()
    pages = [api.get("/jobs/1/items", limit=3)]
    while pages[-1]["next"]:
        pages.append(api.get("/jobs/1/items", limit=3, after=pages[-1]["next"]))
    assert [[item["item"] for item in page["items"]] for page in pages] == [[1, 2, 3], [4, 5, 6], [7]]
    assert [item["item"] for item in api.get("/items", limit=2, descending=True)["items"]] == [7, 6]
    assert [item["item"] for item in api.items(job, status="failed", code="empty")] == [7]
    assert sum(api.get("/jobs/1/errors").values()) == 2
    service.site.flag("mended")
    assert api.post("/jobs/1/retry") == {"count": 2}
    service.run()
    assert api.get("/jobs/1")["done"] == 6
    api.submit(texts=["late"])
    assert api.post("/jobs/2/cancel") == {"count": 1}
    assert [job["state"] for job in api.get("/jobs")] == ["finished", "cancelled"]


def test_exports_stream_in_every_format(service):
    service.done(files=[("a.txt", "one"), ("b.txt", "two")])

    def exported(form):
        return service.api.call("GET", "/export", query={"job": 1, "format": form}).data

    texts = [echo("one"), echo("two")]
    assert [json.loads(line)["text"] for line in exported("jsonl").splitlines()] == texts
    assert len(exported("csv").splitlines()) == 3
    assert pyarrow.parquet.read_table(io.BytesIO(exported("parquet")))["text"].to_pylist() == texts
    with zipfile.ZipFile(io.BytesIO(exported("markdown"))) as archive:
        assert sorted(archive.read(name).decode().strip() for name in archive.namelist()) == texts
    with zipfile.ZipFile(io.BytesIO(exported("figures"))) as archive:
        assert archive.namelist() == []


def test_a_stream_goes_on_from_the_last_event_with_nothing_missed_or_repeated(open_service, site):
    service = open_service(site)
    service.done(texts=["known", "too"])
    job = service.api.submit(texts=["new", "known", "too", "newer"])
    events = service.api.events(job)
    name, last_id, first = next(events)
    events.close()
    assert (name, first["status"], first["reused"]) == ("item", "done", True)
    events = service.api.events(job, last_id)
    early = [next(events), next(events)]
    assert [name for name, *_ in early] == ["item", "progress"]
    service.run()
    rest = early + list(events)
    seen = [first, *(data for name, _, data in rest if name == "item")]
    assert sorted(item["item"] for item in seen) == [1, 2, 3, 4]
    assert (rest[-1][0], rest[-1][2]["done"]) == ("end", 4)


def test_a_webhook_is_signed_retried_and_sent_again_after_a_retry(open_service, site, monkeypatch):
    monkeypatch.setattr(webhooks, "_PAUSES", (0, 0))
    with Peer() as peer:
        peer.answers = {"/hook": [(500, ""), (204, "")], "/moved": [(307, "/hook")]}
        service = open_service(site, allowed_addresses=peer.address)
        api = service.api
        service.done(
            texts=["a", ""], meta={"lot": "7"}, webhook={"url": f"{peer.url}/hook", "secret": SECRET}
        )
        site.until(lambda: api.get("/jobs/1/webhook")["state"] == "delivered")
        (_, refused, _), (_, headers, body) = peer.seen
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{digest}"
        assert headers["webhook-id"] == refused["webhook-id"]
        assert json.loads(body)["type"] == "job.finished"
        assert json.loads(body)["data"].items() >= {"done": 1, "failed": 1, "meta": {"lot": "7"}}.items()

        api.post("/jobs/1/retry")
        service.run()
        site.until(lambda: len(peer.seen) == 3)
        assert peer.seen[2][1]["webhook-id"] != headers["webhook-id"]

        api.submit(texts=["a"], webhook={"url": f"{peer.url}/moved", "secret": SECRET})
        site.until(lambda: api.get("/jobs/2/webhook")["state"] == "abandoned")
        assert [path for path, *_ in peer.seen[3:]] == ["/moved"] * 3


def test_a_presigned_upload_is_bounded_and_hashed(open_service, distributed):
    service = open_service(distributed)
    api, other = service.caller("one"), service.caller("other")
    api.post("/uploads", {"size": 1 << 40}, 422)
    form = api.post("/uploads", {"size": 5}, 201)
    api.post(f"/uploads/{form['id']}/complete", expect=404)

    def send(data):
        fields = form["fields"] | {"file": ("f", data)}
        return urllib3.request("POST", form["url"], fields=fields, timeout=60).status

    assert send(b"far too long") >= 400
    assert send(b"grain") < 300
    other.post(f"/uploads/{form['id']}/complete", expect=404)
    assert api.post(f"/uploads/{form['id']}/complete") == {"sha256": sha("grain"), "size": 5}
    assert distributed.stored("incoming") == []
    # The form is still valid, but what it writes now is no content.
    send(b"chaff")
    [item] = service.done(api, uploads=[{"sha256": sha("grain"), "name": "a.txt"}])
    assert item["text"] == echo("grain")


def test_uploads_that_no_job_names_are_cleared_and_forgotten_ones_are_unknown(service):
    api, site = service.api, service.site
    api.post("/uploads", {"size": 5}, 409)
    api.call("POST", "/contents", fields=[("files", ("f", text)) for text in ("used", "unused", "private")])
    _, private = service.done(uploads=[{"sha256": sha(text)} for text in ("used", "private")])
    service.mill.forget(private["source"])
    assert api.post("/precheck", {"sha256": [sha("private")]})["known"] == []
    site.sql("UPDATE tidemill_uploads SET created_at = 0")
    uploads.clear_unused(service.store)
    assert [key.rpartition("/")[2] for key in site.stored("contents")] == [sha("used")]
    assert api.post("/precheck", {"sha256": [sha("used"), sha("unused")]})["known"] == [sha("used")]


def test_an_upload_that_storage_has_lost_is_asked_for_again(service):
    service.api.call("POST", "/contents", body=b"lost")
    service.done(uploads=[{"sha256": sha("lost")}])
    service.site.unstore(*service.site.stored("contents"))
    assert [finding.code for finding in service.mill.check(repair=True)] == ["content", "upload"]
    assert service.api.post("/precheck", {"sha256": [sha("lost")]})["known"] == []


def test_an_upload_survives_a_reindex_and_its_retry(service):
    service.done(files=[("a.txt", "prepare:raise")])
    [job] = service.mill.reindex(params={"echo.fits": 5}).start()
    service.run()
    service.site.flag("mended")
    service.api.post(f"/jobs/{job.id}/retry")
    service.run()
    assert [row.text for row in job.results()] == [echo("prepare:raise")]


def test_pictures_are_shown_and_every_other_artifact_is_a_download(service):
    api = service.api
    [picture] = service.done(files=[("a.png", encoded(invoice(1)))], steps=["thumbnail"])
    path = f"/{picture['thumbnail'][0]['artifact']}"
    shown = api.call("GET", path)
    assert shown.headers["content-type"].startswith("image/")
    assert api.call("GET", path, 304, {"If-None-Match": shown.headers["etag"]}).data == b""

    files = [('"><b>\u2028é.txt', "<script>1</script>")]
    [text] = service.done(files=files, params={"echo.artifact": True})
    for path in (f"/{text['echo'][0]['artifact']}", f"/items/{text['item']}/views/html"):
        headers = api.call("GET", path).headers
        assert "html" not in headers["content-type"]
        assert headers["content-disposition"].startswith("attachment;")
        assert headers["content-disposition"].isascii() and "<" not in headers["content-disposition"]
        assert (headers["x-content-type-options"], "sandbox" in headers["content-security-policy"]) == (
            "nosniff",
            True,
        )
