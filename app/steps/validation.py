"""Refuses a mistaken step class as it is named, where it would otherwise fail late or in silence."""

import inspect
from collections.abc import Collection
from typing import Any

import msgspec

from tidemill.errors import UsageError
from tidemill.steps.base import AnyStep, Step
from tidemill.steps.inputs import ALL_KINDS, FORMS


def checked(name: str, step: Any, installed: Collection[str]) -> type[AnyStep]:
    if not (isinstance(step, type) and issubclass(step, Step)):
        raise UsageError(f"{name} is not a subclass of tidemill.Step. Make it one.")
    _check_attributes(name, step, installed)
    _check_methods(name, step)
    return step


def _check_attributes(name: str, step: Any, installed: Collection[str]) -> None:
    if not (isinstance(step.Params, type) and issubclass(step.Params, msgspec.Struct)):
        raise UsageError(f"Params of {name} is not a msgspec.Struct. Make it one.")
    reads = step.reads
    if not (isinstance(reads, str) and (reads in FORMS or ":" in reads or reads in installed)):
        raise UsageError(f"{name} reads {reads!r}. Choose from {', '.join(FORMS)}, or name a step.")
    for attribute in ("kinds", "assets", "after"):
        if isinstance(value := getattr(step, attribute), str):
            raise UsageError(f"`{attribute}` of {name} is a string. Write ({value!r},), with the comma.")
    if unknown := sorted(set(step.kinds) - ALL_KINDS):
        raise UsageError(f"{name} has the kind {unknown[0]!r}. Choose from {', '.join(sorted(ALL_KINDS))}.")


def _check_methods(name: str, step: Any) -> None:
    own = {
        method: getattr(step, method)
        for method in ("__init__", "prepare", "transform", "load", "infer")
        if getattr(step, method) is not getattr(Step, method)
    }
    if own.keys().isdisjoint(("prepare", "transform", "infer")):
        raise UsageError(f"{name} does nothing. Give it `infer`, or `transform` if it has no model.")
    if "load" in own and "infer" not in own:
        raise UsageError(f"{name} has `load`, but no `infer` to take the model. Add `infer`.")
    for method, function in own.items():
        wanted = list(inspect.signature(getattr(Step, method)).parameters)
        if inspect.iscoroutinefunction(function) or not _takes(step, method, len(wanted)):
            raise UsageError(
                f"`{method}` of {name} cannot be called. Write `def {method}({', '.join(wanted)})`."
            )


def _takes(step: Any, method: str, count: int) -> bool:
    function = inspect.getattr_static(step, method)
    try:
        # A static method or another callable is given the benefit of the doubt.
        if inspect.isfunction(function):
            inspect.signature(function, follow_wrapped=False).bind(*[None] * count)
    except TypeError:
        return False
    return True
