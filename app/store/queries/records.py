"""Conditions and joins by which every reader finds what sources show now."""

import hashlib
import os
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, exists, func, select, text, true

from tidemill.store.columns import unescaped
from tidemill.store.database import Transaction
from tidemill.store.schema.core import items, jobs, needs, outputs, recipes, results, route_steps, sources

# For a query on outputs and needs.
IS_SHOWN = (needs.c.item_id == outputs.c.item_id) & (needs.c.stop == outputs.c.stop)
# The same, for a query that starts from results. The item leads it to the source.
HOLDS = (items.c.id == needs.c.item_id) & (outputs.c.source_id == items.c.source_id) & IS_SHOWN
# A source's id for each result that it shows. Add the columns and conditions of any of these tables.
SHOWN = (
    select(outputs.c.source_id)
    .select_from(sources)
    .join(outputs, outputs.c.source_id == sources.c.id)
    .join(recipes, recipes.c.id == outputs.c.recipe_id)
    .join(needs, IS_SHOWN)
    .join(results, results.c.id == needs.c.result_id)
    .where(results.c.output.is_not(None))
)
# For a query on sources. A file that has failed may be one that crashes its reader.
MAY_BE_OPENED = (
    (sources.c.status != "failed") | (sources.c.error_code == "partial") | sources.c.last_run_failed
)
# For a query on route_steps. Spelled as the partial index is, so that SQLite uses it.
IS_IN_A_RECORD = exists().where(
    outputs.c.job_id == route_steps.c.job_id,
    outputs.c.stop == route_steps.c.position,
    text("tidemill_outputs.state = 'done'"),
)


def source_key(tenant: str, name: bytes) -> bytes:
    # The folder's part keeps the sources of one walk close together in the index.
    folder = hashlib.sha256(name.rpartition(b"/")[0]).digest()[:4]
    return folder + hashlib.sha256(b"%s\0%s" % (tenant.encode(), name)).digest()[:16]


def is_tenants(tenant: str) -> ColumnElement[bool]:
    """For a query on sources. The sum keeps the planner off the index of revisions, which narrows nothing."""
    return (sources.c.tenant + "" == tenant) & sources.c.gone.is_(None)


def may_lie_within(column: ColumnElement[bytes], names: Collection[bytes]) -> ColumnElement[bool]:
    """Narrows a column of names to those that start as all of these do."""
    start = os.path.commonprefix(list(names)) or b""  # noqa: RUF071
    return func.substr(column, 1, len(start)) == start if start else true()


def source_named(tx: Transaction, tenant: str, name: bytes) -> Any:
    """Its record, if it has one. It may be named as it was ingested, or as rows show it."""
    keys = [source_key(tenant, spelling) for spelling in (name, unescaped(name))]
    named = select(sources).where(sources.c.key.in_(keys), sources.c.gone.is_(None))
    return tx.first(named.order_by(sources.c.key != keys[0]))


def recipes_shown(tx: Transaction, tenant: str) -> list[int]:
    used = select(route_steps.c.recipe_id).distinct().join(jobs, jobs.c.id == route_steps.c.job_id)
    return tx.scalars(used.where(jobs.c.tenant == tenant, IS_IN_A_RECORD))
