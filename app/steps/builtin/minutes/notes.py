"""Has a model take notes on each stretch of a transcript. Only what the transcript supports is kept."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.datatypes.passages import placed_segments
from tidemill.errors import InputError
from tidemill.generation.messages import Answer, Message, Prompt
from tidemill.generation.writer import Writer
from tidemill.steps.base import Earlier, File, Input, NoParams, Output, Requirement, Segment
from tidemill.steps.builtin.minutes.evidence import Action, Evidence, Note, sentences_of
from tidemill.steps.generative import GenerativeStep
from tidemill.steps.portions import offsets, portions
from tidemill.steps.two_passes import first_pass, is_first_pass

T = TypeVar("T")

# Up to eight minutes of talk. Given more at once, models pass over more.
_STRETCH_BYTES = 7000
_MOST_TOKENS = 1500
_MOST_POINTS, _MOST_NOTES = 4, 10
_MOST_IN_SUMMARY = 12
_MOST_HALVINGS = 2
_PICKING = """These numbered points were noted during one meeting.
Pick the {} or fewer that best sum up all of it. Answer in JSON, with their numbers as "lines"."""
_INSTRUCTIONS = """You take the minutes of a meeting from its numbered transcript. Answer in JSON, with:
"decisions": everything that was decided or agreed.
"actions": each task that someone is to do, with its "owner" and when it is "due", or null if not said.
"summary": the one to four most important points of the whole meeting.
Each entry has the number of its "line", and a short "text" in that line's own words and language.
Leave out greetings and small talk."""
# Without one, small models copy out every line.
_EXAMPLE = (
    Message(
        "user",
        (
            "1. Hello all.\n2. First, the garden.\n3. The storm damaged the fence badly.\n"
            "4. So we agreed to replace the fence.\n5. Priya will order the timber by Monday.\n6. Okay.\n"
            "7. Then there is the gate.\n8. Somebody needs to oil the hinges.\n"
            "9. Ticket sales are up by a third.\n10. We won't open on Sundays.\n11. Thanks, bye.",
        ),
    ),
    Message(
        "assistant",
        (
            '{"decisions": [{"line": 4, "text": "Replace the fence"}, '
            '{"line": 10, "text": "We won\'t open on Sundays"}], '
            '"actions": [{"line": 5, "text": "Order the timber", "owner": "Priya", "due": "Monday"}, '
            '{"line": 8, "text": "Oil the hinges", "owner": null, "due": null}], '
            '"summary": [{"line": 3, "text": "The storm damaged the fence"}, '
            '{"line": 9, "text": "Ticket sales are up by a third"}]}',
        ),
    ),
)


def _list_of(most: int, **more: Any) -> dict[str, Any]:
    fields = {"line": {"type": "integer"}, "text": {"type": "string", "maxLength": 200}, **more}
    return {"type": "array", "items": _object(fields), "maxItems": most}


def _object(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}


_OPTIONAL = {"type": ["string", "null"], "maxLength": 50}
_SCHEMA = _object(
    {
        "decisions": _list_of(_MOST_NOTES),
        "actions": _list_of(_MOST_NOTES, owner=_OPTIONAL, due=_OPTIONAL),
        "summary": _list_of(_MOST_POINTS),
    }
)


class Notes(msgspec.Struct):
    summary: list[Note] = []
    decisions: list[Note] = []
    actions: list[Action] = []
    # The stretches on which the model failed.
    missing: list[Part] = []

    def as_output(self) -> Output:
        return Output(value=msgspec.to_builtins(self))

    @classmethod
    def joined(cls, parts: Sequence["Notes"]) -> "Notes":
        """In the order spoken, each once."""
        lists: list[Any] = [
            sorted(
                {_identity(note): note for part in parts for note in getattr(part, name)}.values(),
                key=lambda note: note.start,
            )
            for name in ("summary", "decisions", "actions")
        ]
        return cls(*lists)


def _identity(note: Note) -> tuple[object, ...]:
    """Two people may be given the same task in one breath."""
    return note.start, note.text, note.is_traced, note.owner if isinstance(note, Action) else None


class _Entry(msgspec.Struct):
    text: str
    line: int | None = None
    owner: str | None = None
    due: str | None = None

    @property
    def place(self) -> int | None:
        return None if self.line is None else self.line - 1


class _Picked(msgspec.Struct):
    lines: list[int]


class _Written(msgspec.Struct):
    """What a model says. It is never stored."""

    summary: list[_Entry | str] | str
    decisions: list[_Entry | str] = []
    actions: list[_Entry | str] = []


class MinutesNotes(GenerativeStep[NoParams, list[Segment] | Notes]):
    """A first pass takes notes on each stretch. The second joins them, and picks the summary's points."""

    version = "2"
    kinds = frozenset({"audio", "video"})
    task_name = "minutes"
    # A batch is stored whole, so this much at most is asked again after a crash.
    batch_work = 8

    @classmethod
    def prepared_type(cls) -> Any:
        return list[Segment] | Notes

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        return [Requirement("transcribe"), *first_pass(self)]

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        stretches = self._stretches(sentences_of(placed_segments(earlier["transcribe"])))
        if is_first_pass(self):
            return [Input(part, output=codec.encode(run)) for part, run in stretches]
        if not (noted := earlier[self.recipe.step]):
            return []
        notes = Notes.joined([msgspec.convert(output.value, Notes) for _, output in noted])
        done = {part for part, _ in noted}
        notes.missing = [part for part, _ in stretches if part not in done]
        return [Input(output=codec.encode(notes))]

    def prepare(self, input: Input, file: File | None) -> list[Segment] | Notes | Output:
        assert input.output
        if is_first_pass(self):
            return codec.decode(input.output, list[Segment])
        notes = codec.decode(input.output, Notes)
        return notes if len(notes.summary) > _MOST_IN_SUMMARY else notes.as_output()

    def answer(self, model: Writer, prepared: list[Segment] | Notes) -> Output:
        if isinstance(prepared, list):
            return _notes(model, prepared, _MOST_HALVINGS).as_output()
        main = _main_points(model, prepared.summary, _MOST_IN_SUMMARY)
        return msgspec.structs.replace(prepared, summary=main).as_output()

    def accepts_cut_off(self, answers: Sequence[Answer]) -> bool:
        """No note comes from one."""
        return True

    def _stretches(self, sentences: Sequence[Segment]) -> list[tuple[Part, list[Segment]]]:
        text, starts = "\n\n".join(one.text for one in sentences), offsets(sentences)
        runs = (
            sentences[bisect_left(starts, start) : bisect_left(starts, end)]
            for start, end in portions(text, min(_STRETCH_BYTES, self.model.context))
        )
        return [(Part(start=run[0].start, end=run[-1].end), list(run)) for run in runs if run]


