"""A home of format 0001 that has seen a bit of everything carries over whole, on both databases."""

import fcntl
import json
import shutil
import signal
import subprocess
import sys
import tarfile
from itertools import count

import msgspec
import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine, select

from fixtures.lived_in_home import ARCHIVE, EMBED, FOLDER, TENANTS, WEIGH
from harness.feed import Mirror
from harness.nightly import opened
from harness.servers import BUCKET
from harness.steps import ECHO, echo
from tidemill.settings import Settings
from tidemill.store import migration
from tidemill.store.database import Database
from tidemill.store.queries import keys
from tidemill.store.schema.words import CONFIGURATION, TABLE

INBOX = FOLDER / "in"
BOTH = {"team": "hr", "year": 2024}
# Where commands took turns, a record has what all of them gave: its text, its weight and its metadata.
MERGED = {
    "papers/a.txt": (echo("the sluice"), "the sluice", BOTH),
    "papers/copy.txt": (echo("the sluice"), "the sluice", BOTH),
    "papers/b.txt": (echo("the weir"), "the weir", BOTH),
    "papers/wrong.txt": ("the mill", "the mil", BOTH),
    "papers/box.zip": ("", None, BOTH),
    "papers/box.zip!/m.txt": (echo("a sack"), "a sack", BOTH),
    "papers/box.zip!/inner.zip": ("", None, BOTH),
    "papers/box.zip!/inner.zip!/k.txt": (echo("a hoist"), "a hoist", BOTH),
    "papers/empty.txt": ("", None, BOTH),
    # Only what still answered gives metadata, or else the last item.
    "papers/edited.txt": (echo("the shaft"), None, {}),
    "papers/cleared.txt": ("", None, {"year": 2024}),
    "notes/one.txt": (echo("a note"), "a note", {}),
}
STALE = {"papers/edited.txt": [EMBED, WEIGH], "papers/cleared.txt": [EMBED, WEIGH, ECHO]}

_KILLED_MIGRATION = """
import itertools, os, signal, sys
from sqlalchemy import Engine, event
from tidemill.settings import Settings
from tidemill.store.store import Store

name, left = sys.argv[1], itertools.count(int(sys.argv[2]), -1)
event.listen(Engine, name, lambda *_: None if next(left) else os.kill(os.getpid(), signal.SIGKILL))
Store(Settings.load(), upgrade=True)
"""


@pytest.fixture
def then():
    """What the released code showed. Its files lie where its rows say, so these tests take turns."""
    with FOLDER.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(FOLDER, ignore_errors=True)
        with tarfile.open(ARCHIVE) as tar:
            tar.extractall(FOLDER, filter="data")
        yield json.loads((FOLDER / "then.json").read_text())
        shutil.rmtree(FOLDER)


@pytest.fixture
def old(site, then):
    if site.setup == "embedded":
        shutil.copytree(FOLDER / "home", site.home)
        return site
    storage = FOLDER / "home" / "storage"
    for path in (path for path in storage.rglob("*") if path.is_file()):
        site.servers.s3().upload_file(str(path), BUCKET, f"{site.name}/{path.relative_to(storage)}")
    source, target = MetaData(), MetaData()
    sqlite = create_engine(f"sqlite:///{FOLDER}/home/tidemill.db")
    database = Database(Settings(home=site.home, database_url=site.environment["TIDEMILL_DATABASE_URL"]))
    with sqlite.connect() as reading, database.write() as tx:
        command.upgrade(migration.alembic_config(tx), "0001")
        target.reflect(tx.connection, only=lambda name, _: name != TABLE)
        source.reflect(reading, only=list(target.tables))
        for name, table in target.tables.items():
            tx.run(table.delete())
            if rows := reading.execute(select(source.tables[name])).mappings().all():
                tx.connection.execute(table.insert(), rows)
        insertion = f"INSERT INTO {TABLE} VALUES (?, to_tsvector('{CONFIGURATION}', ?))"
        tx.many(insertion, then["words"])
    database.close()
    sqlite.dispose()
    return site


@pytest.fixture
def upgraded(old):
    if old.setup != "embedded":
        assert "tidemill migrate" in old.run("status", expect=2).said
        old.run("migrate")
    with opened(old) as nightly:
        yield nightly
        assert nightly.mill.check() == []


def plain(value):
    return json.loads(msgspec.json.encode(value))


def named(rows):
    return {row["source"].removeprefix(f"{INBOX}/"): row for row in rows}


def rows_of(export):
    return named(plain(row.as_dict()) for row in export)


def cut_to(rows, old_rows):
    """Rows have gained fields since."""
    return {name: {key: row.get(key) for key in old_rows.get(name, row)} for name, row in rows.items()}


