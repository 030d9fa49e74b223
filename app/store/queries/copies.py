"""What is known of copies: the families of contents that are proven to be the same."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import exists, select

from tidemill.store.database import Transaction
from tidemill.store.schema.core import contents, results
from tidemill.store.schema.reuse import comparisons, copies, likenesses, reuses, sketches


class Evidence(msgspec.Struct, frozen=True, omit_defaults=True):
    proof: Literal["same model input", "same pixels", "same samples", "made again"]
    # How the copy was made again from the original.
    size: tuple[int, int] | None = None
    scale: float = 1
    filter: str | None = None
    compression: str | None = None

    def as_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str) -> "Evidence":
        return msgspec.json.decode(text, type=cls)


SAME_INPUT = Evidence("same model input")


class CopyLink(NamedTuple):
    """Two files by their SHA-256, the first proven from the second."""

    copy: bytes
    origin: bytes
    evidence: str


def add_sketches(tx: Transaction, recipe_id: int, rows: Sequence[dict[str, Any]]) -> None:
    """But for results that have one from an earlier try, or have been forgotten meanwhile."""
    unsketched = select(results.c.id).where(~exists().where(sketches.c.result_id == results.c.id))
    wanted = {found for (found,) in tx.among(unsketched, results.c.id, [row["result_id"] for row in rows])}
    new = [row | {"recipe_id": recipe_id} for row in rows if row["result_id"] in wanted]
    tx.insert(
        sketches, [row | {"id": id} for row, id in zip(new, tx.new_ids(sketches, len(new)), strict=True)]
    )


def families_of(tx: Transaction, hashes: Collection[bytes]) -> dict[bytes, bytes]:
    """A file that is no copy is its own family."""
    found = dict(tx.among(select(copies.c.sha256, copies.c.family), copies.c.sha256, hashes))
    return {sha256: found.get(sha256, sha256) for sha256 in hashes}


def members_of(tx: Transaction, families: Collection[bytes]) -> dict[bytes, bytes]:
    """Every file of these families, with its own."""
    found = tx.among(select(copies.c.sha256, copies.c.family), copies.c.family, families)
    return {family: family for family in families} | dict(found)


def record(tx: Transaction, links: Iterable[CopyLink]) -> None:
    """A file has one origin, so that a poor copy cannot join two originals that differ."""
    for copy, origin, evidence in links:
        family = families_of(tx, {copy, origin})
        if family[copy] != copy or family[origin] == copy:
            continue
        tx.run(copies.update().filter_by(family=copy).values(family=family[origin]))
        tx.insert(
            copies, [{"sha256": copy, "origin": origin, "family": family[origin], "evidence": evidence}]
        )


def prune(tx: Transaction) -> None:
    """Delete what was kept about results and contents that are gone."""
    for table in (sketches, reuses):
        tx.run(table.delete().where(~exists().where(results.c.id == table.c.result_id)))
    for column in (copies.c.sha256, likenesses.c.sha256, comparisons.c.one, comparisons.c.other):
        tx.run(column.table.delete().where(~exists().where(contents.c.sha256 == column)))
