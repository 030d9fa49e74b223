"""Reads who is to do what, from the few forms of English sentence that leave no doubt of it.

The ways to mention a name without giving it a task are endless, so only the ways to give one are listed.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tidemill.steps.builtin.minutes import words as known
from tidemill.steps.builtin.minutes.deadlines import after_deadline, deadline_alone, is_date
from tidemill.steps.builtin.minutes.words import is_time, matter_of, stem_of, words_of

_OPENING = re.compile(
    r"(?:(?:so|ok|okay|right|well|then|now|and|but|also|yes|yeah|alright|um|uh|great|good|sure|fine|first"
    r"|second|third|next(?=,)|finally|lastly|meanwhile|actually|hey|oh|action items?(?!s? for)"
    r"|we(?:['’]ve| have)? (?:agreed|decided)(?: that)?(?! to\b))\b[,:]? )*",
    re.IGNORECASE,
)
_NAME = r"(?:(?:Mrs?|Ms|Dr)\. )?[^\W\d_a-z][\w-]*(?: [^\W\d_a-z][\w-]*){0,2}"
_WHO = (
    rf"(?P<who>(?:[Tt]he )?\w+ (?:team|department|group|committee)|{_NAME}(?: and {_NAME})?"
    r"|we|you|he|she|they|someone|somebody)"
)
_TAKING_ON = re.compile(
    r"\b(?:do|does|takes?|handles?|owns?|take care of|look into|see to) (?:it|that|this)\b"
)
_DEED = rf"(?:{'|'.join(sorted(known.DEEDS))}) (?:the|an?|it|that|this|them|me|us|our|your|up|out|[A-Z]\w+)\b"
_DOING = rf"(?:{'|'.join(sorted(one.removesuffix('e') for one in known.DEEDS))})t?ing "
_PAST = r"(?:agreed|promised|volunteered|offered)"
_WILL = (
    rf"(?:['’]ll| will| shall| should| must| can(?= {_TAKING_ON.pattern})"
    rf"| (?:needs?|has|have|(?:has )?{_PAST}) to|(?:['’]s|['’]ve| has| have) got to"
    rf"|(?:['’]s|['’]re| is| are)(?: going to| gonna| responsible for| in charge of|(?= {_DOING})))"
    rf"(?: be(?: responsible for| in charge of|(?= {_DOING})))?"
)
_WISH = r"(?:I|[Ww]e)(?: need| want|['’]d like| would like)"
_PLEASE = (
    rf"(?i:(?:do|would) you mind|(?:can|could|will|would) you(?: please)?|please|you{_WILL}|{_WISH} you to"
    r"|(?:make sure|remember|don['’]t forget) to|make sure you|your (?:job|task) is to)"
)
# A name at the end is no form: "Can you call our lawyer, Ann?" may be said to anyone.
_REQUEST = re.compile(rf"{_WHO}(?:[,?]? {_PLEASE}|,(?= {_DEED}[^?]*$)) (?P<what>[^?]+?)[.!?]*")
_STATEMENTS = [
    re.compile(rf"{form} (?P<what>[^?]+?)[.!]*")
    for form in (
        rf"(?:(?:[Ll]et['’]s|[Ww]e['’]ll) have|[Aa]ction item for) {_WHO}[:,]?",
        rf"(?:(?:[Ll]et['’]s|[Ww]e['’]ll) get|{_WISH}) {_WHO} to",
        rf"{_WHO}(?:,? you have| has| have) until (?:the )?(?P<when>.+?) to",
        rf"{_WHO}{_WILL}(?: also| then| now)?",
    )
]
# Only within a sentence does a capital tell "Ann to send it" from "Time to send it".
_RECAP = re.compile(rf"{_WHO} to (?={_DEED})(?P<what>[^?]+?)[.!]*")
# Neither changes what is said: "Ann will, uh, send it, okay?"
_HESITATION = re.compile(
    r"\b(will|ll|should|to|gonna|you|please),? (?:uh|um|erm),?(?= )|, (?:ok|okay|alright|all right)\?$"
)
# "Ann will write the text and Bo the slides" leaves a verb out.
_SHARED_VERB = re.compile(rf"\band {_NAME} (?:the|an?) ")
# Where another subject begins: "Ann will write it, and Bo will send it".
_JOINT = re.compile(
    r"; |,? (?=because |so that )"
    rf"|(?:,|,?(?= (?:and|but|so|while|or) )) (?=(?:\w+ ){{0,2}}{_WHO}(?:{_WILL}|,? {_PLEASE}| can)\b)"
)
# "Tom will be away" and "Tom will need a key" give him nothing to do.
_NO_DEED = (
    known.DOUBTS | known.PRONOUNS | known.AUXILIARIES | {"want", "like", "love", "know", "only", "receive"}
)
_POINTING = frozenset({"it", "that", "them"})
_REFUSALS = frozenset({"no", "nope", "sorry", "wait"})
_ASSENT = re.compile(r"no problem|no worries|no later than|don['’]t forget", re.IGNORECASE)
_DECLINING = re.compile(
    rf"I(?:['’]m| am) (?:on (?:leave|holiday|vacation)|out|off|swamped)\b|{_NAME},? then[.!]*$"
)
_ALTERNATIVE = re.compile(r"(?i:or|let['’]s say) ")
_INNER_NAME = re.compile(r"(?<= )[A-Z]\w+")


class Promise(NamedTuple):
    # A name, or a pronoun.
    who: str
    # All that the clause says after "will" or "please".
    what: str
    is_request: bool
    # A deadline that is no part of `what`.
    when: str | None = None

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
        own = words_of(f"{self.what} {self.when or ''}")
        is_moved = any(is_time(word) for word in set(words) - set(own))
        if other := later.promise:
            is_answer = is_near and self.is_request and other.who == "I"
            return is_same_deed and (is_moved or not (is_answer or other.who == self.who))
        is_haggled = is_moved and any(map(is_time, own))
        if is_near and (_ALTERNATIVE.match(_opened(later.text)) or (is_haggled and later.deadline)):
            return True
        if is_near and self.is_request and (is_haggled or _DECLINING.match(_opened(later.text))):
            return True
        return is_same_deed or (is_pointing and bool(set(_INNER_NAME.findall(later.text)) - {self.who}))


class Clause(NamedTuple):
    text: str
    # Whether the rest of its sentence lets it stand as it is.
    is_asserted: bool

    @property
    def promise(self) -> Promise | None:
        text = _HESITATION.sub(r"\1", self.text)
        said, when = after_deadline(_opened(text))
        forms = [_REQUEST, *_STATEMENTS, *([_RECAP] if said != text else [])]
        found = next(filter(None, (form.fullmatch(said) for form in forms)), None)
        if not (found and self.is_asserted and (deed := words_of(found["what"]))):
            return None
        when = found.groupdict().get("when", when)
        # "On Monday Ann promised to" gives the day of the promise.
        if when and (re.search(_PAST, said[: found.start("what")]) or not is_date(when)):
            when = None
        afterthought = words_of(found["what"].partition(",")[2].replace("no later than", ""))
        is_doubted = not known.DOUBTS.isdisjoint([*words_of(found["who"]), *afterthought])
        return (
            None
            if is_doubted or deed[0] in _NO_DEED or _SHARED_VERB.search(found["what"])
            else Promise(found["who"], found["what"], found.re is _REQUEST, when)
        )

    @property
    def deadline(self) -> str | None:
        """If it says nothing else."""
        return deadline_alone(_opened(self.text)) if self.is_asserted else None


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


def _opened(text: str) -> str:
    """Without the "Okay, so" in front."""
    return _OPENING.sub("", text, count=1)
