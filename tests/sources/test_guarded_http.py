"""The guard on addresses, against servers on loopback."""

import socket
import ssl
import subprocess

import pytest
import urllib3

from harness.service import Peer
from tidemill.errors import InputError
from tidemill.sources.access_policy import AccessPolicy
from tidemill.sources.guarded_http import guarded_pool


@pytest.fixture
def peer():
    with Peer() as running:
        running.answers["/a.txt"] = [(200, "open")]
        yield running


@pytest.fixture
def lookups(monkeypatch):
    """Names end here: each is noted, and stands for loopback but for `unknown.test`."""
    names, numeric = [], socket.getaddrinfo

    def resolve(host, port, *arguments, **options):
        if host != "127.0.0.1":
            names.append(host)
        if host == "unknown.test":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return numeric("127.0.0.1", port, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return names


def get(url, *allowed, **options):
    with guarded_pool(AccessPolicy(list(allowed), [], [], 0)) as pool:
        return pool.request("GET", url, **options)


def test_a_name_is_looked_up_once_and_sent_as_the_host(peer, lookups):
    host = f"mill.test:{peer.server_port}"
    assert get(f"http://{host}/a.txt", host).data == b"open"
    assert lookups == ["mill.test"]
    assert [headers["host"] for _, headers, _ in peer.seen] == [host]


def test_nothing_is_sent_to_an_address_that_is_not_allowed(peer, lookups):
    with Peer() as listed:
        listed.answers["/away"] = [(302, f"{peer.url}/a.txt")]
        for url in (f"{peer.url}/a.txt", f"https://mill.test:{peer.server_port}/", f"{listed.url}/away"):
            with pytest.raises(InputError, match="not public"):
                get(url, listed.address)
    assert peer.seen == []


def test_redirects_are_counted_and_lead_only_to_the_web(peer):
    peer.answers |= {
        "/near": [(302, "a.txt")],
        "/loop": [(302, "/loop")],
        "/ftp": [(302, f"ftp://{peer.address}/")],
    }
    assert get(f"{peer.url}/near", peer.address).data == b"open"
    assert get(f"{peer.url}/near", peer.address, redirect=False).status == 302
    with pytest.raises(urllib3.exceptions.MaxRetryError, match="too many redirects"):
        get(f"{peer.url}/loop", peer.address)
    with pytest.raises(urllib3.exceptions.HTTPError, match="no http or https URL"):
        get(f"{peer.url}/ftp", peer.address)


def test_a_name_that_does_not_resolve_is_tried_again(lookups):
    with pytest.raises(urllib3.exceptions.MaxRetryError, match="cannot be resolved"):
        get("http://unknown.test/", retries=urllib3.Retry(connect=2))
    assert len(lookups) == 3


def test_the_next_address_is_tried_when_one_refuses(peer, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.2", peer.server_port))
        monkeypatch.setattr(
            "tidemill.sources.guarded_http.allowed_addresses", lambda *_: ["127.0.0.2", "127.0.0.1"]
        )
        assert get(f"{peer.url}/a.txt", retries=False).data == b"open"


def test_the_certificate_must_be_that_of_the_name(peer, lookups, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mill -addext subjectAltName=DNS:mill.test"
    subprocess.run([*making.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    peer.socket = context.wrap_socket(peer.socket, server_side=True)
    assert get(f"https://mill.test:{peer.server_port}/a.txt", peer.address).data == b"open"
    with pytest.raises(urllib3.exceptions.SSLError, match="mismatch"):
        get(f"https://other.test:{peer.server_port}/a.txt", peer.address, retries=False)
    assert len(peer.seen) == 1
