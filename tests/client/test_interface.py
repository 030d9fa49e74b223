"""What `Tidemill`, `Remote` and `AsyncTidemill` have in common."""

import asyncio
import json

import pytest

from tidemill import AsyncTidemill, Remote, Tidemill


def test_a_keyword_that_is_not_the_methods_own_is_an_error_that_names_it(embedded, open_service):
    service, inbox = open_service(embedded), embedded.write(["rye"])
    mistakes = [
        ("ingest", inbox, "step"),
        ("ingest", inbox, "_began"),
        ("watch", inbox, "listed"),
        ("search", "rye", "kinds"),
        ("export", None, "vector"),
    ]
    with Remote(service.url) as remote:
        for client in (service.mill, remote):
            for method, argument, keyword in mistakes:
                with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
                    getattr(client, method)(argument, **{keyword: 1})
    with pytest.raises(TypeError, match="'detach'"):
        service.mill.forecast(inbox, detach=True)
    with pytest.raises(TypeError, match="'database'"):
        Tidemill(database="sqlite://")

    async def ingest():
        async with AsyncTidemill(embedded.home) as mill:
            await mill.ingest(inbox, step="echo")

    with pytest.raises(TypeError, match=r"'step'\. Choose from .*steps"):
        asyncio.run(ingest())
    assert service.mill.jobs() == []


def test_a_server_lists_each_tenants_own_watches(embedded, open_service):
    service, inbox = open_service(embedded), embedded.write(["rye"])
    local = service.mill.for_tenant("one")
    local.ingest(inbox, steps=["echo"], include="*.txt", meta={"lot": "7"})
    key = service.caller("one").key
    with Remote(service.url, key) as own, Remote(service.url, service.caller("two").key) as other:
        assert own.watches() == local.watches()
        assert other.watches() == []
    server = {"TIDEMILL_SERVER_URL": service.url, "TIDEMILL_API_KEY": key}
    [shown] = json.loads(embedded.run("watches", "--json", env=server).stdout)
    assert (shown["source"], shown["include"], shown["meta"]) == (str(inbox), ["*.txt"], {"lot": "7"})


def test_a_folder_is_watched_through_a_server(embedded, open_service):
    service, inbox = open_service(embedded), embedded.write({"a.txt": "rye", "b.md": "oats"})
    with Remote(service.url) as remote:
        job = next(remote.watch(inbox, steps=["echo"], include="*.txt", settle_seconds=0.01))
        service.run()
        assert [row.source.rpartition("/")[2] for row in job.results(status="done")] == ["a.txt"]
