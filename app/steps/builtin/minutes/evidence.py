"""Holds what a model writes about a meeting to what was said in it.

No list of names and dates can be complete, so none of a model's words is kept. They only choose among the
speakers' own.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from tidemill.steps.base import Segment
from tidemill.steps.builtin.minutes.deadlines import deadline_of, is_given
from tidemill.steps.builtin.minutes.promises import Clause, Promise, clauses_of
from tidemill.steps.builtin.minutes.words import is_english, is_time, matter_of, stem_of, words_of

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\bMr\.)(?<!\bMs\.)(?<!\bDr\.)(?<!\bMrs\.)(?!(?<=\b[ap]\.m\.) (?:[a-z]|\w+day\b))\s+"
    r"|(?<=[。！？])"
)
_LONGEST_SENTENCE = 400
_SILENCE_SECONDS = 5
# The next sentences may answer one without naming its subject.
_REPLIES = 2


class Note(msgspec.Struct):
    text: str
    start: float
    end: float
    # What was said there.
    quote: str
    # If not, nothing that was said resembles the model's note, and this is only where it points.
    is_traced: bool = True


class Action(Note):
    owner: str | None = None
    # In the speaker's words, since the day of the recording is not known.
    due: str | None = None


class _Place(NamedTuple):
    line: int
    clause: Clause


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
    """A stretch of transcript. Each `line` is the place of the sentence that the model cites."""

    def __init__(self, sentences: Sequence[Segment]) -> None:
        self._sentences = sentences
        self._places = [
            _Place(line, clause) for line, one in enumerate(sentences) for clause in clauses_of(one.text)
        ]
        self._is_english = any(is_english(one.text) for one in sentences)

    def note(self, text: str, line: int | None) -> Note:
        source = self._source(text, line)
        return self._said(source.line) if source else self._untraced(line)

    def action(self, text: str, line: int | None, owner: str | None, due: str | None) -> Action:
        """Unless it is plain who was given what, the task is the sentences as they were said."""
        if not (source := self._source(text, line, owner)):
            return _as_action(self._untraced(line))
        whole = _as_action(self._said(source.line))
        if not self._is_english:
            return whole
        if (reply := self._reply(source)) and (taken := reply.clause.promise) and taken.is_of(owner):
            if objection := self._objection(reply, taken, text):
                return _as_action(self._said(source.line, reply.line, objection.line))
            _, when = deadline_of(taken.what, due, is_promised=True)
            return _as_action(self._said(source.line, reply.line), taken.who, when or taken.when)
        promise = source.clause.promise or self._addressed(source)
        last = source
        if promise and (dating := self._dating(source, promise)):
            last, when = dating, dating.clause.deadline
            # It may be the deadline of something larger, so the model must have taken it for this task's.
            promise = promise._replace(when=when if when and is_given(when, due) else None)
            whole = _as_action(self._said(source.line, last.line))
        if promise and (objection := self._objection(last, promise, promise.what)):
            return _as_action(self._said(source.line, last.line, objection.line))
        if not (promise and promise.verb in map(stem_of, words_of(text))):
            if source.clause.is_asserted:
                said = promise.what if promise else source.clause.text
                _, whole.due = deadline_of(said, due, is_promised=bool(promise))
            return whole
        what, when = deadline_of(promise.what, due, is_promised=True)
        whole.due = when or promise.when
        if promise.is_of(owner):
            whole.owner = promise.who
        if whole.owner or not promise.is_named:
            whole.text = what[0].upper() + what[1:]
        return whole

    def _source(self, text: str, line: int | None, owner: str | None = None) -> _Place | None:
        """The clause with most of the note's subject matter. Off the cited line, a word or two is chance."""
        wanted = matter_of(text) - matter_of(owner or "")
        # Names and numbers only settle a tie.
        details = set(words_of(f"{text} {owner or ''}"))
        fits = []
        for at, place in enumerate(self._places):
            shared = len(wanted & matter_of(place.clause.text))
            if shared >= (1 if place.line == line else min(3, len(wanted) // 2 + 1)):
                alike = len(details.intersection(words_of(place.clause.text)))
                fits.append((shared, alike, -abs(place.line - (line or 0)), -at, place))
        return max(fits)[-1] if fits else None

    def _said(self, *lines: int) -> Note:
        ordered = sorted(set(lines))
        first, last = self._sentences[ordered[0]], self._sentences[ordered[-1]]
        gaps = ("… " * (line > ordered[0] and line - 1 not in lines) for line in ordered)
        text = " ".join(gap + self._sentences[line].text for gap, line in zip(gaps, ordered, strict=True))
        return Note(text, first.start or 0, last.end or 0, text)

    def _untraced(self, line: int | None) -> Note:
        if line is not None and 0 <= line < len(self._sentences):
            return msgspec.structs.replace(self._said(line), is_traced=False)
        return Note("", self._sentences[0].start or 0, self._sentences[-1].end or 0, "", is_traced=False)

    def _after(self, place: _Place) -> list[_Place]:
        return self._places[self._places.index(place) + 1 :]

    def _reply(self, topic: _Place) -> _Place | None:
        """The next clause, if it is such as "Tom will do that"."""
        replies = self._after(topic)[:1]
        return next((one for one in replies if one.clause.promise and one.clause.promise.points_back), None)

    def _dating(self, given: _Place, promise: Promise) -> _Place | None:
        """The next clause, if it is such as "The deadline is Friday" and the promise has none."""
        is_dated = promise.when or any(map(is_time, words_of(promise.what)))
        following = [] if is_dated else self._after(given)[:1]
        return next((one for one in following if one.clause.deadline), None)

    def _addressed(self, request: _Place) -> Promise | None:
        """As in "Tom? Could you fix it?" """
        call = self._sentences[request.line - 1].text if request.line else ""
        joined = request.clause._replace(text=f"{call} {request.clause.text}")
        return joined.promise if call.endswith("?") else None

    def _objection(self, given: _Place, promise: Promise, task: str) -> _Place | None:
        for later in self._after(given):
            # An "Okay." or a "Hm." takes no turn.
            between = sum(" " in one.text for one in self._sentences[given.line + 1 : later.line])
            is_apart = later.line > given.line or (later.clause.promise and later.clause.promise.points_back)
            if is_apart and promise.may_be_undone_by(later.clause, task, is_near=between < _REPLIES):
                return later
        return None


def _as_action(note: Note, owner: str | None = None, due: str | None = None) -> Action:
    return Action(note.text, note.start, note.end, note.quote, note.is_traced, owner, due)
