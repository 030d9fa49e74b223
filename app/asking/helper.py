"""A process that reads files for questions, so that one that crashes or hangs a reader costs only itself."""

import functools
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

import msgspec

from tidemill import activity, codec, lifeline
from tidemill.errors import InputError, Outage, Problem, SetupError
from tidemill.generation.messages import Picture
from tidemill.media.content import Part, Shape
from tidemill.models.devices import Device
from tidemill.models.hub import ModelRef
from tidemill.startup import claim_process, collect_seldom
from tidemill.steps.records import File, Input, Output, Recipe

if TYPE_CHECKING:
    from tidemill.steps.base import AnyStep
    from tidemill.workers.model_host import ModelHost


class Said(msgspec.Struct, omit_defaults=True):
    """With none of the first three set, it is a sign of life."""

    value: bytes | None = None
    problem: Problem | None = None
    fault: str | None = None
    passes: bool = False
    loading: str | None = None


class Unpacked(msgspec.Struct):
    name: str
    path: bytes
    problem: Problem | None = None


def sniff(path: bytes, name: bytes) -> Shape:
    from tidemill.media import sniff

    return sniff.sniff(_path(path), os.fsdecode(name))


def unpack(path: bytes, shape: Shape, folder: bytes, most: int) -> list[Unpacked]:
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


def picture(path: bytes, shape: Shape, part: Part, model: ModelRef) -> Picture:
    from tidemill.generation.pictures import picture_of

    return picture_of(_path(path), shape, part, model)


def prepare(recipe: Recipe, input: Input, path: bytes | None, shape: Shape) -> Output | bytes:
    prepared = _step(recipe).prepare(input, File(_path(path), shape) if path else None)
    return prepared if isinstance(prepared, Output) else codec.encode(prepared)


def infer(recipe: Recipe, batch: list[bytes]) -> list[Output]:
    step = _step(recipe)
    return step.run(_host().get(step), [codec.decode(one, step.prepared_type()) for one in batch])


def relevances(recipe: Recipe, query: str, vectors: bytes) -> list[float] | None:
    """Of each vector to the query, from 0 to 1."""
    import numpy as np

    step: Any = _step(recipe)
    if (wanted := step.embed_query(query, _host().device)) is None:
        return None
    cosines = np.frombuffer(vectors, "<f4").reshape(-1, len(wanted)) @ wanted
    return [float(one) for one in step.relevance(cosines)]


def speak(text: str, voice: str) -> bytes:
    from tidemill.models import speaking

    return speaking.speak(text, voice)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    one.__name__: one for one in (sniff, unpack, picture, prepare, infer, relevances, speak)
}


@functools.cache
def signature(name: str) -> tuple[Any, Any]:
    """The types of an operation's arguments, as a tuple, and of its value."""
    hints = get_type_hints(_OPERATIONS[name])
    value = hints.pop("return")
    return tuple.__class_getitem__(tuple(hints.values())), value


def _path(path: bytes) -> Path:
    return Path(os.fsdecode(path))


def _step(recipe: Recipe) -> "AnyStep":
    from tidemill.steps.registry import step_for

    return step_for(recipe)


@functools.cache
def _host() -> "ModelHost":
    from tidemill.workers.model_host import ModelHost

    return ModelHost(Device(threads=int(sys.argv[2])))


def _carry_out(name: str, packed: bytes) -> Said:
    arguments = codec.decode(packed, signature(name)[0])
    try:
        return Said(codec.encode(_OPERATIONS[name](*arguments)))
    except InputError as error:
        return Said(problem=error.problem)
    except Exception as error:
        from tidemill.pipeline.blame import blame_input

        try:
            return Said(problem=blame_input(error))
        except SetupError as fault:
            return Said(fault=str(fault), passes=isinstance(fault, Outage))


def _serve(connection: Connection) -> None:
    sending = threading.Lock()

    def say(said: Said) -> None:
        with sending:
            connection.send_bytes(codec.encode(said))

    while True:
        name, packed = codec.decode(connection.recv_bytes(), tuple[str, bytes])
        with activity.reported_to(lambda loading: say(Said(loading=loading))):
            activity.tick()
            said = _carry_out(name, packed)
        say(said)


if __name__ == "__main__":
    claim_process()
    collect_seldom()
    lifeline.exit_when_closed(sys.stdin.fileno())
    try:
        _serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        os._exit(0)
