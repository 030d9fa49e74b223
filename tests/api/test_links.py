"""A link that takes a file's place, at whatever moment, leads no caller out of what the operator allows."""

import pytest

from fixtures.invoices import encoded, invoice
from harness.service import sha
from harness.steps import Echo, echo
from tidemill.api.routes.pictures import file_of
from tidemill.sources import fetch
from tidemill.sources.pinned_files import CAN_PIN
from tidemill.web.item_view import subject_of

needs_pins = pytest.mark.skipif(not CAN_PIN, reason="only Linux has a path to an open file")


def relink(link, target):
    link.unlink()
    link.symlink_to(target)


def outcomes(service):
    service.run()
    items = service.api.get("/items")["items"]
    return {
        item["source"].rpartition("/")[2]: item["error"]["code"] if item["error"] else item["text"]
        for item in items
    }


@pytest.fixture
def private(embedded):
    return embedded.write({"secret.txt": "closed"}, "private")


def test_the_operator_s_job_is_read_again_through_no_new_link(open_service, embedded, private):
    failing = dict.fromkeys(("swapped.txt", "door.txt", "mended.txt", "listed.txt"), "")
    share = embedded.write(failing | {"cleared.txt": "open"}, "share")
    listed = embedded.write({"a.txt": "listed"}, "listed")
    (share / "old link.txt").symlink_to(embedded.write({"a.txt": "infer:raise"}, "other") / "a.txt")
    service = open_service(embedded, allowed_sources=listed)
    service.ingest(share, steps=["echo"])
    for name in ("swapped.txt", "cleared.txt"):
        relink(share / name, private / "secret.txt")
    relink(share / "door.txt", private)
    relink(share / "listed.txt", listed / "a.txt")
    (share / "mended.txt").write_text("mended")
    embedded.flag("mended")

    service.api.post("/jobs/1/retry")
    service.api.post("/cache/clear", {"image_hash": sha("open"), "force_reprocess": True})
    assert outcomes(service) == dict.fromkeys(("swapped.txt", "door.txt", "cleared.txt"), "forbidden") | {
        "mended.txt": echo("mended"),
        "listed.txt": echo("listed"),
        "old link.txt": echo("infer:raise"),
    }
    service.mill.retry(1)
    assert outcomes(service)["swapped.txt"] == echo("closed")


def test_a_link_that_comes_after_the_retry_is_not_followed(open_service, embedded, private):
    share = embedded.write({"a.txt": ""}, "share")
    service = open_service(embedded)
    service.ingest(share, steps=["echo"])
    service.api.post("/jobs/1/retry")
    relink(share / "a.txt", private / "secret.txt")
    assert outcomes(service) == {"a.txt": "forbidden"}


@needs_pins
def test_a_link_that_comes_after_the_check_is_not_followed(open_service, site, monkeypatch):
    listed, private = site.write({"a.txt": "open"}, "listed"), site.write({"b.txt": "closed"}, "private")
    service = open_service(site, allowed_sources=listed)

    def swap(_):
        if not (listed / "a.txt").is_symlink():
            relink(listed / "a.txt", private / "b.txt")

    monkeypatch.setattr(fetch, "let_settle", swap)
    service.api.submit(urls=[str(listed)])
    assert outcomes(service)["a.txt"] in ("forbidden", echo("open"))


@needs_pins
def test_a_link_that_is_there_only_during_a_read_is_not_followed(open_service, embedded, monkeypatch):
    listed = embedded.write({"real/a.txt": "open"}, "listed")
    private = embedded.write({"a.txt": "closed"}, "private")
    (door := listed / "door").symlink_to(listed / "real")
    prepare = Echo.prepare

    def while_swapped(*arguments):
        relink(door, private)
        try:
            return prepare(*arguments)
        finally:
            relink(door, listed / "real")

    monkeypatch.setattr(Echo, "prepare", while_swapped)
    service = open_service(embedded, allowed_sources=listed)
    service.api.submit(urls=[str(door / "a.txt")])
    assert outcomes(service) == {"a.txt": echo("open")}


@needs_pins
def test_a_file_is_shown_from_the_bytes_that_were_checked(open_service, embedded, private):
    picture = embedded.write({"a.png": encoded(invoice(1))}) / "a.png"
    service = open_service(embedded)
    service.ingest(picture, steps=["thumbnail"])
    file = file_of(service.mill, subject_of(service.store, "default", 1))
    relink(picture, private / "secret.txt")
    assert file.path.read_bytes().startswith(b"\x89PNG")
