"""Fills in from the settings file what an ingest's own arguments leave open."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from tidemill.datatypes import tolerance
from tidemill.errors import UsageError
from tidemill.generation.selection import ROUTER
from tidemill.settings import Settings
from tidemill.sources.selection import Selection
from tidemill.steps.extraction.schemas import with_schema_read
from tidemill.steps.registry import DEFAULT_STEPS, installed
from tidemill.steps.route import build_route
from tidemill.system.config_file import IngestDefaults, dotted

Patterns = Sequence[str] | str | None


class Work(NamedTuple):
    steps: list[str] | None
    models: dict[str, str]
    params: dict[str, Any]


class Defaults:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._file = settings, settings.file()
        self._said = self._file.table("ingest", IngestDefaults)

    def work(
        self,
        steps: Sequence[str] | None,
        models: Mapping[str, str] | None,
        params: Mapping[str, Any] | None,
        *,
        runs_here: bool = True,
    ) -> Work:
        """The file's models and parameters count only for the steps that run."""
        given = self._said.steps if steps is None else steps
        names = [name.strip() for name in given.split(",")] if isinstance(given, str) else given
        chosen = None if names is None else sorted(set(names))
        filed_models = {step: self._file.model(name) for step, name in self._said.models.items()}
        filed_params = dict(dotted(self._said.params))

        def for_steps(running: Collection[str]) -> Work:
            filed = {key: value for key, value in filed_params.items() if _step_of(key) in running}
            return Work(
                chosen,
                {step: name for step, name in filed_models.items() if step in running} | dict(models or {}),
                with_schema_read(filed, self._file.absolute) | with_schema_read(params or {}),
            )

        named = {*(DEFAULT_STEPS if chosen is None else chosen), ROUTER}
        others = {*filed_models, *map(_step_of, filed_params)} - named
        if not others or not runs_here:
            return for_steps(named)
        if unknown := [step for step in others if ":" not in step and step not in installed()]:
            raise UsageError(
                f"{self._file.path} sets something for {min(unknown)!r}, which is no step."
                f" Choose from {', '.join(sorted(installed()))}."
            )
        return for_steps(
            named | {route_step.recipe.step for route_step in build_route(*for_steps(named), self._settings)}
        )

    def selection(self, include: Patterns, exclude: Patterns) -> Selection:
        """What the file excludes stays excluded, unless a pattern with `!` takes it back."""
        included = _listed(include) or _listed(self._said.include)
        return Selection.of(included, [*_listed(self._said.exclude), *_listed(exclude)])

    def max_failures(self, given: int | str | None) -> str | None:
        return tolerance.checked(self._said.max_failures if given is None else given)

    def priority(self, given: int | None) -> int:
        return self._said.priority if given is None else given

    def meta(self, given: Mapping[str, Any] | None) -> dict[str, Any]:
        return self._said.meta | dict(given or {})


def absolute_models(models: Mapping[str, str] | None) -> dict[str, str]:
    """A model's folder must mean the same to a later reindex, wherever that is run."""
    given = {step: os.fspath(name) for step, name in (models or {}).items()}
    return {step: os.path.abspath(name) if os.path.isdir(name) else name for step, name in given.items()}


def _step_of(key: str) -> str:
    return key.rpartition(".")[0] or key


def _listed(patterns: Patterns) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns or ())
