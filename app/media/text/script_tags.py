"""Raised and lowered text, which `parse` writes in tags, for those who need it without them."""

import re

# H2O and km2 are one word each, but a note's mark is no part of its word, nor a power of its number.
_SCRIPT = re.compile(
    r"(?<!\\)(?:(?:(?<!\d)<sub>|(?<=[^\W\d])(?<!\w{3})<sup>)(?P<joined>[^<>]+)|<su[bp]>(?P<apart>[^<>]+))"
    r"</su[bp]>"
)
_RAISED = re.compile(r"(?<!\\)<sup>([^<>]+)</sup>")


def as_words(text: str) -> str:
    """For matching: "H2O" and "10 6"."""
    if "<su" not in text:
        return text
    return _SCRIPT.sub(lambda script: script["joined"] or f" {script['apart']} ", text)


def as_typed(text: str) -> str:
    """For reading: "H2O" and "10^6"."""
    return as_words(_RAISED.sub(r"^\1", text))
