"""Stored data keeps opening."""

import json
import tarfile
from pathlib import Path

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import select

from tidemill.settings import Settings
from tidemill.steps.base import Output, Segment
from tidemill.store import migration, words
from tidemill.store.database import Database
from tidemill.store.schema import core as tables

STORED_HOMES = sorted((Path(__file__).parents[1] / "fixtures" / "homes").glob("format-????.tar.xz"))


def test_the_migrations_give_the_schema_that_the_code_has(site, make_site):
    site.home.mkdir()
    database = Database(
        Settings(home=site.home, database_url=site.environment.get("TIDEMILL_DATABASE_URL", ""))
    )
    with database.write() as tx:
        migration.migrate(tx)
        assert ScriptDirectory.from_config(migration.alembic_config(tx)).get_heads() == [migration.REVISION]
        context = MigrationContext.configure(tx.connection, opts=migration.ALEMBIC_OPTIONS)
        assert compare_metadata(context, tables.metadata) == []
        counters = set(tx.scalars(select(tables.counters.c.name)))
        words.add(tx, words.entries(1, Output([Segment("mill")])))
        assert len(words.ids_between(tx, 1, 1)) == 1
    database.close()
    created = make_site(site.setup, "created")
    assert counters == {name for (name,) in created.sql("SELECT name FROM tidemill_counters")}
    definitions = (
        "SELECT name, CASE WHEN name LIKE 'tidemill_words%' OR type = 'index' THEN sql END FROM sqlite_master"
        if site.setup == "embedded"
        else "SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'public'"
    )
    assert {row for row in site.sql(definitions) if "version" not in row[0]} == {
        row for row in created.sql(definitions) if "version" not in row[0]
    }


def test_there_is_a_stored_home_of_this_format():
    assert STORED_HOMES[-1].name == f"format-{migration.REVISION}.tar.xz"


def test_every_stored_home_opens_whole(make_site):
    for archive in STORED_HOMES:
        site = make_site(name=archive.name)
        with tarfile.open(archive) as tar:
            tar.extractall(site.folder, filter="data")
        expected = [json.loads(line) for line in (site.folder / "rows.jsonl").read_text().splitlines()]
        rows = list(site.rows("--vectors").values())
        assert [
            {name: row[name] for name in then} for row, then in zip(rows, expected, strict=True)
        ] == expected
        assert site.json("check") == []
        assert site.json("search", "sluice")[0]["source"].endswith("note.txt")
        picture = next(row for row in rows if row["kind"] == "image")
        assert site.run("show", picture["source"], "--artifact", "thumbnail").stdout


def test_data_from_a_newer_release_is_refused_and_left_alone(site):
    site.sql("UPDATE tidemill_version SET version_num = '9999'")
    for command in ("status", "migrate", "worker"):
        assert "newer release" in site.run(command, expect=2).said
    assert site.sql("SELECT * FROM tidemill_version") == [("9999",)]
