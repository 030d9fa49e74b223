"""The tokens and money that each job's calls took. A result that is reused takes none."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import select

from tidemill.generation.messages import Usage, summed
from tidemill.store.database import Transaction
from tidemill.store.schema.usage import spending


def spent_by(tx: Transaction, job_id: int) -> list[Usage]:
    query = select(*spending.c[Usage.__struct_fields__]).filter_by(job_id=job_id).order_by(spending.c.model)
    return [Usage(*row) for row in tx.rows(query)]


def add_spending(tx: Transaction, job_id: int, usages: Sequence[Usage]) -> None:
    totals = summed([*spent_by(tx, job_id), *usages])
    tx.run(spending.delete().filter_by(job_id=job_id))
    tx.insert(spending, [{"job_id": job_id} | msgspec.structs.asdict(total) for total in totals])
