"""The words of a transcript, and the English ones whose part in a sentence is known.

A word in none of these lists is taken to matter, so another language is held to its transcript more strictly.
"""

import re
from collections.abc import Sequence


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# All that a model may add. None of them can name a person or a time.
NEUTRAL = _set(
    "a an the to of and that this is are was were be been being will 'll would should shall must can could "
    "has have had 's 're 've need needs needed going please agreed decided also"
)
OPENERS = _set("so ok okay right well then now and but also yes yeah alright um uh great good sure fine")
NEGATIONS = _set("not never no nobody cannot neither nor without nicht kein keine pas non nie niet 不 没")
CONDITIONS = _set("if unless whether maybe perhaps might may")
# What follows one of these is not going to be done, or not yet decided.
RESERVATIONS = _set(
    "against instead rather except stop stopped stopping avoid avoided refuse refused reject rejected "
    "decline declined cancel cancelled canceled scrap scrapped drop dropped abandon abandoned oppose opposed "
    "postpone postponed delay delayed suggest suggests suggested propose proposes proposed consider "
    "considering wonder wonders"
)
NOBODY = _set(
    "i me my myself we us our you your he him she her they them it let someone somebody anyone anybody "
    "everyone everybody nobody who one none null unknown there here what"
)
REPORTING = _set(
    "said says say thinks think thought asked asks ask told tells tell noticed mentioned mentions reported "
    "wants want wanted suggested suggests proposed wonders about thanks thank"
)
TAKES_ON = _set(
    "will 'll should shall must can could would is 's are to need needs has have agreed please you "
    "takes owns handles volunteered offered promised"
)
HANDED_OVER = _set("assigned goes up over falls")
PREPOSITIONS = _set("to with for from about of at in on by after before")
ARTICLES = _set("a an the this that our")
# "Tom will take care of that" speaks of the task before it.
POINTING = _set("it that this one")
ACCEPTING = _set("do done take takes care handle handles own owns get on responsible for ready by before")
COLLECTIVES = _set("team group participants attendees speakers speaker meeting")
MEETING_VERBS = _set("discussed reviewed covered considered noted agreed decided")

DEADLINE = _set("by before until till due")
PAST = _set("last since from ago yesterday")
TIMES = _set(
    "monday tuesday wednesday thursday friday saturday sunday january february march april May june july "
    "august september october november december today tonight tomorrow yesterday morning afternoon evening "
    "noon midnight day days week weeks weekend fortnight month months quarter year hour hours sprint "
    "spring summer autumn christmas easter eod eow asap q1 q2 q3 q4 o'clock pm"
)
LENGTHS = _set("day days week weeks fortnight month months quarter year hour hours")
TIME_MODIFIERS = _set(
    "next this last coming following end beginning start middle mid early late half couple few one two three "
    "four five six seven eight nine ten eleven twelve twenty thirty first second third fourth fifth sixth "
    "seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth seventeenth "
    "eighteenth nineteenth twentieth thirtieth"
)
_TIME_GLUE = _set("the of at after")

# In scripts without spaces each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff])"
_WORD = re.compile(
    rf"[{_UNSPACED}]|o['’]clock|n['’]t\b|['’](?:ll|s|re|ve|d|m)\b|\d+(?:[.,:/-]\d+)+"
    rf"|{_LETTER}+?(?=n['’]t\b)|{_LETTER}+"
)
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|e|s)$")


class Word:
    def __init__(self, found: re.Match[str]) -> None:
        self.text, self.start, self.end = found[0], found.start(), found.end()
        self.is_capitalised = self.text[0].isupper() and self.text != "I"
        plain = self.text.casefold().replace("’", "'")
        # With a capital they are a person and a month.
        self.key = self.text if self.text in ("Will", "May") else "not" if plain == "n't" else plain
        self.stem = _ENDING.sub("", self.key)

    @property
    def is_time(self) -> bool:
        return self.key in TIMES or self.key[0].isdigit()


def words_of(text: str) -> list[Word]:
    return [Word(found) for found in _WORD.finditer(text)]


def keys_of(words: Sequence[Word]) -> tuple[str, ...]:
    return tuple(word.key for word in words)


def telling(words: Sequence[Word]) -> list[Word]:
    return [word for word in words if word.key not in NEUTRAL]


def time_phrases(words: Sequence[Word]) -> list[range]:
    """Where the dates, times and numbers are, each whole: "the end of next week", not "week"."""
    runs: list[list[int]] = [[]]
    for at, word in enumerate(words):
        if word.is_time or word.key in TIME_MODIFIERS:
            runs[-1].append(at)
        elif word.key not in _TIME_GLUE:
            runs.append([])
    return [
        range(run[0], run[-1] + 1)
        for run in runs
        if any(words[at].is_time or words[at].key.endswith("th") for at in run)
    ]
