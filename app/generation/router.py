"""The way to any generative model. A process keeps one router, which keeps its models warm."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cachetools import LRUCache
from msgspec.structs import replace

from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import SetupError, UsageError
from tidemill.generation.chat import ServerChat
from tidemill.generation.embeddings import Embedder
from tidemill.generation.image_generation import ImageGenerator
from tidemill.generation.limits import Limiter
from tidemill.generation.local import LocalChat
from tidemill.generation.messages import Usage
from tidemill.generation.registry import Entry, Registry
from tidemill.generation.selection import AUTO, Preferences, Task, choose, fallbacks
from tidemill.generation.server import WaitPolicy
from tidemill.generation.writer import Chain, Chat, Writer
from tidemill.models.runtime.devices import Device
from tidemill.settings import Settings

_NO_PREFERENCES = Preferences()
# Long enough for a limit by the minute to give room.
_PATIENCE_SECONDS = 65
_PATIENCE_WITH_FALLBACK = 10
# One for text and one for images.
_MODELS_KEPT = 2

_current: "Router | None" = None


class Router:
    def __init__(
        self,
        settings: Settings,
        device: Device | None = None,
        limiter: Limiter | None = None,
        *,
        urgent: bool = False,
        spend: Callable[[Usage], None] = lambda _: None,
    ) -> None:
        """With `urgent`, someone waits for each answer. `spend` hears of every call that was answered."""
        self.settings, self.spend = settings, spend
        # Called before a local model stands in for a server.
        self.make_room: Callable[[], None] = lambda: None
        self._device, self._limiter, self._urgent = device or Device(), limiter or Limiter(), urgent
        self._down_until: dict[str, float] = {}
        self._kept: LRUCache[ModelRef, LocalChat] = LRUCache(_MODELS_KEPT)
        self._read: tuple[object, Registry] | None = None
        self._lock = threading.Lock()

    @staticmethod
    def current() -> "Router":
        """The one that steps use. In a worker it shares its limits with all the others."""
        return _current or Router(Settings.load())

    @contextmanager
    def as_current(self) -> Iterator[None]:
        global _current
        outer, _current = _current, self
        try:
            yield
        finally:
            _current = outer

    def on(self, device: Device) -> "Router":
        """Local models that it has yet to give run on this device."""
        self._device = device
        return self

    @property
    def registry(self) -> Registry:
        """As the settings file is now."""
        path = self.settings.config
        stamp = os.path.isfile(path) and (path.stat().st_ctime_ns, path.stat().st_size)
        if not self._read or self._read[0] != stamp:
            self._read = stamp, Registry.of(self.settings)
        return self._read[1]

    def writer(
        self, task: Task, name: str | None = None, preferences: Preferences = _NO_PREFERENCES
    ) -> Writer:
        """The named model, or the best for the task. Nothing is loaded or sent until it is called."""
        first = choose(self.registry, task, name, preferences)
        return self._writer(first, first.pinned(), task, preferences, name not in (None, "", AUTO), keep=True)

    def writer_of(
        self, model: ModelRef, task: Task, name: str = "", preferences: Preferences = _NO_PREFERENCES
    ) -> Writer:
        """For a model that a recipe has fixed, asked for as `name`. A local one stays loaded while held."""
        likely = name
        if name == AUTO:
            with suppress(UsageError):
                likely = choose(self.registry, task, None, preferences).name
        return self._writer(self._behind(model, likely), model, task, preferences, name != AUTO, keep=False)

    def alone(self, entry: Entry) -> Writer:
        """With no fallback."""
        return self._writer(
            replace(entry, fallbacks=()), entry.pinned(), Task(""), _NO_PREFERENCES, True, keep=False
        )

    def embedder_of(self, model: ModelRef) -> Embedder:
        return Embedder(self._behind(model), self._wait_policy(_NO_PREFERENCES, False), self._spend)

    def image_generator(
        self, task: str, name: str | None = None, preferences: Preferences = _NO_PREFERENCES
    ) -> ImageGenerator:
        wanted = Task(task, output="image")
        chain = self._chain(choose(self.registry, wanted, name, preferences), wanted, preferences, bool(name))
        return ImageGenerator(chain, self._wait_policy(preferences, len(chain.entries) > 1), self._spend)

    def _spend(self, usage: Usage) -> None:
        self.spend(usage)

    def _behind(self, model: ModelRef, likely: str = "") -> Entry:
        """A recipe holds no address: data goes only where this machine's own file says."""
        if entry := self.registry.behind(model, likely):
            return entry
        file = (
            self.settings.config if os.path.isfile(self.settings.config) else "this process's tidemill.toml"
        )
        raise SetupError(
            f"The server of the model {model.name} is not in {file} as it was when the job was submitted. "
            "Give every worker the same [models] tables, or cancel the job and run ingest again."
        )

    def _chain(self, first: Entry, task: Task, preferences: Preferences, is_named: bool) -> Chain:
        return Chain(
            [first, *fallbacks(self.registry, first, task, preferences, is_named=is_named)], self._down_until
        )

    def _wait_policy(self, preferences: Preferences, has_fallback: bool) -> WaitPolicy:
        usual = _PATIENCE_WITH_FALLBACK if has_fallback and self._urgent else _PATIENCE_SECONDS
        is_hurried = self._urgent or (has_fallback and preferences.max_wait is not None)
        return WaitPolicy(
            self._limiter, self._urgent, (is_hurried and preferences.max_wait) or usual, is_hurried
        )

    def _writer(
        self,
        first: Entry,
        model: ModelRef,
        task: Task,
        preferences: Preferences,
        is_named: bool,
        *,
        keep: bool,
    ) -> Writer:
        chain = self._chain(first, task, preferences, is_named)

        def chat_for(entry: Entry) -> Chat:
            if entry.url:
                has_fallback = entry is not chain.entries[-1]
                if has_fallback and preferences.max_wait:
                    entry = replace(entry, timeout=min(entry.timeout, preferences.max_wait))
                return ServerChat(entry, self._wait_policy(preferences, has_fallback))
            if first.url:
                self.make_room()
            own = model if entry is first else entry.pinned()
            chat = LocalChat(entry, own, self._device)
            if keep or entry is not first:
                self._keep(own, chat)
            return chat

        return Writer(chain, model, chat_for, self._spend)

    def unload(self) -> None:
        with self._lock:
            self._kept.clear()

    def _keep(self, model: ModelRef, chat: LocalChat) -> None:
        with self._lock:
            self._kept[model] = chat