def models_ran(site):
    return sorted(site.ledger("inferred")), sorted(site.ledger("embedded"))


def assert_records_carried_over(mill, then):
    for tenant in TENANTS:
        rows, old_rows = rows_of(mill.for_tenant(tenant).export(vectors=True)), named(then[tenant]["rows"])
        assert rows.keys() == old_rows.keys()
        assert {name: row["stale"] for name, row in rows.items() if row["stale"]} == (
            STALE if tenant == "default" else {}
        )
        for name, (text, weighed, meta) in MERGED.items() if tenant == "default" else ():
            row, old_row = rows.pop(name), old_rows.pop(name)
            assert (row["text"], row["meta"]) == (text, meta), name
            assert row.get(WEIGH) == (weighed and {"level": 0, "of": weighed}), name
            assert row["status"] == ("pending" if "cleared" in name else old_row["status"]), name
            assert all(row[key] == old_row[key] for key in ("sha256", "size", "duplicate_of", "error")), name
        # A record takes its bytes only once an item has ended.
        for name, row in old_rows.items():
            old_rows[name] = row if row["status"] != "pending" else {"status": "pending", "meta": row["meta"]}
        assert cut_to(rows, old_rows) == old_rows
        for kind, vectors in (("chunks", True), ("chunks without vectors", False)):
            chunks = plain(list(mill.for_tenant(tenant).export(chunks=True, vectors=vectors)))
            assert len(chunks) == len(then[tenant][kind])
            for chunk, old_chunk in zip(chunks, then[tenant][kind], strict=True):
                assert old_chunk["meta"].items() <= chunk["meta"].items()
                assert {key: chunk[key] for key in old_chunk} == old_chunk | {"meta": chunk["meta"]}


def assert_the_rest_carried_over(mill, then):
    for tenant in TENANTS:
        own, old = mill.for_tenant(tenant), then[tenant]
        assert [one | {"item": 0} for one in plain(list(own.corrections()))] == [
            one | {"item": 0} for one in old["corrections"]
        ]
        assert plain(own.schedules()) == old["schedules"]
        assert [one.job for one in own.jobs(100)] == [job["progress"]["job"] for job in old["jobs"]]
        for progress, job in zip(plain(own.jobs(100)), old["jobs"], strict=True):
            for key in ("state", "description", "total", "done", "failed", "skipped", "reused", "computed"):
                assert progress[key] == job["progress"][key], (progress["job"], key)
            old_rows = named(job["rows"])
            assert cut_to(rows_of(own.export(progress["job"], vectors=True)), old_rows) == old_rows
    assert plain(mill.api_keys()) == then["keys"]
    with mill.store.read() as tx:
        assert [keys.find(tx, secret).tenant for secret in then["secrets"]] == list(TENANTS)
    [thumbnail] = mill.result(INBOX / "built" / "sea.png").entries("thumbnail")
    assert mill.artifact(thumbnail["artifact"]).startswith(b"\xff\xd8")
    hits = mill.search("sluice", meta=BOTH)
    assert {hit.source for hit in hits[:2]} == {f"{INBOX}/papers/{name}.txt" for name in ("a", "copy")}


def assert_cursors_hold(mill, then):
    for when in ("early", "late"):
        for tenant in TENANTS:
            for chunks, kept in zip((False, True), then[when][tenant], strict=True):
                mirror, whole = (Mirror(mill.for_tenant(tenant), chunks=chunks) for _ in range(2))
                mirror.cursor, mirror.held = kept["cursor"], dict(kept["held"])
                mirror.pull()
                whole.pull()
                held, wanted = plain(mirror.held), plain(whole.held)
                assert held.keys() == wanted.keys()
                for name in held:
                    for one, other in zip(held[name], wanted[name], strict=True):
                        assert one == {key: other[key] for key in one}, (when, name)
                        assert one.get("stale", []) == other.get("stale", []), (when, name)


def test_records_and_chunks_carry_over(upgraded, then):
    assert_records_carried_over(upgraded.mill, then)


def test_jobs_corrections_keys_and_schedules_carry_over(upgraded, then):
    assert_the_rest_carried_over(upgraded.mill, then)


def test_readers_go_on_from_their_cursors(upgraded, then):
    assert_cursors_hold(upgraded.mill, then)
    upgraded.run()
    upgraded.reindex(INBOX / "papers")
    assert_cursors_hold(upgraded.mill, then)


