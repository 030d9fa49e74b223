"""One question, from its inputs to its last event."""

import logging
import queue
import threading
from collections.abc import Callable, Generator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from tidemill.asking import prompts, retrieval
from tidemill.asking.answer_cache import AnswerCache
from tidemill.asking.citations import marks_in
from tidemill.asking.event_stream import EventStream
from tidemill.asking.evidence import Evidence
from tidemill.asking.inputs import Given
from tidemill.asking.messages import Citation, Delta, Event, Failure, Question, Reply, Status
from tidemill.asking.outputs import Outputs
from tidemill.asking.preparation import Preparer
from tidemill.asking.resources import Resources
from tidemill.asking.subjects import Identifier, Subject
from tidemill.asking.synthesis import Synthesiser, Written
from tidemill.asking.threads import Stopped
from tidemill.errors import InputError, SetupError, TidemillError
from tidemill.generation.messages import summed
from tidemill.generation.selection import AUTO, Task
from tidemill.generation.writer import Writer
from tidemill.search.filters import Filters
from tidemill.search.hits import Hit
from tidemill.search.searcher import Searcher
from tidemill.search.snippets import snippet
from tidemill.search.terms import Terms
from tidemill.sources.found import Found
from tidemill.store.columns import printable, unescaped
from tidemill.system.outages import as_outage

log = logging.getLogger("tidemill")

TASK = "ask"
NOTHING_FOUND = "Nothing that has been ingested here matches this question."
_CUT_OFF = "The answer was cut off at its length limit. Allow more tokens."


class _Remembered(msgspec.Struct):
    """It names no source, since copies share it."""

    reply: Reply
    # For each citation, the position of its input.
    positions: list[int]


