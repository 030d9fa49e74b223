"""Finds steps by name. Built-ins register by entry point, as a plug-in does."""

import functools
import os
import pkgutil
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from tidemill.datatypes.results import Recipe
from tidemill.errors import SetupError, UsageError
from tidemill.steps import versions
from tidemill.steps.base import AnyStep, is_tidemills
from tidemill.steps.loader import Edition, import_step, is_imported_by_the_application
from tidemill.steps.source_code import Code, read_code
from tidemill.steps.validation import checked
from tidemill.system.tracebacks import one_line

T = TypeVar("T")

DEFAULT_STEPS = ("parse", "ocr", "transcribe", "embed-text", "embed-image", "label", "thumbnail")


class Found(NamedTuple):
    step: type[AnyStep]
    version: str
    # None for a built-in, and for a step without source.
    code: Code | None = None
    edition: Edition | None = None


_instances: dict[bytes, tuple[AnyStep, Found]] = {}
# Classes that tests hand over, which need not be importable.
_lent: dict[str, Found] = {}
# Where earlier jobs found their steps.
_folders: dict[str, str] = {}


@functools.cache
def installed() -> dict[str, str]:
    """Each registered step's `module:Class`. No other package can take a built-in's name."""
    points = sorted(entry_points(group="tidemill.steps"), key=lambda point: is_tidemills(point.value))
    return {point.name: point.value for point in points}


def is_built_in(name: str) -> bool:
    return is_tidemills(installed().get(name, name))


def step_class(name: str) -> type[AnyStep]:
    """The step registered as `name`, or the class that `module:Class` names."""
    return find(name).step


def find(name: str) -> Found:
    """The step as its code is now."""
    if name in _lent:
        return _lent[name]
    target = _target(name)
    if is_built_in(name):
        return _built_in(name, target)
    if code := _code_now(name):
        found = _imported(name, code)
        versions.keep(name, found.version, code)
        return found
    step = _checked(name, _importing(name, lambda: pkgutil.resolve_name(target)))
    if "version" not in vars(step):
        raise UsageError(f"The step {name} has no source to take a version from. Set `version` in its class.")
    return Found(step, step.version)


def step_for(recipe: Recipe) -> AnyStep:
    """This process's instance for `recipe`. Refuses if its code would give another result."""
    key = recipe.key()
    if key not in _instances:
        try:
            found = _as_submitted(recipe)
        except UsageError as error:
            raise SetupError(str(error)) from error
        if versions.without_assets(found.version) != versions.without_assets(recipe.version):
            raise SetupError(
                f"The job needs version {recipe.version} of the step {recipe.step}, but version "
                f"{found.version} is installed here. Install the same release on every machine."
            )
        step = found.step(recipe)
        step._step_class = step_class
        _instances[key] = step, found
    step, found = _instances[key]
    if found.edition:
        found.edition.bring_forward()
    return step


def is_outdated(recipe: Recipe) -> bool:
    """Whether it is a built-in step's, whose version this release has raised."""
    if not (is_built_in(recipe.step) and recipe.version.isdecimal()):
        return False
    return int(recipe.version) < int(find(recipe.step).version)


def at_installed_version(recipe: Recipe) -> Recipe:
    """For today's code to read an outdated recipe's results. Nothing is stored under it."""
    return replace(recipe, version=find(recipe.step).version) if is_outdated(recipe) else recipe


def confirm_assets(step: AnyStep) -> None:
    """Unlike its code they are read from where they lie, so a stage asks before it works and after."""
    recipe = step.recipe
    if step.assets and (code := _instances[recipe.key()][1].code):
        try:
            mark = versions.assets_mark(type(step), code)
        except UsageError as error:
            raise SetupError(str(error)) from error
        if not recipe.version.endswith(mark):
            raise SetupError(
                f"The assets of the step {recipe.step} are not those that the job was submitted with. "
                "Put those back, or cancel the job and run ingest again."
            )


def is_edited(recipe: Recipe) -> bool:
    """Whether the step's code has changed since. It imports nothing."""
    if not (digest := versions.code_digest(recipe.version)):
        return False
    recall_folders([recipe])
    code = _code_now(recipe.step) if ":" in recipe.step or recipe.step in installed() else None
    return code is not None and code.digest != digest


def recall_folders(recipes: Iterable[Recipe]) -> None:
    """From now on, also look for these steps in the folders where they were found when submitted."""
    for name, version in dict.fromkeys((recipe.step, recipe.version) for recipe in recipes):
        if ":" in name and (code := versions.kept(name, version)) and (folder := code.project_folder):
            _folders[name] = folder


@contextmanager
def lent(step: type[AnyStep]) -> Iterator[str]:
    """A name under which this process alone finds this very class."""
    name = f"{_checked(repr(step), step).__module__}:{step.__qualname__}"
    # A lasting version spares each run of a test from converting the model again.
    code = None if "<locals>" in name else read_code(name)
    mark = code.digest + versions.assets_mark(step, code) if code else secrets.token_hex(8)
    _lent[name] = Found(step, f"object.{mark}")
    try:
        yield name
    finally:
        _lent.pop(name, None)


def _target(name: str) -> str:
    if not isinstance(name, str):
        raise UsageError(f"A step is named by a string such as 'myapp.steps:Mine', not by {name!r}.")
    target = name if ":" in name else installed().get(name)
    if target is None:
        raise UsageError(
            f"There is no step called {name!r}. Choose from {', '.join(sorted(installed()))}, "
            "or name a class of your own as module:Class."
        )
    module = target.partition(":")[0]
    if module == "__main__":
        raise UsageError(f"Workers cannot import {name}. Move the class to a module of its own.")
    if module.endswith(".py") or "/" in module:
        raise UsageError(f"{name} names a file. Name its module, as in myapp.steps:Mine.")
    return target


@functools.cache
def _built_in(name: str, target: str) -> Found:
    step = _checked(name, _importing(name, lambda: pkgutil.resolve_name(target)))
    return Found(step, step.version)


def _code_now(name: str) -> Code | None:
    target = _target(name)
    if target != name or is_imported_by_the_application(name.partition(":")[0]):
        return read_code(target)
    found = read_code(target, os.getcwd()) or read_code(target)
    return found or (read_code(target, _folders[name]) if name in _folders else None)


def _as_submitted(recipe: Recipe) -> Found:
    name = recipe.step
    code = None if is_built_in(name) or name in _lent else versions.kept(name, recipe.version)
    if code is None:
        return find(name)
    if not versions.code_digest(recipe.version):
        # Its author vouches for any code that carries this version, so the newest is taken.
        return _imported(name, read_code(code.target, code.folder) or code)
    if not Path(code.main.path or "").exists():
        moved = read_code(code.target)
        code = moved if moved and moved.digest == code.digest else code
    return _imported(name, code)


def _imported(name: str, code: Code) -> Found:
    step, edition = _importing(name, lambda: import_step(code))
    return Found(_checked(name, step), versions.version_of(step, code), code, edition)


def _importing(name: str, load: Callable[[], T]) -> T:
    try:
        return load()
    # A module that is also a script may parse arguments, and exit.
    except (Exception, SystemExit) as error:
        remedy = "Install it, or work in its folder" if isinstance(error, ImportError) else "Check its code"
        raise UsageError(f"The step {name} cannot be imported: {one_line(error)}. {remedy}.") from error


def _checked(name: str, step: Any) -> type[AnyStep]:
    return checked(name, step, installed())
