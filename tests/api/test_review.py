"""The routes that the web page needs, on both kinds of store."""

import io
import json
import os

import pytest
import urllib3
from PIL import Image

from fixtures.documents import text_pdf
from fixtures.invoices import encoded, invoice
from harness.dictation import DICTATION, silence
from harness.pictures import GLANCE
from tidemill.errors import InputError
from tidemill.web.renderer import Renderer


def ingested(service, tenant="default"):
    """The items' ids by file name."""
    inbox = service.site.write({"a.png": encoded(invoice(1)), "b.wav": silence(12)})
    text_pdf(inbox / "c.pdf", ["The first page of the tide tables.", "The second page of them."])
    mill = service.mill.for_tenant(tenant)
    job = mill.ingest(inbox, steps=["parse", GLANCE, DICTATION])
    service.run()
    return {item.row.source.rpartition("/")[2]: item.id for item in mill.items(job=job.id).items}


def test_pages_recordings_and_corrections_are_served_to_their_tenant_alone(open_service, site):
    service = open_service(site)
    ids = ingested(service, "one")
    image, sound, pdf = ids["a.png"], ids["b.wav"], ids["c.pdf"]
    api, stranger = service.caller("one"), service.caller("two")

    picture = api.call("GET", f"/items/{pdf}/picture", query={"page": 2, "side": 300})
    assert max(Image.open(io.BytesIO(picture.data)).size) == 300
    api.get(f"/items/{pdf}/picture", 404, page=3)
    api.get(f"/items/{pdf}/recording", 404)
    some = api.call("GET", f"/items/{sound}/recording", 206, {"Range": "bytes=8-11"})
    assert (some.data, some.headers["content-type"]) == (b"WAVE", "audio/wav")

    api.post(f"/items/{pdf}/corrections", {"page": 2, "text": "Page two."})
    api.post(f"/items/{sound}/corrections", {"start": 8, "end": 11.5, "text": ""})
    api.post(f"/items/{sound}/corrections", {"page": 1, "text": "no"}, 409)
    assert api.get(f"/items/{pdf}")["text"] == "The first page of the tide tables.\n\nPage two."
    assert api.get(f"/items/{pdf}/review", page=2)["reading"]["corrections"][0]["text"] == "Page two."
    assert len(api.get(f"/items/{sound}/review")["reading"]["lines"]) == 2
    pairs = [json.loads(line) for line in api.call("GET", "/training-pairs").data.splitlines()]
    assert [pair["original"] for pair in pairs] == ["Thank you.", "The second page of them."]

    for path in ("picture", "recording", "review", f"differences/{image}"):
        stranger.get(f"/items/{sound if path == 'recording' else image}/{path}", 404)
    stranger.get("/jobs/1/files", 404)
    stranger.post(f"/items/{pdf}/corrections", {"page": 1, "text": "mine"}, 404)
    stranger.post(f"/items/{pdf}/not-a-duplicate-of/{image}", expect=404)
    stranger.call("DELETE", f"/corrections/{pairs[0]['id']}", 404)
    assert stranger.get("/corrections")["corrections"] == []
    assert stranger.post("/files", {"sources": [pairs[0]["source"]]}) == []


def test_text_taken_from_a_copy_is_explained_only_to_the_tenant_of_the_original(open_service, embedded):
    service = open_service(embedded)
    one, two = service.caller("one"), service.caller("two")
    steps = ["glance", "thumbnail"]
    [original] = service.done(one, [("a.png", encoded(invoice(1)))], steps=steps)
    reasons = []
    for api, quality in ((one, 70), (two, 80)):
        [copy] = service.done(api, [("b.jpg", encoded(invoice(1), "JPEG", quality, 0.75))], steps=steps)
        assert copy["text"] == original["text"]
        reasons.append(api.get(f"/items/{copy['item']}/review")["text_reuse"])
    assert (reasons[0]["of"], reasons[0]["evidence"]["scale"], reasons[1]) == (original["source"], 0.75, None)


def test_a_file_that_has_changed_is_not_shown_for_the_one_that_was_read(open_service, embedded):
    service = open_service(embedded)
    ids = ingested(service)
    embedded.write({"a.png": encoded(invoice(2)), "b.wav": "private"})
    service.api.get(f"/items/{ids['a.png']}/picture", 404)
    service.api.get(f"/items/{ids['b.wav']}/recording", 404)


def test_the_page_needs_no_key_and_may_load_only_its_own_files(open_service, embedded):
    service = open_service(embedded, is_exposed=True)
    for path in ("/", "/static/main.js"):
        response = urllib3.request("GET", service.url + path, timeout=60)
        assert response.status == 200
        assert "default-src 'none'; script-src 'self';" in response.headers["content-security-policy"]


def test_a_reader_that_dies_costs_one_picture():
    renderer = Renderer()
    with pytest.raises(InputError, match="cannot be shown"):
        renderer.run(os._exit, 1)
    assert renderer.run(abs, -2) == 2
    renderer.close()
