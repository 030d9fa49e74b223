"""Joins a line of print to the next: with a space, with nothing, or with the hyphen that ends it."""

import re
from collections.abc import Container
from functools import cache

from tidemill.media.text.writing_systems import is_wide

_BROKEN = re.compile(r"(\S*?)([^\W\d_]*)([-‐\u00ad¬])")
_LETTERS = re.compile(r"[^\W\d_]+")
_ADDRESS = re.compile(r"://|^www\.|@")
# As in "pre- and post-war".
_SUSPENDED = re.compile(r"(?:and|or|und|oder|bzw|och|og|en|of)\b[. ]")


def run_on(text: str, line: str, is_spaced: bool | None = None, known: Container[str] = ()) -> str:
    end, glue = joint(text, line, is_spaced, known)
    return end + glue + line


def joint(text: str, line: str, is_spaced: bool | None = None, known: Container[str] = ()) -> tuple[str, str]:
    """The text, less a hyphen that only broke a word, and what goes between it and the line.

    `known` has the document's own words and prefixes, such as "non-", in lower case.
    `is_spaced` is what the file says, if anything.
    """
    last = text[text.rfind(" ") + 1 :]
    if len(last) > 1 and (broken := _BROKEN.fullmatch(last[-80:])):
        before, start, hyphen = broken.groups()
        if _SUSPENDED.match(line) and (start + line.partition(" ")[0]).lower() not in _english():
            return text, " "
        rest = _LETTERS.match(line)
        is_soft = hyphen in "\u00ad¬" or bool(
            rest and len(start) > 1 and not _ADDRESS.search(before) and _is_one_word(start, rest[0], known)
        )
        return (text[:-1] if is_soft else text), ""
    if len(last) > 1 and (last[-1] in "—–" or (last[-1] in "/_=?&" and _ADDRESS.search(last))):
        return text, ""
    if is_wide(text[-1]) and is_wide(line[0]):
        return text, ""
    # Korean has spaces, but breaks its lines inside words too.
    return text, "" if is_spaced is False and "가" <= line[0] <= "힣" else " "


def _is_one_word(start: str, rest: str, known: Container[str]) -> bool:
    if rest[0].isupper() and not (start.isupper() and rest.isupper()):
        return False
    start, rest = start.lower(), rest.lower()
    if start + rest in known or f"{start}-{rest}" in known:
        return start + rest in known
    english = _english()
    if f"{start}-" in known and len(rest) > 5 and rest in english:
        return False
    return start + rest in english or not (start in english and rest in english and len(rest) > 2)


@cache
def _english() -> Container[str]:
    from spellchecker import SpellChecker

    return SpellChecker().word_frequency.dictionary
