"""How far each recording of a job is on its way to minutes. It is read off their needs."""

from collections import Counter

from sqlalchemy import func, or_, select

from tidemill.jobs.progress import Phase
from tidemill.store.database import Transaction
from tidemill.store.schema.core import items, needs, recipes, results, route_steps

_OF_STEP: dict[str, Phase] = {
    "transcribe": "transcribing",
    "minutes-notes": "summarizing",
    "minutes": "formatting",
}


def phases_of(tx: Transaction, job_id: int, unfinished: int, done: int) -> dict[Phase, int]:
    """How many items are in each phase that has any, earliest first. Empty unless the job makes minutes."""
    route = select(route_steps.c.position, recipes.c.step).join(
        recipes, recipes.c.id == route_steps.c.recipe_id
    )
    on_route = tx.rows(route.where(route_steps.c.job_id == job_id, recipes.c.step.in_(_OF_STEP)))
    phase_at = {position: _OF_STEP[step] for position, step in on_route}
    if "formatting" not in phase_at.values():
        return {}
    # A recording is pending until a worker is handed some of it.
    later = [position for position, phase in phase_at.items() if phase != phase_at[min(phase_at)]]
    has_begun = or_(needs.c.stop.in_(later), results.c.batch_id.is_not(None), results.c.job_id.is_(None))
    reached = (
        select(func.max(needs.c.stop))
        .select_from(items)
        .join(needs, needs.c.item_id == items.c.id)
        .join(results, results.c.id == needs.c.result_id)
        .where(items.c.job_id == job_id, items.c.status == "waiting", needs.c.stop.in_(phase_at), has_begun)
        .group_by(items.c.id)
    )
    found = Counter(phase_at[position] for position in tx.scalars(reached)) if unfinished else Counter()
    counts: dict[Phase, int] = {"pending": unfinished - found.total()}
    counts |= {phase: found[phase] for phase in _OF_STEP.values()}
    counts["completed"] = done
    return {phase: count for phase, count in counts.items() if count > 0}
