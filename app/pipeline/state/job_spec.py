"""What a user asked for. A job keeps it, so that a reindex can ask again with today's code and files."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import msgspec
import psutil

from tidemill.datatypes.results import Recipe
from tidemill.datatypes.route import Route
from tidemill.errors import SetupError, UsageError
from tidemill.generation.selection import ROUTER
from tidemill.settings import Settings
from tidemill.sources.access_policy import AccessPolicy
from tidemill.sources.selection import Selection
from tidemill.steps.registry import DEFAULT_STEPS, at_installed_version, is_outdated, step_class
from tidemill.steps.route import build_route, with_todays_params

_PSEUDO_MOUNTS = ("/proc", "/sys", "/dev")


class JobSpec(msgspec.Struct, frozen=True, omit_defaults=True):
    # None for the default steps.
    steps: list[str] | None = None
    models: dict[str, str] = {}
    params: dict[str, Any] = {}
    # The folders, globs and prefixes in which new files may turn up.
    roots: list[bytes] = []
    # What was mounted then, which tells a folder that is unmounted from one that was emptied.
    mounts: list[bytes] = []
    # Set if it came over HTTP, and so may not read everything that a worker can.
    policy: AccessPolicy | None = msgspec.field(default=None, name="reach")
    # For each of the roots, which new files are wanted there. Empty if all are, everywhere.
    selections: list[Selection] = []
    # For a reindex, the models and parameters that the watches of its roots take on once it is whole.
    overrides: "JobSpec | None" = None

    def selection_by_root(self) -> dict[bytes, Selection]:
        return dict(zip(self.roots, self.selections or [Selection()] * len(self.roots), strict=False))

    def within(self, roots: Mapping[bytes, Selection]) -> "JobSpec":
        selections = list(roots.values()) if any(roots.values()) else []
        return msgspec.structs.replace(self, roots=list(roots), selections=selections)

    def work(self) -> str:
        """Equal for specs that differ only in where they look, and who gave them."""
        return msgspec.structs.replace(self.within({}), mounts=[], overrides=None).as_column()

    def route(self, settings: Settings) -> Route:
        return build_route(self.steps, self.models, self.params, settings)

    def upgraded(self, route: Route, kept: Collection[Recipe] = ()) -> Route:
        """Its `route` with today's recipe in the place of each outdated one, but for those `kept`."""
        fixed = {}
        for recipe in (one.recipe for one in route if not one.hidden):
            if recipe in kept or not is_outdated(recipe):
                fixed[recipe.step] = at_installed_version(recipe)
            # A model that was named stays as it was pinned. A default may have changed with the version.
            elif self.models.get(recipe.step) not in (None, step_class(recipe.step).default_model):
                fixed[recipe.step] = with_todays_params(at_installed_version(recipe))
        try:
            today = build_route(self.steps, self.models, self.params, fixed=fixed)
        except UsageError as error:
            raise SetupError(
                f"This release cannot go on with the job. {error} Cancel it, and run ingest again."
            ) from error
        stored = {at_installed_version(recipe).key(): recipe for recipe in kept}
        return [
            msgspec.structs.replace(one, recipe=stored.get(one.recipe.key(), one.recipe)) for one in today
        ]

    @property
    def named(self) -> set[str]:
        return set(DEFAULT_STEPS if self.steps is None else self.steps)

    def overridden(self, overrides: "JobSpec", steps: Collection[str]) -> "JobSpec":
        """With those of the other's models and parameters that are for these steps."""
        given = overrides.of_steps({*steps, ROUTER})
        return msgspec.structs.replace(
            self, models=self.models | given.models, params=self.params | given.params
        )

    def of_steps(self, steps: Collection[str]) -> "JobSpec":
        models = {step: model for step, model in self.models.items() if step in steps}
        return JobSpec(
            models=models,
            params={key: value for key, value in self.params.items() if key.rpartition(".")[0] in steps},
        )

    def as_column(self) -> str:
        return msgspec.json.encode(self, order="sorted").decode()

    @classmethod
    def of(cls, job: Any) -> "JobSpec":
        return msgspec.json.decode(job.order, type=cls)


def mounted_now() -> list[bytes]:
    points = {partition.mountpoint for partition in psutil.disk_partitions(all=True)}
    return sorted(os.fsencode(point) for point in points if not point.startswith(_PSEUDO_MOUNTS))
