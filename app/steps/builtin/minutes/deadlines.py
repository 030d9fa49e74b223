"""Reads by when a task is due, from the few places in an English sentence that leave no doubt of it."""

import re

from tidemill.steps.builtin.minutes import words as known
from tidemill.steps.builtin.minutes.words import is_time, words_of

_BARE = r"(?i:today|tonight|tomorrow|next|this)\b"
_FIRST = re.compile(rf"(?:[Bb]y|[Bb]efore|[Oo]n) (?:the )?|(?={_BARE})")
_LAST = re.compile(
    r",? (?:(?P<limit>(?:by|before|due(?: on| by)?|no later than) |(?=within |(?i:asap)|as soon as ))"
    rf"|on |in (?=[A-Z])|(?=in |first thing |early |later? |[A-Z]\w+day\b|{_BARE}))"
    r"(?:the )?(?P<when>.+?)(?:,? (?:at the latest|please)|, [A-Z]\w+(?=\?))?[.!?]*"
)
_ALONE = re.compile(
    r"(?:(?:[Tt]he|[Yy]our) deadline is(?: on)?|(?:[Ii]t|[Tt]hat)(?:['’]s| is) due(?: on| by)?"
    r"|(?:(?:I|[Ww]e) need (?:it|that) (?:done )?)?[Bb]y) (?:the )?(?P<when>[^?]+?)(?:,? please)?[.!]*"
)
_SET_PHRASE = re.compile(r"as soon as possible|close of business|next (?:meeting|time|call)")
_HALF_DAY = re.compile(r"\b[ap]\.m\b")
# A number, unless an hour's or a day's.
_AMOUNT = re.compile(
    r"(?:an?|half|one|two|three|four|five|six|seven|eight|nine|ten|\d+(?:[.,]\d+)?)"
    r" (?![ap]m|o'clock|of|on|(?:jan|feb|mar|apr|May|jun|jul|aug|sep|oct|nov|dec|to(?:day|night|morrow)))"
)
_CALENDAR_NUMBER = re.compile(r"\d\d?(?:st|nd|rd|th|[ap]m|:\d\d|/\d\d)|\d+([./-])\d+\1\d+")
# After one of these a day may be that of something else: "the slides we saw today".
_INDIRECT = known.PREPOSITIONS | {"into", "last", "since", "until", "i", "we", "he", "she", "they"}
# No day belongs to these: "look into it", "send it to Bo".
_UNDATED = re.compile(
    r"\b(?:to|with|for|into|of|on|at) (?:it|that|this|them|you|me|us|him|her|everyone)$"
    r"|^(?:send|pay|give|email|forward|deliver|present|talk|speak|meet|check|follow up|get back|share)\b(.*)"
    r" (?:to|with) [A-Z]\w+$"
)
# "The bills from before March" and "the bills received before March" are no deadlines.
_QUALIFIED = re.compile(r"^(?!have |get ).* (?:from|of|\w+[^e\W]ed|made|sent|written|paid)$")
# The date may then be that of another subject or task: "and Bo signs", "today and send it".
_OTHER_CLAUSE = re.compile(
    r"(?:,|\b(?:and|but|so|as|while|since|after|until)) "
    r"(?:(?:the|our|their|his|her|my|your) \w+|we|you|he|she|they|it|[A-Z]\w*) [a-z]"
    r"| (?:will|should|must) |(?:day|tomorrow|tonight|week|month),? (?:and|then)\b"
)


def deadline_of(text: str, given: str | None, *, is_promised: bool) -> tuple[str, str | None]:
    """The text without the deadline that it ends in, and that deadline.

    "On Friday" may be the day of something else, so it counts only if the model has `given` it too.
    """
    tails = (_LAST.fullmatch(text, space.start()) for space in re.finditer(",? ", text))
    if not (found := next((tail for tail in tails if tail and is_date(tail["when"])), None)):
        return text, None
    task, limit = text[: found.start()], found["limit"]
    if limit is None:
        is_direct = _INDIRECT.isdisjoint(words_of(_UNDATED.sub(r"\1", task)))
        is_due = is_promised and is_direct and is_given(found["when"], given)
    else:
        # "Pay the bills due on Friday" says which bills.
        is_due = not (is_promised and (_QUALIFIED.match(task) or found[0].startswith(" due ")))
    rest = words_of(task)
    is_own = (known.DOUBTS | known.EMBEDDING).isdisjoint(rest[:-1]) and known.DOUBTS.isdisjoint(rest[-1:])
    is_own = is_own and not (is_promised and _OTHER_CLAUSE.search(task))
    return (task, found["when"]) if is_due and is_own else (text, None)


def after_deadline(text: str) -> tuple[str, str | None]:
    """The text without the deadline that it opens with, and that deadline."""
    if opening := _FIRST.match(text):
        for space in reversed(list(re.finditer(",? ", text))):
            if is_date(when := text[opening.end() : space.start()]) and not when.endswith(","):
                return text[space.end() :], when
    return text, None


def deadline_alone(text: str) -> str | None:
    """Of a sentence that says no more than "The deadline is Friday"."""
    found = _ALONE.fullmatch(text)
    return found["when"] if found and is_date(found["when"]) else None


def is_given(when: str, given: str | None) -> bool:
    return any(map(is_time, set(words_of(when)) & set(words_of(given or ""))))


def is_date(phrase: str) -> bool:
    """An amount is none: "by 2,500", "by one fifth", "by two weeks"."""
    words = words_of(_HALF_DAY.sub("pm", _SET_PHRASE.sub("today", phrase)))
    is_counted_from_now = words[:1] in (["in"], ["within"])
    words = words[is_counted_from_now:]
    if not (words and all(is_time(word) or word in known.TIME_MODIFIERS for word in words)):
        return False
    if is_counted_from_now:
        return words[-1] in known.LENGTHS
    if _AMOUNT.match(" ".join(words)):
        return False
    is_named = any(word in known.TIMES - known.LENGTHS or _CALENDAR_NUMBER.fullmatch(word) for word in words)
    is_pointed_at = not (known.LENGTHS.isdisjoint(words) or known.DEICTICS.isdisjoint(words))
    return is_named or is_pointed_at or words[-1] == "am" or words[-1] in known.ORDINALS
