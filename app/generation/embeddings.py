"""Vectors from a server, by `/embeddings`."""

import base64
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tidemill.errors import InputError
from tidemill.generation.chat import estimated_tokens
from tidemill.generation.limits import Turn
from tidemill.generation.messages import Usage
from tidemill.generation.registry import Entry
from tidemill.generation.server import Server, WaitPolicy

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from urllib3 import BaseHTTPResponse

# The least that common servers take by default.
_TEXTS_PER_CALL = 32
# In characters. If a server finds even this too long, halving it further would not help.
_SHORTEST_HALVED = 32


class _Text(NamedTuple):
    prefix: str
    body: str

    def halves(self) -> list["_Text"]:
        """Cut at a space, if one is near the middle. Servers may refuse a blank half, which adds nothing."""
        middle = len(self.body) // 2
        cut = self.body.rfind(" ", middle // 2, middle) + 1 or middle
        halves = self.body[:cut].strip(), self.body[cut:].strip()
        return [_Text(self.prefix, half) for half in halves if half]


class Embedder:
    def __init__(self, entry: Entry, wait_policy: WaitPolicy, spend: Callable[[Usage], None]) -> None:
        self.entry, self._server, self._spend = entry, Server(entry, wait_policy), spend

    def embed(self, bodies: Sequence[str], prefixes: Sequence[str] = ()) -> "NDArray[Any]":
        """A float32 row of unit length for each text. `prefixes` has one for each, or none."""
        import numpy as np

        texts = [_Text(*text) for text in zip(prefixes or [""] * len(bodies), bodies, strict=True)]
        groups = [texts[at : at + _TEXTS_PER_CALL] for at in range(0, len(texts), _TEXTS_PER_CALL)]
        with ThreadPoolExecutor(self.entry.concurrency, "calls") as pool:
            return np.concatenate(list(pool.map(self._embed, groups)) or [np.zeros((0, 0), np.float32)])

    def _embed(self, texts: Sequence[_Text]) -> "NDArray[Any]":
        """Tokens were only estimated. A text that proves too long gets the mean of its halves' vectors."""
        import numpy as np

        try:
            return self._call([text.prefix + text.body for text in texts])
        except InputError as error:
            is_least = len(texts) == 1 and len(texts[0].body) < _SHORTEST_HALVED
            if error.problem.code != "too_long" or is_least:
                raise
        if middle := len(texts) // 2:
            return np.concatenate([self._embed(texts[:middle]), self._embed(texts[middle:])])
        total = sum(len(half.body) * self._embed([half]) for half in texts[0].halves())
        return np.asarray(total / np.linalg.norm(total), np.float32)

    def _call(self, texts: Sequence[str]) -> "NDArray[Any]":
        tokens = sum(map(estimated_tokens, texts))
        probe = {"input": ["OK"] * len(texts)}
        [(vectors, usage)] = self._server.call(
            "/embeddings", {"input": list(texts)}, partial(self._read, len(texts)), tokens, probe=probe
        )
        self._spend(usage)
        return vectors

    def _read(
        self, count: int, response: "BaseHTTPResponse", turn: Turn
    ) -> Iterator[tuple["NDArray[Any]", Usage]]:
        import numpy as np

        found = self._server.document(response)
        try:
            rows = [row["embedding"] for row in sorted(found["data"], key=lambda row: row.get("index", 0))]
            rows = [
                np.frombuffer(base64.b64decode(row), "<f4") if isinstance(row, str) else row for row in rows
            ]
            vectors = np.array(rows, np.float32)
            turn.tokens = int((found.get("usage") or {}).get("prompt_tokens") or turn.tokens)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise self._server.broken("sent no vectors") from None
        lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
        if vectors.ndim != 2 or len(vectors) != count or not (np.isfinite(lengths) & (lengths > 0)).all():
            raise self._server.broken("did not send one good vector for each text")
        yield vectors / lengths, self.entry.usage(turn.tokens)
