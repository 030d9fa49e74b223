"""HTTP connections that go only where an `AccessPolicy` allows."""

import ipaddress
import socket
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

import urllib3
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import ConnectTimeoutError, LocationValueError
from urllib3.util import Url, parse_url

from tidemill.errors import InputError
from tidemill.sources.access_policy import AccessPolicy

_PORTS = {"http": 80, "https": 443}


def allowed_addresses(policy: AccessPolicy, host: str, port: int) -> list[str]:
    """What `host` resolves to now, if allowed. Raises `OSError` if it resolves to nothing."""
    host = host.strip("[]")
    try:
        found = [str(info[4][0]) for info in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except UnicodeError as error:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known") from error
    if allowed := [one for one in found if policy.allows_address(host, port, ipaddress.ip_address(one))]:
        return allowed
    raise InputError(
        "forbidden",
        "This leads to an address that is not public. Have the operator list it in "
        "TIDEMILL_ALLOWED_ADDRESSES.",
    )


def guarded_pool(policy: AccessPolicy) -> urllib3.PoolManager:
    return _GuardedPool(policy)


class _GuardedPool(urllib3.PoolManager):
    """urllib3 is given no name to look up and no redirect to follow, only addresses that were checked.

    So neither a redirect nor a second answer from DNS gains anything. It uses no proxy, behind which the
    address could not be known. It is for a GET, or for a request that follows no redirect.
    """

    def __init__(self, policy: AccessPolicy) -> None:
        super().__init__()
        self._policy = policy

    def urlopen(self, method: str, url: str, redirect: bool = True, **options: Any) -> BaseHTTPResponse:  # type: ignore[override]
        retries = Retry.from_int(options.pop("retries", None))
        while True:
            try:
                response = self._send(method, parse_url(url), retries=retries.new(connect=False), **options)
            except ConnectTimeoutError as error:
                retries = retries.increment(method, url, error=error)
                retries.sleep()
                continue
            if not (location := redirect and response.get_redirect_location()):
                return response
            response.close()
            retries = retries.increment(method, url, response)
            url = urljoin(url, location)

    def _send(self, method: str, url: Url, **options: Any) -> BaseHTTPResponse:
        """Raises `ConnectTimeoutError`, urllib3's base for all failures to connect, if no address answers."""
        if not url.host or url.scheme not in _PORTS:
            raise LocationValueError("this is no http or https URL")
        port = url.port or _PORTS[url.scheme]
        try:
            *others, last = allowed_addresses(self._policy, url.host, port)
        except socket.gaierror as error:
            raise ConnectTimeoutError(f"{url.host} cannot be resolved ({error})") from error
        options["headers"] = {**(options.get("headers") or {}), "Host": url.netloc}
        # The certificate is still that of the name.
        tls = {"server_hostname": url.host.strip("[]")}

        def send_to(address: str) -> BaseHTTPResponse:
            pool = self.connection_from_host(address, port, url.scheme, tls)
            return pool.urlopen(method, url.request_uri, redirect=False, assert_same_host=False, **options)

        for address in others:
            with suppress(ConnectTimeoutError):
                return send_to(address)
        return send_to(last)
