"""What the service allows, judged without connecting to anything."""

from ipaddress import ip_address

import pytest

from tidemill import UsageError
from tidemill.api import limits
from tidemill.jobs.webhooks import signature
from tidemill.settings import Settings
from tidemill.sources.access_policy import AccessPolicy, is_public
from tidemill.store.queries import hot_cache

NOT_PUBLIC = """
    127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 192.0.0.192
    168.63.129.16 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 fec0::1 ff0e::1
    ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001:0:4136:e378:8000:63bf:3fff:fdd2
"""


def test_only_global_addresses_are_public_however_they_are_wrapped():
    assert [one for one in NOT_PUBLIC.split() if is_public(ip_address(one))] == []
    public = "93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"
    assert all(is_public(ip_address(one)) for one in public)


@pytest.mark.parametrize(
    ("host", "port", "address", "is_allowed"),
    [
        ("a.example", 80, "10.2.3.4", True),
        ("a.example", 80, "10.3.0.1", False),
        ("FILES.example", 8080, "192.168.0.9", True),
        ("files.example", 80, "192.168.0.9", False),
        ("a.example", 22, "192.168.7.7", True),
        ("a.example", 80, "fd00::5", True),
        ("a.example", 81, "fd01::1", True),
        ("a.example", 82, "fd01::1", False),
    ],
)
def test_the_operator_lists_networks_hosts_and_ports(host, port, address, is_allowed):
    listed = "10.2.0.0/16, files.example:8080, 192.168.7.7, fd00::5, [fd01::1]:81"
    policy = AccessPolicy.of(Settings(allowed_addresses=listed))
    assert policy.allows_address(host, port, ip_address(address)) == is_allowed


def test_a_mistyped_list_stops_the_server():
    with pytest.raises(UsageError, match="0/88"):
        AccessPolicy.of(Settings(allowed_addresses="10.0.0.0/88"))


def test_a_listed_place_covers_what_is_below_it_but_for_the_home(tmp_path):
    listed = f"{tmp_path}/in,s3://scans/2026"
    policy = AccessPolicy.of(Settings(home=tmp_path / "in/home", allowed_sources=listed))
    allowed = f"{tmp_path}/in/a/b.pdf", "s3://scans/2026/a.pdf"
    refused = f"{tmp_path}/inner", f"{tmp_path}/in/../x", f"{tmp_path}/in/home/tidemill.db"
    refused += "s3://scans/2026-secret/a", "s3://scans/2026/../a", "s3://scans"
    assert [name for name in allowed + refused if policy.allows_source(name.encode())] == list(allowed)


def test_a_bucket_fills_again_and_each_caller_has_its_own(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(limits.time, "monotonic", lambda: clock[0])
    limit = limits.RateLimit(3)
    assert [limit.take("a") for _ in range(5)] == [0, 0, 0, 20, 20]
    assert limit.take("b") == 0
    clock[0] = 20
    assert [limit.take("a") for _ in range(2)] == [0, 20]


def test_the_cache_in_memory_keeps_what_is_used_within_its_hour_and_its_size(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(hot_cache.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(hot_cache, "_MEMORY_BYTES", 10)
    memory = hot_cache._Memory()
    memory.set("used", b"1234")
    memory.set("idle", b"1234")
    clock[0] = 3000
    memory.get(["used"])
    clock[0] = 4000
    assert memory.get(["used", "idle"]) == [b"1234", None]
    memory.set("large", b"12345678")
    assert memory.get(["used", "large"]) == [None, b"12345678"]


def test_a_secret_with_the_standard_prefix_is_its_decoded_bytes():
    signed = "id", "1", b"{}"
    assert signature("whsec_MDEyMzQ1Njc4OWFiY2RlZg==", *signed) == signature("0123456789abcdef", *signed)
