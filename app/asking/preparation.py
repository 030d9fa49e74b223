"""Turns inputs into evidence, by the pipeline's own steps and from its own results."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tidemill.asking import subprocess_calls
from tidemill.asking.answer_cache import AnswerCache
from tidemill.asking.event_stream import EventStream
from tidemill.asking.evidence import Evidence
from tidemill.asking.messages import Status
from tidemill.asking.resources import Resources
from tidemill.asking.subjects import INPUTS_AT_ONCE, Subject
from tidemill.asking.threads import side_by_side
from tidemill.datatypes.media_info import Kind, Part
from tidemill.datatypes.model_ref import ModelRef
from tidemill.datatypes.outcomes import Outcome
from tidemill.datatypes.passages import passages
from tidemill.datatypes.results import Input, Output, Placed
from tidemill.errors import InputError, Problem, SetupError
from tidemill.generation.messages import Picture
from tidemill.pipeline.execution import isolated
from tidemill.pipeline.plan import Finished, input_hash, plan
from tidemill.sources.fetch import changed
from tidemill.steps.base import AnyStep
from tidemill.steps.inputs import pictures
from tidemill.steps.registry import step_for
from tidemill.store.columns import printable
from tidemill.upkeep.question_results import Computed

_FOR_ANY_MODEL: dict[Kind, tuple[str, ...]] = {
    "document": ("ocr", "parse"),
    "image": ("ocr",),
    "audio": ("transcribe",),
    "video": ("transcribe",),
}
_FOR_SEEING_MODEL = _FOR_ANY_MODEL | {"image": (), "video": ("scenes", "transcribe")}
# Of a worker's batch, so that questions take short turns at the models.
_BATCH_SHARE = 0.25

ByStep = Mapping[str, Sequence[Finished]]


class Preparer:
    def __init__(self, resources: Resources, cache: AnswerCache, stream: EventStream) -> None:
        self._resources, self._cache, self._stream = resources, cache, stream

    def evidence(self, subjects: Sequence[Subject], model: ModelRef) -> list[Evidence]:
        def of(subject: Subject) -> list[Evidence]:
            try:
                return self._evidence_of(subject, model)
            except (InputError, SetupError) as error:
                self._stream.leave_out(subject.name, error)
                return []

        return [one for found in side_by_side(of, subjects, INPUTS_AT_ONCE) for one in found]

    def ingested(self, subject: Subject) -> list[Evidence]:
        """The text that the store shows for it."""
        subject.item, by_step = self._cache.ingested(subject.sha256, subject.shape)
        return _passages(subject, by_step)

    def with_pictures(self, evidence: Sequence[Evidence], model: ModelRef) -> list[Evidence]:
        """All but the pictures that cannot be made, which are named."""
        failures: dict[Subject, InputError | SetupError] = {}

        def make(one: Evidence) -> None:
            try:
                one.picture = self._picture(one.subject, one.place, model)
            except (InputError, SetupError) as error:
                failures.setdefault(one.subject, error)

        side_by_side(make, [one for one in evidence if not (one.text or one.picture)], INPUTS_AT_ONCE)
        kept = [one for one in evidence if one.text or one.picture]
        for subject, error in failures.items():
            is_partial = any(one.subject is subject for one in kept)
            partial = Problem("partial", f"A picture of it was not seen. {self._stream.worded(error)}")
            self._stream.leave_out(subject.name, partial if is_partial else error)
        return kept

    def outputs(self, subject: Subject, step: AnyStep, inputs: Sequence[Input]) -> list[Finished]:
        """From the store, or else computed now."""
        hashes = [input_hash(subject.sha256, subject.shape, input) for input in inputs]
        ends = self._cache.results(step.recipe, hashes, subject.sha256)
        missing = {hashed: input for hashed, input in zip(hashes, inputs, strict=True) if hashed not in ends}
        if missing:
            source = printable(subject.name)
            self._stream.emit(Status("preparing", f"{source}: {step.recipe.step}", source))
            batches = list(_batches(missing, step.batch_work * _BATCH_SHARE))
            for batch in side_by_side(
                lambda one: self._compute(subject, step, one), batches, self._resources.at_once
            ):
                ends |= batch
        return [ends[hashed]._replace(part=input.part) for hashed, input in zip(hashes, inputs, strict=True)]

    def _evidence_of(self, subject: Subject, model: ModelRef) -> list[Evidence]:
        shape = subject.shape
        subject.item, shown = self._cache.ingested(subject.sha256, shape)
        computed, problem = self._run(
            subject, (_FOR_SEEING_MODEL if model.sees else _FOR_ANY_MODEL)[shape.kind], shown
        )
        scenes = _placed({"scenes": computed.pop("scenes", ())})
        evidence = _passages(subject, shown | computed)
        if model.sees and shape.kind != "audio" and not (shape.kind == "document" and (evidence or problem)):
            evidence += [Evidence(subject, part) for part in pictures(shape, {"scenes": scenes})]
        elif evidence and shape.kind in ("image", "video"):
            self._stream.notes.append(
                f"The model takes no images, so it got only the words of each {shape.kind}."
            )
        if not evidence:
            is_unseen = shape.kind in ("image", "video") and not model.sees
            remedy = "Name a model that takes images." if is_unseen else "Leave it out."
            problem = problem or Problem("no_text", f"This {shape.kind} holds no words. {remedy}")
        if problem:
            self._stream.leave_out(subject.name, problem)
        return sorted(evidence, key=lambda one: (one.place.page or 0, one.place.start or 0, bool(one.text)))

    def _run(
        self, subject: Subject, names: Sequence[str], shown: ByStep
    ) -> tuple[dict[str, Sequence[Finished]], Problem | None]:
        """The plan of an item, with what has been ingested standing for its steps."""
        route = self._resources.route(names)
        steps = [step_for(route_step.recipe) for route_step in route]
        finished = {
            at: shown[route_step.recipe.step]
            for at, route_step in enumerate(route)
            if route_step.recipe.step in shown
        }
        while not isinstance(needs := plan(route, steps, subject.shape, finished), Outcome):
            by_position = defaultdict(list)
            for position, input in needs:
                by_position[position].append(input)
            for position, inputs in by_position.items():
                finished[position] = self.outputs(subject, steps[position], inputs)
        by_step = {route[at].recipe.step: ends for at, ends in finished.items()}
        return by_step, needs.problem if finished else None

    def _compute(
        self, subject: Subject, step: AnyStep, batch: Mapping[bytes, Input]
    ) -> dict[bytes, Finished]:
        ends: dict[bytes, Output | Problem] = {}
        prepared: dict[bytes, bytes] = {}
        reads_file = any(input.reads_file for input in batch.values())
        file = subject.path if reads_file else None, subject.shape
        for hashed, input in batch.items():
            try:
                given = self._resources.readers.call(
                    subject.allowance, isolated.prepare, step.recipe, input, *file
                )
            except InputError as error:
                given = error.problem
            if isinstance(given, bytes):
                prepared[hashed] = given
            else:
                ends[hashed] = given
        if reads_file and not subject.held.is_unchanged():
            raise changed()
        ends |= zip(prepared, self._infer(subject, step, list(prepared.values())), strict=True)
        whole = {hashed: end for hashed, end in ends.items() if isinstance(end, Output)}
        self._cache.note_results(
            [Computed(subject.name, subject.sha256, step.recipe, *pair) for pair in whole.items()]
        )
        return {hashed: Finished.of(batch[hashed].part, end) for hashed, end in ends.items()}

    def _infer(self, subject: Subject, step: AnyStep, prepared: list[bytes]) -> Sequence[Output | Problem]:
        """A batch that crashes or stalls its process is run again, input by input."""
        if not prepared:
            return []
        try:
            return self._resources.inferrer.call(
                subject.allowance, subprocess_calls.infer, step.recipe, prepared
            )
        except InputError as error:
            if len(prepared) == 1:
                return [error.problem]
        return [end for one in prepared for end in self._infer(subject, step, [one])]

    def _picture(self, subject: Subject, part: Part, model: ModelRef) -> Picture:
        key = self._cache.key(
            "picture", subject.sha256, subject.shape, part, model.image_pixels, model.image_bytes
        )
        if not (picture := self._cache.recall(key, Picture)):
            place = subject.path, subject.shape, part
            picture = self._resources.readers.call(subject.allowance, subprocess_calls.picture, *place, model)
            if not subject.held.is_unchanged():
                raise changed()
            self._cache.note(key, picture)
        return picture


def _batches(inputs: Mapping[bytes, Input], most_work: float) -> Iterator[dict[bytes, Input]]:
    batch: dict[bytes, Input] = {}
    work = 0.0
    for hashed, input in inputs.items():
        batch[hashed] = input
        if (work := work + input.work) >= most_work:
            yield batch
            batch, work = {}, 0
    if batch:
        yield batch


def _placed(by_step: ByStep) -> list[Placed]:
    return [Placed(end.part, end.output) for ends in by_step.values() for end in ends if end.output]


def _passages(subject: Subject, by_step: ByStep) -> list[Evidence]:
    """Steps go in a fixed order, so that a cached answer is found again after an ingest."""
    ordered = {name: by_step[name] for name in sorted(by_step, key=lambda name: (name != "parse", name))}
    return [
        Evidence(subject, Part(page=one.page, start=one.start, end=one.end), one.text)
        for one in passages(_placed(ordered))
    ]
