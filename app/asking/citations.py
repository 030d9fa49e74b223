"""Citation marks such as [S2] in an answer, which may name only what the model was given."""

import re
from collections.abc import Collection

_MARKS = re.compile(r" ?\[(S\d{1,7}(?: ?[,;] ?S\d{1,7}){0,30})\]")
# The end of a text, if more text could make marks of it.
_UNFINISHED = re.compile(r" ?(?:\[(?:S[S\d,; ]{0,320})?)?\Z")
_MARK = re.compile(r"S\d+")


class MarkFilter:
    """Passes a stream of text on, without the marks that name nothing."""

    def __init__(self, given: Collection[str]) -> None:
        self._given, self._held = given, ""
        self.text = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece if self.text else (self._held + piece).lstrip()
        unfinished = _UNFINISHED.search(text)
        assert unfinished
        self._held = unfinished[0]
        return self._passed(_MARKS.sub(self._kept, text[: unfinished.start()]))

    def end(self) -> str:
        held, self._held = self._held, ""
        return self._passed(held.rstrip())

    def _passed(self, text: str) -> str:
        self.text += text
        return text

    def _kept(self, found: re.Match[str]) -> str:
        marks = [mark for mark in _MARK.findall(found[1]) if mark in self._given]
        return f"{found[0].partition('[')[0]}[{', '.join(marks)}]" if marks else ""


def marks_in(text: str) -> set[str]:
    return {mark for found in _MARKS.findall(text) for mark in _MARK.findall(found)}


def unmarked(text: str) -> str:
    return _MARKS.sub("", text)
