"""Turns an ingest on this machine into a job, or into a forecast of one."""

import secrets
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tidemill.jobs.defaults import Defaults, absolute_models
from tidemill.jobs.feeder import submit
from tidemill.jobs.ingest_options import Ingest, IngestOptions, WatchOptions, each_change
from tidemill.jobs.job import Job
from tidemill.jobs.producer import Producer
from tidemill.jobs.submit import Request
from tidemill.pipeline.state import records
from tidemill.pipeline.state.job_spec import JobSpec, mounted_now
from tidemill.sources.listing import Source
from tidemill.steps.route import build_route
from tidemill.store.store import Store

if TYPE_CHECKING:
    from tidemill.jobs.forecast import Forecast


def ingest(
    producer: Producer,
    tenant: str,
    sources: Sequence[Source],
    options: IngestOptions,
    began: int | None = None,
) -> Job:
    """`began` is as in `Request`."""
    asked = Ingest(producer.store.settings, sources, options)
    spec, listing, lines = _spec(asked), asked.listing, asked.listing.manifest
    request = Request(
        tenant,
        [*listing.names, lines.name] if lines else listing.names,
        spec,
        spec.route(producer.store.settings),
        asked.force,
        asked.priority,
        options.get("detach", False),
        asked.meta,
        selection=listing.selection,
        limit=listing.limit,
        max_failures=asked.max_failures,
        # What a watched folder gains at one time may well be all bad.
        may_stop=not options.get("found_in"),
        nonce=secrets.token_bytes(16) if lines and not lines.is_file else b"",
        began=began,
    )
    job = submit(producer, request, asked.found(), asked.passwords, options.get("on_progress"))
    if lines:
        producer.commit(
            lambda tx: records.remove(tx, lines.mended_lines(tx, tenant), "deleted", tx.between_listings())
        )
    return job


def watch(
    producer: Producer, tenant: str, sources: Sequence[Source], settle_seconds: float, options: WatchOptions
) -> Iterator[Job]:
    settings = producer.store.settings
    # So that a wrong step is refused before the first file comes.
    work = Defaults(settings).work(options.get("steps"), options.get("models"), options.get("params"))
    build_route(*work, settings)
    # What is forgotten from now on stays so, whatever becomes of its file.
    with producer.store.read() as tx:
        began = tx.between_listings()
    for changed in each_change(settings, sources, settle_seconds, options):
        yield ingest(producer, tenant, (), changed, began)


def forecast(store: Store, tenant: str, asked: Ingest) -> "Forecast":
    from tidemill.jobs.forecast import Forecaster
    from tidemill.system.hardware import core_count

    forecaster = Forecaster(store, tenant, core_count(), asked.passwords)
    forecaster.add(_spec(asked).route(store.settings), asked.found(), force=asked.force)
    return forecaster.forecast


def _spec(asked: Ingest) -> JobSpec:
    work, listing = asked.work, asked.listing
    spec = JobSpec(work.steps, absolute_models(work.models), work.params, mounts=mounted_now())
    return spec.within(dict.fromkeys(listing.roots, listing.selection))
