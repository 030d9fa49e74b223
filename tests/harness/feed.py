"""A copy of a store that learns only from `since`, and a step to export."""

import msgspec

from harness.embedding import MEANING
from tidemill.exports import Removal
from tidemill.steps.base import Step

STEPS = ["parse", MEANING]


class Measure(Step):
    reads = "text"

    def transform(self, text):
        return {"length": len(text)}


def by_source(records):
    held = {}
    for record in records:
        held.setdefault(record.source, []).append(msgspec.to_builtins(record))
    return held


class Mirror:
    def __init__(self, mill, *, chunks, vectors=True):
        self._mill, self._options = mill, {"chunks": chunks, "vectors": vectors}
        self.cursor, self.held = "start", {}

    def pull(self, meanwhile=None):
        """Returns the sources that it heard of. `meanwhile` runs after each record, and may raise."""
        changes, heard = self._mill.export(since=self.cursor, **self._options), set()
        if self.cursor == "start":
            self.held.clear()
        for record in changes:
            heard.add(record.source)
            if isinstance(record, Removal) or not self._options["chunks"]:
                self.held.pop(record.source, None)
            if not isinstance(record, Removal):
                self.held.setdefault(record.source, []).append(msgspec.to_builtins(record))
            if meanwhile:
                meanwhile()
        self.cursor = changes.cursor
        return heard

    def check(self):
        heard = self.pull()
        full = by_source(self._mill.export(**self._options))
        wrong = [name for name in {*full, *self.held} if self.held.get(name) != full.get(name)]
        assert not wrong, f"held {self.held.get(wrong[0])}, not {full.get(wrong[0])}"
        return heard
