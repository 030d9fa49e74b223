"""The words of a transcript, and the English ones whose part in a sentence is known."""

import re


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


PRONOUNS = _set(
    "i me my myself we us our you your he him she her they them it someone somebody anyone anybody "
    "everyone everybody nobody who one none null unknown there here what this that"
)
PREPOSITIONS = _set("to with for from about of at in on by after before")
AUXILIARIES = _set(
    "is are was were be been being will 'll would should shall must can could has have had 's 're 've "
    "need needs needed going"
)
NEGATIONS = _set("not never no nobody cannot neither nor")
# Near one of these, something may be only wished, supposed or quoted.
DOUBTS = NEGATIONS | _set(
    "if unless whether provided assuming suppose imagine otherwise either or maybe perhaps probably possibly "
    "hopefully ideally apparently supposedly originally might may would was were had said says say think "
    "thinks thought hope hopes doubt doubts guess wish wonder claims suggest suggests suggested propose "
    "proposes proposed sorry actually wait mean instead rather kidding joking"
)
# What follows one of these belongs to another verb than the first.
EMBEDDING = _set("that whether if what which who when once where why how ask tell remind let make ensure")
# After a task has been given, one of these may take it back.
RETRACTING = NEGATIONS | _set(
    "nope sorry actually wait mean meant instead rather scratch forget correction afraid unable away busy "
    "cancel cancelled canceled swap reassign reassigned over hand kidding joking"
)
TIMES = _set(
    "monday tuesday wednesday thursday friday saturday sunday january february march april May june july "
    "august september october november december today tonight tomorrow morning afternoon evening "
    "noon midnight day days week weeks weekend fortnight month months quarter year hour hours sprint "
    "spring summer autumn christmas easter eod eow cob asap q1 q2 q3 q4 o'clock pm midday lunchtime"
)
LENGTHS = _set("day days week weeks fortnight month months quarter year hour hours sprint")
DEICTICS = _set("next this coming following end beginning start middle")
ORDINALS = _set(
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth"
)
TIME_MODIFIERS = (
    DEICTICS
    | ORDINALS
    | _set(
        "the a an our of at on after am mid early late later half couple few thing working business "
        "one two three four five six seven eight nine ten eleven twelve twenty thirty"
    )
)
# Only with one of these is "Ann, send it" or "Ann is sending it" known for a task.
DEEDS = _set(
    "add arrange book bring buy call check circulate confirm contact create deliver draft email file "
    "finalise finalize finish fix follow forward handle investigate order organise organize prepare print "
    "publish renew review revise schedule send set share sign submit test update upload write"
)
_EMPTY = (
    PRONOUNS | PREPOSITIONS | AUXILIARIES | _set("a an the and also please agreed decided discussed team")
)
# Common in English, and no words of its neighbours. "Will" is one in German.
_ENGLISH = _set("the and you by it that this with than should please someone")

# In scripts without spaces each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff])"
_WORD = re.compile(
    rf"[{_UNSPACED}]|o['’]clock|n['’]t\b|['’](?:ll|s|re|ve|d|m)\b|\d+(?:[.,:/-]\d+)+"
    rf"|{_LETTER}+?(?=n['’]t\b)|{_LETTER}+"
)
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|e|s)$")


def words_of(text: str) -> list[str]:
    """In lower case, but for Will and May, who are a person and a month."""
    plain = (
        word if word in ("Will", "May") else word.casefold().replace("’", "'") for word in _WORD.findall(text)
    )
    return ["not" if word == "n't" else word for word in plain]


def stem_of(word: str) -> str:
    """Cut short, since the endings of other languages are not known."""
    return _ENDING.sub("", word)[:5]


def is_time(word: str) -> bool:
    return word in TIMES or word[0].isdigit()


def matter_of(text: str) -> set[str]:
    """The stems of the words that say what a text is about."""
    return {stem_of(word) for word in words_of(text) if word not in _EMPTY and not is_time(word)}


def is_english(text: str) -> bool:
    return not _ENGLISH.isdisjoint(words_of(text))
