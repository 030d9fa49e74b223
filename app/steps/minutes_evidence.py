"""Holds what a model writes about a meeting to what was said in it.

No list of names and dates can be complete, so nothing is looked for. A note must instead be a shortening of
one clause of the transcript, and where it is not, the speaker's own sentence takes its place.
"""

import re
from collections.abc import Iterator, Sequence, Set
from itertools import pairwise
from typing import NamedTuple

import msgspec

from tidemill.steps import minutes_words as known
from tidemill.steps.base import Segment
from tidemill.steps.minutes_words import Word, keys_of, telling, time_phrases, words_of

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bMr\.)(?<!\bMs\.)(?<!\bDr\.)(?<!\bMrs\.)\s+|(?<=[。！？])")
_LONGEST_SENTENCE = 400
_SILENCE_SECONDS = 5
# Where another subject begins: "Ann writes it, and Bo will send it".
_CLAUSE_END = re.compile(
    r"[;，；]|,? because |(?:,|,? (?:and|but|while|so|then|und|et|y|e|en)(?: then)?) "
    r"(?!I mean)(?=(?:[A-Z]\w* ?){1,2}(?!,| and\b)(?:['’]ll| [a-z])"
    r"|(?:I|we|you|someone|somebody)\b|(?:the )?\w+ (?:will|should|can|must|needs?|has|is)\b)"
)
_PUNCTUATION = frozenset(" .,:;!?-'\"’“”。，")
_BARRIERS = known.NOBODY | known.REPORTING | known.PREPOSITIONS - {"to", "of"}
_ENGLISH = (known.NEUTRAL | known.NOBODY | known.PREPOSITIONS) - {"a", "an", "in", "me", "also"}
_ESSENTIAL = known.NEGATIONS | known.CONDITIONS | known.RESERVATIONS
_SETTLING = frozenset({"agreed", "decided"})
_DEICTIC = frozenset({"next", "this", "coming", "following", "end", "beginning", "start", "middle"})
_DECLINING = frozenset({("ca", "not"), ("i", "cannot"), ("afraid", "not")})
_FOLLOWING = 2


class Note(msgspec.Struct):
    text: str
    start: float
    end: float
    # What was said there.
    quote: str


class Action(Note):
    owner: str | None = None
    # In the speaker's words, since the day of the recording is not known.
    due: str | None = None


class Clause(NamedTuple):
    # Its sentence's place in the stretch.
    line: int
    text: str
    words: list[Word]

    def between(self, span: range) -> str:
        return self.text[self.words[span[0]].start : self.words[span[-1]].end]


def sentences_of(segments: Sequence[Segment]) -> list[Segment]:
    """Each with the times of the segments that hold it."""
    found: list[Segment] = []
    for segment in segments:
        for at, text in enumerate(filter(None, _SENTENCE_END.split(" ".join(segment.text.split())))):
            if not at and found and _goes_on(found[-1], text, segment.start or 0):
                last = found.pop()
                found.append(Segment(f"{last.text} {text}", start=last.start, end=segment.end))
            else:
                found.append(Segment(text, start=segment.start, end=segment.end))
    return found


def _goes_on(sentence: Segment, text: str, start: float) -> bool:
    is_short = len(sentence.text) + len(text) <= _LONGEST_SENTENCE
    is_open = not _SENTENCE_END.search(sentence.text[-5:] + " ")
    return is_short and is_open and start - (sentence.end or 0) < _SILENCE_SECONDS


