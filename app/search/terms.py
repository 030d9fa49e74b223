"""Reads a query as terms. No character of it means anything but itself."""

import re
from typing import NamedTuple, Self

from tidemill.search.word_queries import Phrase, Term
from tidemill.store.words import UNSPACED_RUN, words

# A pasted page is matched by its first words, and by its meaning.
_MOST_WORDS = 64
_LETTERS_OR_DIGITS = re.compile(r"\d+|\D+")
# Not a year, and not a number with leading zeros.
_AMOUNT = re.compile(
    r"[$€£¥]?([1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{4,14}|[1-9]\d{3}(?=\.\d))(?:\.(\d\d?))?[.,?]?", re.ASCII
)
# These say what is asked rather than what about. In other languages, such words weigh little by being common.
_FILLERS = frozenset(
    words(
        "a about all an and any are as at be been but by can could did do does for from had has have he her "
        "his how i if in into is it its me much many my no not of on or our she should so some than that "
        "the their them there these they this those to us was we were what when where which who why will "
        "with would you your"
    )
)


class Terms(NamedTuple):
    # All of its words, in a row.
    phrase: Phrase
    # What lies between spaces, such as `INV-2041`, without the fillers.
    terms: list[Term]
    # The same, with a run of unspaced script, which may be a whole sentence, broken into its pairs.
    pieces: list[Term]
    only_fillers: bool

    @classmethod
    def of(cls, query: str) -> Self:
        phrases, room = [], _MOST_WORDS
        amounts: dict[Phrase, Term] = {}
        for token in query.split():
            if phrase := tuple(words(token)[:room]):
                phrases.append(phrase)
                room -= len(phrase)
                if amount := _AMOUNT.fullmatch(token):
                    amounts[phrase] = tuple(dict.fromkeys((phrase, *_groupings(*amount.groups()))))
        meaningful = [phrase for phrase in phrases if len(phrase) > 1 or phrase[0] not in _FILLERS]
        terms = list(dict.fromkeys(amounts.get(one) or _spellings(one) for one in meaningful or phrases))
        pieces = list(dict.fromkeys(piece for term in terms for piece in _pieces(term)))
        return cls(sum(phrases, ()), terms, pieces, not meaningful)

    @property
    def words(self) -> set[str]:
        return {word for term in self.terms for phrase in term for word in phrase}


def is_code(term: Term) -> bool:
    """Such as an invoice number, which a model of meaning cannot tell from its neighbours."""
    joined = "".join(term[0])
    return len(joined) >= 5 and any(map(str.isdigit, joined)) and not UNSPACED_RUN.search(joined)


def _spellings(phrase: Phrase) -> Term:
    """`INV-2041` and `INV2041` find each other. `12.50` and `1250` must not."""
    joined = "".join(phrase)
    parts = tuple(_LETTERS_OR_DIGITS.findall(joined))
    if is_code((phrase,)) and phrase in (parts, (joined,)):
        return tuple(dict.fromkeys((phrase, parts, (joined,))))
    return (phrase,)


def _groupings(whole: str, decimals: str | None) -> Term:
    """`1234.50` and `1,234.50` find each other."""
    number, rest = int(whole.replace(",", "")), (decimals,) if decimals else ()
    return (str(number), *rest), (*f"{number:,}".split(","), *rest)


def _pieces(term: Term) -> list[Term]:
    phrase = term[0]
    if len(phrase) == 1 or not any(map(UNSPACED_RUN.match, phrase)):
        return [term]
    kept = [word for word in phrase if len(word) > 1 or not UNSPACED_RUN.match(word)]
    return [((word,),) for word in kept or phrase]
