"""One answer as it is written: which token comes next, and the text so far."""

import json
import queue
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers.decoders import DecodeStream

from tidemill.errors import UsageError
from tidemill.models.chat.tokens import ChatTokens, Encoded
from tidemill.system import activity

# With free white space a small model may write nothing else until its tokens run out.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


class Writing:
    """The runtime's thread feeds it, and the caller's iterates over its text."""

    def __init__(
        self,
        tokens: ChatTokens,
        prompt: Encoded,
        most: int,
        schema: dict[str, Any] | None,
        temperature: float,
    ) -> None:
        self.prompt, self.length, self.most = prompt, len(prompt.ids), most
        self.ids: list[int] = []
        self.is_over = self.is_whole = False
        self._tokens, self._temperature = tokens, temperature
        self._grammar = None if schema is None else _matcher(tokens, schema)
        self._decoder = DecodeStream(skip_special_tokens=not tokens.writes_tags)
        self._pieces: queue.SimpleQueue[str | Exception | None] = queue.SimpleQueue()

    def __iter__(self) -> Iterator[str]:
        is_first = True
        while isinstance(piece := self._pieces.get(), str):
            if piece := piece.lstrip() if is_first else piece:
                is_first = False
                yield piece
        if piece:
            raise piece

    def close(self) -> None:
        self.is_over = True

    @property
    def takes_the_likeliest(self) -> bool:
        return self._grammar is None and not self._temperature

    def choose(self, logits: NDArray[Any]) -> int:
        if self._grammar:
            mask = np.frombuffer(self._grammar.compute_bitmask(), np.uint8)
            allowed = np.unpackbits(mask, count=len(logits), bitorder="little")
            logits = np.where(allowed, logits, -np.inf)
        if self._temperature:
            logits = logits / self._temperature + np.random.default_rng().gumbel(size=len(logits))
        return int(logits.argmax())

    def add(self, token: int) -> None:
        activity.tick()
        self.is_whole = token in self._tokens.ends
        if not self.is_whole:
            self.ids.append(token)
            self._pieces.put(self._decoder.step(self._tokens.tokenizer, token) or "")
            if self._grammar:
                if not self._grammar.consume_token(token):
                    return self.end()
                self.is_whole = self._grammar.is_stopped()
        if self.is_whole or len(self.ids) >= self.most:
            self.end()
        return None

    def end(self, failure: Exception | None = None) -> None:
        self.is_over = True
        self._pieces.put(failure)


def _matcher(tokens: ChatTokens, schema: dict[str, Any]) -> Any:
    from llguidance import LLMatcher

    grammar = LLMatcher.grammar_from_json_schema(json.dumps(schema), overrides=_LAYOUT)  # type: ignore[arg-type]
    matcher = LLMatcher(tokens.for_grammars, grammar, log_level=0)
    if matcher.is_error():
        cause = matcher.get_error().splitlines()[0].rstrip(".")
        raise UsageError(f"A local model cannot be held to this JSON Schema: {cause}. Simplify it.")
    return matcher
