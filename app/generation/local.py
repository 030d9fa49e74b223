"""Text from a model in this process."""

from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING

from tidemill.datatypes.model_ref import ModelRef
from tidemill.generation.messages import Answer, Picture, Prompt, too_long
from tidemill.generation.reasoning import ThoughtFilter
from tidemill.generation.registry import Entry
from tidemill.models.chat.model import shared_model
from tidemill.models.runtime.devices import Device

if TYPE_CHECKING:
    from tidemill.models.chat.tokens import Conversation


class LocalChat:
    def __init__(self, entry: Entry, model: ModelRef, device: Device) -> None:
        self._entry, self._ref = entry, model
        self._model = shared_model(model, device)

    def warm(self) -> None:
        self._model.load()
        # Templates and kernels are compiled in the first call.
        if not self._model.has_written:
            list(self.stream(Prompt.of("Hello.", max_tokens=2), is_shown=True))

    def text_tokens(self, text: str) -> int:
        return self._model.tokens.count(text)

    def prompt_tokens(self, prompt: Prompt) -> int:
        return len(self._model.tokens.encode(_conversation(prompt)).ids)

    def stream(self, prompt: Prompt, *, is_shown: bool) -> Generator[str | Answer, None, None]:
        encoded = self._model.tokens.encode(_conversation(prompt))
        room = self._ref.context - len(encoded.ids)
        if room < 1:
            raise too_long(self._entry.name, self._ref.context)
        most = min(prompt.max_tokens, room)
        writing = self._model.write(encoded, most, prompt.schema, prompt.temperature, at_once=is_shown)
        thoughts = ThoughtFilter()
        with closing(writing):
            yield from map(thoughts.feed, writing)
        if rest := thoughts.end(is_whole=writing.is_whole):
            yield rest
        usage = self._entry.usage(len(encoded.ids), len(writing.ids))
        yield Answer(thoughts.answer, "stop" if writing.is_whole else "length", usage)


def _conversation(prompt: Prompt) -> "Conversation":
    return [
        (message.role, [part.data if isinstance(part, Picture) else part for part in message.parts])
        for message in prompt.messages
    ]
