"""Which model serves a task, and which stand in for it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec

from tidemill.errors import UsageError
from tidemill.generation.registry import BUILT_IN, Entry, OutputKind, Registry
from tidemill.system.addresses import is_loopback

# A job's preferences are among its parameters, as `router.prefer`.
ROUTER = "router"
# The name that leaves the choice to the router.
AUTO = "auto"

# A call of the usual size, by which waits and costs are compared.
_USUAL_INPUT_TOKENS, _USUAL_OUTPUT_TOKENS = 1000, 200


class Preferences(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    prefer: Literal["quality", "speed", "cost"] = "quality"
    min_quality: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0
    # In seconds.
    max_wait: Annotated[float, msgspec.Meta(gt=0)] | None = None

    @classmethod
    def among(cls, params: Mapping[str, Any]) -> "Preferences":
        """From a job's parameters."""
        given = {
            key.removeprefix(f"{ROUTER}.").replace("-", "_"): value
            for key, value in params.items()
            if key.startswith(f"{ROUTER}.") and value is not None
        }
        try:
            return msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"A parameter of the router is wrong: {error}. It has prefer (quality, speed or cost), "
                "min_quality and max_wait."
            ) from None

    def allow(self, entry: Entry) -> bool:
        return entry.quality >= self.min_quality and usual_wait(entry) <= (self.max_wait or float("inf"))

    def rank(self, entry: Entry) -> tuple[float, ...]:
        cost = entry.usage(_USUAL_INPUT_TOKENS, _USUAL_OUTPUT_TOKENS).cost
        first = {"quality": -entry.quality, "speed": -entry.speed, "cost": cost}[self.prefer]
        return first, -entry.quality, cost, -entry.speed


class Task(NamedTuple):
    """What a model is wanted for."""

    name: str
    images: bool = False
    output: OutputKind = "text"

    def can_use(self, entry: Entry) -> bool:
        return entry.output == self.output and (not self.images or "image" in entry.inputs)


def usual_wait(entry: Entry) -> float:
    return _USUAL_OUTPUT_TOKENS / entry.speed


def choose(registry: Registry, task: Task, name: str | None, preferences: Preferences) -> Entry:
    """The named model, or else the best for the task."""
    if name and name != AUTO:
        entry = registry.named(name)
        if entry.output != task.output:
            raise UsageError(
                f"{name} gives {entry.output}, but {task.name} needs {task.output}. Name another."
            )
        if task.images and not entry.pinned().sees:
            remedy = (
                'If it does, add inputs = ["text", "image"] to its table.' if entry.url else "Name another."
            )
            raise UsageError(f"{name} takes no images, which {task.name} needs. {remedy}")
        return entry
    able = _candidates(registry, task)
    if not able:
        raise UsageError(f'No model gives {task.output}. List a server with output = "{task.output}".')
    if not (allowed := list(filter(preferences.allow, able))):
        there = "; ".join(f"{one.name}: quality {one.quality:g}, {usual_wait(one):.3g} s" for one in able)
        raise UsageError(
            f"No model for {task.name} is within the least quality and the longest wait ({there}). "
            "Ask for less, or list a better model."
        )
    return min(allowed, key=preferences.rank)


def fallbacks(
    registry: Registry, first: Entry, task: Task, preferences: Preferences, *, is_named: bool
) -> list[Entry]:
    """Those that its entry lists. If it lists none, and the router chose it, the router's next choices.

    Those never take the data to a host that the first choice would not have.
    """
    if first.fallbacks is not None:
        listed = [registry.entries[name] for name in first.fallbacks]
        return [one for one in listed if task.can_use(one) and one.quality >= preferences.min_quality]
    if is_named or first.name not in registry.listed or task.output == "embeddings":
        return []
    others = [one for one in _candidates(registry, task) if one.name != first.name and preferences.allow(one)]
    if first.url:
        near = [one for one in others if is_on_this_machine(one) or _host(one) == _host(first)]
    else:
        # A server on this machine may only be a gateway.
        near = [one for one in others if not one.url]
    return sorted(near, key=preferences.rank)


def is_on_this_machine(entry: Entry) -> bool:
    return not entry.url or is_loopback(_host(entry))


def _host(entry: Entry) -> str:
    return urlsplit(entry.url).hostname or ""


def _candidates(registry: Registry, task: Task) -> Sequence[Entry]:
    """A built-in model, which would be downloaded, serves only where the user has listed none that can."""
    own = [
        one
        for one in registry.listed.values()
        if task.can_use(one) and (task.name in one.tasks or not one.tasks)
    ]
    return own or [
        one for one in BUILT_IN.values() if task.can_use(one) and ("image" in one.inputs) == task.images
    ]