class Evidence:
    """A stretch of transcript. A note that nothing in it supports gives None."""

    def __init__(self, sentences: Sequence[Segment]) -> None:
        self._sentences = sentences
        self._clauses = [
            Clause(line, text, words)
            for line, sentence in enumerate(sentences)
            for text in _clauses_of(sentence.text)
            if (words := words_of(text))
        ]

    def note(self, text: str, line: int | None) -> Note | None:
        """`line` is the sentence that the model cites, which only settles a tie."""
        text = " ".join(text.split())
        if not (clause := self._source(text, line)):
            return None
        said = self._sentences[clause.line]
        is_answered_for = said.text.endswith(("?", "？")) and not text.endswith(("?", "？"))
        is_faithful = (_shortens(text, clause) and not is_answered_for) or self._names_topics(text)
        return Note(text if is_faithful else said.text, said.start or 0, said.end or 0, said.text)

    def action(self, text: str, line: int | None, owner: str | None, due: str | None) -> Action | None:
        text, named = " ".join(text.split()), words_of(owner or "")
        dated, task = words_of(due or ""), _matter(words_of(text)) - {word.stem for word in named}
        # A task may be retold in other words, so that only its line leads to it.
        cited = [one for one in self._clauses if one.line == line and (_owner(one, named) or _is_open(one))]
        if not (clause := self._source(text, line, details=[*named, *dated]) or next(iter(cited), None)):
            return None
        around = [clause, *self._replies(clause, named)]
        owners = (_owner(one, named, task) for one in (*around, *self._address(clause, named)))
        who = next(filter(None, owners), None)
        if not who and cited and cited[0].line == clause.line + 1 and _points_back(cited[0]):
            return self._as_said(clause, cited[0], named, dated)
        who = None if self._is_declined(around[-1]) else who
        when = next(filter(None, (_due(one, dated, task) for one in around)), None)
        said = self._sentences[clause.line : around[-1].line + 1]
        text = text if _shortens(text, clause) else said[0].text
        return Action(text, said[0].start or 0, said[-1].end or 0, " ".join(s.text for s in said), who, when)

    def _as_said(self, topic: Clause, request: Clause, named: Sequence[Word], due: Sequence[Word]) -> Action:
        """Both sentences whole, as in "The site is down. Tom, can you look into it?" """
        first, last = self._sentences[topic.line], self._sentences[request.line]
        text = f"{first.text} {last.text}"
        return Action(text, first.start or 0, last.end or 0, text, _owner(request, named), _due(request, due))

    def _source(self, text: str, line: int | None, details: Sequence[Word] = ()) -> Clause | None:
        """The clause that shares most of the note's subject matter. Names and dates only settle a tie."""
        wanted = _matter(words_of(text)) - {word.stem for word in details} or _matter(words_of(text))
        every = set(keys_of(telling([*words_of(text), *details])))

        def fit(clause: Clause) -> tuple[int, int, int]:
            shared = len(wanted & _matter(clause.words)), len(every.intersection(keys_of(clause.words)))
            return *shared, -abs(clause.line - (line or 0))

        best = max(self._clauses, key=fit, default=None)
        is_supported = best and wanted and (fit(best)[0] >= min(3, len(wanted) / 3))
        return best if is_supported or (best and self._names_topics(text)) else None

    def _names_topics(self, text: str) -> bool:
        """As in "The team discussed the budget and the launch", where each topic has a clause of its own."""
        words = words_of(text)
        if not (skipped := _framing(words)) or skipped == len(words):
            return False
        topics = [one for one in re.split(r",| and ", text[words[skipped].start :]) if words_of(one)]
        return all(
            not any(
                word.is_time or word.is_capitalised or word.key in known.TAKES_ON for word in words_of(one)
            )
            and any(_shortens(one, clause) for clause in self._clauses)
            for one in topics
        )

    def _replies(self, clause: Clause, owner: Sequence[Word]) -> Iterator[Clause]:
        """The next clauses, for as long as they only say who takes the task on, or by when."""
        harmless = known.ACCEPTING | known.POINTING | known.OPENERS | known.NOBODY | set(keys_of(owner))
        at = self._clauses.index(clause) + 1
        for reply in self._clauses[at : at + _FOLLOWING]:
            times = {n for phrase in time_phrases(reply.words) for n in phrase}
            rest = telling([word for n, word in enumerate(reply.words) if n not in times])
            refers = (
                not known.POINTING.isdisjoint(keys_of(reply.words)) or reply.words[0].key in known.DEADLINE
            )
            is_reason = f"because {reply.text}" in self._sentences[reply.line].text
            if is_reason or not (refers and harmless.issuperset(keys_of(rest))):
                return
            yield reply

    def _is_declined(self, request: Clause) -> bool:
        """As in "Tom, could you fix it? Sorry, I can't." """
        reply = [key for one in self._clauses if one.line == request.line + 1 for key in keys_of(one.words)]
        is_no = reply == ["no"] or any(pair in _DECLINING for pair in pairwise(reply[:5]))
        return is_no and request.text.endswith("?")

    def _address(self, clause: Clause, owner: Sequence[Word]) -> list[Clause]:
        """A name alone before a request, as in "David? Please call them." """
        at = self._clauses.index(clause)
        is_request = not {"please", "you"}.isdisjoint(keys_of(clause.words))
        is_named = at and keys_of(self._clauses[at - 1].words) == keys_of(owner)
        return [self._clauses[at - 1]] if is_request and is_named else []


