"""Asks the full-text index. A query is made of what `words` gives, so nothing in it can be an operator."""

import json
from collections.abc import Sequence

from sqlalchemy import text

from tidemill.store.database import Transaction
from tidemill.store.schema.words import CONFIGURATION, TABLE
from tidemill.store.words import POSITION_BITS, UNSPACED_RUN

# Words in a row.
Phrase = tuple[str, ...]
# Any of these spellings will do.
Term = tuple[Phrase, ...]


def passage_count(tx: Transaction, most: int) -> int:
    table = f"{TABLE}_docsize" if tx.is_sqlite else TABLE
    return int(tx.scalar(text(f"SELECT count(*) FROM (SELECT 1 FROM {table} LIMIT {most}) counted")))


def passages_with(
    tx: Transaction, terms: Sequence[Term], most: int, within: Sequence[int] | None, *, ranked: bool = False
) -> list[int]:
    """The ids of up to `most` passages that hold every term, and belong to the results `within` if given.

    Only those are ranked, so a word that is everywhere costs little more than a rare one.
    """
    values: dict[str, object] = {"query": _expression(terms, tx.is_sqlite)}
    if within is not None:
        values["within"] = json.dumps(within) if tx.is_sqlite else list(within)
    if tx.is_sqlite:
        column, rank, order = "rowid", "rank", "ORDER BY rowid DESC" if ranked else ""
        condition = f"{TABLE} MATCH :query"
        allowed = "SELECT value FROM json_each(:within)"
    else:
        query = f"to_tsquery('{CONFIGURATION}', :query)"
        column, rank, order = "id", f"-ts_rank(words, {query}, 1)", ""
        condition = f"words @@ {query}"
        allowed = "SELECT unnest(CAST(:within AS BIGINT[]))"
    if within is not None:
        condition += f" AND ({column} >> {POSITION_BITS}) IN ({allowed})"
    found = f"SELECT {column} AS id, {rank if ranked else 0} AS place FROM {TABLE} WHERE {condition} {order}"
    # As one value, since a row for each id would cost more than the search.
    joined = "group_concat(id)" if tx.is_sqlite else "string_agg(CAST(id AS TEXT), ',')"
    if ranked:
        sql = f"SELECT id FROM ({found} LIMIT {most}) found ORDER BY place, id"
        return tx.scalars(text(sql).bindparams(**values))
    ids = tx.scalar(text(f"SELECT {joined} FROM ({found} LIMIT {most}) found").bindparams(**values))
    return list(map(int, ids.split(","))) if ids else []


def _expression(terms: Sequence[Term], is_sqlite: bool) -> str:
    both, either = (" AND ", " OR ") if is_sqlite else (" & ", " | ")
    return both.join(f"({either.join(_phrase(phrase, is_sqlite) for phrase in term)})" for term in terms)


def _phrase(phrase: Phrase, is_sqlite: bool) -> str:
    # In the text, a run's last character may be the first of a pair.
    is_prefix = len(phrase[-1]) == 1 and bool(UNSPACED_RUN.match(phrase[-1]))
    if is_sqlite:
        return f'"{" ".join(phrase)}"' + ("*" if is_prefix else "")
    return "(" + " <-> ".join(f"'{word}'" for word in phrase) + (":*" if is_prefix else "") + ")"
