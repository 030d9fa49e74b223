"""A broker is verified before it hears a password, and what it refuses is said at once."""

import asyncio
import sys
from types import SimpleNamespace

import kombu
import pytest
from flower.utils.broker import Broker

from harness.tls import TlsFront, certificate
from tidemill.broker.celery_app import make_app
from tidemill.broker.connections import check_broker, keep_flower_on_tls
from tidemill.errors import Outage, SetupError
from tidemill.pipeline.queues import POOL
from tidemill.settings import Settings
from tidemill.store.queries.hot_cache import HotCache
from tidemill.store.store import Store

both_brokers = pytest.mark.parametrize("kind", ["redis", "amqp"])


@pytest.fixture
def ca(tmp_path):
    return certificate(tmp_path, "ca")


@pytest.fixture
def behind_tls(request, servers, tmp_path, ca):
    """A broker's front with a certificate for `name`, and its URL at localhost."""

    def start(kind, name="localhost"):
        front = TlsFront(certificate(tmp_path, name, ca), servers.ports[kind])
        request.addfinalizer(front.close)
        plain = servers.broker_url(kind).replace(f"{kind}:", f"{kind}s:")
        return front, plain.replace(f"127.0.0.1:{servers.ports[kind]}", f"localhost:{front.port}")

    return start


def app_for(url):
    return make_app(Settings(broker_url=url))


def flush_hot_cache(url, home):
    return HotCache(Store(Settings(home=home, broker_url=url))).flush()


def ask_as_flower(app):
    broker = Broker(
        app.connection().as_uri(include_password=True),
        broker_options=app.conf.broker_transport_options,
        broker_use_ssl=app.conf.broker_use_ssl,
    )
    return asyncio.run(broker.queues([POOL]))


@both_brokers
@pytest.mark.parametrize("flaw", ["unknown CA", "another name"])
def test_an_unverified_broker_hears_nothing(behind_tls, ca, tmp_path, kind, flaw):
    front, url = behind_tls(kind, "localhost" if flaw == "unknown CA" else "elsewhere.test")
    url += "" if flaw == "unknown CA" else f"?ssl_ca_certs={ca}"
    with pytest.raises(SetupError, match=r"not trusted.*ssl_ca_certs"):
        check_broker(app_for(url))
    with pytest.raises(kombu.exceptions.OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
        app_for(url).send_task("tidemill.sweep", queue=POOL)
    if kind == "redis":
        with pytest.raises(Outage):
            flush_hot_cache(url, tmp_path / "home")
        with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
            ask_as_flower(app_for(url))
    assert front.heard == b""


@both_brokers
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("localhost", "ssl_ca_certs={}"),
        ("elsewhere.test", "ssl_ca_certs={}&ssl_check_hostname=false"),
        ("elsewhere.test", "ssl_cert_reqs=CERT_NONE"),
    ],
)
def test_the_url_says_whom_to_trust(behind_tls, ca, tmp_path, kind, name, options):
    url = f"{behind_tls(kind, name)[1]}?{options.format(ca)}"
    with app_for(url).connection() as connection:
        assert connection.connect()
    if kind == "redis":
        assert flush_hot_cache(url, tmp_path / "home") == 0
        assert ask_as_flower(app_for(url))[0]["name"] == POOL


def test_flower_asks_rabbitmq_over_tls_too(monkeypatch):
    options = SimpleNamespace(broker_api=None)
    monkeypatch.setitem(sys.modules, "flower.options", SimpleNamespace(options=options))
    keep_flower_on_tls(app_for("amqps://user:secret@localhost/mill"))
    assert options.broker_api == "https://localhost:15671/api/"


@pytest.mark.parametrize("option", ["ssl_ca_certs=/nowhere", "ssl_cert_reqs=no", "ssl_ca=x"])
def test_a_wrong_option_is_named(option):
    with pytest.raises(SetupError, match=option.partition("=")[0]):
        app_for(f"amqps://localhost?{option}")


@both_brokers
def test_a_wrong_password_is_said(servers, kind):
    with pytest.raises(SetupError, match="Check the user, password"):
        check_broker(app_for(f"{kind}://nobody:wrong@127.0.0.1:{servers.ports[kind]}/"))


def test_a_job_runs_over_tls_where_queues_are_quorum_by_default(make_site, behind_tls, ca):
    site = make_site("amqp")
    site.servers.rabbitmqctl("add_vhost", site.name, "--default-queue-type", "quorum")
    site.servers.rabbitmqctl("set_permissions", "-p", site.name, "guest", ".*", ".*", ".*")
    url = behind_tls("amqp")[1].removesuffix("/") + site.name
    said = site.run(
        "ingest", site.write(["sack"]), "--steps", "parse", expect=2, env={"TIDEMILL_BROKER_URL": url}
    ).said
    assert "Error: The broker is not trusted" in said
    url += f"?ssl_ca_certs={ca}"
    more = site.write(["flour"], "more")
    assert site.ingest(more, env={"TIDEMILL_BROKER_URL": url}, timeout=90)["done"] == 1


def test_a_queue_of_the_last_release_stays_in_use_and_a_foreign_one_is_named(servers):
    app = app_for(servers.broker_url("amqp"))
    with app.connection() as connection:
        for name, priorities in (("released", 9), ("foreign", 3)):
            queue = kombu.Queue(name, max_priority=priorities, channel=connection.default_channel)
            queue.queue_declare()
    check_broker(app, ["released"])
    with pytest.raises(SetupError, match=r"foreign.*Delete that queue"):
        check_broker(app, ["foreign"])
