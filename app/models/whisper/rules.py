"""Whisper's choice of the next token, in fixed shapes, so that it can be converted or captured as a graph."""

from collections.abc import Sequence
from typing import Any

import torch

from tidemill.models.whisper.base import Vocabulary

_LATEST_FIRST_TIMESTAMP = 50
# Finite, since the runtimes differ on the sum of nothing but infinities.
NEVER = -1e4


class TokenRules(torch.nn.Module):  # type: ignore[misc]
    """Timestamps come first, then in pairs between texts, never go back, and win if likelier together."""

    def __init__(self, vocabulary: Vocabulary, size: int, suppressed: Sequence[int]) -> None:
        super().__init__()
        self.end, self.first = vocabulary.end, vocabulary.first_timestamp
        bias = torch.zeros(self.end)
        bias[[token for token in suppressed if token < self.end]] = NEVER
        self.register_buffer("bias", bias)
        self.register_buffer("stamps", torch.arange(self.first, size))

    def forward(self, logits: Any, last: Any, before_last: Any, highest: Any) -> tuple[Any, Any]:
        """Each row's token and its log probability, from float32 logits.

        The rest have a number for each row, of the tokens chosen so far. Where there is no such token,
        `last` and `before_last` are the first timestamp, and `highest` is 0.
        """
        last, before_last, highest = last[:, None], before_last[:, None], highest[:, None]
        opening = highest == 0
        closed = (last >= self.first) & (before_last < self.first)
        stamp_allowed = torch.where(
            opening,
            self.stamps <= self.first + _LATEST_FIRST_TIMESTAMP,
            ((last < self.first) & (self.stamps > highest)) | (closed & (self.stamps >= highest)),
        )
        stamp, stamp_id, stamp_sum = _summary(torch.where(stamp_allowed, logits[:, self.first :], NEVER))
        word, word_id, word_sum = _summary(logits[:, : self.end] + self.bias)
        word, word_sum = (torch.where(opening | closed, NEVER, each) for each in (word, word_sum))
        end = torch.where(opening, NEVER, logits[:, self.end : self.end + 1])
        other = torch.maximum(word, end)
        stamp_wins = stamp_sum > other
        token = torch.where(stamp_wins, stamp_id + self.first, torch.where(end > word, self.end, word_id))
        total = _summary(torch.cat([word_sum, end, stamp_sum], 1))[2]
        return token[:, 0], torch.where(stamp_wins, stamp - stamp_sum, other - total)[:, 0]


def _summary(logits: Any) -> tuple[Any, Any, Any]:
    """Each row's highest, where that is, and the logarithm of the sum of its exponentials."""
    highest, index = logits.max(1, keepdim=True)
    # The floor keeps `exp` clear of subnormal numbers, which are slow.
    return highest, index, highest + (logits - highest).clamp(min=-30).exp().sum(1, keepdim=True).log()
