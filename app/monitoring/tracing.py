"""One trace for each job. Its context is in the job's row, so no lost message or split batch can break it.

This module decides whether to trace. Only `spans` imports OpenTelemetry, and only if so.
"""

import functools
import logging
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from tidemill.monitoring.otlp import otlp_setting

if TYPE_CHECKING:
    from tidemill.monitoring.spans import Spans
    from tidemill.store.store import Store

log = logging.getLogger(__name__)

_LAST_EXPORT_SECONDS = 0.6


def is_wanted() -> bool:
    """An endpoint must be named: the SDK's default one is never used."""
    exporters = os.environ.get("OTEL_TRACES_EXPORTER") or "otlp"
    return bool(
        otlp_setting("ENDPOINT")
        and "otlp" in exporters.replace(" ", "").lower().split(",")
        and os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() != "true"
    )


@functools.cache
def spans() -> "Spans | None":
    """None if tracing is off. The variables may be meant for another program, so a fault stops no work."""
    if not is_wanted():
        return None
    if otlp_setting("PROTOCOL") not in ("", "http/protobuf"):
        log.warning("Nothing is traced. Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf.")
        return None
    try:
        from tidemill.monitoring.spans import Spans

        return Spans()
    except ImportError:
        log.warning("Nothing is traced. Install Tidemill's `tracing` extra.")
    except ValueError as error:
        log.warning("Nothing is traced, since an OTEL_* variable is wrong: %s", error)
    return None


def submission_context() -> str | None:
    """What to keep in the row of a job that is being submitted."""
    active = spans()
    return active.submission_context() if active else None


def stage_span(store: "Store", batch: Any) -> AbstractContextManager[Callable[[str], None]]:
    """Gives a function to call with the kind of error, if the stage fails."""
    active = spans()
    return active.stage(store, batch) if active else nullcontext(lambda _: None)


def flush() -> None:
    """For a process that ends without running its exit handlers."""
    if spans.cache_info().currsize and (active := spans()):
        active.flush()


def await_last_exports() -> None:
    """For a process that is about to kill others."""
    if is_wanted():
        time.sleep(_LAST_EXPORT_SECONDS)
