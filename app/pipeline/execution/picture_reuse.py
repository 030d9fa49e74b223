"""The dearest tier of `dedupe`: finds and proves the originals of a batch's pictures."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import select

from tidemill.datatypes.results import File
from tidemill.models.runtime.faiss import can_load_faiss
from tidemill.pipeline.execution.context import STAGE_SECONDS, StageRun
from tidemill.reuse.candidates import results_near, worth_a_proof
from tidemill.reuse.origins import ORIGINS, Copy, may_follow
from tidemill.reuse.proof import Picture, prove
from tidemill.reuse.sketch import Sketch
from tidemill.reuse.whole_files import hide_no_difference
from tidemill.sources.content_lookup import Gone, examined
from tidemill.store.database import Transaction
from tidemill.store.queries.copies import CopyLink, Evidence
from tidemill.store.schema.core import batches, results
from tidemill.store.schema.reuse import sketches
from tidemill.store.store import Store

# For each of a batch's pictures. A GPU's batches are larger than `STAGE_SECONDS` allows for.
_MEAN_PROOF_SECONDS = 1.0
_PATIENCE_SECONDS = 2.0


class _Sketched(NamedTuple):
    result: Any
    sketch: Sketch

    @property
    def order(self) -> tuple[tuple[int, bool], int]:
        """Lower for the likelier original."""
        return self.sketch.rank, self.result.id


def proven_copies(
    run: StageRun, wanted: Collection[int], twins: Collection[int], impatient: Collection[int]
) -> tuple[list[Copy], list[CopyLink]]:
    """Those of the results `wanted` that are copies. `twins` are known to be, and so are no originals."""
    with run.store.read() as tx:
        own = _sketched(tx, wanted)
    if not (own and can_load_faiss()):
        return [], []
    _let_earlier_batches_be_sketched(run)
    with run.store.read() as tx:
        pairs = _pairs_to_try(run, tx, own, impatient)
    copies: list[Copy] = []
    links = []
    # No result is both a copy and an original.
    are_copies, are_originals = set(twins), set[int]()
    deadline = time.monotonic() + max(STAGE_SECONDS, _MEAN_PROOF_SECONDS * len(wanted))
    for original, copy in pairs:
        if original.id in are_copies or copy.id in are_copies | are_originals or time.monotonic() > deadline:
            continue
        run.heartbeat.turn_to(copy.id)
        if proven := _prove(run.store, original, copy):
            evidence, is_whole_file = proven
            copies.append(Copy(copy.id, original.id, evidence))
            are_copies.add(copy.id)
            are_originals.add(original.id)
            if is_whole_file:
                links.append(CopyLink(copy.sha256, original.sha256, evidence.as_json()))
    run.heartbeat.turn_to(None)
    return copies, links


def _let_earlier_batches_be_sketched(run: StageRun) -> None:
    """Batches are prepared side by side, so a copy can overtake its original, and both would be computed."""
    unsketched = select(batches.c.id).filter_by(recipe_id=run.batch.recipe_id, stage="prepare")
    unsketched = unsketched.where(batches.c.id < run.batch.id, batches.c.holder.is_not(None))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with run.store.read() as tx:
            if tx.first(unsketched) is None:
                return
        time.sleep(0.02)


def _pairs_to_try(
    run: StageRun, tx: Transaction, own: Sequence[_Sketched], impatient: Collection[int]
) -> list[tuple[Any, Any]]:
    nearby = results_near(run.store, tx, run.batch.recipe_id, [one.sketch for one in own])
    others = _sketched(tx, {result_id for near in nearby for result_id in near})
    by_id = {other.result.id: other for other in others if other.result.error_code is None}
    pairs = []
    for copy, near in sorted(zip(own, nearby, strict=True), key=lambda pair: pair[0].order):
        usable = {
            result_id: by_id[result_id].sketch
            for result_id in sorted(by_id.keys() & near)
            if result_id != copy.result.id
            and may_follow(by_id[result_id].result, run.batch.id, copy.result.id in impatient)
        }
        pairs += [(by_id[result_id], copy) for result_id in worth_a_proof(copy.sketch, usable)]
    # Of two that are as fine, the later is more often the copy.
    pairs.sort(key=lambda pair: pair[0].order > pair[1].order)
    return [(original.result, copy.result) for original, copy in pairs]


def _sketched(tx: Transaction, result_ids: Collection[int]) -> Sequence[_Sketched]:
    query = ORIGINS.add_columns(*sketches.c["sha256", "page", "sketch"])
    found = tx.among(query.join(sketches, sketches.c.result_id == results.c.id), results.c.id, result_ids)
    return [_Sketched(row, sketch) for row in found if (sketch := Sketch.stored_as(row.sketch))]


def _prove(store: Store, original: Any, copy: Any) -> tuple[Evidence, bool] | None:
    """The evidence, and whether it holds for the two files as wholes."""

    def examine(before: File, after: File) -> tuple[Evidence, bool] | None:
        evidence = prove(Picture(before, original.page), Picture(after, copy.page))
        are_single = before.shape.pages == after.shape.pages == 1
        return (evidence, are_single and hide_no_difference(before, after)) if evidence else None

    with suppress(Gone):
        return examined(store, examine, original.sha256, copy.sha256)
    return None
