"""What turning print into text takes, beyond knowing its characters."""

import re
from collections.abc import Iterator

_RIGHT_TO_LEFT = "\u0590-\u065f\u066a-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_RIGHT_TO_LEFT_LETTER = re.compile(f"[{_RIGHT_TO_LEFT}]")
_OTHER_LETTER = rf"[^\W{_RIGHT_TO_LEFT}]"
_LEFT_TO_RIGHT_RUN = re.compile(f"{_OTHER_LETTER}(?:[^{_RIGHT_TO_LEFT}]*{_OTHER_LETTER})?")
_RIGHT_TO_LEFT_RUN = re.compile(rf"[{_RIGHT_TO_LEFT}](?:[\W{_RIGHT_TO_LEFT}]*[{_RIGHT_TO_LEFT}])?")

LOOK_ALIKES = "0Oo1lI"
_DIGITS_IN_WORD = re.compile(r"(?<=[A-Za-z])[01]{1,2}(?=[A-Za-z])|(?<=[a-z])11?\b")
_LETTERS_IN_NUMBER = re.compile(r"(?<=\d)[OolI]{1,2}(?=\d)|(?<=\d\d)[Oo]{1,2}\b|^l(?=\d\d)")


def is_right_to_left(text: str) -> bool:
    backwards = 0 if text.isascii() else len(_RIGHT_TO_LEFT_LETTER.findall(text))
    return backwards > 0 and 2 * backwards > sum(map(str.isalpha, text))


def in_logical_order(seen: str) -> str:
    """A line as it is written, given its characters from left to right."""
    if is_right_to_left(seen):
        return _LEFT_TO_RIGHT_RUN.sub(lambda run: _forwards(run[0]), seen[::-1])
    return _RIGHT_TO_LEFT_RUN.sub(lambda run: run[0][::-1], seen)


def _forwards(run: str) -> str:
    """Latin words run on from left to right. Numbers that stand apart keep the order of their line."""
    return run[::-1] if any(map(str.isalpha, run)) else " ".join(word[::-1] for word in run.split(" "))


def is_wide(character: str) -> bool:
    """Whether it is of a script that fills a square and leaves no spaces."""
    return "\u2e80" <= character <= "\u9fff" or "\uff00" <= character <= "\uff60"


def misfits(text: str) -> Iterator[tuple[int, str]]:
    """Where a digit stands among letters or a letter among digits, and the look-alikes that would fit."""
    for word in re.finditer(r"[^\W_]+", text):
        is_number = any(digit in word[0] for digit in "23456789") or 2 * sum(map(str.isdigit, word[0])) > len(
            word[0]
        )
        for run in (_LETTERS_IN_NUMBER if is_number else _DIGITS_IN_WORD).finditer(word[0]):
            for at in range(*run.span()):
                fitting = {"0": "Oo", "1": "lI", "O": "0", "o": "0"}.get(word[0][at], "1")
                yield word.start() + at, fitting
