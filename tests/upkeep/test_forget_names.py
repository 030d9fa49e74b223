"""Forgetting by the names that users see, for any tenant."""

import os

import pytest

from harness.site import zipped
from tidemill import Remote
from tidemill.errors import UsageError

FILES = [("docs/a.txt", "one"), ("docs/sub/b.txt", "two"), ("docs2/c.txt", "three"), ("docs.txt", "four")]


@pytest.fixture
def service(embedded, open_service):
    return open_service(embedded)


def seen(service, tenant):
    sources = (row.source for row in service.mill.for_tenant(tenant).results())
    return sorted(one.split("/", 3)[3] if one.startswith("upload://") else one for one in sources)


def forget(api, *names, expect=None):
    return api.post("/forget", {"sources": names}, expect)


def test_a_caller_forgets_its_own_uploads_by_name_or_folder(site, open_service):
    service = open_service(site)
    ours, theirs = service.caller("ours"), service.caller("theirs")
    service.done(theirs, FILES)
    service.done(ours, FILES)
    [edited] = service.done(ours, [("docs.txt", "edited")])
    service.done(ours, [("docs.txt", "edited again"), ("docs/box.zip", zipped({"in.txt": "five"}))])

    assert "Forget the container" in forget(ours, "docs/box.zip!/in.txt", expect=409)["error"]["message"]
    assert forget(ours, edited["source"]) == {"count": 1}
    assert forget(ours, "docs/") == {"count": 4}
    assert seen(service, "ours") == ["docs.txt", "docs.txt", "docs2/c.txt"]
    assert forget(ours, "docs.txt") == {"count": 2}
    assert seen(service, "ours") == ["docs2/c.txt"]
    assert seen(service, "theirs") == sorted(name for name, _ in FILES)


def test_a_root_or_an_unknown_name_forgets_nothing(service):
    api = service.caller("ours")
    service.done(api, FILES)
    mill = service.mill.for_tenant("ours")
    for name in ("/", "//", "/docs/..", "upload://", "upload:///", "https://", "s3://"):
        assert "every source" in forget(api, "docs", name, expect=409)["error"]["message"]
        with pytest.raises(UsageError, match="every source"):
            mill.forget("docs", name)
    for name in (".", "..", "./", " ", "*", "%", "doc", "a.txt", "!", "a\0", "http://["):
        forget(api, "docs", name, expect=409)
    forget(api, "", expect=422)
    with pytest.raises(UsageError, match="is no path"):
        mill.forget("")
    assert forget(api) == {"count": 0}
    assert len(seen(service, "ours")) == len(FILES)


def test_a_caller_learns_nothing_of_the_server_or_of_other_tenants(service, embedded, monkeypatch):
    ours, theirs = service.caller("ours"), service.caller("theirs")
    [item] = service.done(theirs, [("secret.txt", "one")])
    service.mill.for_tenant("ours").ingest(embedded.write({"kept.txt": "two"}), steps=["echo"])
    service.run()
    monkeypatch.chdir(embedded.inbox)
    monkeypatch.setenv("HOME", str(embedded.inbox))
    for name in (
        "secret.txt",
        item["source"],
        "nothing.txt",
        "kept.txt",
        "~",
        "~/kept.txt",
        str(embedded.home),
    ):
        assert forget(ours, name, expect=409)["error"]["message"] == f"{name} has not been ingested here."
    assert forget(ours, str(embedded.inbox)) == {"count": 1}
    assert seen(service, "theirs") == ["secret.txt"]


def test_a_folder_that_was_sent_is_forgotten_by_its_path(service, embedded, monkeypatch):
    api = service.caller("ours")
    odd = os.fsdecode(b"docs/caf\xe9.txt")
    inbox = embedded.write(dict(FILES) | {odd: "five"})
    service.done(api, [("docs/from a browser.txt", "six")])
    monkeypatch.chdir(inbox)
    with Remote(service.url, api.key) as remote:
        remote.ingest(inbox, steps=["echo"])
        service.run()
        assert remote.forget(odd) == 1
        (inbox / "docs.txt").unlink()
        assert remote.forget(inbox / "docs.txt") == 1
        # The path comes first, and one that is spelled as a path means nothing else.
        assert remote.forget("docs") == 2
        with pytest.raises(UsageError, match="has not been ingested"):
            remote.forget("./docs")
        assert remote.forget(".") == 1
        assert seen(service, "ours") == ["docs/from a browser.txt"]
        assert remote.forget("docs") == 1


def test_the_command_forgets_for_a_tenant_and_on_a_server(service, embedded):
    api = service.caller("ours")
    service.done(api, FILES)
    service.done(service.caller("default"), FILES)
    server = {"TIDEMILL_SERVER_URL": service.url, "TIDEMILL_API_KEY": api.key}
    assert "2 sources" in embedded.run("forget", "--tenant", "ours", "docs").said
    assert "1 source forgotten" in embedded.run("forget", "docs2", env=server).said
    assert (
        "the key decides" in embedded.run("forget", "--tenant", "default", "docs", env=server, expect=2).said
    )
    assert seen(service, "ours") == ["docs.txt"]
    assert len(seen(service, "default")) == len(FILES)
