"""A chosen model with those that stand in for it, and the calls that can be made of it."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Protocol, TypeVar

from msgspec.structs import replace

from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import InputError, SetupError, UsageError
from tidemill.generation.messages import Answer, ModelDown, Prompt, Usage
from tidemill.generation.registry import Entry

T = TypeVar("T")

log = logging.getLogger(__name__)

# How long a model that was down is passed over.
_REST_SECONDS = 10
_MOST_AT_ONCE = 256


class Chat(Protocol):
    def warm(self) -> None: ...
    def text_tokens(self, text: str) -> int: ...
    def prompt_tokens(self, prompt: Prompt) -> int: ...
    def stream(self, prompt: Prompt, *, is_shown: bool) -> Generator[str | Answer, None, None]: ...


class Chain:
    """Entries in the order in which they are tried."""

    def __init__(self, entries: Sequence[Entry], down_until: dict[str, float]) -> None:
        self.entries, self._down_until = entries, down_until

    def first_to_answer(
        self, call: Callable[[Entry], Generator[T, None, None]], *, is_shown: bool = False
    ) -> Generator[tuple[Entry, T], None, None]:
        """Once something has been shown, no other model can take over."""
        first, *others = self.entries
        fault: SetupError | None = None
        is_resting = others and self._down_until.get(first.quota, 0) > time.monotonic()
        for entry in (*others, first) if is_resting else self.entries:
            has_begun = False
            try:
                with closing(call(entry)) as pieces:
                    for piece in pieces if is_shown else list(pieces):
                        has_begun |= piece != ""
                        yield entry, piece
                return
            except (InputError, SetupError, UsageError) as error:
                # A local model is down if it cannot be loaded. A wrong key or url must be mended.
                is_down = isinstance(error, ModelDown if entry.url else SetupError)
                if has_begun or (entry is first and not is_down):
                    raise
                # What a stand-in cannot do says nothing of the input, so the first choice is awaited.
                if entry is first and isinstance(error, SetupError):
                    fault = error
                    self._down_until[first.quota] = time.monotonic() + _REST_SECONDS
                if others:
                    log.warning("%s did not answer. %s", entry.name, error)
        assert fault
        raise fault


class Writer:
    """A model that writes text. Any number of threads may call it at once."""

    def __init__(
        self, chain: Chain, model: ModelRef, chat_for: Callable[[Entry], Chat], spend: Callable[[Usage], None]
    ) -> None:
        self.entry = chain.entries[0]
        # All that decides its answers, so a cache's key holds it.
        self.model = model
        self._chain, self._chat_for, self.spend = chain, chat_for, spend
        self._first = chat_for(self.entry)

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def context(self) -> int:
        """In tokens, for the prompt and the answer together."""
        return self.model.context

    @property
    def has_fallback(self) -> bool:
        return len(self._chain.entries) > 1

    def warm(self) -> None:
        """Load a local model now, rather than in the first call."""
        self._first.warm()

    def tokens(self, what: str | Prompt) -> int:
        """Exact for a local model, and on the high side for a server."""
        return self._first.text_tokens(what) if isinstance(what, str) else self._first.prompt_tokens(what)

    def room(self, prompt: Prompt) -> int:
        """How many more tokens would fit beside the prompt and its longest answer. Negative if it is past."""
        return self.context - self.tokens(prompt) - prompt.max_tokens

    def stream(self, prompt: Prompt) -> Generator[str | Answer, None, None]:
        """Pieces of text, empty while it thinks, and last the `Answer`. Closing it stops the model."""
        return self._call(prompt, is_shown=True)

    def complete(self, prompt: Prompt) -> Answer:
        *_, answer = self._call(prompt, is_shown=False)
        assert isinstance(answer, Answer)
        return answer

    def complete_all(self, prompts: Iterable[Prompt]) -> list[Answer]:
        """At once, as far as the limits allow, and in order. After an error no further call starts."""
        with ThreadPoolExecutor(min(self.entry.concurrency, _MOST_AT_ONCE), "calls") as pool:
            return list(pool.map(self.complete, prompts))

    def _call(self, prompt: Prompt, *, is_shown: bool) -> Generator[str | Answer, None, None]:
        if prompt.pictures and not self.model.sees:
            raise UsageError(f"{self.name} takes no images. Name a model that does.")

        def call(entry: Entry) -> Generator[str | Answer, None, None]:
            if entry is self.entry:
                return self._first.stream(prompt, is_shown=is_shown)
            if prompt.pictures and not entry.pinned().sees:
                raise UsageError(f"{entry.name} takes no images.")
            return self._chat_for(entry).stream(prompt, is_shown=is_shown)

        with closing(self._chain.first_to_answer(call, is_shown=is_shown)) as pieces:
            for entry, piece in pieces:
                if isinstance(piece, Answer):
                    self.spend(piece.usage)
                    piece = replace(piece, fell_back=entry is not self.entry)
                    self._answered(piece)
                yield piece

    def _answered(self, answer: Answer) -> None:
        pass


class Session(Writer):
    """A writer that remembers its answers, so that all the calls for one input can be accounted together."""

    def __init__(self, writer: Writer) -> None:
        vars(self).update(vars(writer))
        self.answers: list[Answer] = []

    def _answered(self, answer: Answer) -> None:
        self.answers.append(answer)
