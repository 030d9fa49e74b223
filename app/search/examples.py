"""Turns the file that a search is to be like into vectors."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import func, select

from tidemill.datatypes.results import Output
from tidemill.datatypes.route import Route, RouteStep
from tidemill.errors import SetupError, UsageError
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.search.embedders import DEVICE, Embedder
from tidemill.sources.walk import resolve, walk
from tidemill.steps.registry import at_installed_version, is_outdated
from tidemill.store.columns import output_of
from tidemill.store.database import Transaction
from tidemill.store.queries.records import SHOWN, source_named
from tidemill.store.queries.routes import load_route
from tidemill.store.schema.core import jobs, needs, recipes, results, route_steps, sources
from tidemill.store.store import Store

if TYPE_CHECKING:
    from tidemill.search.index.vectors import Floats

# A long example is stood for by this many of its vectors, spread evenly over it.
_SAMPLES = 4


class Example(NamedTuple):
    # Set if it has been ingested.
    source_id: int | None
    # By the id of their recipe.
    vectors: dict[int, "Floats"]


def example_of(
    store: Store, tenant: str, like: str | os.PathLike[str], embedders: Mapping[int, Embedder]
) -> Example:
    if not embedders:
        raise UsageError(
            "Nothing here has vectors to compare a file with. Ingest with embed-text or embed-image."
        )
    name = resolve(like, must_exist=False)
    with store.read() as tx:
        source = source_named(tx, tenant, name)
        source_id = source.id if source else None
        outputs = _stored(tx, source.id, embedders) if source and not _has_changed(source) else {}
        routes = {} if outputs else {one: _route_to(tx, tenant, one) for one in embedders}
    if not outputs:
        runnable = {one: route for one, route in routes.items() if embedders[one].is_runnable}
        served = [one for one in embedders.values() if one.recipe.model and one.recipe.model.on_server]
        with served[0].router.as_current() if served else nullcontext():
            outputs = _computed(Path(os.fsdecode(name)), runnable)
    return Example(source_id, {recipe_id: _samples(own) for recipe_id, own in outputs.items()})


def _has_changed(source: Any) -> bool:
    """Whether a file with its name is here, and is not the one that was read."""
    if not (source.stamp and os.path.isfile(source.name)):
        return False
    [now] = walk([source.name], (), patterns=False)
    return not (now.outcome or now.is_unchanged(source))


def _stored(tx: Transaction, source_id: int, recipe_ids: Iterable[int]) -> dict[int, list[Output]]:
    own = SHOWN.with_only_columns(results.c.recipe_id, results.c.id).where(
        sources.c.id == source_id, recipes.c.id.in_(recipe_ids), results.c.vectors.is_not(None)
    )
    result_ids = defaultdict(list)
    for recipe_id, result_id in tx.rows(own.order_by(needs.c.ordinal)):
        result_ids[recipe_id].append(result_id)
    packed = select(results.c.output, results.c.vectors)
    return {
        recipe_id: [output_of(*tx.first(packed.filter_by(id=ids[at]))) for at in _spread(len(ids))]
        for recipe_id, ids in result_ids.items()
    }


def _route_to(tx: Transaction, tenant: str, recipe_id: int) -> Route:
    """The steps that lead to the recipe in the latest job that ran it. The recipe's own comes last."""
    latest = select(func.max(jobs.c.id)).join(route_steps, route_steps.c.job_id == jobs.c.id)
    job_id = tx.scalar(latest.where(jobs.c.tenant == tenant, route_steps.c.recipe_id == recipe_id))
    stored = load_route(tx, job_id)
    position = stored.recipe_ids.index(recipe_id)
    route, recipe = stored.route(position), stored.steps[position].recipe
    if any(is_outdated(one.recipe) for one in route):
        # Its model must stay the one that made the stored vectors.
        route = JobSpec.of(tx.first(select(jobs.c.order).filter_by(id=job_id))).upgraded(route, [recipe])
    wanted = [[one.recipe for one in route].index(recipe)]
    for position in wanted:
        wanted += route[position].reads.values()
    kept = sorted(set(wanted))
    return [
        RouteStep(at_installed_version(one.recipe), {name: kept.index(at) for name, at in one.reads.items()})
        for one in (route[position] for position in kept)
    ]


def _computed(path: Path, routes: Mapping[int, Route]) -> dict[int, list[Output]]:
    from tidemill.testing import run_route

    if not path.is_file():
        raise UsageError(f"{path} is no file, and no source with vectors here.")
    outputs, cause = {}, "The recipes here give it no vector."
    for recipe_id, route in routes.items():
        try:
            [trial] = run_route([path], route, DEVICE)
        except SetupError as error:
            cause = str(error)
            continue
        if own := [one.output for one in trial.outputs.get(route[-1].recipe.step, ()) if one.output.vectors]:
            outputs[recipe_id] = [own[at] for at in _spread(len(own))]
        elif trial.outcome.problem and trial.outcome.problem.code != "no_step":
            cause = trial.outcome.problem.message
    if not outputs:
        raise UsageError(f"{path} cannot serve as an example. {cause}")
    return outputs


def _spread(count: int) -> list[int]:
    return sorted({(2 * at + 1) * count // (2 * _SAMPLES) for at in range(_SAMPLES)})


def _samples(outputs: Iterable[Output]) -> "Floats":
    import numpy as np

    vectors = np.concatenate(
        [np.frombuffer(one.vectors or b"", "<f4").reshape(max(len(one.segments), 1), -1) for one in outputs]
    )
    return vectors[_spread(len(vectors))]
