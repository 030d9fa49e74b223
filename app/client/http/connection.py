"""HTTP to one server, with its refusals as Tidemill's own errors."""

import urllib.request
from collections.abc import Generator, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3.exceptions import HTTPError

from tidemill.datatypes.http_messages import Refusal
from tidemill.errors import Forbidden, NotFound, Outage, SetupError, TooLarge, UsageError
from tidemill.store.columns import printable
from tidemill.store.queries.rows import Row

T = TypeVar("T")

_ERRORS = {401: SetupError, 403: Forbidden, 404: NotFound, 409: UsageError, 413: TooLarge, 422: UsageError}
# Every request that is sent here is safe to repeat.
_RETRIES = urllib3.Retry(
    total=None, connect=2, read=2, status=8, other=0, redirect=False, allowed_methods=None,
    status_forcelist=(429, 502, 503, 504), backoff_factor=0.2, backoff_max=5, retry_after_max=120,
    raise_on_status=False,
)  # fmt: skip
_TIMEOUT = urllib3.Timeout(connect=10, read=900)
_CHUNK_BYTES = 1 << 16
_ITEM_IDS = "item", "job", "finished_at"


def is_on_this_machine(url: str) -> bool:
    return urllib3.util.parse_url(url).host in ("localhost", "127.0.0.1", "[::1]")


def pool_for(url: str) -> urllib3.PoolManager:
    address = urllib3.util.parse_url(url)
    proxy = urllib.request.getproxies().get(address.scheme or "")
    options: dict[str, Any] = {"maxsize": 8, "blocksize": 1 << 20, "timeout": _TIMEOUT}
    if not proxy or is_on_this_machine(url) or urllib.request.proxy_bypass(address.netloc or ""):
        return urllib3.PoolManager(**options)
    return urllib3.ProxyManager(proxy, **options)


class Connection:
    def __init__(self, url: str, key: str) -> None:
        try:
            address = urllib3.util.parse_url(url)
        except HTTPError:
            address = urllib3.util.Url()
        if address.scheme not in ("http", "https") or not address.host or address.auth:
            raise UsageError("A server's URL is http(s)://HOST:PORT, and its key goes in TIDEMILL_API_KEY.")
        if not (key.isascii() and key.isprintable()):
            raise UsageError("The API key has characters that no key has. Copy it again.")
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._pool = pool_for(url)

    def close(self) -> None:
        self._pool.clear()

    def get(self, path: str, kind: type[T], /, **query: Any) -> T:
        return self._decoded(self.read("GET", path, query), kind)

    def post(
        self,
        path: str,
        kind: type[T],
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        /,
        **query: Any,
    ) -> T:
        """A Struct goes as JSON, and bytes or a file as they are."""
        if isinstance(body, msgspec.Struct):
            body, headers = msgspec.json.encode(body), {"Content-Type": "application/json", **(headers or {})}
        return self._decoded(self.read("POST", path, query, body, headers), kind)

    def read(self, *request: Any) -> bytes:
        with self._opened(*request) as response:
            return response.read()

    def lines(self, path: str, body: bytes | None = None, /, **query: Any) -> Generator[bytes, None, None]:
        """With a `body` of JSON, it is a POST."""
        begun: list[bytes] = []
        headers = {"Content-Type": "application/json"} if body else None
        with self._opened("POST" if body else "GET", path, query, body, headers) as response:
            for chunk in response.stream(_CHUNK_BYTES):
                *whole, rest = chunk.split(b"\n")
                for end in whole:
                    yield b"".join([*begun, end])
                    begun.clear()
                begun.append(rest)

    def stream(self, path: str, **query: Any) -> AbstractContextManager[urllib3.BaseHTTPResponse]:
        return self._opened("GET", path, query)

    @contextmanager
    def _opened(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: Any = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        given = {name: value for name, value in query.items() if value is not None and value is not False}
        url = f"{self.url}/api/v1{path}?{urlencode(given, doseq=True, errors='backslashreplace')}"
        options: dict[str, Any] = {"headers": {**self._headers, **(headers or {})}, "retries": _RETRIES}
        try:
            response = self._pool.urlopen(method, url, False, body=body, preload_content=False, **options)
            try:
                if response.status >= 300:
                    raise self._error(response)
                yield response
            finally:
                # One that was read to its end is back in the pool already.
                response.close()
                response.release_conn()
        except HTTPError as error:
            cause = str(getattr(error, "reason", None) or error).rpartition("): ")[2].rstrip(".")
            raise Outage(f"The server {self.url} cannot be reached: {cause}.") from error

    def _error(self, response: urllib3.BaseHTTPResponse) -> Exception:
        try:
            message = printable(msgspec.json.decode(response.read(1 << 20), type=Refusal).error.message)
        except msgspec.DecodeError:
            kind = Outage if response.status in (502, 503, 504) else SetupError
            return kind(f"{self.url} answers {response.status} {response.reason}. Check the server's URL.")
        if response.status == 401:
            message = f"{self.url} needs a valid API key. Set TIDEMILL_API_KEY."
        return _ERRORS.get(response.status, Outage if response.status in (429, 503) else SetupError)(message)

    def _decoded(self, data: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError as error:
            raise SetupError(f"{self.url} does not answer as a Tidemill server does: {error}.") from None


def row_of(fields: dict[str, Any]) -> Row:
    """Undoes `Row.as_dict`."""
    own = {*Row.__struct_fields__, *_ITEM_IDS}
    outputs = {step: output for step, output in fields.items() if step not in own}
    return msgspec.convert(fields | {"outputs": outputs}, Row)


def exported(connection: Connection, **query: Any) -> Iterator[Row]:
    return (row_of(msgspec.json.decode(line)) for line in connection.lines("/export", **query))
