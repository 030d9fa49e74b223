"""Transactions on SQLite or PostgreSQL.

Writers take turns under one lock on both, so the pipeline reasons as if it were alone. Every write is a
batch's worth, which keeps that lock cheap.
"""

import fcntl
import logging
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, ColumnElement, Connection, Executable, Table, create_engine, event, exc, make_url
from sqlalchemy.pool import NullPool

from tidemill.errors import Outage, SetupError
from tidemill.settings import DATABASE_FILE, Settings
from tidemill.store import bulk, faults, read_only
from tidemill.store.schema.core import counters
from tidemill.system.files import open_file, opening_sqlite
from tidemill.system.startup import WRITING

T = TypeVar("T")

log = logging.getLogger("tidemill")

# PostgreSQL's codes for a missing table and a missing column.
_NO_SUCH = ("42P01", "42703")
_PATIENCE_SECONDS = 15
_HELD_UP = "Waiting for the process that has locked %s. If it is suspended, resume it or end it."
_WRITER_LOCK = int.from_bytes(b"tidemill")
_LONGEST_LIST = 2000
_SQLITE_PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA cache_size = -32000;
    PRAGMA wal_autocheckpoint = 20000;
    PRAGMA journal_size_limit = 134217728;
"""


def chunked(values: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(values)
    while chunk := list(islice(iterator, size)):
        yield chunk


class Transaction:
    def __init__(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.is_sqlite = connection.dialect.name == "sqlite"
        # By the database's clock, the only one that all machines share.
        self.now = now

    def rows(self, statement: Executable) -> Sequence[Any]:
        return self.connection.execute(statement).all()

    def stream(self, statement: Executable, at_once: int) -> Iterator[Any]:
        yield from self.connection.execute(statement, execution_options={"yield_per": at_once})

    def first(self, statement: Executable) -> Any:
        return self.connection.execute(statement).first()

    def scalar(self, statement: Executable) -> Any:
        return self.connection.execute(statement).scalar()

    def scalars(self, statement: Executable) -> list[Any]:
        return list(self.connection.execute(statement).scalars())

    def run(self, statement: Executable) -> int:
        """Returns how many rows it changed."""
        return self.connection.execute(statement).rowcount

    def among(self, statement: Any, column: ColumnElement[Any], values: Iterable[Any]) -> list[Any]:
        """Run a select, update or delete on the rows whose `column` is among `values`, however many."""
        found: list[Any] = []
        for chunk in chunked(values, _LONGEST_LIST):
            result = self.connection.execute(statement.where(bulk.is_among(column, chunk, self.is_sqlite)))
            if result.returns_rows:
                found += result.all()
        return found

    def insert(self, table: Table, rows: Sequence[Mapping[str, Any]], on_conflict: str = "") -> None:
        """All rows have the same keys in the same order. `on_conflict` is that clause, as SQL."""
        if len(rows) > 1 and not self.is_sqlite:
            sql, parameters = bulk.insertion(table, rows)
            self.connection.exec_driver_sql(f"{sql} {on_conflict}", parameters)
        elif rows:
            columns, marks = ", ".join(f'"{name}"' for name in rows[0]), ", ".join("?" * len(rows[0]))
            self.many(f"INSERT INTO {table.name} ({columns}) VALUES ({marks}) {on_conflict}", rows)

    def update(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """As `insert`, and the last key is the one that finds the row."""
        if len(rows) > 1 and not self.is_sqlite:
            self.connection.exec_driver_sql(*bulk.update(table, rows))
        elif rows:
            *changed, key = (f'"{name}" = ?' for name in rows[0])
            self.many(f"UPDATE {table.name} SET {', '.join(changed)} WHERE {key}", rows)

    def many(self, sql: str, rows: Sequence[Mapping[str, Any]]) -> None:
        # Straight to the driver: SQLAlchemy's work on each row would cost more than the write.
        statement = sql if self.is_sqlite else sql.replace("?", "%s")
        self.connection.exec_driver_sql(statement, [tuple(row.values()) for row in rows])

    def new_ids(self, table: Table, count: int) -> range:
        return self._draw(table.name, count) if count else range(0)

    def next_sequence(self) -> int:
        """Writers take turns, so a reader that sees one number has seen all the commits before it."""
        return self._draw("sequence", 1)[0]

    def next_listing(self) -> int:
        """Orders the times at which sources are seen, found gone and forgotten."""
        return self._draw("listing", 2)[-1]

    def between_listings(self) -> int:
        """After every listing so far, and before the next. It writes nothing."""
        return self.counter("listing") + 1

    def _draw(self, name: str, count: int) -> range:
        counter = counters.update().where(counters.c.name == name)
        last = self.scalar(counter.values(value=counters.c.value + count).returning(counters.c.value))
        return range(last - count + 1, last + 1)

    def counter(self, name: str) -> int:
        return int(self.scalar(counters.select().with_only_columns(counters.c.value).filter_by(name=name)))

    def set_counter(self, name: str, value: float) -> None:
        self.run(counters.update().filter_by(name=name).values(value=int(value)))


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        # A writer that stalls this long is cut off, so that it cannot hold up the rest.
        self._stall_ms = int(1000 * max(settings.lease_seconds, 10))
        self.is_read_only = self.is_sqlite and read_only.is_read_only(Path(self.url.database or ""))
        if self.is_sqlite:
            faults.require_sqlite()
            self.file = Path(self.url.database or "")
            if self.is_read_only:
                self.engine = create_engine(
                    self.url, creator=lambda: read_only.connect(self.file), poolclass=NullPool
                )
                return
            tuning: dict[str, Any] = {"timeout": 60, "isolation_level": None}
            # With no bound, so that a server's threads that wait to write keep none from reading.
            self.engine = create_engine(self.url, connect_args=tuning, max_overflow=-1)
            event.listen(self.engine, "do_connect", self._connect_to_sqlite)
            return
        try:
            # Keep-alives notice a server that has vanished, and a plan must fit its lists to use an index.
            tuning = {"connect_timeout": 10, "keepalives_idle": 10, "prepare_threshold": None}
            self.engine = create_engine(self.url, connect_args=tuning, pool_size=8, max_overflow=48)
        except ImportError:
            raise SetupError("PostgreSQL needs its driver. Install Tidemill's `servers` extra.") from None
        event.listen(self.engine, "do_connect", faults.connect_to_postgresql)

    def _connect_to_sqlite(self, dialect: Any, _: Any, arguments: Any, options: Any) -> Any:
        with opening_sqlite(self.file):
            connection = dialect.connect(*arguments, **options)
            connection.executescript(_SQLITE_PRAGMAS)
        return connection

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """One consistent view. It waits for no writer."""
        steady = read_only.unless_changed(self.file) if self.is_read_only else nullcontext()
        with steady, self._connected() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
                yield Transaction(connection, time.time())
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
                yield Transaction(connection, _server_time(connection))

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self._connected() as connection, ExitStack() as held:
            if self.is_sqlite:
                held.enter_context(self._turn())
                held.callback(connection.rollback)
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield Transaction(connection, time.time())
            else:
                connection.exec_driver_sql(
                    f"SET LOCAL idle_in_transaction_session_timeout = {self._stall_ms}; SET LOCAL jit = off; "
                    f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})"
                )
                yield Transaction(connection, _server_time(connection))
            connection.commit()

    def inode(self) -> int | None:
        """Of SQLite's file. Open connections go on with one that has been deleted or replaced."""
        return self.file.stat().st_ino if self.is_sqlite and self.file.exists() else None

    def use_write_ahead_log(self) -> None:
        with self._connected() as connection, self._turn():
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        # So that the log is made by a new connection, which sees to its group.
        self.close()

    def scrub(self) -> None:
        """Leave no deleted row in SQLite's log. PostgreSQL's vacuum does that in its own time."""
        if self.is_sqlite:
            with self._connected() as connection, self._turn():
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def outside_transaction(self, sql: str) -> None:
        """For PostgreSQL's upkeep that a transaction forbids, such as VACUUM."""
        with self._connected() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(sql)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if self.is_read_only:
            raise read_only.refusal(self.file)
        # SQLite's own waiting polls with growing sleeps; a file lock wakes the next writer at once.
        with WRITING, open_file(Path(f"{self.file}-lock"), "ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                complaint = threading.Timer(_PATIENCE_SECONDS, log.warning, (_HELD_UP, lock.name))
                complaint.daemon = True
                complaint.start()
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX)
                finally:
                    complaint.cancel()
            yield

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.DBAPIError as error:
            if fault := self._fault(error):
                raise fault from error
            raise

    def _fault(self, error: exc.DBAPIError) -> SetupError | None:
        cause = str(error.orig).strip().partition("\n")[0].rstrip(".")
        away = Outage(
            f"The database {self.url.set(query={})} cannot be used: {cause}. Nothing is lost meanwhile."
        )
        is_altered = getattr(error.orig, "sqlstate", None) in _NO_SUCH or cause.startswith("no such ")
        if is_altered:
            return SetupError(f"The database is not as this release left it: {cause}. Restore a backup.")
        if fault := (
            faults.sqlite_fault(error.orig, cause, self.file)
            if self.is_sqlite
            else faults.postgresql_fault(error.orig, cause)
        ):
            return fault
        if not self.is_sqlite:
            return away if error.connection_invalidated or isinstance(error, exc.OperationalError) else None
        code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
        passing = (
            sqlite3.SQLITE_BUSY,
            sqlite3.SQLITE_IOERR,
            sqlite3.SQLITE_CANTOPEN,
            sqlite3.SQLITE_PROTOCOL,
        )
        return away if code in passing else None


def _server_time(connection: Connection) -> float:
    return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())


def _url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.home / DATABASE_FILE))
    try:
        url = make_url(settings.database_url)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(database=str(Path(url.database or "").resolve()))
    raise SetupError("TIDEMILL_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.")
