"""Gives an unfinished job a new edition of its route, once a release has raised a step's version.

The earlier editions stay at their positions, since ended items and records refer to them.
"""

from sqlalchemy import select

from tidemill.datatypes.route import Route
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.pipeline.state.recipes import save_route
from tidemill.steps.registry import is_outdated
from tidemill.store.database import Transaction
from tidemill.store.queries.routes import StoredRoute, load_route
from tidemill.store.schema.core import jobs


def upgrade_route(tx: Transaction, job_id: int, *, keep_text: bool = False) -> StoredRoute:
    """With `keep_text`, the steps that give text keep their recipes, and so find their stored results."""
    stored = load_route(tx, job_id)
    positions = stored.positions()
    kept = [stored.steps[at].recipe for at in positions if keep_text and stored.gives_text[at]]
    route: Route = stored.route()
    if not any(is_outdated(one.recipe) and one.recipe not in kept for one in route):
        return stored
    spec = JobSpec.of(tx.first(select(jobs.c.order).filter_by(id=job_id)))
    save_route(tx, job_id, spec.upgraded(route, kept), stored.editions[-1] + 1, positions.stop)
    return load_route(tx, job_id)
