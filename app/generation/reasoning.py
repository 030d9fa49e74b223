"""Keeps a reasoning model's thoughts out of its answer, where its server has not."""

import re

_OPEN, CLOSE = "<think>", "</think>"
# Without an opening tag, thoughts are known only by their end.
_UNOPENED = re.compile(rf"(?:(?!{_OPEN}).)*?\n{CLOSE}\s*", re.DOTALL)


class ThoughtFilter:
    """Passes a stream of text on, from where its thoughts end."""

    def __init__(self, *, is_opened: bool = False) -> None:
        # Whether the chat template holds the opening tag, so that the text begins within thoughts.
        self.is_opened = is_opened
        self._held, self._is_answering = "", False
        self._passed: list[str] = []

    def feed(self, piece: str) -> str:
        if not self._is_answering:
            self._held += piece
            may_be_thought = self.is_opened or _OPEN.startswith(self._held.lstrip()[: len(_OPEN)])
            piece = self._held.partition(CLOSE)[2].lstrip() if may_be_thought else self._held
            self._is_answering = bool(piece)
        self._passed.append(piece)
        return piece

    def end(self, *, is_whole: bool) -> str:
        """What was held back, if it was no thought after all. A model that is held to a schema has none."""
        has_tag = self._held.lstrip().startswith(_OPEN) or CLOSE in self._held
        is_thought = has_tag or (self.is_opened and not is_whole)
        self._passed.append("" if self._is_answering or is_thought else self._held)
        return self._passed[-1]

    @property
    def answer(self) -> str:
        text = "".join(self._passed)
        thoughts = _UNOPENED.match(text)
        return text[thoughts.end() :] if thoughts else text
