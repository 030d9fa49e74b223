"""Decides whether an error that a step or a reader raised is its input's fault."""

import logging
import os
import re
from pathlib import Path

from tidemill.errors import InputError, Problem, SetupError, UsageError
from tidemill.models.runtime.devices import Device
from tidemill.monitoring.redaction import redact
from tidemill.settings import Settings
from tidemill.steps.base import AnyStep
from tidemill.store.columns import printable
from tidemill.system import tracebacks
from tidemill.system.outages import as_outage

log = logging.getLogger(__name__)

# Not any mention of CUDA: torch names its kernel when a step has merely left a tensor on the CPU.
_CUDA_FAULT = re.compile(r"CUDA (error|driver error|fail)|\[CUDA\]")

OUT_OF_MEMORY = Problem(
    "out_of_memory",
    "Reading this file takes more memory than a worker may use. Split it, or run `tidemill retry` with more.",
)


def is_out_of_memory(error: BaseException) -> bool:
    """Runtimes have no common type for it, and none may be imported here."""
    signs = ("out of memory", "outofmemory", "bad_alloc", "failed to allocate", "alloc_failed")
    said = f"{type(error).__name__} {error}".lower()
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(s in said for s in signs)
    )


def exit_if_gpu_is_lost(error: Exception, device: Device) -> None:
    """Every later call on its context would fail too. A crash gets a new one, and splits the batch."""
    if device.is_gpu and _CUDA_FAULT.search(str(error)) and not is_out_of_memory(error):
        os._exit(1)


def blame_input(error: Exception, step: AnyStep | None = None, path: Path | None = None) -> Problem:
    """The problem to fail the input with. Raises `SetupError` instead if the input is not to blame."""
    if outage := as_outage(error):
        raise outage
    if isinstance(error, SetupError):
        raise error
    if isinstance(error, UsageError | ImportError):
        raise SetupError(f"{str(error).rstrip('.')}. Mend that on every worker's machine.") from error
    if isinstance(error, OSError) and _is_about_own_folder(error):
        raise SetupError(f"{error.filename} cannot be used: {error.strerror}. Check the folder.") from error
    if isinstance(error, InputError):
        return error.problem
    if is_out_of_memory(error):
        return OUT_OF_MEMORY
    log.error("An input met a bug", exc_info=error)
    is_users = step is not None and not step.is_built_in
    remedy = "Mend the step, and run `tidemill reindex`" if is_users else "This is a bug"
    trace = tracebacks.formatted(error, with_own_frames=not is_users)
    return Problem(
        "error", _shareable(f"{tracebacks.one_line(error)}. {remedy}.", path), _shareable(trace, path)
    )


def _shareable(text: str, path: Path | None) -> str:
    """Every tenant who holds the same bytes is shown it, so it names no source and no secret."""
    if path:
        text = text.replace(str(path), "<file>")
        text = re.sub(rf"(?<![\w.]){re.escape(path.name)}(?![\w])", "<file>", text)
    return printable(redact(text))


def _is_about_own_folder(error: OSError) -> bool:
    if not isinstance(error.filename, str | bytes | Path):
        return False
    path, settings = Path(os.fsdecode(error.filename)), Settings.load()
    # Making a folder fails at the first of its parents that cannot be made.
    return any(
        path.is_relative_to(own) or own.is_relative_to(path) for own in (settings.cache, settings.home)
    )