def _clauses_of(sentence: str) -> Iterator[str]:
    """A name or two alone, as in "Ann and Bo will go", are no clause."""
    start = 0
    for found in _CLAUSE_END.finditer(sentence):
        if len(words_of(sentence[start : found.start()])) > 2:
            yield sentence[start : found.start()]
            start = found.end()
    yield sentence[start:]


def _is_open(clause: Clause) -> bool:
    """A task for "someone"."""
    pairs = pairwise(keys_of(clause.words))
    return any(who in ("someone", "somebody") and verb in ("should", "must", "needs") for who, verb in pairs)


def _points_back(clause: Clause) -> bool:
    return not {"it", "them"}.isdisjoint(keys_of(clause.words))


def _matter(words: Sequence[Word]) -> set[str]:
    empty = known.NOBODY | known.PREPOSITIONS | known.COLLECTIVES | known.MEETING_VERBS
    return {word.stem for word in telling(words) if word.key not in empty and not word.is_time}


def _framing(words: Sequence[Word]) -> int:
    """How many words open a note with "The team agreed", which is true of any meeting."""
    keys = keys_of(words)
    at = int(keys[:1] == ("the",))
    is_framed = len(keys) > at + 1 and keys[at] in known.COLLECTIVES and keys[at + 1] in known.MEETING_VERBS
    return at + 2 if is_framed else 0


def _shortens(text: str, clause: Clause) -> bool:
    """Whether `text` is the clause with words left out, and still says who does what, when, and whether."""
    words = words_of(text)
    marks = set(text) - {character for word in words for character in word.text}
    if not marks <= _PUNCTUATION | set(clause.text):
        return False
    said = set(keys_of(clause.words))
    if "could" in said and not _SETTLING.isdisjoint(set(keys_of(words)) - said):
        return False
    words, source = words[_framing(words) :], telling(clause.words)
    written = telling(words)
    if not (places := _places(written, source)):
        return False
    dropped = [(at, word) for at, word in enumerate(source) if at not in places]
    if any(word.key in _ESSENTIAL for _, word in dropped):
        return False
    inner = [word for at, word in dropped if places[0] < at < places[-1]]
    if any(word.key in _BARRIERS or word.is_capitalised or word.is_time for word in inner):
        return False
    times = {keys_of(telling(clause.words[span.start : span.stop])) for span in time_phrases(clause.words)}
    if any(keys_of(telling(words[span.start : span.stop])) not in times for span in time_phrases(words)):
        return False
    # "Ask Ann to see Bo" must not become "Bo will …", and a name may not open a note unless it is a subject.
    first = source[places[0]]
    return not (first.is_capitalised and places[0] and not first.is_time) or bool(_owner(clause, [first]))


def _places(written: Sequence[Word], source: Sequence[Word]) -> list[int]:
    """Where each written word is in the source, in order. Empty if one is not."""
    rest, places = iter(enumerate(source)), []
    for n, word in enumerate(written):
        # A capital may mark a name, and Tim is not time.
        is_exact = word.is_time or (word.is_capitalised and (n or len(word.stem) < 4))
        alike = (at for at, one in rest if (one.key == word.key if is_exact else one.stem == word.stem))
        if (place := next(alike, None)) is None:
            return []
        places.append(place)
    return places


def _spans(clause: Clause, wanted: Sequence[Word]) -> list[range]:
    keys = [key.casefold() for key in keys_of(clause.words)]
    sought = [key.casefold() for key in keys_of(wanted)]
    return [
        range(at, at + len(sought))
        for at in range(len(keys))
        if sought and keys[at:][: len(sought)] == sought
    ]