class Inquiry:
    """Raises at once if the question names what there is not. Everything slower is for `begin`."""

    def __init__(
        self, resources: Resources, tenant: str, question: Question, given: Given, searcher: Searcher
    ) -> None:
        self._resources, self._tenant, self._question = resources, tenant, question
        self._given, self._searcher = given, searcher
        self.stream = EventStream()
        if question.model not in (None, AUTO):
            resources.router.registry.named(question.model or "")
        self._outputs = Outputs(resources, self.stream, question)

    def begin(self, listener: Callable[[Event], None]) -> None:
        """`listener` is called from other threads, last with a `Reply` or a `Failure`."""
        self.stream.listener = listener
        listener(Status("accepted", "Working on the question"))
        threading.Thread(target=self._run, name="asking", daemon=True).start()

    def stop(self) -> None:
        self.stream.stopping.set()

    def events(self) -> Generator[Event, None, None]:
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self.begin(events.put)
        try:
            while isinstance(event := events.get(), Status | Delta):
                yield event
            yield event
        finally:
            self.stop()

    def _run(self) -> None:
        last: Event
        try:
            last = self._reply()
        except Stopped:
            return
        except Exception as error:
            known = error if isinstance(error, TidemillError) else as_outage(error)
            if known is None:
                log.error("A question met a bug", exc_info=error)
                known = SetupError(f"{type(error).__name__}: {error}. This is a bug.")
            last = replace(Failure.of(known), message=self.stream.worded(known))
        finally:
            if self._given.spool:
                self._given.spool.close()
        self.stream.listener(last)
        self.stop()

    def _reply(self) -> Reply:
        self._cache = AnswerCache(self._resources.store, self._tenant)
        self._preparer = Preparer(self._resources, self._cache, self.stream)
        self._identifier = Identifier(
            self._resources, self._cache, self.stream, self._given, self._question.timeout
        )
        try:
            if self._given.found:
                reply = self._from_inputs()
            elif self._question.output == "image":
                self.stream.emit(Delta(self._question.question))
                reply = Reply(self._question.question)
            else:
                reply = replace(self._from_store(), searched=True)
            return self._outputs.added_to(reply, self._cache)
        finally:
            self._identifier.close()
            self._cache.save()

    def _from_inputs(self) -> Reply:
        subjects = self._identifier.subjects()
        if not (subjects or self.stream.left_out):
            raise InputError("no_input", "There is no file in the inputs. Name one that holds some.")
        writer = self._writer(wants_images=any(one.shape.kind in ("image", "video") for one in subjects))
        if not (evidence := self._preparer.evidence(subjects, writer.model)):
            raise self.stream.nothing_left()
        return self._answer(writer, subjects, dict.fromkeys(evidence, 0))

    def _from_store(self) -> Reply:
        query = self._question.question
        self.stream.emit(Status("searching", "Searching what has been ingested"))
        hits = retrieval.relevant_hits(
            self._searcher.search(self._tenant, query, None, retrieval.MOST_SOURCES, Filters())
        )
        found: dict[Subject, Hit] = {}
        for hit in hits:
            try:
                subject = self._identifier.subject(Found(unescaped(hit.source.encode()), as_last_read=True))
            except InputError:
                # It was forgotten or read again since the search.
                continue
            if all(subject.sha256 != other.sha256 for other in found):
                found[subject] = hit
        scored: dict[Evidence, float] = {}
        if found:
            writer = self._writer(wants_images=retrieval.is_picture(hits[0]))
            if self._question.fusion in ("early", "late"):
                scored = dict.fromkeys(self._preparer.evidence(list(found), writer.model), 0)
            else:
                for subject, hit in found.items():
                    passages = self._preparer.ingested(subject)
                    scored |= retrieval.scored_around(query, hit, subject, passages, sees=writer.model.sees)
        if not scored:
            self.stream.emit(Delta(NOTHING_FOUND))
            return Reply(NOTHING_FOUND, left_out=self.stream.left_out)
        for subject, hit in found.items():
            subject.item = hit.item
        return self._answer(
            writer, list(found), scored, is_ranked=self._question.fusion in ("auto", "middle")
        )

    def _writer(self, *, wants_images: bool) -> Writer:
        """A model that is named is used as it is: if it sees nothing, it gets the words in the pictures."""
        name = self._question.model
        task = Task(TASK, images=wants_images and name in (None, AUTO))
        return self._resources.router.writer(task, name, self._question.preferences)

    def _answer(
        self,
        writer: Writer,
        subjects: Sequence[Subject],
        scored: Mapping[Evidence, float],
        *,
        is_ranked: bool = False,
    ) -> Reply:
        question, stream = self._question, self.stream
        text = prompts.for_painting(question.question) if question.output == "image" else question.question
        wording = prompts.Wording(text, question.max_tokens, question.output == "text", len(subjects) > 1)
        positions = {subject: position for position, subject in enumerate(subjects)}
        key = self._cache.key(
            "answer",
            (
                prompts.VERSION,
                wording,
                writer.model,
                question.fusion,
                is_ranked,
                self._resources.ranking_settings(),
            ),
            [(wording.name(one), one.sha256, one.shape) for one in subjects],
            [(positions[one.subject], one.place, one.text) for one in scored],
        )
        is_cacheable = stream.may_be_cached and not question.fresh
        if remembered := self._cache.recall(key, _Remembered) if is_cacheable else None:
            return self._again(remembered, subjects)
        if not writer.model.on_server and self._resources.is_first_use(writer):
            stream.emit(Status("preparing", f"Loading {writer.name}. Its very first use also downloads it"))
        synthesiser = Synthesiser(self._resources, self._preparer, stream, writer, wording, question)
        written = synthesiser.write_from_best(scored) if is_ranked else synthesiser.write(list(scored))
        cited = _cited(written)
        reply = Reply(
            written.text,
            self._citations(written, cited),
            stream.left_out,
            [*dict.fromkeys(stream.notes), *([] if written.is_whole else [_CUT_OFF])],
            synthesiser.answers[-1].usage.model,
            written.fusion,
            "stop" if written.is_whole else "length",
            usage=summed([answer.usage for answer in synthesiser.answers]),
        )
        if (
            stream.may_be_cached
            and written.text
            and all(answer.may_be_cached for answer in synthesiser.answers)
        ):
            nameless = [replace(one, source="", item=None) for one in reply.citations]
            kept = replace(reply, citations=nameless, usage=[], cached=True)
            self._cache.note(key, _Remembered(kept, [positions[one.subject] for one in cited]))
        return reply

    def _citations(self, written: Written, cited: Sequence[Evidence]) -> list[Citation]:
        wanted, marks = Terms.of(f"{self._question.question} {written.text}").words, marks_in(written.text)
        return [
            Citation(
                one.mark,
                printable(one.subject.name),
                one.subject.shape.kind,
                one.page,
                one.place.start,
                one.place.end,
                snippet(one.text or "", wanted),
                one.subject.item,
                one.mark in marks,
            )
            for one in cited
        ]

    def _again(self, remembered: _Remembered, subjects: Sequence[Subject]) -> Reply:
        self.stream.emit(Delta(remembered.reply.text))
        citations = [
            replace(one, source=printable(subjects[at].name), item=subjects[at].item)
            for one, at in zip(remembered.reply.citations, remembered.positions, strict=True)
        ]
        return replace(remembered.reply, citations=citations)


def _cited(written: Written) -> list[Evidence]:
    marks = marks_in(written.text)
    return [one for one in written.evidence if one.mark in marks] or list(written.evidence)
