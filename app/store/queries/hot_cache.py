"""Finished results by the hash of their content, ready to send.

Each entry carries the version of the rows that it was made from, and each use compares that with SQL's by one
indexed lookup. So no change needs to find the cache, and one that Redis missed while away cannot be undone.
"""

import functools
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
from cachetools import TTLCache
from sqlalchemy import bindparam, func, select

from tidemill.errors import Outage, SetupError
from tidemill.store.database import chunked
from tidemill.store.queries import pages
from tidemill.store.schema.core import contents, items, outputs, sources
from tidemill.store.store import Store
from tidemill.system.tls import VERIFIED, split_tls

log = logging.getLogger(__name__)

KEPT_SECONDS = 3600
# These tell of other sources, which can change while the item does not.
LEFT_OUT = "reuse", "duplicate_of"
_LARGEST_ENTRY = 4 << 20
_MEMORY_BYTES = 64 << 20
_REDIS_TIMEOUT = 0.25
_REDIS_RETRY_SECONDS = 2

_holder = sources.alias()
_STEPS_READ = select(func.count()).where(outputs.c.source_id == _holder.c.id, outputs.c.state == "done")
_FULLEST = (
    select(_holder.c.id)
    # The sum keeps the planner to the index on contents.
    .where(_holder.c.content_id == contents.c.id, _holder.c.tenant + "" == bindparam("tenant"))
    .where((_holder.c.status == "done") | _holder.c.last_run_failed)
    .order_by(_holder.c.last_run_failed, _STEPS_READ.scalar_subquery().desc(), _holder.c.item_id.desc())
    .limit(1)
    .correlate(contents)
    .scalar_subquery()
)
# A restored backup comes to the same revisions again, but at other times.
_VERSIONS = (
    select(contents.c.sha256, items.c.id, items.c.finished_at, sources.c.revision)
    .join_from(contents, sources, sources.c.id == _FULLEST)
    .join(items, items.c.id == sources.c.item_id)
    .where(contents.c.sha256.in_(bindparam("hashes", expanding=True)))
)


class Wanted(NamedTuple):
    tenant: str
    sha256: bytes


class Lookup(NamedTuple):
    item_id: int
    version: bytes
    # Unset if the cache has none of this version.
    body: bytes | None


class HotCache:
    """In Redis where there is one and it answers, and otherwise in this process."""

    def __init__(self, store: Store) -> None:
        self._store = store
        url = store.settings.hot_cache_url or store.settings.broker_url
        is_redis = url.startswith(("redis://", "rediss://"))
        if store.settings.hot_cache_url not in ("", "memory") and not is_redis:
            raise SetupError("TIDEMILL_HOT_CACHE_URL must be redis://HOST/NUMBER or `memory`.")
        self._redis = _Redis(url) if is_redis else None
        self._memory = _Memory()

    @functools.cached_property
    def _prefix(self) -> str:
        with self._store.read() as tx:
            return f"tidemill:hot:{tx.counter('store_id'):x}:"

    def look_up(self, wanted: Collection[Wanted]) -> dict[Wanted, Lookup]:
        """Leaves out those for which the tenant has no record that was read."""
        by_tenant = defaultdict(list)
        for tenant, sha256 in wanted:
            by_tenant[tenant].append(sha256)
        current: dict[Wanted, Lookup] = {}
        with self._store.read() as tx:
            for tenant, hashes in by_tenant.items():
                found = tx.connection.execute(_VERSIONS, {"tenant": tenant, "hashes": hashes})
                for sha256, item_id, ended_at, revision in sorted(found, key=lambda row: row.id):
                    version = f"{item_id}-{ended_at}-{revision}".encode()
                    current[Wanted(tenant, sha256)] = Lookup(item_id, version, None)
        keys = [self._key(one) for one in current]
        for one, entry in zip(current, self._use(lambda shelf: shelf.get(keys)), strict=True):
            version, _, body = (entry or b"").partition(b"\n")
            if version == current[one].version:
                current[one] = current[one]._replace(body=body)
        return current

    def fill(self, wanted: Wanted, missed: Lookup) -> bytes:
        """Make the body from SQL, and keep it."""
        fields = pages.one(self._store, wanted.tenant, missed.item_id).as_dict()
        body = msgspec.json.encode({name: value for name, value in fields.items() if name not in LEFT_OUT})
        if len(body) <= _LARGEST_ENTRY:
            self._use(lambda shelf: shelf.set(self._key(wanted), b"%s\n%s" % (missed.version, body)))
        return body

    def flush(self) -> int:
        """Returns how many entries went. Raises `Outage` if Redis is away."""
        return self._memory.flush() + (self._redis.flush(self._prefix) if self._redis else 0)

    def _key(self, wanted: Wanted) -> str:
        return f"{self._prefix}{wanted.sha256.hex()}:{wanted.tenant}"

    def _use(self, action: Callable[["_Redis | _Memory"], Any]) -> Any:
        if self._redis and time.monotonic() > self._redis.away_until:
            try:
                return action(self._redis)
            except Outage:
                pass
        return action(self._memory)


class _Redis:
    def __init__(self, url: str) -> None:
        try:
            import redis
        except ImportError:
            raise SetupError("Redis needs its client. Install Tidemill's `servers` extra.") from None
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        url, tls = split_tls(url)
        options: dict[str, Any] = {} if tls is None else VERIFIED | tls
        options |= {"socket_timeout": _REDIS_TIMEOUT, "socket_connect_timeout": _REDIS_TIMEOUT}
        self._client: Any = redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), **options)
        self._faults = redis.RedisError, OSError
        self.away_until = 0.0

    @contextmanager
    def _calling(self) -> Iterator[Any]:
        try:
            yield self._client
        except self._faults as error:
            if not self.away_until:
                log.warning("The hot cache's Redis cannot be used, so SQL answers: %s", error)
            self.away_until = time.monotonic() + _REDIS_RETRY_SECONDS
            raise Outage("The hot cache's Redis cannot be used.") from error
        self.away_until = 0.0

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._calling() as client:
            pipeline = client.pipeline(transaction=False)
            for key in keys:
                pipeline.getex(key, ex=KEPT_SECONDS)
            return list(pipeline.execute())

    def set(self, key: str, entry: bytes) -> None:
        with self._calling() as client:
            client.set(key, entry, ex=KEPT_SECONDS)

    def flush(self, prefix: str) -> int:
        """Only its own keys: the database may be the broker's."""
        with self._calling() as client:
            return sum(client.unlink(*keys) for keys in chunked(client.scan_iter(f"{prefix}*", 1000), 1000))


class _Memory:
    def __init__(self) -> None:
        self._entries: TTLCache[str, bytes] = TTLCache(_MEMORY_BYTES, KEPT_SECONDS, time.monotonic, len)
        self._lock = threading.Lock()

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._lock:
            found = [self._entries.get(key) for key in keys]
            # Setting an entry again starts its hour anew.
            self._entries.update((key, entry) for key, entry in zip(keys, found, strict=True) if entry)
            return found

    def set(self, key: str, entry: bytes) -> None:
        with self._lock:
            self._entries[key] = entry

    def flush(self) -> int:
        with self._lock:
            count = len(self._entries)
            self._entries.clear()
            return count