def _numbered(lines: Sequence[Segment | Note]) -> str:
    return "\n".join(f"{number}. {one.text}" for number, one in enumerate(lines, 1))


def _main_points(model: Writer, points: list[Note], most: int) -> list[Note]:
    """The model gives only numbers, so it can add nothing. If it gives none, all the points stay."""
    if len(points) <= most:
        return points
    schema = _object({"lines": {"type": "array", "items": {"type": "integer"}, "maxItems": most}})
    prompt = Prompt.of(_numbered(points), system=_PICKING.format(most), schema=schema, max_tokens=100)
    if model.room(prompt) < 0:
        halves = points[: len(points) // 2], points[len(points) // 2 :]
        return [point for half in halves for point in _main_points(model, half, max(1, most // 2))]
    picked = (_parsed(model.complete(prompt), _Picked) or _Picked([])).lines[:most]
    return [point for number, point in enumerate(points, 1) if number in picked] or points


def _notes(model: Writer, sentences: list[Segment], halvings: int) -> Notes:
    """Asks for each half if the whole does not fit, gets no usable answer, or fills a list."""
    most_tokens = min(_MOST_TOKENS, model.context // 3)
    turns = Message("system", (_INSTRUCTIONS,)), *_EXAMPLE, Message("user", (_numbered(sentences),))
    prompt = Prompt(turns, most_tokens, _SCHEMA)
    half = len(sentences) // 2
    if half and model.room(prompt) < 0:
        return Notes.joined([_notes(model, part, halvings) for part in (sentences[:half], sentences[half:])])
    written = _parsed(model.complete(prompt), _Written)
    notes = written and Notes.joined([_supported(written, Evidence(sentences))])
    if notes and not (halvings and half and max(len(notes.decisions), len(notes.actions)) >= _MOST_NOTES):
        return notes
    if not (halvings and half):
        raise InputError(
            "model_failed", f"{model.name} gives no whole answer in the form asked for. Choose another model."
        )
    return Notes.joined([_notes(model, part, halvings - 1) for part in (sentences[:half], sentences[half:])])


def _parsed(answer: Answer, kind: type[T]) -> T | None:
    text = answer.text[answer.text.find("{") : answer.text.rfind("}") + 1]
    try:
        return msgspec.json.decode(text, type=kind, strict=False) if answer.is_whole else None
    except msgspec.DecodeError:
        return None


def _supported(written: _Written, evidence: Evidence) -> Notes:
    def entries(given: Sequence[_Entry | str] | str) -> list[_Entry]:
        if isinstance(given, str):
            return [_Entry(one.text) for one in sentences_of([Segment(given)])]
        every = (_Entry(one) if isinstance(one, str) else one for one in given)
        return [one for one in every if one.text.strip()]

    def notes(given: Sequence[_Entry | str] | str) -> list[Note]:
        return [evidence.note(one.text, one.place) for one in entries(given)]

    actions = [evidence.action(one.text, one.place, one.owner, one.due) for one in entries(written.actions)]
    # "Tom will do that" is no task of its own beside the one that it answers.
    actions = [
        one
        for one in actions
        if not any(one.owner == other.owner and other.text.endswith(f" {one.quote}") for other in actions)
    ]
    return Notes([one for one in notes(written.summary) if one.is_traced], notes(written.decisions), actions)
