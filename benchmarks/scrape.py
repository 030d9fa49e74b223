"""What a scrape of the metrics costs when the tables are large.

    python -m benchmarks.scrape [ITEMS]

The rows are made in SQL: ITEMS items, a tenth as many ended jobs, and a running job with half as many queued
results. TIDEMILL_DATABASE_URL applies, and must name an empty database.
"""

import statistics
import sys
import tempfile
import time

from sqlalchemy import text

from tidemill.api.metrics import exposition
from tidemill.settings import Settings
from tidemill.store.store import Store


def fill(store: Store, count: int) -> None:
    def numbers(last: int) -> str:
        rising = f"SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {last}"
        return f"(WITH RECURSIVE n(i) AS ({rising}) SELECT i FROM n) n"

    key = f"CAST(CAST(i AS TEXT) AS {'BLOB' if store.database.is_sqlite else 'BYTEA'})"
    statements = [
        f"""INSERT INTO tidemill_jobs
            (id, tenant, key, description, "order", state, priority, producer, created_at)
            SELECT i, '', {key}, '', '', CASE i WHEN 1 THEN 'running' ELSE 'finished' END, 0, '', 0
            FROM {numbers(count // 10)}""",
        f"""INSERT INTO tidemill_recipes (id, key, step, definition, batch_work)
            SELECT i, {key}, 'ocr', '', 1 FROM {numbers(1)}""",
        """INSERT INTO tidemill_stops (job_id, position, recipe_id, reads)
            SELECT id, 0, 1, '' FROM tidemill_jobs""",
        f"""INSERT INTO tidemill_items (id, job_id, source_id, status, size)
            SELECT i, 1 + i / 11, i, 'done', 0 FROM {numbers(count)}""",
        f"""INSERT INTO tidemill_results (id, input_hash, recipe_id, status, item_id, job_id, work)
            SELECT i, {key}, 1, 'pending', i, 1, 1 FROM {numbers(count // 2)}""",
    ]
    for statement in statements if store.database.is_sqlite else [*statements, "ANALYZE"]:
        with store.write() as tx:
            tx.run(text(statement))


def main(count: str = "2000000") -> None:
    with tempfile.TemporaryDirectory() as home:
        store = Store(Settings.load(home=home))
        fill(store, int(count))
        times = []
        for _ in range(21):
            started = time.perf_counter()
            exposition(store)
            times.append(time.perf_counter() - started)
        store.close()
    print(f"{int(count):,} items: a scrape takes {1000 * statistics.median(times):.1f} ms (median of 21)")


if __name__ == "__main__":
    main(*sys.argv[1:])