def _owner(clause: Clause, named: Sequence[Word], task: Set[str] = frozenset()) -> str | None:
    """The name as it was said, if the clause gives the task to it and does not just mention it."""
    keys = keys_of(clause.words)
    for span in _spans(clause, named[1:] if keys_of(named[:1]) == ("the",) else named):
        if _is_denied(keys, span):
            continue
        name = telling(clause.words[span.start : span.stop])
        if not name or any(word.key in known.NOBODY | known.OPENERS | known.TAKES_ON for word in name):
            continue
        before = [key for key in keys[: span.start] if key not in known.OPENERS | known.ARTICLES]
        after = keys[span.stop : span.stop + 3]
        if len(before) > 1 and before[-1] == "to" and before[-2] in known.HANDED_OVER:
            return clause.between(span)
        is_passive = not {"be", "been"}.isdisjoint(after) and "responsible" not in after
        if is_passive or (before and before[-1] in known.PREPOSITIONS):
            continue
        if not after:
            is_addressed = clause.text[: clause.words[span.start].start].rstrip().endswith(",")
            is_owner = not before or (is_addressed and not {"you", "please"}.isdisjoint(before))
        elif after[0] in known.TAKES_ON:
            is_owner = {"i", "we", "someone"}.isdisjoint(after) and not _only_describes(after)
            is_owner &= after[0] != "to" or not {"call", "phone", "email", "meet"} & set(before[-1:])
            # In "Fix the printer that Tom will use", the task is over before the name.
            is_past_task = task & _matter(clause.words[: span.start])
            is_owner &= not is_past_task or bool(task & _matter(clause.words[span.stop :]))
        else:
            is_subject = not before and all(word.is_capitalised for word in name)
            is_owner = is_subject and after[0] not in _BARRIERS | known.NEUTRAL - {"and"}
            # "Tom writes it" and "Tom, write it" give him a task, and "Tom broke it" does not.
            following = clause.words[span.stop]
            is_addressed = "," in clause.text[clause.words[span[-1]].end : following.start]
            is_present = after[0].endswith("s") or after[0] == "and" or following.is_capitalised
            is_owner &= is_addressed or is_present or _ENGLISH.isdisjoint(keys)
        if is_owner and not any(word.is_time and word.key not in ("april", "May", "june") for word in name):
            return clause.between(span)
    return None


def _is_denied(keys: Sequence[str], name: range) -> bool:
    """Not by "no later than", nor by what another subject does, as in "Ann will see that we don't"."""
    for at, key in enumerate(keys):
        if at > name.stop + 1 and key in ("we", "they"):
            break
        if key in known.NEGATIONS and "later" not in keys[at + 1 : at + 2]:
            return True
    return False


def _only_describes(verbs: Sequence[str]) -> bool:
    """As in "Ann is away", "Ann's desk" and "Ann needs help", but not "Ann is going to" or "Ann has to"."""
    rest = "".join(verbs[1:2])
    if verbs[0] in ("need", "needs"):
        return rest != "to"
    is_doing = rest in ("to", "responsible", "in", "agreed", "volunteered") or rest.endswith("ing")
    return verbs[0] in ("is", "are", "'s", "has", "have") and not is_doing


def _due(clause: Clause, given: Sequence[Word], task: Set[str] = frozenset()) -> str | None:
    """The clause's words for the time that the model gives, or else for one that is plainly a deadline."""
    keys, wanted = keys_of(clause.words), {word.key for word in given if word.is_time}
    candidates = []
    for span in time_phrases(clause.words):
        before = next((key for key in reversed(keys[: span.start]) if key != "the"), "")
        phrase = keys[span.start : span.stop]
        is_number = all(key[0].isdigit() and key[-1].isdigit() for key in phrase)
        if before in known.PAST or not known.PAST.isdisjoint(phrase) or (is_number and span.stop < len(keys)):
            continue
        lead = keys[max(0, span.start - 2) : span.start]
        if lead[:1] == ("not",) or _is_anothers(clause, span, task):
            continue
        is_ahead = phrase[0] in ("tomorrow", "tonight", "next") and span.stop == len(keys)
        is_given = (is_ahead or not wanted.isdisjoint(phrase)) and before not in ("to", "for", "of", "about")
        # "Cut it by 15" and "delay it by two weeks" give amounts.
        is_amount = is_number or (phrase[-1] in known.LENGTHS and _DEICTIC.isdisjoint(phrase))
        is_deadline = (before in known.DEADLINE or lead == ("later", "than")) and not is_amount
        if is_deadline or (is_given and not clause.text[clause.words[span[-1]].end :].startswith("%")):
            candidates.append((is_given and is_deadline, is_deadline, clause.between(span)))
    if candidates:
        return max(candidates, key=lambda one: one[:2])[2]
    # In another language no phrase is known for a time, so the model's must have been said word for word.
    is_english = not _ENGLISH.isdisjoint(keys)
    return None if is_english else next((clause.between(span) for span in _spans(clause, given)), None)


def _is_anothers(clause: Clause, time: range, task: Set[str]) -> bool:
    """Monday is not for the room in "Order the chairs by Monday and book the room"."""
    earlier, later = clause.words[: time.start], clause.words[time.stop :]
    is_left_behind = bool(task & _matter(later)) and not task & _matter(earlier)
    return is_left_behind and keys_of(later[:1]) in (("and",), ("then",), ("but",))
