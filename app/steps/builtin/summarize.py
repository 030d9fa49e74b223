"""Summarizes a text of any length. A first pass takes notes on its portions, and a second merges them."""

from bisect import bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any, NamedTuple

import msgspec

from tidemill.datatypes import codec
from tidemill.datatypes.columns import Column
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.errors import InputError, UsageError
from tidemill.generation.messages import Answer, Prompt
from tidemill.generation.writer import Writer
from tidemill.steps.base import Earlier, File, Input, Output, Recipe, Requirement, Segment
from tidemill.steps.generative import CUT_OFF, GenerativeStep
from tidemill.steps.portions import halves, offsets, portions
from tidemill.steps.two_passes import first_pass, is_first_pass, passages_read, readers

_LEAST_CONTEXT = 512
# Models overlook more in longer portions, and an edit would cost more.
_MOST_PORTION_TOKENS = 6000
_BYTES_PER_TOKEN = 3
_PROMPT_TOKENS = 150
_NOTE_WORDS = 120
# Room for a model that overshoots, and for languages with long words.
_TOKENS_PER_WORD = 4
_SHORTEST = 200

_WHOLE = "Summarize the text above"
_PORTION = "The text above is part of a longer one. Summarize it, keeping its main names and figures,"
_NOTES = "The text above is summaries of the parts of one text, in order. Merge them into one summary"


class SummaryParams(msgspec.Struct, frozen=True):
    words: Annotated[int, msgspec.Meta(ge=5, le=5000)] = 120
    # Such as a language, or what to look out for.
    instructions: Annotated[str, msgspec.Meta(max_length=2000)] = ""


class Material(msgspec.Struct):
    texts: list[str]
    are_notes: bool = False


class _Written(NamedTuple):
    text: str
    is_whole: bool


class Summarize(GenerativeStep[SummaryParams, Material]):
    reads = "text"
    Params = SummaryParams

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        context, extra = self.model.context, len(self.params.instructions.encode()) // _BYTES_PER_TOKEN
        if context - 2 * extra < _LEAST_CONTEXT or self.params.words > max(context // 6, _NOTE_WORDS):
            raise UsageError(
                f"The context of {self.model.name}, {context:,} tokens, is too small for this summary. "
                "Ask for fewer words, shorten the instructions, or choose another model."
            )
        # Two notes and their merger must fit, or merging would never end.
        self._note_words = min(_NOTE_WORDS, (context - _PROMPT_TOKENS - extra) // (4 * _TOKENS_PER_WORD))
        room = context - _PROMPT_TOKENS - extra - self._note_words * _TOKENS_PER_WORD
        self._portion_bytes = min(room, _MOST_PORTION_TOKENS) * _BYTES_PER_TOKEN

    @classmethod
    def prepared_type(cls) -> Any:
        return Material

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        return [*readers(named), *first_pass(self, instructions=self.params.instructions)]

    def columns(self) -> Sequence[Column]:
        return [Column("text")]

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        passages = passages_read(earlier, self.recipe.step)
        text = "\n\n".join(one.text for one in passages)
        if len(text.encode()) <= self._portion_bytes:
            return [Input(text=text)] if text and not is_first_pass(self) else []
        if is_first_pass(self):
            starts = offsets(passages)
            return [
                Input(_part(*(passages[bisect_right(starts, at) - 1] for at in (start, end - 1))), own)
                for start, end in portions(text, self._portion_bytes)
                if (own := text[start:end].strip())
            ]
        # A forecast has outputs with no value.
        notes = [(one.output.value or {}).get("text", "") for one in earlier[self.recipe.step]]
        return [Input(output=codec.encode(Material(notes, are_notes=True)))] if notes else []

    def prepare(self, input: Input, file: File | None) -> Material:
        return Material([input.text]) if input.text else codec.decode(input.output or b"", Material)

    def answer(self, model: Writer, prepared: Material) -> Output:
        words = self._note_words if is_first_pass(self) else self.params.words
        task = _PORTION if is_first_pass(self) else _NOTES if prepared.are_notes else _WHOLE
        text, is_whole = self._summary(model, task, prepared.texts, words)
        return Output(value={"text": text}, unread=None if is_whole else CUT_OFF)

    def accepts_cut_off(self, answers: Sequence[Answer]) -> bool:
        """`answer` has marked its output if any that it kept was cut off."""
        return True

    def _summary(self, model: Writer, task: str, texts: Sequence[str], words: int) -> _Written:
        """What does not fit is shortened by the model first, in as many rounds as that takes."""
        text = "\n\n".join(texts)
        try:
            if model.room(self._prompt(task, text, words)) >= 0:
                return self._written(model, task, text, words)
        except InputError as error:
            # A server's tokens can only be estimated.
            if error.problem.code != "too_long":
                raise
        if len(text) < _SHORTEST:
            raise InputError("too_long", f"{model.name} has no room for a summary. Check its `context`.")
        groups = self._grouped(model, texts) if len(texts) > 1 else [[half] for half in halves(text)]
        shorter_task = _NOTES if task == _NOTES else _PORTION
        note_on = partial(self._summary, model, shorter_task, words=self._note_words)
        with ThreadPoolExecutor(model.entry.concurrency, "notes") as pool:
            notes = list(pool.map(note_on, groups))
        if sum(len(note.text) for note in notes) > 0.9 * len(text):
            raise InputError(
                "model_failed", f"{model.name} does not shorten this text. Choose another model."
            )
        merged = self._summary(model, _NOTES, [note.text for note in notes], words)
        return _Written(merged.text, merged.is_whole and all(note.is_whole for note in notes))

    def _grouped(self, model: Writer, notes: Sequence[str]) -> list[Sequence[str]]:
        """At least two runs of them, each of which should fit."""
        room = min(model.room(self._prompt(_NOTES, "", self._note_words)), _MOST_PORTION_TOKENS)
        groups: list[list[str]] = []
        used = room
        for note in notes:
            size = model.tokens(note) + 2
            if (used := used + size) > room:
                groups.append([])
                used = size
            groups[-1].append(note)
        return [*groups] if len(groups) > 1 else [notes[: len(notes) // 2], notes[len(notes) // 2 :]]

    def _written(self, model: Writer, task: str, text: str, words: int) -> _Written:
        prompt = self._prompt(task, text, words)
        answer = model.complete(prompt)
        if not answer.is_whole:
            briefer = self._prompt(task, text, max(words // 3, 5))
            most = prompt.max_tokens + min(model.room(prompt), 2 * prompt.max_tokens)
            answer = model.complete(msgspec.structs.replace(briefer, max_tokens=most))
        if not answer.text.strip():
            raise InputError("model_failed", f"{model.name} gave no summary. Choose another model.")
        return _Written(answer.text.strip(), answer.is_whole)

    def _prompt(self, task: str, text: str, words: int) -> Prompt:
        order = f"{task} in at most {words} words, in its own language. Add nothing that it does not say."
        most = min(max(words * _TOKENS_PER_WORD, 64), self.model.context // 2)
        return Prompt.of(f"{text}\n\n---\n{order} {self.params.instructions}".strip(), max_tokens=most)


def _part(first: Segment, last: Segment) -> Part:
    return Part(first.page, last_page=last.page, start=first.start, end=last.end)
