"""The embedded broker: a kombu transport on one SQLite file, read from Celery's event loop.

A message is deleted as it is delivered. One that dies with its worker is sent again by the sweeper.
"""

import fcntl
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import virtual
from kombu.utils.json import dumps, loads

from tidemill.broker.doorbell import Doorbell, bells_beside, ring
from tidemill.system.files import make_folder, open_file, opening_sqlite

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, queue TEXT, priority INTEGER, body TEXT);
    CREATE INDEX IF NOT EXISTS messages_in_order ON messages (queue, priority DESC, id);
    CREATE TABLE IF NOT EXISTS bindings (
        exchange TEXT, routing_key TEXT, pattern TEXT, queue TEXT, expires_at REAL,
        PRIMARY KEY (exchange, routing_key, queue)
    );
"""
_NEXT = "SELECT id FROM messages WHERE queue = ? ORDER BY priority DESC, id LIMIT 1"
# A killed process cannot delete its reply and event queues, so they expire unless they are renewed.
_BINDING_SECONDS = 60
# In case a ring is missed, or the file system has no named pipes.
_LOOK_SECONDS = 0.25


class _BrokerFile:
    """One connection. If the file is deleted or damaged, it starts a new one."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    def run(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._connected().execute(sql, values).fetchall()
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    self._path.unlink(missing_ok=True)
                self._disconnect()
                raise

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _connected(self) -> sqlite3.Connection:
        with suppress(FileNotFoundError):
            if self._connection and self._path.stat().st_ino == self._inode:
                return self._connection
        self._disconnect()
        make_folder(self._path.parent, parents=False)
        with open_file(Path(f"{self._path}-lock"), "ab") as opening:
            fcntl.flock(opening, fcntl.LOCK_EX)
            if not self._path.exists():
                for companion in ("-wal", "-shm"):
                    Path(f"{self._path}{companion}").unlink(missing_ok=True)
            with opening_sqlite(self._path):
                self._connection = sqlite3.connect(
                    self._path, timeout=10, isolation_level=None, check_same_thread=False
                )
                self._inode = self._path.stat().st_ino
                self._connection.executescript(_SCHEMA)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


class Channel(virtual.Channel):  # type: ignore[misc]
    supports_fanout = True

    def __init__(self, connection: Any, **options: Any) -> None:
        self._file = _BrokerFile(Path(connection.client.transport_options["path"]))
        super().__init__(connection, **options)
        self._temporary_queues: set[str] = set()
        self._temporary_bindings: set[tuple[str, str, str, str]] = set()
        self._renewed_at = 0.0

    def _put(self, queue: str, message: Any, **_: Any) -> None:
        priority = self._get_message_priority(message)
        self._file.run("INSERT INTO messages VALUES (NULL, ?, ?, ?)", queue, priority, dumps(message))
        ring(self.connection.bells)

    def _put_fanout(self, exchange: str, message: Any, routing_key: str, **_: Any) -> None:
        for _key, _pattern, queue in self.get_table(exchange):
            self._put(queue, message)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        self._renew_bindings()
        # Looked at first, so that an idle poll takes no write lock.
        if self._file.run(_NEXT, queue):
            for (body,) in self._file.run(f"DELETE FROM messages WHERE id = ({_NEXT}) RETURNING body", queue):
                return loads(body)
        raise Empty

    def _size(self, queue: str) -> int:
        return int(self._file.run("SELECT count(*) FROM messages WHERE queue = ?", queue)[0][0])

    def _purge(self, queue: str) -> int:
        return len(self._file.run("DELETE FROM messages WHERE queue = ? RETURNING id", queue))

    def _new_queue(self, queue: str, auto_delete: bool = False, **_: Any) -> None:
        if auto_delete:
            self._temporary_queues.add(queue)

    def _delete(self, queue: str, *_: Any, **__: Any) -> None:
        self._temporary_bindings = {binding for binding in self._temporary_bindings if binding[3] != queue}
        self._file.run("DELETE FROM bindings WHERE queue = ?", queue)
        self._purge(queue)

    def _queue_bind(self, exchange: str, routing_key: str | None, pattern: str | None, queue: str) -> None:
        binding = exchange, routing_key or "", pattern or "", queue
        expires_at = None
        if queue in self._temporary_queues:
            self._temporary_bindings.add(binding)
            expires_at = time.time() + _BINDING_SECONDS
        self._file.run("REPLACE INTO bindings VALUES (?, ?, ?, ?, ?)", *binding, expires_at)

    def _renew_bindings(self) -> None:
        now = time.time()
        if abs(now - self._renewed_at) > _BINDING_SECONDS / 4:
            self._renewed_at = now
            for binding in tuple(self._temporary_bindings):
                self._queue_bind(*binding)
            self._file.run(
                "DELETE FROM messages WHERE queue IN (SELECT queue FROM bindings WHERE expires_at < ?)", now
            )
            self._file.run("DELETE FROM bindings WHERE expires_at < ?", now)

    def get_table(self, exchange: str) -> list[Any]:
        bound = "SELECT routing_key, pattern, queue FROM bindings WHERE exchange = ?"
        return self._file.run(f"{bound} AND coalesce(expires_at >= ?, 1)", exchange, time.time())

    def basic_consume(self, *arguments: Any, **options: Any) -> None:
        super().basic_consume(*arguments, **options)
        self.connection.poll_soon()

    def basic_ack(self, delivery_tag: str, multiple: bool = False) -> None:
        super().basic_ack(delivery_tag, multiple)
        if self.connection:
            self.connection.poll_soon()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._file.close()


class Transport(virtual.Transport):  # type: ignore[misc]
    Channel = Channel
    driver_type = driver_name = "tidemill"
    polling_interval = 0.01
    connection_errors = (*virtual.Transport.connection_errors, sqlite3.DatabaseError, OSError)
    implements = virtual.Transport.implements.extend(
        asynchronous=True, exchange_type=frozenset(("direct", "topic", "fanout"))
    )
    _hub: Any = None
    _timer: Any = None
    _bell: Doorbell | None = None

    @property
    def bells(self) -> Path:
        return bells_beside(self.client.transport_options["path"])

    def driver_version(self) -> str:
        return sqlite3.sqlite_version

    def register_with_event_loop(self, connection: Any, hub: Any) -> None:
        self._stop_listening()
        self._hub, self._timer = hub, hub.call_repeatedly(_LOOK_SECONDS, self._poll)
        with suppress(OSError):
            self._bell = Doorbell(self.bells)
            hub.add_reader(self._bell.descriptor, self._poll)
        self.poll_soon()

    def poll_soon(self) -> None:
        """A process has come free, and should not idle until the next tick."""
        if self._timer:
            self._hub.call_later(0, self._poll)

    def _poll(self) -> None:
        if self._bell:
            self._bell.silence()
        # Bounded, so that a flood of events cannot keep the loop from its other work.
        for _ in range(100):
            try:
                self.cycle.get(self._deliver)
            except Empty:
                return
        self.poll_soon()

    def close_connection(self, connection: Any) -> None:
        self._stop_listening()
        super().close_connection(connection)

    def _stop_listening(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._bell:
            self._hub.remove(self._bell.descriptor)
            self._bell.close()
        self._timer = self._bell = None
