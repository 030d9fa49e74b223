"""The spans, which hold ids, steps and routes, and never a source's name, a query or an error's text."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from typing import Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Link, Span, SpanKind, StatusCode, format_trace_id, use_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from sqlalchemy import select

from tidemill.errors import Outage
from tidemill.monitoring import logs
from tidemill.monitoring.otlp import EXPORT_SECONDS, otlp_setting
from tidemill.store.schema.core import jobs, results
from tidemill.store.store import Store
from tidemill.system.processes import this_machine

# For an export with its retries. A process waits for its last one as it ends.
_TIMEOUT_SECONDS = 2
_W3C = TraceContextTextMapPropagator()


class Spans:
    """Has a provider of its own, and leaves the global one to any program that embeds Tidemill."""

    def __init__(self) -> None:
        own: dict[str, str | int] = {
            SERVICE_NAME: "tidemill",
            SERVICE_VERSION: version("tidemill"),
            "host.name": this_machine().partition(":")[0],
            "process.pid": os.getpid(),
        }
        self._provider = TracerProvider(resource=Resource.create(own).merge(OTELResourceDetector().detect()))
        delay = None if os.environ.get("OTEL_BSP_SCHEDULE_DELAY") else 1000 * EXPORT_SECONDS
        exporter = OTLPSpanExporter(timeout=None if otlp_setting("TIMEOUT") else _TIMEOUT_SECONDS)
        self._provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=delay))
        self._tracer = self._provider.get_tracer("tidemill")

    def flush(self) -> None:
        self._provider.force_flush()

    def submission_context(self) -> str:
        """A child of the request's span, or of whatever span the calling program is in."""
        carrier: dict[str, str] = {}
        with self._tracer.start_as_current_span("submit", kind=SpanKind.PRODUCER):
            _W3C.inject(carrier)
        return carrier.get("traceparent", "")

    @contextmanager
    def request(self, method: str, headers: Mapping[str, str]) -> Iterator[Callable[[str, int], None]]:
        """Gives a function to call with the route and the status, once they are known."""
        span = self._tracer.start_span(method, _W3C.extract(headers), SpanKind.SERVER)

        def describe(route: str, status: int) -> None:
            span.update_name(f"{method} {route}".strip())
            span.set_attributes({"http.request.method": method, "http.response.status_code": status})
            if route:
                span.set_attribute("http.route", route)
            if status >= 500:
                _mark_failed(span, str(status))

        with _current(span):
            yield describe

    @contextmanager
    def stage(self, store: Store, batch: Any) -> Iterator[Callable[[str], None]]:
        """Small jobs share a batch, and each of their traces gets a span for it."""
        started, contexts = time.time_ns(), _contexts_of(store, batch)
        attributes = {"tidemill.batch": batch.id, "tidemill.step": batch.step, "tidemill.stage": batch.stage}

        def start(job_id: int, *links: Link) -> Span:
            return self._tracer.start_span(
                batch.stage if batch.recipe_id is None else f"{batch.stage} {batch.step}",
                _W3C.extract({"traceparent": contexts.get(job_id) or ""}, Context()),
                SpanKind.CONSUMER,
                attributes | {"tidemill.job": job_id, "tidemill.work": batch.work},
                links,
                started,
            )

        own = start(batch.job_id)
        shared = [
            start(job_id, Link(own.get_span_context()))
            for job_id, context in contexts.items()
            if context and job_id != batch.job_id
        ]

        def fail(kind: str) -> None:
            for span in (own, *shared):
                _mark_failed(span, kind)

        with ExitStack() as stack:
            for span in shared:
                stack.callback(span.end)
            stack.enter_context(_current(own))
            yield fail


def _mark_failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


@contextmanager
def _current(span: Span) -> Iterator[None]:
    # An exception's text may name a source or a password.
    with (
        use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False),
        logs.about(trace=format_trace_id(span.get_span_context().trace_id)),
    ):
        yield


def _contexts_of(store: Store, batch: Any) -> dict[int, str | None]:
    owners = select(results.c.job_id).filter_by(batch_id=batch.id)
    with suppress(Outage), store.read() as tx:
        job_ids = {batch.job_id, *tx.scalars(owners.distinct())}
        return dict(tx.among(select(jobs.c.id, jobs.c.trace), jobs.c.id, job_ids))
    return {}
