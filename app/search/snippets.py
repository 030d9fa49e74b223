"""Picks the stretch of a passage to show."""

import re
from collections.abc import Collection

from tidemill.media.text.script_tags import as_typed
from tidemill.store.words import words

_CHARACTERS = 200
_STEP = 25
# Words that agree this far are taken for forms of one.
_STEM = 5
_MARKUP = re.compile(
    r"</?(?:table|thead|tbody|tr|td|th|br|u)\b[^<>]*>|^ {0,3}#{1,6} |\*\*|~~|:?-{3,}:?|\|",
    re.MULTILINE,
)


def overlap(text: str, wanted: Collection[str]) -> int:
    """How much of the query `text` holds."""
    return _worth(set(words(text)), wanted)


def snippet(text: str, wanted: Collection[str]) -> str:
    """The stretch that holds most of the words `wanted`, on one line and without Markdown."""
    text = " ".join(_MARKUP.sub(" ", as_typed(text)).split())
    if len(text) <= _CHARACTERS:
        return text
    cuts = [0, *(text.find(" ", at, at + _STEP - 1) + 1 or at for at in range(_STEP, len(text), _STEP))]
    stems = {word[:_STEM] for word in wanted}
    # A long word may run past the next cut, and a pair of unspaced script across it.
    held = [
        {
            word
            for word in words(text[start : end + (text[end - 1] != " ")])
            if word[:_STEM] in stems or word[0] in stems
        }
        for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)
    ]
    steps = _CHARACTERS // _STEP

    # Words in the middle count twice, which centres them.
    def worth(at: int) -> int:
        stretches = held[at : at + steps], held[at + 2 * bool(at) : at + steps - 2]
        return sum(_worth(set().union(*stretch), wanted) for stretch in stretches)

    first = max(
        (at for at in range(max(len(cuts) - steps, 0) + 1) if not at or any(held[at : at + steps])), key=worth
    )
    start, end = cuts[first], cuts[first + steps] if first + steps < len(cuts) else len(text)
    return ("…" if start else "") + text[start:end].strip() + ("…" if end < len(text) else "")


def _worth(held: set[str], wanted: Collection[str]) -> int:
    stems = {word[:_STEM] for word in held} | {word[0] for word in held if not word.isascii()}
    return sum(2 * len(word) if word in held else len(word) * (word[:_STEM] in stems) for word in wanted)
