"""What a step may go by when its model is fixed, as a job is submitted."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tidemill.generation.registry import Registry
from tidemill.generation.selection import Preferences
from tidemill.settings import Settings


@dataclass(frozen=True)
class Choice:
    step: str
    params: Mapping[str, Any]
    preferences: Preferences
    settings: Settings | None

    @functools.cached_property
    def registry(self) -> Registry:
        return Registry.of(self.settings or Settings.load())
