from contextlib import closing

from sqlalchemy import select

from tidemill.settings import Settings
from tidemill.store.schema.core import results
from tidemill.store.store import Store

AWKWARD = ['a "quoted", {braced} text', "NULL", "", "back\\slash %s ?", None]


def test_rows_written_together_read_back_as_they_were(site):
    settings = Settings.load(
        home=str(site.folder / "bulk"), database_url=site.environment.get("TIDEMILL_DATABASE_URL")
    )
    rows = [
        {
            "id": 2**40 + number,
            "input_hash": bytes([0, number, 255]),
            "recipe_id": 1,
            "status": "pending",
            "item_id": number,
            "work": [1, 0.5][number % 2],
            "error_message": message,
            "output": None,
        }
        for number, message in enumerate(AWKWARD)
    ]
    first, second = rows[0]["id"], rows[1]["id"]
    stored = select(*results.c[tuple(rows[0])]).order_by(results.c.id)
    with closing(Store(settings)) as store, store.write() as tx:
        tx.insert(results, rows)
        assert [row._asdict() for row in tx.rows(stored)] == rows
        tx.update(results, [{"status": "failed", "id": first}, {"status": "done", "id": first}])
        tx.update(results, [{"output": b"\0", "id": second}, {"output": None, "id": first}])
        changed = tx.among(stored, results.c.id, [first, second])
        # The same statement again, which is not compiled again.
        assert [row.id for row in tx.among(stored, results.c.id, [second, -1])] == [second]
        assert [row.item_id for row in tx.among(stored, results.c.item_id, [3, None])] == [3]
        assert len(tx.among(stored, results.c.error_message, AWKWARD)) == len(AWKWARD) - 1
        again = [row | {"item_id": 9} for row in rows[:2]]
        tx.insert(results, again, "ON CONFLICT (id) DO UPDATE SET item_id = excluded.item_id")
        assert [row.item_id for row in tx.rows(stored)] == [9, 9, 2, 3, 4]
    assert [(row.status, row.output) for row in changed] == [("done", None), ("pending", b"\0")]
