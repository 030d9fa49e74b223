"""The settings of OpenTelemetry's exporter."""

import os

# Far below the SDK's five seconds, since a command's own workers are killed soon after its job ends.
EXPORT_SECONDS = 0.1


def otlp_setting(name: str) -> str:
    for_traces, for_all = (os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}{name}") for signal in ("TRACES_", ""))
    return (for_traces or for_all or "").strip()
