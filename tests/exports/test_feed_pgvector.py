"""The example, against a PostgreSQL of its own that has pgvector."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import pytest

from harness.embedding import vector
from harness.feed import STEPS

EXAMPLE = Path(__file__).parents[2] / "examples" / "pgvector" / "sync.py"


@pytest.fixture
def url():
    programs = os.environ.get("TIDEMILL_TEST_PGVECTOR")
    if not programs:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs pgvector, which .ci/run installs")
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(programs, program), "-D", folder, *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tidemill", "-A", "trust", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "start", "-o", f"-h '' -k {folder} -F")
        try:
            yield f"postgresql://tidemill@/postgres?host={folder}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def test_the_example_keeps_a_table_in_sync(embedded, open_service, url):
    service, sync = open_service(embedded), runpy.run_path(str(EXAMPLE))["sync"]
    mill = service.mill
    folder = embedded.write({"a.txt": "boat\n\npond\n\npond", "b.txt": "it's a \\ sack", "c.txt": "wheel"})
    service.ingest(folder, steps=STEPS, meta={"shelf": "north"})
    ended = subprocess.run([sys.executable, EXAMPLE, url], capture_output=True, text=True)
    assert ended.stdout == "5 chunks written, 0 removed.\n", ended.stderr

    (folder / "a.txt").write_text("boat\n\npond\n\ndoctor")
    (folder / "b.txt").rename(folder / "d.txt")
    mill.reindex().start()
    service.run()
    mill.forget(folder / "c.txt")
    with psycopg.connect(url, autocommit=True) as database:
        assert sync(mill, database) == (2, 3)
        assert sync(mill, database) == (0, 0)
        held = database.execute("SELECT id::text, source, text, meta, embedding::text FROM chunks ORDER BY 1")
        chunks = sorted(mill.export(chunks=True, vectors=True), key=lambda chunk: chunk.id)
        for (*fields, numbers), chunk in zip(held, chunks, strict=True):
            assert fields == [chunk.id, chunk.source, chunk.text, {"shelf": "north"}]
            assert json.loads(numbers) == pytest.approx(chunk.vector)
        nearest = "SELECT text FROM chunks ORDER BY embedding <=> %s::vector LIMIT 1"
        assert database.execute(nearest, [str(vector("physician").tolist())]).fetchone() == ("doctor",)
