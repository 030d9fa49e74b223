"""What tells prose, captions and list items from other print."""

import re
from collections.abc import Sequence

from tidemill.media.layout.sheet import Line
from tidemill.media.text.writing_systems import is_wide

BULLETS = "•·∙●○◦▪■◆♦➢⮚▶►▸‣⁃❖➤\uf0a7\uf0b7\uf0d8\uf076"
BULLET = re.compile(rf"[{BULLETS}]\s*|[-–*]\s+")
ITEM_NUMBER = re.compile(r"(?:\(?(?:\d{1,3}|[a-z]|[ivx]{2,4})[.)]|\[\d{1,3}\])(?:\s+|$)")
_CAPTION = re.compile(
    r"\W?(?:(?:fig(?:ure|ura)?|tab(?:le|elle|leau|la)?|abb(?:ildung)?|chart|diagram|exhibit|graph|listing|plate)"
    r"\b\.?\s*(?:[A-Z]?[-–.]?\d|[IVX]+\b|:)|[图表圖図표]\s*\d|그림\s*\d)",
    re.IGNORECASE,
)
# As in "Table 2 shows".
_REFERENCE = re.compile(r"\S+\s*[\d.]*\d[a-z]?,? [a-z]")
_SENTENCE_END = re.compile(r"[.?!:。！？：؟।](?:[\"'”’)\]]|<sup>[^<]*</sup>|\d{1,2})*$")


def is_caption(text: str) -> bool:
    return bool(_CAPTION.match(text)) and not _REFERENCE.match(text)


def is_item(text: str) -> bool:
    return bool(BULLET.match(text) or ITEM_NUMBER.match(text))


def ends_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-24:]))


def is_wordy(text: str) -> bool:
    return text.count(" ") >= 3 or (len(text) >= 10 and is_wide(text[len(text) // 2]))


def is_prose(column: Sequence[Line]) -> bool:
    """Whether much of it is lines of several words that fill its width."""
    if len(column) < 2:
        return False
    widths = sorted(line.right - line.left for line in column)
    full = [
        len(line.text)
        for line in column
        if line.right - line.left > 0.75 * widths[-1 - len(widths) // 8]
        and is_wordy(line.text)
        and 2 * sum(map(str.isalpha, line.text)) > len(line.text)
    ]
    return len(full) > 1 and sum(full) > 0.4 * sum(len(line.text) for line in column)
