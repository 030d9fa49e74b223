"""Questions over HTTP."""

import json

import pytest

from harness.asking import events_of, photo, talk_for_ever
from harness.chat_server import ChatServer, Status, images_of, text_of
from harness.service import Api, Peer, sha
from tidemill import InputError, Remote
from tidemill.store.blobs.storage import content_key

DUES = "Harbour dues are forty pounds."


@pytest.fixture
def server(embedded):
    with ChatServer("Forty pounds.") as started:
        started.register(embedded.home, inputs=["text", "image"])
        yield started


def _ask(api, expect=None, **asked):
    response = api.call("POST", "/ask", expect, json={"question": "What are the dues?"} | asked)
    return response.json() if expect else events_of(response)


def test_a_form_is_answered_in_events_and_its_files_are_not_kept(embedded, open_service, server):
    service = open_service(embedded)
    files = [
        ("files", file) for file in (("a.txt", DUES), ("b.png", photo("red")), ("c.pdf", b"%PDF-1.4 oh"))
    ]
    response = service.api.call("POST", "/ask", fields=[("question", "Dues?"), *files])
    events = events_of(response)
    assert response.headers["content-type"].startswith("text/event-stream")
    assert (events[0][0], events[-1][0]) == ("status", "done")
    assert "".join(data["text"] for name, data in events if name == "delta") == "Forty pounds."
    assert [one["source"].rpartition("/")[2] for one in events[-1][1]["left_out"]] == ["c.pdf"]
    assert len(images_of(server.requests[0])) == 1
    assert list((embedded.home / "incoming").iterdir()) == []


def test_keys_tenants_and_the_operators_lists_hold(embedded, open_service, server):
    allowed, secret = embedded.write({"a.txt": DUES}, "open"), embedded.write({"b.txt": "Secret."}, "shut")
    (allowed / "link.txt").symlink_to(secret / "b.txt")
    service = open_service(embedded, allowed_sources=allowed, upload_limit_gb=1e-5)
    own, other = service.caller("own"), service.caller("other")
    [item] = service.done(own, [("dues.txt", DUES)], steps=["parse"])
    _ask(Api(service.url), 401)
    _ask(own, 403, model="some/model")
    _ask(own, 403, output="speech", voice=str(secret / "voice.onnx"))
    _ask(own, 403, urls=[str(secret / "b.txt")])
    _ask(own, 413, texts=["long " * 5000])
    _ask(own, 422, question=" ")
    _ask(other, 404, sources=[item["source"]])
    _ask(other, 409, uploads=[{"sha256": sha(DUES)}])
    assert _ask(other)[-1][1]["citations"] == [] and server.requests == []

    assert _ask(own)[-1][1]["citations"][0]["item"] == item["item"]
    assert _ask(own, sources=[item["source"]], model="staged")[-1][1]["text"] == "Forty pounds."
    with Peer() as peer:
        done = _ask(own, urls=[str(allowed), f"{peer.url}/a.txt"])[-1][1]
        assert [one["code"] for one in done["left_out"]] == ["forbidden"] * 2 and peer.seen == []
    assert not any("Secret" in text_of(body) for body in server.requests)

    server.stage(Status(401))
    name, failure = _ask(own, texts=["New."])[-1]
    assert name == "error" and "Its log says why" in failure["message"]


def test_questions_count_against_the_rate_limit(embedded, open_service, server):
    service = open_service(embedded, rate_limit=1)
    _ask(service.api, texts=[DUES])
    assert _ask(service.api, 429, texts=[DUES])["error"]["code"] == "rate_limited"


def test_hanging_up_stops_the_model(embedded, open_service, server, monkeypatch):
    hung_up, service = talk_for_ever(monkeypatch), open_service(embedded)
    with Remote(service.url) as remote:
        stream = remote.ask_stream("Dues?", embedded.write([DUES]))
        next(one for one in stream if one.event == "delta")
        stream.close()
        assert hung_up.wait(30)


def test_a_remote_client_and_the_command_ask_as_local_ones_do(site, open_service):
    folder = site.write({"a.txt": DUES, "b.png": photo("red"), "bad.pdf": b"%PDF-1.4 oh"})
    with ChatServer("Forty pounds [S1].") as server:
        server.register(site.home, inputs=["text", "image"])
        service = open_service(site)
        with Remote(service.url) as remote:
            reply = remote.ask("Dues?", folder)
            assert reply.citations[0].source.endswith("/a.txt") and len(reply.left_out) == 1
            with pytest.raises(InputError, match=r"bad\.pdf"):
                remote.ask("Dues?", folder / "bad.pdf")
        service.mill.forget(reply.citations[0].source)
        assert not service.store.storage.exists(content_key(bytes.fromhex(sha(DUES))))
        ended = site.run("ask", "Dues?", folder / "a.txt", "--json", env={"TIDEMILL_SERVER_URL": service.url})
    assert json.loads(ended.stdout)["text"] == "Forty pounds [S1]."
