"""Metrics, traces and logs. docs/reference/monitoring.md says what each holds."""
