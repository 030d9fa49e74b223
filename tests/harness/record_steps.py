"""Steps whose outputs a test can foretell, for histories of the record."""

import zlib

import msgspec
import numpy as np

from harness.steps import note
from tidemill.errors import InputError
from tidemill.steps.base import Output, Segment, Step


class Reverse(Step):
    """A second step that gives text, beside `parse`."""

    version = "1"
    kinds = frozenset({"document"})
    gives_text = True

    def transform(self, data):
        return data.decode()[::-1]


class Sign(Step):
    """Reads the same words in every picture."""

    version = "1"
    kinds = frozenset({"image"})
    gives_text = True

    def transform(self, data):
        return "open daily"


class WeighParams(msgspec.Struct, frozen=True):
    level: int = 0


class Weigh(Step):
    """Fails on a text that starts with `sour` and its level."""

    version = "1"
    kinds = frozenset({"document"})
    Params = WeighParams

    def transform(self, data):
        if data.startswith(b"sour%d" % self.params.level):
            raise InputError("corrupt", "This text is sour.")
        return {"level": self.params.level, "of": data.decode()}


class Look(Step):
    """Applies to no file of a history."""

    version = "1"
    kinds = frozenset({"image"})

    def transform(self, data):
        return {"size": len(data)}


class Embed(Step):
    """Gives a chunk for each page, with a vector that means nothing."""

    version = "1"
    reads = "pages"

    def infer(self, model, batch):
        note("embedded", batch)
        return [Output([Segment(text)], vectors=self.embed_query(text, None).tobytes()) for text in batch]

    def embed_query(self, text, device):
        vector = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(64)
        return (vector / np.linalg.norm(vector)).astype("<f4")
