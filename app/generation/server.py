"""Requests to an OpenAI-compatible server: one at a time, within its limits, and again after a passing fault.

Only the configured address is reached: no redirect is followed, and no proxy is taken from the environment.
The `openai` package is not used: it is slow to import, sends OPENAI_* variables and facts about the machine
to any server, and takes a whole answer or llama.cpp's `error:` line in place of a stream for an empty answer.
"""

import functools
import os
import random
import re
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from tidemill.errors import InputError, SetupError
from tidemill.generation.limits import Limiter, Turn
from tidemill.generation.messages import ModelDown, too_long
from tidemill.generation.registry import Entry

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse, PoolManager

T = TypeVar("T")

_ATTEMPTS = 3
_FIRST_PAUSE = 0.2
_CONNECT_SECONDS = 5
_LONGEST_PAUSE = 3600
_LONGEST_BODY = 128 << 20
_LONGEST_COMPLAINT = 300
_PAST_CONTEXT = re.compile(
    r"context[ _-]?(length|size|window)|maximum (context|model length)|too many tokens"
    r"|(prompt|input)( \(\d+ tokens\))? is too (long|large)",
    re.IGNORECASE,
)
# llama.cpp's words when the calls under way, each of which fits, together fill the context that they share.
_CROWDED = "Context size has been exceeded"
# OpenAI's and Groq's words for a request that is larger than a whole minute's allowance.
_NEVER_FITS = re.compile(r"request too large", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"unsupported|not support|unknown|unrecognized", re.IGNORECASE)
# Fields that hosted reasoning and image models refuse, and that a call can do without.
_DISPENSABLE = {
    "/chat/completions": ("max_tokens", "temperature"),
    "/images/generations": ("response_format",),
}
# A model that refuses `max_tokens` counts its hidden thoughts in `max_completion_tokens`.
_TOKENS_FOR_THOUGHTS = 4000

# Those that each server's model has refused.
_refused_fields: defaultdict[str, frozenset[str]] = defaultdict(frozenset)


class WaitPolicy(NamedTuple):
    """How a caller waits."""

    limiter: Limiter
    urgent: bool
    # The longest wait for a rate limit, in seconds.
    patience: float
    # It gives up at the first time-out, since it has a person or a fallback waiting.
    is_hurried: bool

    def turn(self, tokens: int) -> Turn:
        return Turn(tokens, self.urgent, self.patience, self.is_hurried)


class Unreachable(ModelDown):
    """The request did not arrive, so what it held cannot be the cause."""


class Broken(ModelDown):
    """The server took the request and then failed, which may be for what it held."""


class Silent(Broken):
    """Its time limit ran out."""


class Refused(Exception):
    """The server will not take the request, for what it holds or for how it is set up."""


class _Busy(Exception):
    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds


