"""A document's own title, author, date and language. What is unknown is None."""

from collections.abc import Sequence

import msgspec

from tidemill.datatypes.media_info import Part

# The share of the text that must be in one language.
_MAJORITY = 0.6


class Properties(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """As a file's metadata states them, or as one result's text shows them."""

    language: str | None = None
    # Of a text: how many characters it has.
    length: int = 0
    # As YYYY-MM-DD.
    date: str | None = None
    title: str | None = None
    author: str | None = None
    # Of a file: that its text cannot overrule it, as a mail's quoted headers could.
    is_final: bool = False


UNKNOWN = Properties()


def combined(stated: Properties, shown: Sequence[tuple[Part, Properties]]) -> Properties:
    """A printed date beats the day of the scan, and the words beat a template's language."""
    if not shown:
        return stated
    first = UNKNOWN
    lengths: dict[str, int] = {}
    for part, one in shown:
        if one.language:
            lengths[one.language] = lengths.get(one.language, 0) + one.length
        # The page's own text, or else that of its scan.
        is_first_page = (part.page or 1) == 1 and not part.illustration
        if is_first_page and one.length > first.length and not stated.is_final:
            first = one
    least = _MAJORITY * sum(lengths.values())
    language = next((name for name, own in lengths.items() if own >= least), None)
    return Properties(
        language or stated.language,
        date=first.date or stated.date,
        title=stated.title or first.title,
        author=stated.author or first.author,
    )