def test_ingested_folders_are_watched_as_before(upgraded):
    mill, papers = upgraded.mill, INBOX / "papers"
    watches = mill.watches()
    folders = ("papers", "built", "notes", "paused", "running")
    assert {watch.source for watch in watches} == {f"{INBOX}/{name}" for name in folders}
    own = [watch for watch in watches if watch.source == str(papers)]
    assert {step for watch in own for step in watch.steps} == {ECHO, EMBED, WEIGH}
    assert {pattern for watch in own for pattern in watch.exclude} == {"*.tmp"}
    assert [watch.source for watch in mill.for_tenant("other").watches()] == [f"{INBOX}/unread"]

    before = rows_of(mill.export())
    (papers / "late.txt").write_text("the leat")
    upgraded.reindex(papers)
    rows = rows_of(mill.export())
    # Neither the forgotten file nor the excluded one.
    assert rows.keys() - before.keys() == {"papers/late.txt"}
    late = rows["papers/late.txt"]
    assert (late["text"], late[WEIGH]["of"], late["meta"]) == (echo("the leat"), "the leat", BOTH)
    assert not any(row["stale"] for row in rows.values())
    assert rows["papers/wrong.txt"]["text"] == "the mill"
    # Every file was unpacked anew and so is looked at again, but only these need a model.
    read = ["a bolter", "a chute", "the leat", "the race"]
    embedded = sorted(map(echo, ["a bolter", "the leat", "the race", "the shaft"]))
    assert models_ran(upgraded.site) == (read, embedded)
    assert mill.reindex(papers).start() == []


def test_the_same_commands_run_no_model_again(upgraded):
    upgraded.run()
    before = models_ran(upgraded.site)
    names = ("a.txt", "b.txt", "wrong.txt", "box.zip")
    job = upgraded.job(*(INBOX / "papers" / name for name in names), steps=[ECHO, EMBED, WEIGH])
    assert (job.progress().done, job.progress().computed, models_ran(upgraded.site)) == (7, 0, before)


def assert_unfinished_jobs_go_on(nightly, then):
    mill, ids = nightly.mill, then["unfinished"]
    jobs = {name: mill.for_tenant("other" if name == "unread" else "default").job(ids[name]) for name in ids}

    def levels():
        return [
            mill.result(INBOX / "notes" / name).outputs[WEIGH]["level"] for name in ("one.txt", "two.txt")
        ]

    nightly.run()
    states = {name: job.progress().state for name, job in jobs.items()}
    assert states == {"reindex": "paused", "paused": "paused", "running": "finished", "unread": "finished"}
    assert levels() == [0, 0]
    jobs["reindex"].resume()
    jobs["paused"].resume()
    nightly.run()
    assert {job.progress().state for job in jobs.values()} == {"finished"}
    assert levels() == [1, 1]
    row = mill.result(INBOX / "running" / "new.txt")
    assert (row.status, row.text, row.meta) == ("done", echo("a bolter"), {"team": "mill"})
    assert mill.result(INBOX / "paused" / "new.txt").text == echo("a quern")
    assert mill.for_tenant("other").result(INBOX / "unread" / "new.txt").text == echo("a chute")
    assert models_ran(nightly.site) == (
        ["a bolter", "a chute", "a quern"],
        [echo("a bolter"), echo("a quern")],
    )
    # The new parameter holds for new files there too.
    (INBOX / "notes" / "three.txt").write_text("a list")
    nightly.reindex(INBOX / "notes")
    assert mill.result(INBOX / "notes" / "three.txt").outputs[WEIGH]["level"] == levels()[0] == 1


def test_unfinished_jobs_go_on(upgraded, then):
    assert_unfinished_jobs_go_on(upgraded, then)


def test_a_backup_of_the_old_format_is_restored_and_left_as_it_was(site, then):
    database = (FOLDER / "backup" / "tidemill.db").read_bytes()
    with opened(site) as nightly:
        nightly.mill.restore(FOLDER / "backup")
        assert_records_carried_over(nightly.mill, then)
        assert_the_rest_carried_over(nightly.mill, then)
        assert_cursors_hold(nightly.mill, then)
        assert_unfinished_jobs_go_on(nightly, then)
        assert nightly.mill.check() == []
    assert (FOLDER / "backup" / "tidemill.db").read_bytes() == database


def test_a_migration_that_is_killed_loses_nothing(old, then):
    def is_killed(event, after):
        arguments = [sys.executable, "-c", _KILLED_MIGRATION, event, str(after)]
        ended = subprocess.run(arguments, env=old.environment, cwd=old.folder, capture_output=True)
        assert ended.returncode in (0, -signal.SIGKILL), ended.stderr.decode()
        return bool(ended.returncode)

    assert is_killed("commit", 0)
    # Ever later, until it gets through.
    kills = next(turn for turn in count() if not is_killed("before_cursor_execute", 16 << turn))
    assert kills > 1
    with opened(old) as nightly:
        assert_records_carried_over(nightly.mill, then)
        assert_the_rest_carried_over(nightly.mill, then)
        assert_cursors_hold(nightly.mill, then)
        assert nightly.mill.check() == []
