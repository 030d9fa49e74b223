"""Brings a database to this release's schema, or refuses it."""

import secrets
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from sqlalchemy import inspect, select

from tidemill.errors import SetupError
from tidemill.store.database import Database, Transaction
from tidemill.store.schema import corrections, exports, indexes, questions, reuse, service, usage  # noqa: F401 (each adds its tables)
from tidemill.store.schema.core import counters, metadata
from tidemill.store.schema.version import versions
from tidemill.store.words import create_index

if TYPE_CHECKING:
    from alembic.config import Config

# Revisions are numbered in order, so that one from a newer release is known for what it is.
REVISION = "0002"

ALEMBIC_OPTIONS: dict[str, Any] = {
    "target_metadata": metadata,
    "version_table": versions.name,
    # The database may hold another app's tables too.
    "include_name": lambda name, kind, _: kind != "table" or name in metadata.tables,
}


def ensure_schema(database: Database, *, may_upgrade: bool) -> None:
    with database.read() as tx:
        if _checked_revision(tx) == REVISION:
            return
    if database.is_sqlite:
        database.use_write_ahead_log()
    with database.write() as tx:
        revision = _checked_revision(tx)
        if revision is None:
            _create(tx)
        elif revision != REVISION:
            if not may_upgrade:
                raise SetupError(
                    "The database is from an older release. Stop its workers, then run `tidemill migrate`."
                )
            migrate(tx)


def migrate(tx: Transaction) -> None:
    from alembic import command

    command.upgrade(alembic_config(tx), "head")


def alembic_config(tx: Transaction) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", str(files("tidemill.migrations")).replace("%", "%%"))
    return config


def _checked_revision(tx: Transaction) -> str | None:
    if not inspect(tx.connection).has_table(versions.name):
        return None
    revision: str = tx.scalar(select(versions))
    if revision > REVISION:
        raise SetupError(
            f"This data was written by a newer release of Tidemill (format {revision}; this one reads up to "
            f"{REVISION}). Upgrade Tidemill. Nothing was changed."
        )
    return revision


def _create(tx: Transaction) -> None:
    """What the migrations give, without the time it takes to import Alembic. A test holds the two equal."""
    if not tx.is_sqlite:
        # Not in the tables themselves, where it would make every command import PostgreSQL's dialect.
        for index in (index for table in metadata.tables.values() for index in table.indexes):
            index.dialect_options["postgresql"]["where"] = index.dialect_options["sqlite"]["where"]
    for table in metadata.sorted_tables:
        # One at a time, since a foreign key may need a unique index of an earlier table.
        table.create(tx.connection)
    create_index(tx)
    versions.create(tx.connection)
    tx.insert(versions, [{"version_num": REVISION}])
    counted = [table.name for table in metadata.sorted_tables if "id" in table.c]
    start = dict.fromkeys(
        [*counted, "sequence", "listing", "swept_at", "storage_marked", "storage_purges"], 0
    )
    start["store_id"] = secrets.randbits(62)
    tx.insert(counters, [{"name": name, "value": value} for name, value in start.items()])
