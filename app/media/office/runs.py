"""Text in one style, and how it is written in Markdown."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from tidemill.media.office.symbols import characters_of
from tidemill.media.text import script_marks

# What could start markup or end a cell, and white space that is not plain.
_SPECIAL = re.compile(r"[\\|*_~`<\[\x00-\x1f\xa0\xad\u200b\ufeff]")
_MARKUP = re.compile(r"[\\|]|([*~`])(?=\S.*\1)|(?<![^\W_])_(?=\S.*_)|<(?=[A-Za-z/!?])|\[(?=.*\][(\[:])")
_BREAK = re.compile(r"(?<!\s)\s*\n\s*")
_INVISIBLE = str.maketrans(
    {**dict.fromkeys([*map(chr, range(32)), "\xa0"], " "), "\n": "\n", "\xad": "", "\u200b": "", "\ufeff": ""}
)
_BLOCK_START = re.compile(r"#{1,6} |>")
_PAGE_WORDS = frozenset(["p", "page", "pagina", "página", "seite", "of", "de", "di", "sur", "van", "von"])
_PAGE_WORDS |= {"страница", "стр", "из", "第", "页", "共", "頁", "ページ"}
# Each sign that is escaped looks ahead for its partner.
_STRETCH = 2000


class Look(NamedTuple):
    is_struck: bool = False
    # One of `script_marks`, if it is raised or lowered.
    script: str = ""
    # Only one that holds symbols.
    font: str = ""


PLAIN = Look()
Run = tuple[str, Look]


@lru_cache(maxsize=256)
def look(is_struck: bool = False, height: float = 0, font: str | None = None) -> Look:
    """`height` is above zero for raised text, and below for lowered."""
    script = script_marks.RAISED if height > 0 else script_marks.LOWERED if height else ""
    return Look(is_struck, script, font if font and characters_of(font) else "")


def shown(text: str, how: Look) -> str:
    """With its symbols spelled out, and marks around it if it is off the line."""
    text = text.translate(characters_of(how.font)) if how.font else text
    return f"{how.script}{text}{how.script}" if text else ""


def escaped(text: str) -> str:
    """As one line, fit for a table's cell."""
    if not _SPECIAL.search(text):
        return text
    text = text.translate(_INVISIBLE)
    stretches = (text[at : at + _STRETCH] for at in range(0, len(text), _STRETCH))
    return _BREAK.sub("<br>", "".join(_MARKUP.sub(r"\\\g<0>", one) for one in stretches).strip("\n"))


def inline(runs: Iterable[Run]) -> str:
    pieces = []
    for is_struck, group in groupby(runs, lambda run: run[1].is_struck):
        text = "".join(shown(*run) for run in group)
        before, core, after = text.partition(text.strip()) if text.strip() else (text, "", "")
        core = f"~~{escaped(core)}~~" if is_struck and core else escaped(core)
        pieces += [before.translate(_INVISIBLE), core, after.translate(_INVISIBLE)]
    return script_marks.resolved(_BREAK.sub("<br>", "".join(pieces).strip()))


def paragraph(runs: Iterable[Run]) -> str:
    lines = re.split(r"(?<!\\)<br>", inline(runs))
    return "\n".join("\\" + line if _BLOCK_START.match(line) else line for line in lines)


def plain(text: str) -> str:
    return paragraph([(text, PLAIN)])


def is_page_label(words: str) -> bool:
    """Whether the words around a page's number say no more than "Page … of …"."""
    return _PAGE_WORDS.issuperset(re.findall(r"\w+", words.lower()))
