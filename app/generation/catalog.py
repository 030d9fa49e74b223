"""The registry as users see it."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from tidemill.errors import TidemillError
from tidemill.generation.messages import Prompt
from tidemill.generation.registry import Entry, InputKind, OutputKind, Registry
from tidemill.generation.selection import Preferences, Task, choose, is_on_this_machine

if TYPE_CHECKING:
    from tidemill.generation.router import Router

_NEEDS = {"text": Task(""), "images": Task("", images=True)}


class Listed(msgspec.Struct, frozen=True):
    """It holds no address and no variable's name, since tenants see it too."""

    name: str
    # built in, local or server
    place: str
    leaves_machine: bool
    inputs: tuple[InputKind, ...]
    output: OutputKind
    tasks: tuple[str, ...]
    quality: float
    speed: float
    input_price: float
    output_price: float
    call_price: float
    # Null for a local model's own.
    context: int | None
    # `text` or `images`, if the router would choose it for those.
    chosen_for: list[str]
    # Set if it was tried: "ok", or why not.
    health: str | None = None


def listing(registry: Registry, preferences: Preferences) -> list[Listed]:
    chosen = {need: _choice(registry, task, preferences) for need, task in _NEEDS.items()}
    return [
        Listed(
            place="server" if entry.url else "local" if entry.name in registry.listed else "built in",
            leaves_machine=not is_on_this_machine(entry),
            context=entry.pinned().context if entry.url else entry.context,
            chosen_for=[need for need, name in chosen.items() if name == entry.name],
            **{name: getattr(entry, name) for name in Listed.__struct_fields__ if _is_copied(name)},
        )
        for entry in registry.entries.values()
    ]


def with_health(router: "Router", found: list[Listed]) -> list[Listed]:
    with ThreadPoolExecutor(len(found)) as pool:
        healths = pool.map(lambda one: _health_of(router, router.registry.entries[one.name]), found)
        return [replace(one, health=health) for one, health in zip(found, healths, strict=True)]


def _health_of(router: "Router", entry: Entry) -> str | None:
    """Makes one tiny call of a server. None for a local model, and for one that paints, which is dear."""
    if not entry.url or entry.output == "image":
        return None
    try:
        if entry.output == "embeddings":
            router.embedder_of(entry.pinned()).embed(["OK"])
        else:
            router.alone(entry).complete(Prompt.of("Say OK.", max_tokens=16))
    except TidemillError as error:
        return str(error)
    return "ok"


def _is_copied(name: str) -> bool:
    return name != "context" and name in Entry.__struct_fields__


def _choice(registry: Registry, task: Task, preferences: Preferences) -> str | None:
    try:
        return choose(registry, task, None, preferences).name
    except TidemillError:
        return None
