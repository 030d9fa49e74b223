"""Puts what a database lacks or refuses into words, with the remedy."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from tidemill.errors import Outage, SetupError
from tidemill.system.outages import DISK_FULL

# It brought RETURNING.
_OLDEST_SQLITE = (3, 35)
_NEARLY_FULL_BYTES = 4 << 20


def require_sqlite() -> None:
    remedy = "Use a Python that brings its own, such as uv's or conda's."
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise SetupError(f"This Python has SQLite {sqlite3.sqlite_version}, and 3.35 is needed. {remedy}")
    with closing(sqlite3.connect(":memory:")) as connection:
        if ("ENABLE_FTS5",) not in connection.execute("PRAGMA compile_options"):
            raise SetupError(f"This Python's SQLite was built without FTS5. {remedy}")


def connect_to_postgresql(dialect: Any, _: Any, arguments: Any, options: Any) -> Any:
    """Only UTF-8 holds every text. From SQL_ASCII, the driver would even give bytes."""
    connection = dialect.connect(*arguments, **options | {"client_encoding": "UTF8"})
    name, encoding = connection.info.dbname, connection.info.parameter_status("server_encoding")
    if encoding not in ("UTF8", None):
        connection.close()
        raise SetupError(
            f"The database {name} has the encoding {encoding}, which cannot hold every text. Use one made by "
            "`createdb --encoding UTF8 --locale C --template template0 NAME`."
        )
    return connection


def postgresql_fault(error: Any, cause: str) -> SetupError | None:
    code = getattr(error, "sqlstate", None)
    if code in ("42501", "3F000"):
        return SetupError(
            f"PostgreSQL refuses this user: {cause}. Connect as the owner of Tidemill's tables. To let a "
            "user make them, run `GRANT USAGE, CREATE ON SCHEMA public TO NAME` in that database."
        )
    if code == "53100":
        return Outage("PostgreSQL's disk is full. Free some space there; the work goes on from where it is.")
    if code == "25006":
        return Outage("PostgreSQL is read-only, as a standby is. Let TIDEMILL_DATABASE_URL name the primary.")
    return None


def sqlite_fault(error: Any, cause: str, file: Path) -> SetupError | None:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # Where it has no room for its log's index, SQLite speaks only of input and output.
    may_lack_room = code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
    if code == sqlite3.SQLITE_FULL or (may_lack_room and is_nearly_full(file.parent)):
        return Outage(DISK_FULL)
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return SetupError(f"The database {file} is damaged: {cause}. Restore it from a backup.")
    if code == sqlite3.SQLITE_READONLY:
        return SetupError(f"The database {file} cannot be written. Check its permissions.")
    return None


def is_nearly_full(folder: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES
    return False
