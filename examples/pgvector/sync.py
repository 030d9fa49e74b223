"""Keeps a pgvector table equal to Tidemill's chunks. Ingest the folder once, and then each night run:

    tidemill reindex FOLDER
    python sync.py postgresql://USER@HOST/DATABASE

It must be `reindex`: a second `ingest` removes nothing, so the table would keep the chunks of deleted files.

It needs psycopg. With TIDEMILL_SERVER_URL and TIDEMILL_API_KEY set, it reads from that server.
"""

import os
import sys

import psycopg
from psycopg.types.json import Jsonb

from tidemill import Remote, Removal, Tidemill

TABLES = """
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS chunks (
        id uuid PRIMARY KEY, source text NOT NULL, position integer NOT NULL, text text NOT NULL,
        page integer, start_seconds float8, meta jsonb NOT NULL, recipe text NOT NULL,
        embedding vector NOT NULL
    );
    CREATE INDEX IF NOT EXISTS chunks_by_source ON chunks USING hash (source);
    CREATE TABLE IF NOT EXISTS chunks_cursor AS SELECT 'start' AS cursor;
"""


def sync(mill: Tidemill | Remote, database: psycopg.Connection) -> tuple[int, int]:
    """Returns how many chunks it wrote, and how many it removed."""
    with database.transaction():
        database.execute(TABLES)
    # The cursor is saved with the chunks, so a run that fails changes neither.
    with database.transaction():
        [(since,)] = database.execute("SELECT cursor FROM chunks_cursor FOR UPDATE")
        changes = mill.export(chunks=True, vectors=True, since=since)
        if since == "start":
            database.execute("DELETE FROM chunks")
        database.execute("CREATE TEMPORARY TABLE incoming (LIKE chunks) ON COMMIT DROP")
        stale = []
        with database.cursor().copy("COPY incoming FROM STDIN") as copy:
            for one in changes:
                if isinstance(one, Removal):
                    stale.append(one.source)
                    continue
                # PostgreSQL's text cannot hold a NUL.
                place = one.id, one.source, one.position, one.text.replace("\0", ""), one.page, one.start
                copy.write_row((*place, Jsonb(one.meta), one.recipe, str(one.vector)))
        # An edit keeps the ids of the chunks that it did not touch, so the vector index keeps those too.
        removed = database.execute(
            "DELETE FROM chunks WHERE source = ANY(%s) AND NOT EXISTS "
            "(SELECT FROM incoming WHERE incoming.id = chunks.id)",
            [stale],
        ).rowcount
        written = database.execute(
            """
            INSERT INTO chunks SELECT * FROM incoming ON CONFLICT (id) DO UPDATE
            SET (position, page, start_seconds, meta, recipe, embedding) = (excluded.position, excluded.page,
                excluded.start_seconds, excluded.meta, excluded.recipe, excluded.embedding)
            WHERE chunks::text <> excluded::text
            """
        ).rowcount
        database.execute("UPDATE chunks_cursor SET cursor = %s", [changes.cursor])
    return written, removed


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    client = Remote if os.environ.get("TIDEMILL_SERVER_URL") else Tidemill
    with client() as mill, psycopg.connect(sys.argv[1], autocommit=True) as database:
        print("{:,} chunks written, {:,} removed.".format(*sync(mill, database)))
