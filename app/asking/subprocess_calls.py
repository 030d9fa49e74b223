"""What a question runs in child processes, so that a file that crashes a reader costs only itself."""

import functools
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.datatypes.model_ref import ModelRef
from tidemill.datatypes.results import Output, Recipe
from tidemill.errors import InputError, Problem
from tidemill.generation.messages import Picture
from tidemill.models.runtime.devices import Device
from tidemill.pipeline.execution.isolated import blaming

if TYPE_CHECKING:
    from tidemill.steps.base import AnyStep
    from tidemill.workers.model_host import ModelHost


class Unpacked(msgspec.Struct):
    name: str
    path: bytes
    problem: Problem | None = None


@blaming()
def unpack(path: bytes, shape: MediaInfo, folder: bytes, most: int) -> list[Unpacked]:
    from tidemill.media.containers import members

    found: list[Unpacked] = []
    for name, chunks in members(_path(path), shape):
        if len(found) == most:
            raise InputError(
                "too_large", f"This holds over {most:,} files. Ingest it, and ask with no source."
            )
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            found.append(Unpacked(name, os.fsencode(file.name)))
            try:
                file.writelines(chunks)
            except InputError as error:
                found[-1].problem = error.problem
    return found


@blaming()
def picture(path: bytes, shape: MediaInfo, part: Part, model: ModelRef) -> Picture:
    from tidemill.generation.image_inputs import picture_of

    return picture_of(_path(path), shape, part, model)


@blaming()
def infer(recipe: Recipe, batch: list[bytes]) -> list[Output | Problem]:
    from tidemill.pipeline.execution.step_code import infer_inputs

    step = _step(recipe)
    return infer_inputs(_host(), step, [codec.decode(one, step.prepared_type()) for one in batch])


@blaming()
def relevances(recipe: Recipe, query: str, vectors: bytes) -> list[float] | None:
    """Of each vector to the query, from 0 to 1."""
    import numpy as np

    step: Any = _step(recipe)
    if (wanted := step.embed_query(query, _host().device)) is None:
        return None
    cosines = np.frombuffer(vectors, "<f4").reshape(-1, len(wanted)) @ wanted
    return [float(one) for one in step.relevance(cosines)]


@blaming()
def speak(text: str, voice: str) -> bytes:
    from tidemill.models import speaking

    return speaking.speak(text, voice)


def _path(path: bytes) -> Path:
    return Path(os.fsdecode(path))


def _step(recipe: Recipe) -> "AnyStep":
    from tidemill.steps.registry import step_for

    return step_for(recipe)


@functools.cache
def _host() -> "ModelHost":
    from tidemill.system.hardware import core_count
    from tidemill.workers.model_host import ModelHost

    return ModelHost(Device(threads=core_count()))