class Server:
    def __init__(self, entry: Entry, wait_policy: WaitPolicy) -> None:
        self.entry, self._wait_policy = entry, wait_policy

    def call(
        self,
        path: str,
        body: Mapping[str, Any],
        read: Callable[["BaseHTTPResponse", Turn], Iterator[T]],
        tokens: int,
        *,
        probe: Mapping[str, Any] | None,
        is_shown: bool = False,
    ) -> Generator[T, None, None]:
        """Yields what `read` makes of the response. Unless that `is_shown` as it comes, only when whole.

        `probe` is a request like this one that holds none of the input. If the server fails this request
        again and again but answers that, the input is to blame, and otherwise the server.
        """
        turn, is_hurried = self._wait_policy.turn(tokens), self._wait_policy.is_hurried
        failures = refusals = 0
        is_healthy = False
        while True:
            has_begun, left_out = False, _refused_fields[self.entry.quota]
            try:
                with self._response(path, body, turn) as reply:
                    pieces = read(reply, turn) if is_shown else list(read(reply, turn))
                    for piece in pieces if is_shown else ():
                        has_begun |= piece != ""
                        yield piece
                yield from () if is_shown else pieces
                return
            except _Busy as busy:
                refusals += 1
                self._wait_policy.limiter.pause(self.entry, max(busy.seconds or _pause(refusals + 1), 0.05))
            except Refused as refusal:
                if named := _unsupported_fields(path, str(refusal)) - left_out:
                    _refused_fields[self.entry.quota] |= named
                    continue
                if probe is None or self._takes(path, probe, read):
                    raise InputError("refused", f"{refusal} Choose another model for this input.") from None
                raise SetupError(f"{refusal} Check its table in tidemill.toml.") from None
            except (Unreachable, Broken) as fault:
                failures += 2 if isinstance(fault, Silent) else 1
                if has_begun or (is_hurried and isinstance(fault, Silent)):
                    raise
                if isinstance(fault, Silent):
                    # A server that takes one call at a time is silent to those that wait their turn.
                    turn.is_alone = True
                    self._wait_policy.limiter.narrow(self.entry, "time out, perhaps behind each other")
                if is_healthy and isinstance(fault, Broken):
                    cause = str(fault).removesuffix(" Check the server.")
                    break
                if failures < _ATTEMPTS:
                    time.sleep(_pause(failures))
                elif isinstance(fault, Broken) and probe and not is_hurried:
                    is_healthy = self._takes(path, probe, read)
                    if not is_healthy:
                        raise
                else:
                    raise
        # Outside the handler, since an error whose context is an outage counts as one.
        remedy = "It answers other requests. Run `tidemill retry`, or choose another model."
        raise InputError("model_failed", f"{cause} {remedy}")

    def document(self, response: "BaseHTTPResponse") -> dict[str, Any]:
        data = response.read(_LONGEST_BODY)
        if response.length_remaining:
            raise self.broken("broke its answer off")
        return self.parsed(data)

    def parsed(self, data: bytes) -> dict[str, Any]:
        """A body or an event, which may tell of an error although the status was 200."""
        try:
            found = msgspec.json.decode(data, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self.broken("sent something that is not the OpenAI API's JSON") from None
        if found.get("error") or found.get("object") == "error":
            said = self._complaint(data)
            raise self._context_fault(said) or self.broken(f"failed: {said}")
        return found

    def broken(self, what: str, kind: type[Broken] = Broken) -> Broken:
        return kind(f"The server of {self.entry.name} {what}. Check the server.")

    def silent(self) -> Broken:
        return self.broken(f"sent no text for {self.entry.timeout:g} s, its timeout", Silent)

    def _takes(self, path: str, probe: Mapping[str, Any], read: Callable[..., Iterator[Any]]) -> bool:
        turn = self._wait_policy.turn(0)
        try:
            with self._response(path, probe, turn) as response:
                list(read(response, turn))
        except (Refused, InputError):
            return False
        except _Busy:
            raise ModelDown(f"The model {self.entry.name} is at its rate limit. Try it later.") from None
        return True

    @contextmanager
    def _response(self, path: str, body: Mapping[str, Any], turn: Turn) -> Iterator["BaseHTTPResponse"]:
        from urllib3 import Timeout, exceptions

        entry = self.entry
        fields = {"model": entry.model, **_without(body, _refused_fields[entry.quota]), **entry.options}
        data = msgspec.json.encode({key: value for key, value in fields.items() if key not in entry.omit})
        headers = {"Content-Type": "application/json"}
        if key := self._key():
            headers["Authorization"] = f"Bearer {key}"
        try:
            with self._wait_policy.limiter.turn(entry, turn):
                response = _connections(entry.proxy, os.getpid()).request(
                    "POST",
                    entry.url + path,
                    body=data,
                    headers=headers,
                    timeout=Timeout(connect=min(_CONNECT_SECONDS, entry.timeout), read=entry.timeout),
                    redirect=False,
                    retries=False,
                    preload_content=False,
                )
                try:
                    self._check_status(response)
                    yield response
                    response.drain_conn()
                except BaseException:
                    # Hanging up is how a server learns that nobody wants the rest.
                    response.close()
                    raise
                finally:
                    response.release_conn()
        except exceptions.ReadTimeoutError:
            raise self.silent() from None
        except (exceptions.ProtocolError, exceptions.DecodeError):
            raise self.broken("broke its answer off") from None
        except exceptions.SSLError as error:
            raise Unreachable(
                f"The server of {entry.name} has no good TLS: {error}. Check its url."
            ) from None
        except exceptions.HTTPError:
            raise Unreachable(
                f"The server of {entry.name} cannot be reached. Start it, or check its url."
            ) from None

    def _check_status(self, response: "BaseHTTPResponse") -> None:
        status, entry = response.status, self.entry
        if status == 200:
            return
        said = self._complaint(response.read(1 << 16))
        opening = f"The server of {entry.name} answered {status}"
        retry_after = _retry_after(response.headers)
        if status in (413, 429) and _NEVER_FITS.search(said):
            raise InputError(
                "too_long",
                f"The request is past the rate limit of {entry.name}, however long it waits. "
                "Give it less, lower its context, or have the limit raised.",
            )
        if (status == 429 and "insufficient_quota" not in said) or (status == 503 and retry_after):
            raise _Busy(retry_after)
        if status in (401, 402, 403, 407, 429):
            key = (
                f"the key in {entry.api_key_env}" if entry.api_key_env else "whether it needs an api_key_env"
            )
            # What it says here may quote a part of the key.
            raise SetupError(f"{opening}: the key is wrong, or has no credit. Check {key}.")
        if status < 400:
            raise SetupError(f"{opening}, and no redirect is followed. Give its final address as the url.")
        if fault := self._context_fault(said):
            raise fault
        if status in (404, 405, 501):
            raise SetupError(f"{opening}: {said}. Check its url and model in tidemill.toml.")
        if status in (502, 503):
            raise Unreachable(f"{opening}: {said}. Check the server.")
        if status >= 500 or status in (408, 409):
            raise self.broken(f"answered {status}: {said}")
        raise Refused(f"{opening}: {said}.")

    def _context_fault(self, said: str) -> InputError | Broken | None:
        if _CROWDED in said:
            self._wait_policy.limiter.narrow(self.entry, "overflow the context that they share")
            return self.broken("has too small a context for the calls that share it")
        return too_long(self.entry.name, None) if _PAST_CONTEXT.search(said) else None

    def _key(self) -> str:
        name = self.entry.api_key_env
        key = os.environ.get(name, "").strip() if name else ""
        if name and not (key and key.isascii() and key.isprintable()):
            raise SetupError(
                f"The variable {name} holds no key for {self.entry.name}. Set it where the model is called."
            )
        return key

    def _complaint(self, data: bytes) -> str:
        """What the server says is wrong, without the key, which some repeat."""
        said = data.decode(errors="replace")
        with suppress(msgspec.DecodeError, AttributeError):
            found = msgspec.json.decode(said)
            error = found.get("error") or found
            if not isinstance(error, str):
                code = f" ({error['code']})" if isinstance(error.get("code"), str) else ""
                error = f"{str(error.get('message') or error.get('detail') or said).rstrip('.')}{code}"
            said = error
        if key := self._key():
            said = said.replace(key, "***")
        return " ".join(said.split())[:_LONGEST_COMPLAINT].rstrip(".") or "no reason given"


def _unsupported_fields(path: str, said: str) -> set[str]:
    return {field for field in _DISPENSABLE.get(path, ()) if field in said and _UNSUPPORTED.search(said)}


def _without(body: Mapping[str, Any], refused: frozenset[str]) -> dict[str, Any]:
    kept = {field: value for field, value in body.items() if field not in refused}
    if "max_tokens" in refused and "max_tokens" in body:
        kept["max_completion_tokens"] = body["max_tokens"] + _TOKENS_FOR_THOUGHTS
    return kept


@functools.cache
def _connections(proxy: str, _process: int) -> "PoolManager":
    """For one process, since connections do not survive a fork."""
    import urllib3

    return urllib3.ProxyManager(proxy, maxsize=1024) if proxy else urllib3.PoolManager(maxsize=1024)


def _pause(attempt: int) -> float:
    return float(_FIRST_PAUSE * 2 ** min(attempt - 1, 7) * random.uniform(0.75, 1.25))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """It is a number of seconds or a date."""
    from email.utils import parsedate_to_datetime

    value = headers.get("Retry-After", "").strip()
    try:
        is_number = re.fullmatch(r"\d+(\.\d*)?", value)
        seconds = float(value) if is_number else parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return min(seconds, _LONGEST_PAUSE) if seconds > 0 else None
