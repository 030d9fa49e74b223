"""The folders, globs and prefixes that a reindex looks for new files in, each with what was asked of it."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import select

from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.store.columns import joined_changes, merged_meta, meta_of, printable
from tidemill.store.database import Transaction
from tidemill.store.queries.deletions import with_containers
from tidemill.store.queries.records import source_key
from tidemill.store.queries.routes import load_route
from tidemill.store.schema.core import watches


class Watch(msgspec.Struct, frozen=True):
    source: str
    steps: list[str]
    include: list[str]
    exclude: list[str]
    # What new files there get.
    meta: dict[str, Any]
    models: dict[str, str]
    params: dict[str, Any]


def watch_roots(tx: Transaction, tenant: str, job_id: int, spec: JobSpec, meta: str | None) -> None:
    """An ingest takes the place of a watch of the same steps, or of fewer steps and the same patterns."""
    if meta and spec.roots:
        wanted = spec.selection_by_root()
        for watch in stored(tx, tenant):
            # The files that are there already get this metadata too.
            root, selection = next(iter(JobSpec.of(watch).selection_by_root().items()))
            if wanted.get(root) == selection or any(
                one in wanted and not wanted[one] for one in with_containers(root)
            ):
                tx.run(_change(watch).values(meta=joined_changes(watch.meta, meta)))
    steps = {step for _, step in load_route(tx, job_id).shown()} if spec.roots else set()
    for root, selection in spec.selection_by_root().items():
        own, place, kept = spec.within({root: selection}), source_key(tenant, root), None
        for watch in tx.rows(select(watches).filter_by(place=place).order_by(watches.c.job_id)):
            old, old_steps = JobSpec.of(watch), set(watch.steps.split(","))
            if old_steps == steps or (old_steps < steps and old.selections == own.selections):
                own = replace(own, mounts=sorted({*own.mounts, *old.mounts}))
                kept = joined_changes(kept, watch.meta)
                tx.run(watches.delete().filter_by(place=place, steps=watch.steps))
        key = {"place": place, "steps": ",".join(sorted(steps)), "tenant": tenant}
        tx.insert(
            watches, [key | {"order": own.as_column(), "meta": joined_changes(kept, meta), "job_id": job_id}]
        )


def apply_overrides(tx: Transaction, tenant: str, reindex: JobSpec) -> None:
    """From now on, new files in its roots get the models and parameters that it named."""
    if reindex.overrides:
        for watch in tx.among(
            select(watches), watches.c.place, [source_key(tenant, root) for root in reindex.roots]
        ):
            steps = watch.steps.split(",")
            tx.run(
                _change(watch).values(
                    order=JobSpec.of(watch).overridden(reindex.overrides, steps).as_column()
                )
            )


def stop_watching(tx: Transaction, tenant: str, names: Collection[bytes]) -> bool:
    """These folders, and watched ones within them. Returns whether there were any."""
    wanted, roots = set(names), {one.place: JobSpec.of(one).roots[0] for one in stored(tx, tenant)}
    places = [place for place, root in roots.items() if not wanted.isdisjoint(with_containers(root))]
    tx.among(watches.delete(), watches.c.place, places)
    return bool(places)


def stored(tx: Transaction, tenant: str) -> list[Any]:
    """Oldest first."""
    return list(tx.rows(select(watches).filter_by(tenant=tenant).order_by(watches.c.job_id, watches.c.place)))


def listing(tx: Transaction, tenant: str) -> list[Watch]:
    found = []
    for watch in stored(tx, tenant):
        spec = JobSpec.of(watch)
        [(root, wanted)] = spec.selection_by_root().items()
        patterns, meta = (list(wanted.include), list(wanted.exclude)), meta_of(merged_meta(None, watch.meta))
        found.append(Watch(printable(root), sorted(spec.named), *patterns, meta, spec.models, spec.params))
    return sorted(found, key=lambda one: one.source)


def _change(watch: Any) -> Any:
    return watches.update().filter_by(place=watch.place, steps=watch.steps)
