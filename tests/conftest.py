import os

import pytest

from harness import servers as real_servers
from harness.site import Site
from tidemill.system.startup import claim_process

claim_process()


@pytest.fixture(scope="session", autouse=True)
def no_own_config(tmp_path_factory):
    """A developer's own tidemill.toml must not reach the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def servers():
    found = real_servers.attached()
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs real servers, which .ci/run starts")
    return found


@pytest.fixture
def make_site(request, tmp_path):
    def make(setup="embedded", name="site"):
        site = Site(
            tmp_path / name, setup, None if setup == "embedded" else request.getfixturevalue("servers")
        )
        request.addfinalizer(site.close)
        return site

    return make


@pytest.fixture
def embedded(make_site):
    return make_site()


@pytest.fixture
def distributed(make_site):
    return make_site("redis")


@pytest.fixture(params=["embedded", "redis"])
def site(request, make_site):
    """The embedded set-up, then PostgreSQL, Redis and S3."""
    return make_site(request.param)


@pytest.fixture(params=["embedded", "redis", "amqp"])
def any_broker(request, make_site):
    return make_site(request.param)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests on the servers take turns, since some restart them and all share their queues."""
    for item in items:
        values = getattr(getattr(item, "callspec", None), "params", {}).values()
        if {"servers", "distributed"} & set(item.fixturenames) or any(
            value in ("redis", "amqp") for value in values if isinstance(value, str)
        ):
            item.add_marker(pytest.mark.xdist_group("servers"))


@pytest.fixture
def open_service(monkeypatch, request):
    """Takes a site and settings, and gives the HTTP service in this process."""
    from harness.service import Service

    def opened(site, **settings):
        service = Service(site, monkeypatch, **settings)
        request.addfinalizer(service.close)
        return service

    return opened


@pytest.fixture
def open_bench(monkeypatch, request):
    """Opens the test module's own `Bench` on a site, to run its stages in this process."""

    def opened(site):
        for name, value in (site.environment | {"TIDEMILL_OWN_WORKERS": "0"}).items():
            monkeypatch.setenv(name, value)
        bench = request.module.Bench(site)
        request.addfinalizer(bench.close)
        return bench

    return opened
