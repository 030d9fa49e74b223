"""Puts the notes on a recording together as its minutes, in JSON and Markdown."""

import re
from collections.abc import Sequence

import msgspec

from tidemill.datatypes import codec
from tidemill.datatypes.columns import Column
from tidemill.datatypes.media_info import MediaInfo
from tidemill.steps.base import Earlier, File, Input, Output, Requirement, Step
from tidemill.steps.builtin.minutes.evidence import Note
from tidemill.steps.builtin.minutes.notes import Notes

NOTES = "minutes-notes"
_UNTRACED = "The model's note was not found in the transcript."
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~]")


class Minutes(Step):
    kinds = frozenset({"audio", "video"})
    model_goes_to = NOTES

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        return [Requirement("transcribe"), Requirement(NOTES)]

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        notes = [output.value for _, output in earlier[NOTES]]
        # Where a step has failed, empty minutes would say that nothing was decided.
        is_silent = earlier["transcribe"] and not any(output.segments for _, output in earlier["transcribe"])
        return [Input(output=codec.encode(one)) for one in ([Notes()] if is_silent else notes)]

    def columns(self) -> Sequence[Column]:
        return [*(Column(name, "json") for name in Notes.__struct_fields__), Column("markdown")]

    def prepare(self, input: Input, file: File | None) -> Output:
        assert input.output
        notes = codec.decode(input.output, Notes)
        return Output(value=msgspec.to_builtins(notes) | {"markdown": _markdown(notes)})


def _markdown(notes: Notes) -> str:
    rows = [
        f"| {_plain(one.owner)} | {_said(one)} | {_plain(one.due)} | {_clock(one.start)} |"
        for one in notes.actions
    ]
    table = ["| Who | What | By when | Said at |", "| --- | --- | --- | --- |", *rows]
    blocks = [
        "# Minutes",
        *(f"No notes were taken from {_clock(gap.start)} to {_clock(gap.end)}." for gap in notes.missing),
        "## Summary",
        _points(notes.summary),
        "## Decisions",
        _points(notes.decisions),
        "## Action items",
        "\n".join(table) if rows else "None noted.",
    ]
    return "\n\n".join(blocks) + "\n"


def _points(notes: Sequence[Note]) -> str:
    return "\n".join(f"- **{_clock(note.start)}** {_said(note)}" for note in notes) or "None noted."


def _said(note: Note) -> str:
    if note.is_traced:
        return _plain(note.text)
    where = f"It points to: {_plain(note.text)}" if note.text else f"Listen up to {_clock(note.end)}."
    return f"*{_UNTRACED}* {where}"


def _plain(text: str | None) -> str:
    return _MARKUP.sub(r"\\\g<0>", text or "—")


def _clock(seconds: float | None) -> str:
    minutes, rest = divmod(int(seconds or 0), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest:02}"
