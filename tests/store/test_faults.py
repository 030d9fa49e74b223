"""A database that cannot serve is refused with the cause and the remedy."""

import sqlite3

import psycopg
import pytest

from harness.chaos import fill_disk, small_disk
from tidemill.errors import Outage, SetupError
from tidemill.settings import Settings
from tidemill.store.store import Store


def open_store(site, url=""):
    Store(Settings(home=site.home, database_url=url)).close()


def test_an_old_sqlite(embedded, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(SetupError, match=r"3\.35 is needed"):
        open_store(embedded)


def test_a_disk_that_is_full_from_the_start(embedded):
    with small_disk(embedded.home, 8) as is_mounted:
        if not is_mounted:
            pytest.skip("needs the right to mount")
        open_store(embedded)
        fill_disk(embedded.home)
        with pytest.raises(Outage, match="disk is full"):
            open_store(embedded)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_in_utf8(distributed, encoding):
    name, servers = distributed.name, distributed.servers
    servers.sql(f"DROP DATABASE {name}")
    servers.sql(f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
    with pytest.raises(SetupError, match=f"encoding {encoding}.*createdb"):
        open_store(distributed, servers.postgres_url(name))


def test_a_user_who_may_make_no_tables_is_told_what_mends_that(distributed):
    name, owners = distributed.name, distributed.servers.postgres_url(distributed.name)
    theirs = owners.replace("tidemill@", f"{name}@")
    with psycopg.connect(owners, autocommit=True) as owner:
        # As PostgreSQL has it from version 15.
        owner.execute(f"CREATE ROLE {name} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        with pytest.raises(SetupError, match="permission denied") as refused:
            open_store(distributed, theirs)
        owner.execute(str(refused.value).split("`")[1].replace("NAME", name))
    open_store(distributed, theirs)


def test_a_standby(distributed):
    distributed.servers.sql(f"ALTER DATABASE {distributed.name} SET default_transaction_read_only = on")
    with pytest.raises(Outage, match="name the primary"):
        open_store(distributed, distributed.servers.postgres_url(distributed.name))
