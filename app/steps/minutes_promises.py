"""Reads who is to do what, and by when, from the few forms of English sentence that leave no doubt of it.

The ways to mention a name without giving it a task are endless, so only the ways to give one are listed.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tidemill.steps import minutes_words as known
from tidemill.steps.minutes_words import is_time, matter_of, stem_of, words_of

_OPENING = re.compile(
    r"(?:(?:so|ok|okay|right|well|then|now|and|but|also|yes|yeah|alright|um|uh|great|good|sure|fine|first"
    r"|second|third|next(?=,)|finally|lastly|meanwhile|actually|action items?(?!s? for)"
    r"|we(?:['’]ve| have)? (?:agreed|decided)(?: that)?(?! to\b))\b[,:]? )*",
    re.IGNORECASE,
)
_NAME = r"(?:(?:Mrs?|Ms|Dr)\. )?[^\W\d_a-z][\w-]*(?: [^\W\d_a-z][\w-]*){0,2}"
_WHO = (
    rf"(?P<who>(?:[Tt]he )?\w+ (?:team|department|group|committee)|{_NAME}(?: and {_NAME})?"
    r"|we|you|he|she|they|someone|somebody)"
)
_WILL = (
    r"(?:['’]ll| will| shall| should| must| (?:needs?|has|have|(?:has )?(?:agreed|promised|volunteered)) to"
    r"|(?:['’]s| is| are) (?:going to|gonna|responsible for|in charge of))"
    r"(?: be (?:responsible for|in charge of))?"
)
_PLEASE = (
    r"(?i:(?:do|would) you mind|(?:can|could|will|would) you(?: please)?|please|you(?:['’]ll| will| need to)"
    r"|(?:I|we)(?: need| want|['’]d like) you to)"
)
# A name at the end is no form: "Can you call our lawyer, Ann?" may be said to anyone.
_REQUEST = re.compile(rf"{_WHO}[,?]? {_PLEASE} (?P<what>[^?]+?)[.!?]*")
_STATEMENT = re.compile(rf"{_WHO}{_WILL}(?: also| then| now)? (?P<what>[^?]+?)[.!]*")
_ASSIGNMENT = re.compile(rf"(?:[Ll]et['’]s have|[Aa]ction item for) {_WHO}[:,]? (?P<what>[^?]+?)[.!]*")
# Neither changes what is said: "Ann will, uh, send it, okay?"
_HESITATION = re.compile(
    r"\b(will|ll|should|to|gonna|you|please),? (?:uh|um|erm),?(?= )|, (?:ok|okay|alright|all right)\?$"
)
_DEADLINE_FIRST = re.compile(r"[Bb]y (?P<when>[^,]+), (?P<rest>.+?)(?P<stop>[.!?]*)")
# "Ann will write the text and Bo the slides" leaves a verb out.
_SHARED_VERB = re.compile(rf"\band {_NAME} (?:the|an?) ")
# Where another subject begins: "Ann will write it, and Bo will send it".
_JOINT = re.compile(
    r"; |,? (?=because |so that )"
    rf"|(?:,|,?(?= (?:and|but|so|while|or) )) (?=(?:\w+ ){{0,2}}{_WHO}(?:{_WILL}|,? {_PLEASE}| can)\b)"
)
# "Tom will be away" and "Tom will need a key" give him nothing to do.
_NO_DEED = known.DOUBTS | known.PRONOUNS | known.AUXILIARIES | {"want", "like", "love", "know", "only"}
_TAKING_ON = re.compile(
    r"\b(?:do|does|takes?|handles?|owns?|take care of|look into|see to) (?:it|that|this)\b"
)
# After one of these a day may be that of something else: "the slides we saw today".
_INDIRECT = known.PREPOSITIONS | {"into", "last", "since", "until", "i", "we", "he", "she", "they"}
_POINTING = frozenset({"it", "that", "them"})
_REFUSALS = frozenset({"no", "nope", "sorry", "wait"})
_ASSENT = re.compile(r"no problem|no worries|no later than|don['’]t forget", re.IGNORECASE)
_DECLINING = re.compile(
    rf"I(?:['’]m| am) (?:on (?:leave|holiday|vacation)|out|off|swamped)\b|{_NAME},? then[.!]*$"
)
_INNER_NAME = re.compile(r"(?<= )[A-Z]\w+")
_DEADLINE = re.compile(
    r",? (?:(?P<limit>by|before|due(?: on| by)?|no later than) |on |in (?=[A-Z])|(?=\S))"
    r"(?:the )?(?P<when>.+?)(?:,? (?:at the latest|please)|, [A-Z]\w+(?=\?))?[.!?]*"
)


class Promise(NamedTuple):
    # A name, or a pronoun.
    who: str
    # All that the clause says after "will" or "please".
    what: str
    is_request: bool

    @property
    def verb(self) -> str:
        return stem_of(words_of(self.what)[0])

    @property
    def points_back(self) -> bool:
        return bool(_TAKING_ON.match(self.what))

    @property
    def is_named(self) -> bool:
        return known.PRONOUNS.isdisjoint(words_of(self.who))

    def is_of(self, owner: str | None) -> bool:
        said, named = (
            " ".join(words_of(one)).casefold().removeprefix("the ") for one in (self.who, owner or "")
        )
        return self.is_named and said == named and said not in known.TIMES - {"april", "june"}

    def may_be_undone_by(self, later: "Clause", task: str, *, is_near: bool) -> bool:
        """Whether it may take the task back, hand it to another or move its date."""
        words, matter = words_of(_ASSENT.sub("", later.text)), matter_of(later.text)
        things = matter_of(task) - {self.verb}
        is_pointing = is_near and not _POINTING.isdisjoint(words)
        is_on_task = is_pointing or not things.isdisjoint(matter)
        # A sentence with a subject of its own, such as "We won't raise the prices", is no reply.
        is_short = len(matter - matter_of(self.who) - {*map(stem_of, known.RETRACTING)}) < 2
        is_reply = is_near and (is_short or not _REFUSALS.isdisjoint(words[:1]))
        if (is_on_task or is_reply) and not known.RETRACTING.isdisjoint(words):
            return True
        is_repeated = self.verb in matter and (is_pointing or 2 * len(things & matter) > len(things))
        is_same_deed = is_repeated or (is_near and bool(_TAKING_ON.search(later.text)))
        is_moved = any(is_time(word) for word in set(words) - set(words_of(self.what)))
        if other := later.promise:
            is_answer = is_near and self.is_request and other.who == "I"
            return is_same_deed and (is_moved or not (is_answer or other.who == self.who))
        is_haggled = is_moved and any(map(is_time, words_of(self.what)))
        if is_near and self.is_request and (is_haggled or _DECLINING.match(_opened(later.text))):
            return True
        return is_same_deed or (is_pointing and bool(set(_INNER_NAME.findall(later.text)) - {self.who}))


class Clause(NamedTuple):
    text: str
    # Whether the rest of its sentence lets it stand as it is.
    is_asserted: bool

    @property
    def promise(self) -> Promise | None:
        said = _opened(_HESITATION.sub(r"\1", self.text))
        if (dated := _DEADLINE_FIRST.fullmatch(said)) and _is_date(words_of(dated["when"])):
            said = dated.expand(r"\g<rest> by \g<when>\g<stop>")
        found = _REQUEST.fullmatch(said) or _STATEMENT.fullmatch(said) or _ASSIGNMENT.fullmatch(said)
        if not (found and self.is_asserted and (deed := words_of(found["what"]))):
            return None
        afterthought = words_of(found["what"].partition(",")[2].replace("no later than", ""))
        is_doubted = not known.DOUBTS.isdisjoint([*words_of(found["who"]), *afterthought])
        return (
            None
            if is_doubted or deed[0] in _NO_DEED or _SHARED_VERB.search(found["what"])
            else Promise(found["who"], found["what"], found.re is _REQUEST)
        )


def clauses_of(sentence: str) -> Iterator[Clause]:
    texts, start = [], 0
    for joint in _JOINT.finditer(sentence):
        # "The call between Ann and Bo will …" has one subject.
        if not known.AUXILIARIES.isdisjoint(words_of(sentence[start : joint.start()])):
            texts.append(sentence[start : joint.start()])
            start = joint.end()
    texts.append(sentence[start:])
    for at, text in enumerate(texts):
        before, after = words_of(_opened(" ".join(texts[:at]))), words_of(" ".join(texts[at + 1 :]))
        is_asked = sentence.endswith("?") and at + 1 < len(texts) and not re.search(_PLEASE, sentence)
        is_plain = known.DOUBTS.isdisjoint(before + after) and known.EMBEDDING.isdisjoint(before)
        yield Clause(text, is_plain and not is_asked)


def deadline_of(text: str, given: str | None, *, is_promised: bool) -> tuple[str, str | None]:
    """The text without the deadline that it ends in, and that deadline.

    "On Friday" may be the day of something else, so it counts only if the model has `given` it too.
    """
    tails = (_DEADLINE.fullmatch(text, space.start()) for space in re.finditer(",? ", text))
    if not (found := next((tail for tail in tails if tail and _is_date(words_of(tail["when"]))), None)):
        return text, None
    rest, when = words_of(text[: found.start()]), words_of(found["when"])
    if found["limit"]:
        # "Cut it by 15%" and "delay it by two weeks" give amounts.
        is_amount = (when[-1] in known.LENGTHS and known.DEICTICS.isdisjoint(when)) or "%" in found["when"]
        is_due = not (is_amount or all(word[-1].isdigit() and len(word) < 5 for word in when))
    else:
        is_given = any(word in known.TIMES and word in when for word in words_of(given or ""))
        is_direct = _INDIRECT.isdisjoint(rest)
        is_due = is_promised and is_given and is_direct
    is_own = (known.DOUBTS | known.EMBEDDING).isdisjoint(rest[:-1]) and known.DOUBTS.isdisjoint(rest[-1:])
    return (text[: found.start()], found["when"]) if is_due and is_own else (text, None)


def _is_date(words: list[str]) -> bool:
    is_whole = all(is_time(word) or word in known.TIME_MODIFIERS for word in words)
    return is_whole and any(is_time(word) or word.endswith("th") for word in words)


def _opened(text: str) -> str:
    """Without the "Okay, so" in front."""
    return _OPENING.sub("", text, count=1)
