"""What a job that came over HTTP may read. The job carries it, since workers do the reading."""

import ipaddress
import os
from collections.abc import Iterable
from urllib.parse import urlsplit

import msgspec

from tidemill.errors import InputError, UsageError
from tidemill.settings import Settings

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Older Pythons count the first as global. The second is Azure's host agent, which has a public number.
_NOT_PUBLIC = ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("168.63.129.16/32")


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv4Address):
        return address.is_global and not address.is_multicast and not any(address in n for n in _NOT_PUBLIC)
    within = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
    if carried := within or address.ipv4_mapped or address.sixtofour:
        return is_public(carried)
    return address in _GLOBAL_UNICAST and address.is_global and not address.teredo


def entries(setting: str) -> list[str]:
    return [entry.strip() for entry in setting.split(",") if entry.strip()]


class AccessPolicy(msgspec.Struct, frozen=True):
    # Networks, hosts and HOST:PORT that may be fetched from though they are not public.
    addresses: list[str]
    # Folders and s3:// prefixes.
    sources: list[str]
    # Tidemill's own, which may lie within those.
    never: list[str]
    largest: int

    @classmethod
    def of(cls, settings: Settings) -> "AccessPolicy":
        addresses = entries(settings.allowed_addresses)
        for entry in addresses:
            try:
                _matches(entry, "", 0, ipaddress.ip_address(0))
            except ValueError:
                raise UsageError(
                    f"TIDEMILL_ALLOWED_ADDRESSES has {entry!r}. Write a host, HOST:PORT or a network."
                ) from None
        own = settings.home, settings.cache, settings.storage_url.removeprefix("file://")
        return cls(
            addresses,
            [_real(entry) for entry in entries(settings.allowed_sources)],
            [_real(str(place)) for place in own if place],
            settings.upload_limit,
        )

    def allows_address(self, host: str, port: int, address: Address) -> bool:
        """`address` is one that `host` resolves to."""
        return is_public(address) or any(_matches(entry, host, port, address) for entry in self.addresses)

    def allows_source(self, name: bytes) -> bool:
        """A path counts as where its links lead."""
        return self._allows(_real(os.fsdecode(name)))

    def _allows(self, real: str) -> bool:
        if real.startswith("s3://") and ".." in real.split("/"):
            return False
        return _is_under(real, self.sources) and not _is_under(real, self.never)

    def check_source(self, name: bytes) -> None:
        self.check_place(_real(os.fsdecode(name)))

    def check_place(self, real: str) -> None:
        """For a path whose links have been followed."""
        if not self._allows(real):
            raise InputError(
                "forbidden",
                "This is not among the places that the server may read. Upload it, or have the operator list "
                "it in TIDEMILL_ALLOWED_SOURCES.",
            )


def _matches(entry: str, host: str, port: int, address: Address) -> bool:
    if "/" in entry or (entry.count(":") > 1 and "[" not in entry):
        return address in ipaddress.ip_network(entry, strict=False)
    listed = urlsplit(f"//{entry}")
    return listed.port in (None, port) and listed.hostname in (host.lower(), str(address))


def _real(name: str) -> str:
    return name if name.startswith("s3://") else os.path.realpath(name)


def _is_under(name: str, roots: Iterable[str]) -> bool:
    return any(f"{name}/".startswith(f"{root.rstrip('/')}/") for root in roots)
