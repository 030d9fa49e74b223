"""The part of the client that tells of generative models."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from tidemill.client.local.base import ClientBase

if TYPE_CHECKING:
    from tidemill.generation.catalog import Listed


class Generating(ClientBase):
    def models(
        self, *, prefer: Literal["quality", "speed", "cost"] = "quality", check: bool = False
    ) -> "list[Listed]":
        """The registry. With `check`, each server is sent one tiny request, which holds none of your data."""
        from tidemill.generation.catalog import health_of, listing
        from tidemill.generation.router import Router
        from tidemill.generation.selection import Preferences

        router = Router(self.settings, urgent=True)
        found = listing(router.registry, Preferences(prefer))
        if not check:
            return found
        with ThreadPoolExecutor(len(found)) as pool:
            healths = pool.map(lambda one: health_of(router, router.registry.entries[one.name]), found)
            return [replace(one, health=health) for one, health in zip(found, healths, strict=True)]
