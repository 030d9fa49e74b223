"""How Excel writes a cell and a printed margin, in any of its file formats."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tidemill.media.office import number_formats, runs
from tidemill.media.office.runs import PLAIN, Look
from tidemill.media.office.symbols import box

# A cell's text, or its runs. A run without a look of its own has that of the cell.
Text = str | Sequence[tuple[str, Look | None]]

# The codes in a header or footer: a font, a size, a colour, or a letter such as P for the page's number.
_MARGIN_CODE = re.compile(r'&(?:"[^"]*"|\d+|K[\dA-Fa-f]{2}[\dA-Fa-f+-][\dA-Fa-f]{3}|\[\w+\]|.)', re.S)


class CellStyle:
    def __init__(self, code: str = "", look: Look = PLAIN, from_1904: bool = False, is_box: bool = False):
        self._number = number_formats.formatter(code, from_1904)
        self._form = number_formats.text_form(code)
        # A cell that is raised as a whole has no base to stand apart from.
        self._look = look._replace(script="")
        self._is_box = is_box
        self._is_plain = self._look == PLAIN and not self._form
        self.number = self._number if self._is_plain and runs.escaped(code) == code else self._marked_number

    def _marked_number(self, value: float) -> str:
        text = self._number(value)
        return runs.escaped(text) if self._is_plain else runs.inline([(text, self._look)])

    def text(self, text: Text) -> str:
        if isinstance(text, str):
            if self._is_plain:
                return runs.escaped(text).strip()
            text = [(text.join(self._form) if self._form and text else text, None)]
        return runs.inline((piece, look or self._look) for piece, look in text)

    def truth(self, value: bool) -> str:
        return box(value) if self._is_box else self.text("TRUE" if value else "FALSE")


@lru_cache(maxsize=1024)
def column_of(letters: str) -> int:
    number = 0
    for letter in letters.strip("$").upper()[:3]:
        number = 26 * number + (ord(letter) - ord("@")) % 27
    return max(number - 1, 0)


def comment(text: str) -> str:
    """Without the notice that Excel puts above a thread, for older versions."""
    return text.partition("\nComment:")[2] or text if text.startswith("[Threaded comment]") else text


def margin(codes: str) -> list[str]:
    """The left, middle and right of a header or footer. One that numbers the pages is left out."""
    pieces = [""]
    at = 0
    for code in _MARGIN_CODE.finditer(codes):
        pieces[-1] += codes[at : code.start()] + {"&&": "&", "&P": "\0", "&N": "\0"}.get(code[0], "")
        pieces += [""] * (code[0] in ("&L", "&C", "&R"))
        at = code.end()
    pieces[-1] += codes[at:]
    kept = (piece for piece in pieces if "\0" not in piece or not runs.is_page_label(piece))
    return [runs.plain(piece.replace("\0", "")) for piece in kept]
