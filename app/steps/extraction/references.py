"""Within one text, the full name that a surname or an acronym stands for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tidemill.steps.extraction.names import ORGANISATION, PERSON, key_of

# With one of these, a surname may well be that of the named person's spouse.
_ANOTHER = re.compile(r"\b(?:Mr|Mrs|Ms|Miss|Lady|Madame|Mme|Frau|Herr)\.?\s*$")
_LINKING_WORDS = {"of", "and", "for", "the", "on", "in", "de"}


class Named(NamedTuple):
    text: str
    type: str
    # The few characters before it, and those between the name before and it if they are few.
    before: str
    gap: str | None


def full_names(named: Sequence[Named]) -> list[str]:
    """For each: the one full name in the text that it can stand for, or else itself."""
    keys = [key_of(one.text, one.type) for one in named]
    meanings: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for one, key in zip(named, keys, strict=True):
        if one.type == PERSON and " " in key:
            meanings[PERSON, key.split()[-1]].setdefault(key, one.text)
    for (long, key), (short, letters) in pairwise(zip(named, keys, strict=True)):
        initials = "".join(word[0] for word in key.split() if word not in _LINKING_WORDS)
        is_defined = short.gap is not None and short.gap.strip(' "“*') == "("
        if is_defined and long.type == short.type == ORGANISATION and letters == initials:
            meanings[ORGANISATION, letters].setdefault(key, long.text)
    titles: dict[str, set[str]] = defaultdict(set)
    for one, key in zip(named, keys, strict=True):
        if one.type == PERSON and key and (title := _ANOTHER.search(one.before)):
            titles[key.split()[-1]].add(title[0].strip(". \n"))
    found = []
    for one, key in zip(named, keys, strict=True):
        choices = list(meanings.get((one.type, key), {}).values())
        is_clear = len(choices) == 1 and not (one.type == PERSON and titles[key] - {"Mr", "Herr"})
        found.append(choices[0] if is_clear else one.text)
    return found
