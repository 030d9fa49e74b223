"""Brings evidence of any size before a model: all at once, the best of it, or part by part."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, TypeVar

from tidemill.asking.citations import MarkFilter
from tidemill.asking.event_stream import EventStream, timed_out
from tidemill.asking.evidence import Evidence, numbered
from tidemill.asking.messages import Delta, Fusion, Question, Status
from tidemill.asking.preparation import Preparer
from tidemill.asking.prompts import Note, Wording
from tidemill.asking.ranking import Ranker
from tidemill.asking.resources import LOCAL_CALLS, Resources
from tidemill.asking.subjects import Subject
from tidemill.asking.threads import Stopped, begun, side_by_side
from tidemill.errors import InputError, Problem, SetupError
from tidemill.generation.messages import Answer, Prompt
from tidemill.generation.reasoning import CLOSE
from tidemill.generation.writer import Writer
from tidemill.store.columns import printable

T = TypeVar("T")

_CHARACTERS_PER_TOKEN = 4
_MOST_CHARACTERS_PER_TOKEN = 10
# Before a picture has been made, it is taken for this many tokens.
_PICTURE_TOKENS = 1000
_FEWEST_PICTURE_TOKENS = 50
_FEWEST_PIXELS_PER_TOKEN = 250
_MOST_PICTURES_AT_ONCE = 32
# Reading everything is chosen while it takes no more than this many full contexts of a local model,
# or this many rounds of calls to a server.
_LOCAL_CONTEXTS, _SERVER_ROUNDS = 4, 2
# More passages than this distract a model more than they help, and a CPU reads them slowly.
_LOCAL_BEST_TOKENS, _SERVER_BEST_TOKENS = 2000, 12_000
_LEAST_ROOM = 64
# Tokens merge and part where texts meet.
_SEAM_TOKENS = 4
_TAG_TOKENS = 80


class Written(NamedTuple):
    text: str
    fusion: Fusion
    # All that the model was given.
    evidence: Sequence[Evidence]
    is_whole: bool


class Synthesiser:
    def __init__(
        self,
        resources: Resources,
        preparer: Preparer,
        stream: EventStream,
        writer: Writer,
        wording: Wording,
        question: Question,
    ) -> None:
        self._resources, self._preparer, self._stream = resources, preparer, stream
        self._writer, self._wording, self._question = writer, wording, question
        self._at_once = writer.entry.concurrency if writer.model.on_server else LOCAL_CALLS
        self._has_shown = False
        self.answers: list[Answer] = []

    def write(self, evidence: list[Evidence]) -> Written:
        fusion = self._question.fusion
        if fusion in ("auto", "early") and self._may_fit(evidence):
            evidence = numbered(self._seen(evidence))
            if self._fits(prompt := self._wording.whole(evidence)):
                try:
                    return self._shown(prompt, "early", evidence)
                except InputError:
                    # A server may take fewer images than fit, or refuse just one of the inputs.
                    if fusion == "early" or self._has_shown or len(_subjects(evidence)) == 1:
                        raise
                    return self._late(evidence)
        if fusion == "early":
            raise self._too_long("The inputs do", "Choose middle or late fusion")
        if fusion == "late" or (fusion == "auto" and self._is_quick_to_read(evidence)):
            return self._late(evidence)
        self._stream.emit(Status("ranking", "Choosing the passages that bear on the question"))
        scored = Ranker(self._resources, self._preparer, self._stream).scored(
            self._question.question, evidence
        )
        best = self._best(scored)
        if len(best) < len(scored):
            self._stream.notes.append(
                f"The model read the {len(best):,} of {len(scored):,} passages and pictures that best "
                "match the question. Late fusion reads them all."
            )
        return self._from_chosen(best)

    def write_from_best(self, scored: Mapping[Evidence, float]) -> Written:
        return self._from_chosen(self._best(scored))

    def _may_fit(self, evidence: Sequence[Evidence]) -> bool:
        """False where counting would be a waste."""
        characters, pictures = _size(evidence)
        least = characters / _MOST_CHARACTERS_PER_TOKEN + pictures * _FEWEST_PICTURE_TOKENS
        return least < self._writer.context and (
            pictures <= _MOST_PICTURES_AT_ONCE or self._question.fusion == "early"
        )

    def _fits(self, prompt: Prompt) -> bool:
        """A sure fit is not counted, since a local model must encode a picture to count it."""
        most = (
            sum(len(message.text.encode()) + _TAG_TOKENS for message in prompt.messages) + prompt.max_tokens
        )
        most += sum(
            max(one.width * one.height // _FEWEST_PIXELS_PER_TOKEN, _PICTURE_TOKENS)
            for one in prompt.pictures
        )
        return most <= self._writer.context or self._writer.room(prompt) >= 0

    def _is_quick_to_read(self, evidence: Sequence[Evidence]) -> bool:
        characters, pictures = _size(evidence)
        contexts = _SERVER_ROUNDS * self._at_once if self._writer.model.on_server else _LOCAL_CONTEXTS
        tokens = characters / _CHARACTERS_PER_TOKEN + pictures * _PICTURE_TOKENS
        return tokens <= contexts * self._writer.context and len(_subjects(evidence)) <= 4 * contexts

    def _seen(self, evidence: Sequence[Evidence]) -> list[Evidence]:
        if not (seen := self._preparer.with_pictures(evidence, self._writer.model)):
            raise self._stream.nothing_left()
        return seen

    def _room(self, prompt: Prompt) -> int:
        if (room := self._writer.room(prompt)) < _LEAST_ROOM:
            raise self._too_long("The question and its longest answer do", "Shorten either")
        return room

    def _too_long(self, subject: str, remedy: str) -> InputError:
        context = f"{self._writer.name}, {self._writer.context:,} tokens"
        return InputError(
            "too_long", f"{subject} not fit the context of {context}. {remedy}, or name another model."
        )

    def _tokens(self, one: Evidence) -> int:
        parts = self._wording.parts(one)
        return _SEAM_TOKENS + self._writer.tokens(Prompt.of(*parts) if one.picture else str(parts[0]))

    def _best(self, scored: Mapping[Evidence, float]) -> list[Evidence]:
        """As many as there is room for, in their own order."""
        room = self._room(self._wording.whole([]))
        wanted = _SERVER_BEST_TOKENS if self._writer.model.on_server else _LOCAL_BEST_TOKENS
        chosen, taken = set[Evidence](), 0
        for one in sorted(scored, key=lambda one: -scored[one]):
            if self._preparer.with_pictures([one], self._writer.model):
                taken += self._tokens(one)
                if taken > (min(room, wanted) if chosen else room):
                    if not chosen:
                        raise self._too_long("The question and the best passage do", "Allow a shorter answer")
                    break
                chosen.add(one)
        if not chosen:
            raise self._stream.nothing_left()
        return [one for one in scored if one in chosen]

    def _from_chosen(self, chosen: Sequence[Evidence]) -> Written:
        """Stretches of one page become one source."""
        evidence = []
        for (*_, is_text), group in groupby(chosen, lambda one: (one.subject, one.place, bool(one.text))):
            parts = list(group)
            joined = "\n…\n".join(one.text or "" for one in parts)
            evidence += [replace(parts[0], text=joined)] if is_text else parts
        return self._shown(self._wording.whole(numbered(evidence)), "middle", evidence)

    def _late(self, evidence: Sequence[Evidence]) -> Written:
        # Three notes at least must fit in a merge.
        merging_room = self._room(self._wording.merging([], self._wording.max_tokens))
        note_tokens = min(max(self._wording.max_tokens, 256), merging_room // 4)
        room = self._room(self._wording.partial([], max(note_tokens, self._wording.max_tokens)))
        size = max(room - _TAG_TOKENS, _LEAST_ROOM // 2)
        parts = numbered(
            [part for one in self._seen(evidence) for part in one.cut(self._writer.tokens, size)]
        )
        by_subject = (list(own) for _, own in groupby(parts, lambda one: one.subject))
        groups = [group for own in by_subject for group in _packed(own, self._tokens, room)]
        if len(groups) == 1:
            return self._shown(self._wording.whole(parts), "late", parts)
        self._stream.emit(Status("answering", f"{self._writer.name} reads {len(groups):,} parts"))
        ends = side_by_side(lambda group: self._note_on(group, note_tokens), groups, self._at_once)
        notes = [end for end in ends if isinstance(end, Note)]
        for subject, own in groupby(zip(groups, ends, strict=True), lambda pair: pair[0][0].subject):
            outcomes = [end for _, end in own]
            if errors := [end for end in outcomes if not isinstance(end, Note)]:
                share = f"{len(errors)} of its {len(outcomes)} parts went unanswered."
                partial = Problem("partial", f"{share} {self._stream.worded(errors[0])}")
                self._stream.leave_out(subject.name, errors[0] if len(errors) == len(outcomes) else partial)
        if not notes:
            raise self._stream.nothing_left()
        given = [one for note in notes for one in note.evidence]
        self._stream.emit(Status("merging", f"Merging {len(notes):,} answers"))
        while len(packs := list(_packed(notes, self._note_tokens, merging_room))) > 1:
            if len(packs) == len(notes):
                raise self._too_long("Two of the answers to merge do", "Allow a shorter answer")
            notes = side_by_side(lambda pack: self._merged(pack, note_tokens), packs, self._at_once)
        return self._shown(self._wording.merging(notes, self._wording.max_tokens), "late", given)

    def _note_tokens(self, note: Note) -> int:
        return _SEAM_TOKENS + self._writer.tokens(self._wording.note(note))

    def _note_on(self, group: Sequence[Evidence], max_tokens: int) -> Note | InputError | SetupError:
        seconds, is_late = self._question.timeout, threading.Event()

        def keep_going(_: str) -> None:
            if is_late.is_set():
                raise Stopped

        try:
            call = begun(lambda: self._call(self._wording.partial(group, max_tokens), keep_going))
            answer = call.result(seconds)
        except TimeoutError:
            is_late.set()
            return timed_out(seconds or 0)
        except (InputError, SetupError) as error:
            return error
        source = printable(group[0].subject.name)
        if not answer.is_whole:
            self._stream.notes.append(f"The answer from {source} was cut off before it was merged.")
        self._stream.emit(Status("answering", f"{source}: answered", source))
        return _as_note(group, answer)

    def _merged(self, notes: Sequence[Note], max_tokens: int) -> Note:
        if len(notes) == 1:
            return notes[0]
        answer = self._call(self._wording.merging(notes, max_tokens), lambda _: None)
        if not answer.is_whole:
            self._stream.notes.append("A merge of some answers was cut off before the last merge.")
        return _as_note([one for note in notes for one in note.evidence], answer)

    def _shown(self, prompt: Prompt, fusion: Fusion, evidence: Sequence[Evidence]) -> Written:
        self._stream.emit(Status("answering", f"{self._writer.name} answers, by {fusion} fusion"))
        marks = MarkFilter({one.mark for one in evidence})

        def show(text: str) -> None:
            if text:
                self._has_shown = True
                self._stream.emit(Delta(text))

        answer = self._call(prompt, lambda piece: show(marks.feed(piece)))
        show(marks.end())
        if not (answer.text.strip() or answer.is_whole):
            raise InputError(
                "cut_off",
                f"{self._writer.name} used all its {prompt.max_tokens:,} tokens before it began to answer, "
                "as a reasoning model may. Allow more tokens.",
            )
        if not answer.text.strip():
            raise InputError(
                "empty", f"{self._writer.name} gave no answer. Ask again, or name another model."
            )
        if marks.text.count(CLOSE) > answer.text.count(CLOSE):
            self._stream.notes.append(
                f"{answer.usage.model} streamed its thoughts before its answer. To hold them back, add "
                "`thinks = true` to its table in tidemill.toml."
            )
        return Written(_as_note(evidence, answer).text, fusion, evidence, answer.is_whole)

    def _call(self, prompt: Prompt, on_piece: Callable[[str], None]) -> Answer:
        with self._resources.turn_of(self._writer):
            self._stream.check()
            with closing(self._writer.stream(prompt)) as pieces:
                for piece in pieces:
                    self._stream.check()
                    if isinstance(piece, Answer):
                        answer = piece
                    else:
                        on_piece(piece)
        self.answers.append(answer)
        return answer


def _as_note(evidence: Sequence[Evidence], answer: Answer) -> Note:
    marks = MarkFilter({one.mark for one in evidence})
    return Note(evidence, marks.feed(answer.text) + marks.end())


def _subjects(evidence: Sequence[Evidence]) -> set[Subject]:
    return {one.subject for one in evidence}


def _size(evidence: Sequence[Evidence]) -> tuple[int, int]:
    """In characters and in pictures."""
    return sum(len(one.text or "") for one in evidence), sum(not one.text for one in evidence)


def _packed(values: Sequence[T], tokens: Callable[[T], int], room: int) -> Iterator[list[T]]:
    pack: list[T] = []
    taken = 0
    for value in values:
        size = tokens(value)
        if pack and taken + size > room:
            yield pack
            pack, taken = [], 0
        pack.append(value)
        taken += size
    yield pack
