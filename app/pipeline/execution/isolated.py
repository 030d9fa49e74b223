"""Calls for a child process, so that a file that crashes a reader costs a question or a forecast nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import MediaInfo
from tidemill.datatypes.results import File, Input, Output, Recipe
from tidemill.errors import InputError, Problem


@contextmanager
def blaming() -> Iterator[None]:
    """Makes any error an `InputError` or a `SetupError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        from tidemill.steps.blame import blame_input

        problem = blame_input(error)
        raise InputError(problem.code, problem.message) from None


@blaming()
def sniff(path: bytes, name: bytes) -> MediaInfo:
    from tidemill.media import sniff

    return sniff.sniff(Path(os.fsdecode(path)), os.fsdecode(name))


@blaming()
def prepare(recipe: Recipe, input: Input, path: bytes | None, shape: MediaInfo) -> bytes | Output | Problem:
    from tidemill.pipeline.execution.step_code import prepare_input
    from tidemill.steps.registry import step_for

    step = step_for(recipe)
    given = prepare_input(step, step.prepare, input, File(Path(os.fsdecode(path)), shape) if path else None)
    # As it would come from the store.
    return codec.decode(codec.encode(given), Output) if isinstance(given, Output) else given
