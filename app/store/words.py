"""The full-text index over the passages of results: FTS5 on SQLite, a tsvector on PostgreSQL.

It is derived data. Text is split into words here, so that both databases agree on what a word is.
"""

import re
import unicodedata
from collections.abc import Sequence

from sqlalchemy import text

from tidemill.datatypes.media_info import WHOLE
from tidemill.datatypes.passages import passages
from tidemill.datatypes.results import Output, Placed
from tidemill.media.text.script_tags import as_words
from tidemill.store.database import Transaction
from tidemill.store.schema.words import (
    CONFIGURATION,
    POSTGRESQL_CONFIGURATION,
    POSTGRESQL_TABLE,
    SQLITE_TABLE,
    TABLE,
)
from tidemill.store.switches import keeps_indexes

# A passage's id is its result's id above these bits, and its position within them.
POSITION_BITS = 20

# PostgreSQL refuses a tsvector over 1 MB and a word over 2 kB.
_LONGEST_PASSAGE = 200_000
_LONGEST_WORD = 200
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u0652]")
# The range holds the Indic scripts, whose vowel signs are no letters to `\w`.
_WORD = re.compile(rf"(?:[^\W_]|[\u0900-\u0963\u0966-\u0dff{_UNSPACED}]){{1,{_LONGEST_WORD}}}")
_ASCII_FOLDED = re.sub(rb"[^a-z0-9\x80-\xff]", b" ", bytes(range(256)).lower())


def words(passage: str) -> list[str]:
    """Lower-cased and without accents. Scripts that put no space between words become overlapping pairs."""
    passage = as_words(passage)
    data = passage.encode(errors="replace")
    # To split at ASCII's signs is several times as fast, unless many pieces then need folding.
    if len(data) > 1.05 * len(passage):
        return _folded_words(passage)
    pieces = data.translate(_ASCII_FOLDED).decode().split()
    if passage.isascii() and max(map(len, pieces), default=0) <= _LONGEST_WORD:
        return pieces
    return [
        word
        for piece in pieces
        for word in ((piece,) if piece.isascii() and len(piece) <= _LONGEST_WORD else _folded_words(piece))
    ]


def _folded_words(passage: str) -> list[str]:
    folded = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", passage))).casefold()
    return _WORD.findall(UNSPACED_RUN.sub(_pairs, folded))


def _pairs(run: re.Match[str]) -> str:
    # The last character stands alone, so that each character starts some word.
    return f" {' '.join(run[0][at : at + 2] for at in range(len(run[0])))} "


def entries(result_id: int, output: Output) -> list[dict[str, int | str]]:
    return [
        {"id": result_id << POSITION_BITS | position, "words": " ".join(words(passage.text))}
        for position, passage in enumerate(passages([Placed(WHOLE, output)]))
    ]


def create_index(tx: Transaction) -> None:
    if not tx.is_sqlite:
        for statement in POSTGRESQL_CONFIGURATION:
            tx.run(text(statement))
    _create_table(tx)


def _create_table(tx: Transaction) -> None:
    for statement in SQLITE_TABLE if tx.is_sqlite else POSTGRESQL_TABLE:
        tx.run(text(statement))


def add(tx: Transaction, new: Sequence[dict[str, int | str]]) -> None:
    if not (new and keeps_indexes(tx)):
        return
    if tx.is_sqlite:
        tx.many(f"INSERT INTO {TABLE} (rowid, words) VALUES (?, ?)", new)
    else:
        vector = f"to_tsvector('{CONFIGURATION}', left(words, {_LONGEST_PASSAGE}))"
        given = "unnest(%b::bigint[], %b::text[]) AS given(id, words)"
        columns = [entry["id"] for entry in new], [entry["words"] for entry in new]
        tx.connection.exec_driver_sql(f"INSERT INTO {TABLE} SELECT id, {vector} FROM {given}", columns)


def remove(tx: Transaction, result_id: int, output: Output) -> None:
    """No search finds the result after this. `word_upkeep.erase_removed` then wipes it from the disk."""
    held = set(ids_between(tx, result_id, result_id))
    if held and tx.is_sqlite:
        # FTS5 keeps no copy of the text, so it must be told the words; and of no row that it lacks.
        if old := [entry for entry in entries(result_id, output) if entry["id"] in held]:
            tx.many(f"INSERT INTO {TABLE} ({TABLE}, rowid, words) VALUES ('delete', ?, ?)", old)
    elif held:
        tx.run(text(f"DELETE FROM {TABLE} WHERE id BETWEEN {min(held)} AND {max(held)}"))


def clear(tx: Transaction) -> None:
    tx.run(text(f"DROP TABLE IF EXISTS {TABLE}"))
    _create_table(tx)


def ids_between(tx: Transaction, first_result: int, last_result: int) -> list[int]:
    column = "rowid" if tx.is_sqlite else "id"
    low, high = first_result << POSITION_BITS, (last_result + 1) << POSITION_BITS
    return tx.scalars(text(f"SELECT {column} FROM {TABLE} WHERE {column} >= {low} AND {column} < {high}"))
