"""What both runtimes of Whisper offer, and its special tokens."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

# Half of the decoder's positions, as in the model's training.
MOST_TOKENS = 224
TIMESTAMP_SECONDS = 0.02

_MULTILINGUAL_END = 50257

Clip = NDArray[np.int16]


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer: Tokenizer = tokenizer
        self.end: int = tokenizer.token_to_id("<|endoftext|>")
        self.start: int = tokenizer.token_to_id("<|startoftranscript|>")
        self.no_timestamps: int = tokenizer.token_to_id("<|notimestamps|>")
        self.no_speech = self.no_timestamps - 1
        self.first_timestamp = self.no_timestamps + 1
        self.multilingual = self.end >= _MULTILINGUAL_END
        ids = range(self.start + 1, tokenizer.token_to_id("<|translate|>"))
        self.languages: dict[str, int] = {tokenizer.id_to_token(id).strip("<|>"): id for id in ids}

    def prompt(self, language: str) -> list[int]:
        if not self.multilingual:
            return [self.start]
        return [self.start, self.languages[language], self._tokenizer.token_to_id("<|transcribe|>")]

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode([token for token in tokens if token < self.end]))


class Decoded(NamedTuple):
    # With timestamps, and without the prompt or the end token.
    tokens: list[int]
    mean_log_probability: float
    no_speech_probability: float


class Whisper(Protocol):
    """Each method gives one answer for each clip, which the other clips affect only by rounding."""

    vocabulary: Vocabulary

    def encode(self, clips: Sequence[Clip], *, exact: bool) -> list[Any]:
        """Clips of up to 30 s. Without `exact`, the silence that fills each up to 30 s may be thinned."""

    def languages(self, encoded: Sequence[Any]) -> list[dict[str, float]]:
        """The probability of each language."""

    def decode(self, encoded: Sequence[Any], languages: Sequence[str], *, no_repeat: int) -> list[Decoded]:
        """Greedy decoding. Unless `no_repeat` is 0, no run of that many tokens comes twice."""
