"""Holds a second reading against the first."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable

from tidemill.steps.rereading.areas import Area

UNCONFIRMED = "[?]"

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*|[¼-¾⅐-⅞²³¹⁰⁴-⁹₀-₉]+")
_MATHS = re.compile(r"[=\\^_+<>/-]")
# The share of a line's letters, in runs of three, that must be found again.
_OF_A_SURE_LINE, _OF_A_DOUBTFUL_LINE = 0.7, 0.25
# An illegible line is at least five times as long as it is high.
_LEAST_LETTERS_IN_A_LINE, _MOST_LETTERS_IN_A_LINE = 4, 300
# Prose shrinks to about half.
_MOST_COMPRESSION = 4


class Numbers:
    """Those of the first reading. Each confirms one in the second."""

    def __init__(self, area: Area) -> None:
        self._unused = _numbers([*area.sure, *area.doubtful])
        self.unconfirmed: list[str] = []

    def masked(self, text: str) -> str:
        return _NUMBER.sub(self._checked, text)

    def _checked(self, found: re.Match[str]) -> str:
        self._unused[number := _folded(found[0])] -= 1
        if self._unused[number] >= 0:
            return found[0]
        self.unconfirmed.append(found[0])
        return UNCONFIRMED


def fault_of(text: str, area: Area) -> str | None:
    """Why the first reading is the safer one, if it is."""
    if not text:
        return "gave no text"
    if _numbers(area.sure) - _numbers([text]):
        return "left out or changed a number that was read"
    if _numbers([text]).total() < _numbers([*area.sure, *area.doubtful]).total() and not area.unread:
        return "left out a number"
    letters, known = _letters(text), _letters("".join([*area.sure, *area.doubtful]))
    if area.kind == "formula":
        # Fonts pass off large signs as capitals, such as P for a sum.
        sure, doubtful = (Counter(re.findall("[a-z]", "".join(one))) for one in (area.sure, area.doubtful))
        is_alike = sure <= Counter(text) and 2 * (doubtful - Counter(text)).total() <= doubtful.total()
        return (
            None if is_alike and _MATHS.search(text) else "left out or changed a letter, or gave no formula"
        )
    runs = _runs(letters)
    for lines, least in ((area.sure, _OF_A_SURE_LINE), (area.doubtful, _OF_A_DOUBTFUL_LINE)):
        if any(len(own & runs) < least * len(own) for own in (_runs(_letters(line)) for line in lines)):
            return "left out or changed a line that was read"
    if len(letters) > 1.5 * len(known) + 20 + _MOST_LETTERS_IN_A_LINE * area.lost_lines:
        return "gave more text than there is room for"
    if _compression(letters) > max(_MOST_COMPRESSION, 1.5 * _compression(known)):
        return "repeated itself"
    if area.lost_lines and len(letters) < len(known) + _LEAST_LETTERS_IN_A_LINE * area.lost_lines:
        return "read no more than OCR did"
    return None


def _numbers(lines: Iterable[str]) -> Counter[str]:
    return Counter(_folded(number) for line in lines for number in _NUMBER.findall(line))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, _folded(text)))


def _compression(letters: str) -> float:
    return len(letters) / len(zlib.compress(letters.encode()))


def _runs(letters: str) -> set[str]:
    return {letters[at : at + 3] for at in range(len(letters) - 2)}
