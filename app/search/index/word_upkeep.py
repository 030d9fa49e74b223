"""Compares the word index with the results that it is derived from, builds it anew, and wipes it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, select, text

from tidemill.store import words
from tidemill.store.columns import output_of
from tidemill.store.database import Transaction
from tidemill.store.schema.core import recipes, results
from tidemill.store.schema.words import TABLE
from tidemill.store.store import Store
from tidemill.store.switches import keeps_indexes

_PAGE_RESULTS = 500


def result_pages(
    tx: Transaction, *columns: ColumnElement[Any], text_only: bool = False
) -> Iterator[Sequence[Any]]:
    """Every result that is done, with its id, its output and `columns`."""
    done = select(results.c.id, results.c.output, *columns).filter_by(status="done")
    if text_only:
        done = done.where(
            results.c.recipe_id.in_(tx.scalars(select(recipes.c.id).where(recipes.c.gives_text)))
        )
    after = 0
    while page := tx.rows(done.where(results.c.id > after).order_by(results.c.id).limit(_PAGE_RESULTS)):
        yield page
        after = page[-1].id


def mismatches(tx: Transaction) -> list[int]:
    """The ids of the passages that are in the index or in the results, but not in both."""
    wrong: list[int] = []
    after = 0
    for page in _indexed_pages(tx):
        expected = {int(entry["id"]) for entry in _entries(page)}
        wrong += expected.symmetric_difference(words.ids_between(tx, after + 1, page[-1].id))
        after = page[-1].id
    return wrong + words.ids_between(tx, after + 1, 1 << 40)


def rebuild_words(tx: Transaction) -> None:
    words.clear(tx)
    for page in _indexed_pages(tx):
        words.add(tx, _entries(page))


def erase_removed(store: Store) -> None:
    """Rewrite the index, whose pages still hold the words of removed results. Not within a transaction."""
    if store.database.is_sqlite:
        with store.write() as tx:
            tx.run(text(f"INSERT INTO {TABLE} ({TABLE}) VALUES ('optimize')"))
        store.database.scrub()
    else:
        store.database.outside_transaction(f"VACUUM FULL {TABLE}")


def _indexed_pages(tx: Transaction) -> Iterable[Sequence[Any]]:
    return result_pages(tx, text_only=True) if keeps_indexes(tx) else ()


def _entries(page: Sequence[Any]) -> list[dict[str, int | str]]:
    entries = []
    for result in page:
        # A result that cannot be read is a finding of its own.
        with suppress(msgspec.DecodeError):
            entries += words.entries(result.id, output_of(result.output or b""))
    return entries
