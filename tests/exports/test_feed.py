"""Chunks, changes and Arrow, through each face."""

import csv
import io
import json
import shutil
import uuid

import pyarrow.parquet
import pytest

from fixtures.invoices import encoded, invoice
from harness.embedding import FIRST_WORD, MEANING, Meaning, vector
from harness.feed import STEPS, Mirror, by_source
from harness.pictures import GLANCE
from harness.site import zipped
from tidemill import Remote, Tidemill
from tidemill.errors import UsageError
from tidemill.exports import Removal
from tidemill.store.queries.chunks import chunk_id


@pytest.fixture
def service(embedded, open_service):
    service = open_service(embedded)
    service.folder = embedded.write({"a.txt": "boat\n\npond\n\nboat", "b.txt": "=wheel"})
    service.ingest(service.folder, steps=STEPS, meta={"shelf": "north"})
    return service


def texts(mill, *job, **options):
    return [chunk.text for chunk in mill.export(*job, chunks=True, **options)]


def reindex(service):
    service.mill.reindex().start()
    service.run()


def test_a_chunk_has_an_id_of_its_own_a_place_and_a_vector(service):
    first, _, repeat, _ = service.mill.export(chunks=True, vectors=True)
    source = str(service.folder / "a.txt")
    assert (first.source, first.text, first.page, first.meta) == (source, "boat", 1, {"shelf": "north"})
    assert first.vector == repeat.vector == vector("boat").tolist()
    assert (first.id, repeat.id, repeat.position) == (
        chunk_id(source, "boat"),
        chunk_id(source, "boat", 1),
        2,
    )
    assert uuid.UUID(first.id).version == 8


def test_headings_come_through_every_face_and_format(service):
    before = service.mill.export(chunks=True)
    assert {chunk.headings for chunk in before} == {None}, "that step gives none"
    path = service.site.write({"c.md": "Ahead\n\n# Mill\n\n## Pond, low\n\nwet"}, "more") / "c.md"
    service.ingest(path, steps=["chunk"], params={"chunk.every_heading": True})
    wanted = [[], ["Mill", "Pond, low"]]
    assert [entry["headings"] for entry in service.mill.result(path).entries("chunk")] == wanted
    with Remote(service.url) as remote:
        for client in (service.mill, remote):
            export, file = client.export(chunks=True, since=before.cursor), io.BytesIO()
            assert [one.headings for one in list(export)[1:]] == wanted
            assert export.arrow().read_all()["headings"].to_pylist()[1:] == wanted
            export.write(file, "csv")
            lines = csv.DictReader(io.StringIO(file.getvalue().decode(), newline=""))
            assert [line["headings"] for line in lines] == ["", "", '["Mill","Pond, low"]']


def test_ids_are_the_same_in_every_release():
    assert chunk_id("/in/a.txt", "boat") == "903dbde5-40f4-80d6-a73e-3fe3f5b87c6f"


def test_an_edit_keeps_the_ids_of_the_other_chunks(service):
    before = service.mill.export(chunks=True)
    ids = {chunk.id for chunk in before}
    (service.folder / "a.txt").write_text("sluice\n\nboat\n\npond")
    (service.folder / "b.txt").unlink()
    reindex(service)
    gone, replaced, *chunks = service.mill.export(chunks=True, since=before.cursor)
    assert gone == Removal("delete", str(service.folder / "b.txt"))
    assert replaced == Removal("replace", str(service.folder / "a.txt"))
    assert [chunk.id in ids for chunk in chunks] == [False, True, True]


def test_a_run_of_other_steps_hides_no_chunk(service):
    job = service.mill.ingest(service.folder, steps=[FIRST_WORD])
    service.run()
    assert texts(service.mill) == texts(service.mill, 1) == ["boat", "pond", "boat", "=wheel"]
    assert texts(service.mill, job.id) == []


def test_chunks_need_no_embedder(service):
    mill, with_vectors = service.mill, service.mill.export(chunks=True, vectors=True)
    embedded = list(with_vectors)
    table = "| a | b |\n| --- | --- |\n| one | two |"
    path = service.site.write({"c.md": f"# Tides\n\n{'word ' * 20}\n\n{table}"}) / "c.md"
    service.ingest(path, steps=["chunk"], params={"chunk.chunk_size": 40})
    cut = [one for one in mill.export(chunks=True, since=with_vectors.cursor) if not isinstance(one, Removal)]
    assert max(len(one.text) for one in cut) <= 40
    assert " ".join(one.text for one in cut).split() == mill.result(path).text.split()
    assert any("| one | two |" in one.text for one in cut)
    mill.correct(path, "mended")
    service.run()
    assert texts(mill)[-1] == "mended"
    # Nor do they disturb those that have vectors.
    service.ingest(service.folder / "b.txt", steps=["chunk"])
    assert list(with_vectors) == embedded
    assert [one.id for one in mill.export(chunks=True) if one.step == MEANING] == [one.id for one in embedded]


def test_a_files_ending_names_its_format(service, tmp_path):
    service.site._read("export", "--output", tmp_path / "rows.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "rows.parquet").num_rows == 2
    service.mill.export().write(tmp_path / "rows.CSV")
    assert (tmp_path / "rows.CSV").read_text().startswith("source,")


def test_unique_leaves_out_the_chunks_of_copies(service):
    shutil.copy(service.folder / "b.txt", service.folder / "c.txt")
    reindex(service)
    assert [texts(service.mill, unique=unique).count("=wheel") for unique in (False, True)] == [2, 1]


def test_new_vectors_come_only_once_their_reindex_is_whole(service, monkeypatch):
    mirror = Mirror(service.mill, chunks=True)
    mirror.pull()
    [old] = {chunk.recipe for chunk in service.mill.export(chunks=True)}
    monkeypatch.setattr(Meaning, "version", "2")
    monkeypatch.setattr(Meaning, "batch_work", 1)
    service.mill.reindex().start()
    seen = []
    while ready := service.batches():
        service.advance(ready[0])
        mirror.check()
        seen.append({chunk["recipe"] for chunks in mirror.held.values() for chunk in chunks})
    assert all(recipes == {old} for recipes in seen[:-1])
    assert len(seen[-1]) == 1 and old not in seen[-1]


def test_a_rescan_that_changes_nothing_adds_nothing(service):
    cursor = service.mill.export().cursor
    service.ingest(service.folder, steps=STEPS, meta={"shelf": "north"})
    reindex(service)
    changes = service.mill.export(since=cursor)
    assert (list(changes), changes.cursor) == ([], cursor)


def test_new_metadata_is_a_change(service):
    cursor = service.mill.export().cursor
    service.ingest(service.folder / "b.txt", steps=STEPS, meta={"shelf": "south"})
    assert [row.meta for row in service.mill.export(since=cursor)] == [{"shelf": "south"}]


def test_rows_follow_the_original_that_they_are_a_verified_copy_of(service):
    mill, mirror, page = service.mill, Mirror(service.mill, chunks=False), invoice(1)
    files = {
        "a.png": encoded(page),
        "b.jpg": encoded(page, "JPEG", 70, 0.75),
        "c.webp": encoded(page, "WEBP"),
    }
    a, b, c = (str(service.site.write(files, "scans") / name) for name in files)
    for source in (a, b, c):
        service.ingest(source, steps=[GLANCE])
        mirror.check()
    assert [mirror.held[copy][0]["duplicate_of"] for copy in (b, c)] == [a, a]
    proof = mill.result(b).reuse.evidence.proof
    assert mill.export().arrow().read_all()["reuse"][-2]["evidence"]["proof"].as_py() == proof
    mill.export().write(table := io.BytesIO(), "csv")
    assert proof.encode() in table.getvalue()
    mill.refuse_duplicate(b, a)
    service.run()
    assert b in mirror.check()
    mill.forget(a)
    assert mirror.check() >= {a, c}


@pytest.mark.parametrize("new", [zipped({"other.txt": "pond"}), b"PK broken off"], ids=["repacked", "broken"])
def test_a_member_goes_when_its_archive_no_longer_has_it(service, new):
    box = service.site.write({"box.zip": zipped({"in.txt": "sack"})}) / "box.zip"
    reindex(service)
    cursor = service.mill.export().cursor
    box.write_bytes(new)
    reindex(service)
    assert Removal("delete", f"{box}!/in.txt") in list(service.mill.export(since=cursor, chunks=True))


def test_a_forgotten_source_is_deleted_and_leaves_no_text(service):
    cursor = service.mill.export().cursor
    service.mill.forget(service.folder / "a.txt")
    for chunks in (False, True):
        changes = service.mill.export(chunks=chunks, since=cursor)
        assert list(changes) == [Removal("delete", str(service.folder / "a.txt"))]
    assert not any(b"pond" in path.read_bytes() for path in service.site.home.glob("tidemill.db*"))


@pytest.mark.parametrize("how", ["restore", "copy of the folder"])
def test_a_cursor_outlives_a_backup_only_if_it_is_older(service, tmp_path, how):
    older = service.mill.export().cursor
    service.mill.backup(tmp_path / "backup")
    service.mill.forget(service.folder / "a.txt")
    newer = service.mill.export().cursor
    with Tidemill(tmp_path / ("restored" if how == "restore" else "backup")) as restored:
        if how == "restore":
            restored.restore(tmp_path / "backup")
        restored.forget(service.folder / "b.txt")
        assert list(restored.export(since=older)) == [Removal("delete", str(service.folder / "b.txt"))]
        assert restored.export().cursor.partition("-")[0] == newer.partition("-")[0]
        with pytest.raises(UsageError, match="newer than the backup"):
            restored.export(since=newer)


def test_a_foreign_or_garbled_cursor_is_refused(service, tmp_path):
    cursor = service.mill.export().cursor
    with Tidemill(tmp_path / "other") as other:
        for stranger in (other, service.mill.for_tenant("stranger")):
            assert list(stranger.export(since="start", chunks=True)) == []
            with pytest.raises(UsageError, match="another home or tenant"):
                stranger.export(since=cursor)
    for garbled in ("", "7", cursor[:-1], "9" * 40 + cursor):
        assert "not a cursor" in service.api.get("/export", 409, since=garbled)["error"]["message"]
    assert list(service.mill.export(since=f"\ufeff{cursor}\r\n")) == []


def test_check_mends_a_lost_entry(service):
    service.site.sql("UPDATE tidemill_sources SET revision = 0 WHERE id = 1")
    cursor = service.mill.export().cursor
    assert [finding.code for finding in service.mill.check(repair=True)] == ["change"]
    assert len(list(service.mill.export(since=cursor))) == 1


def test_the_command_gives_the_cursor_in_every_format(service, tmp_path):
    def export(*options):
        return service.site._read("export", "--chunks", "--save-cursor", tmp_path / "cursor", *options)

    table = pyarrow.parquet.read_table(io.BytesIO(export("--format", "parquet", "--since", "start")))
    first = (tmp_path / "cursor").read_text()
    assert table.schema.metadata[b"tidemill.cursor"].decode() == first.strip()
    assert table["op"].to_pylist() == ["upsert"] * 4
    service.mill.forget(service.folder / "b.txt")
    [record] = csv.DictReader(io.StringIO(export("--format", "csv", "--since", first).decode()))
    assert (record["op"], record["source"]) == ("delete", str(service.folder / "b.txt"))
    assert json.loads(export("--since", first)) == {"op": "delete", "source": record["source"]}
    assert export("--since", (tmp_path / "cursor").read_text()) == b""


@pytest.mark.parametrize("chunks", [False, True])
def test_a_server_gives_what_the_store_does(service, chunks):
    cursor = service.mill.export().cursor
    (service.folder / "b.txt").rename(service.folder / "c.txt")
    reindex(service)
    assert service.api.call("GET", "/export").headers["Tidemill-Cursor"] == service.mill.export().cursor
    with Remote(service.url) as remote:
        for options in ({}, {"since": cursor}, {"job": 1}):
            near, far = (one.export(chunks=chunks, vectors=True, **options) for one in (service.mill, remote))
            assert by_source(far) == by_source(near) != {}
            assert far.cursor == near.cursor
            assert far.arrow().read_all().equals(near.arrow().read_all(), check_metadata=True)
            far.write(file := io.BytesIO(), "parquet")
            assert pyarrow.parquet.read_table(file).to_pylist() == near.arrow().read_all().to_pylist()
        with pytest.raises(UsageError, match="another home"):
            remote.export(since=f"1-{'0' * 16}")


@pytest.mark.parametrize("chunks", [False, True])
def test_pandas_polars_and_duckdb_read_an_export(service, chunks):
    import duckdb
    import pandas
    import polars

    export = service.mill.export(chunks=chunks, vectors=True)
    expected = [record.text for record in export]
    frames = pandas.DataFrame.from_arrow(export), export.arrow().read_pandas(), polars.DataFrame(export)
    for frame in frames:
        assert list(frame["text"]) == expected
        numbers = frame["vector"][0] if chunks else frame["vectors"][0][0]["vector"]
        assert list(numbers) == vector("boat").tolist()
    assert duckdb.sql("SELECT text, meta->>'shelf' FROM export").fetchall() == [
        (text, "north") for text in expected
    ]


def test_an_own_step_has_a_column(service):
    step = "harness.feed:Measure"
    service.ingest(service.folder / "b.txt", steps=["parse", step])
    service.mill.export().write(file := io.BytesIO(), "csv")
    assert [row[step] for row in csv.DictReader(io.StringIO(file.getvalue().decode()))] == [
        "",
        '{"length":6}',
    ]


def test_the_indexes_can_be_left_off_and_built_later(site, open_service):
    service = open_service(site)
    mill = service.mill
    service.ingest(site.write({"a.txt": "sack 4711"}), steps=STEPS)
    mill.set_indexes(False)
    service.ingest(site.write({"b.txt": "sack 4712"}), steps=["parse", MEANING])
    assert site.sql("SELECT count(*) FROM tidemill_words") == [(0,)]
    assert (mill.check(), len(texts(mill))) == ([], 2)
    with pytest.raises(UsageError, match="tidemill indexes on"):
        mill.search("sack")
    mill.set_indexes(True)
    assert (service.batches(), mill.check()) == ([], [])
    assert mill.search("4712")[0].source.endswith("b.txt")
