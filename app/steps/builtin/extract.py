"""Fills a JSON Schema from an item's text, and marks the values that the text does not hold."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, Any, Literal

import msgspec

from tidemill.datatypes.columns import Column
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.datatypes.mentions import INVOICE, Mention
from tidemill.errors import InputError, UsageError
from tidemill.generation.messages import Answer, Prompt
from tidemill.generation.writer import Writer
from tidemill.steps.base import Earlier, Input, Output, Recipe, Requirement
from tidemill.steps.extraction import receipts, schemas
from tidemill.steps.extraction.columns import schema_columns
from tidemill.steps.extraction.names import tidied
from tidemill.steps.extraction.printed_values import DateOrder, Printed
from tidemill.steps.extraction.review import merged, unheld
from tidemill.steps.extraction.structured_output import filled
from tidemill.steps.generative import GenerativeStep
from tidemill.steps.portions import halves, portion_texts
from tidemill.steps.two_passes import passages_read, readers

_BYTES_PER_TOKEN = 3
_SHORTEST = 200
_DATE_HINTS = {"day-first": "Its dates have the day first.", "month-first": "Its dates have the month first."}


class ExtractParams(msgspec.Struct, frozen=True):
    schema: str | dict[str, Any] = ""
    per: Literal["item", "page"] = "item"
    instructions: Annotated[str, msgspec.Meta(max_length=8000)] = ""
    dates: DateOrder = "auto"
    max_tokens: Annotated[int, msgspec.Meta(ge=16, le=100_000)] = 1024

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "schema", schemas.settled(self.schema))


class Extract(GenerativeStep[ExtractParams, str]):
    version = "2"
    reads = "text"
    Params = ExtractParams

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._is_invoice = self.params.schema in receipts.NAMES
        self._schema = receipts.SCHEMA if self._is_invoice else json.loads(str(self.params.schema))
        self._validator = schemas.validator_of(self._schema)
        self._most_tokens = min(self.params.max_tokens, self.model.context // 2)
        asking = len(self._prompt("", self._schema).messages[0].text.encode()) // _BYTES_PER_TOKEN
        if self.model.context - self._most_tokens - asking < _SHORTEST:
            raise UsageError(
                f"The schema and its answer leave no room for text in the context of {self.model.name}, "
                f"{self.model.context:,} tokens. Shorten the schema, or choose another model."
            )

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        return readers(named)

    def columns(self) -> Sequence[Column]:
        return schema_columns(self._schema, by_page=self.params.per == "page", is_invoice=self._is_invoice)

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        # What a model wrote of a picture is no evidence.
        passages = passages_read(earlier, "caption")
        by_page = self.params.per == "page"
        runs = groupby(
            passages, lambda one: Part(one.page, start=one.start, end=one.end) if by_page else Part()
        )
        return [Input(part, "\n\n".join(one.text for one in run)) for part, run in runs]

    def answer(self, model: Writer, prepared: str) -> Output:
        printed = Printed(prepared, self.params.dates)
        disputed: list[str] = []
        values, *more = readings = self._read(model, prepared, is_whole=True)
        if more:
            doubts = [list(unheld(one, self._schema, self._schema, printed)) for one in readings]
            values = merged(list(zip(readings, doubts, strict=True)), disputed)
            if fault := next(self._validator.iter_errors(values), None):
                raise InputError(
                    "invalid_answer",
                    f"This text was read in {len(readings)} portions, whose values together do not fit the "
                    f"schema: {fault.message[:200]}. Use per=page, or a model with a larger context.",
                )
        disputed += receipts.misplaced(values, prepared, self.params.dates) if self._is_invoice else ()
        review = list(dict.fromkeys([*unheld(values, self._schema, self._schema, printed), *disputed]))
        key = receipts.invoice_key(values, review) if self._is_invoice else None
        return Output(
            value={"values": values, "review": review},
            data={"same_as": []} if self._is_invoice else {},
            mentions=[Mention(INVOICE, key, tidied(values["vendor"]))] if key else [],
        )

    def accepts_cut_off(self, answers: Sequence[Answer]) -> bool:
        """None that was cut off is ever kept."""
        return True

    def _read(self, model: Writer, text: str, *, is_whole: bool) -> list[dict[str, Any]]:
        """The values of the text or, where it or its answer does not fit, those of each portion."""
        schema = self._schema if is_whole else schemas.for_portion(self._schema)
        prompt = self._prompt(text, schema)
        if (room := model.room(prompt)) < 0:
            size = model.tokens(text)
            fitting = int(0.9 * len(text.encode()) * (size + room) / size)
            parts = portion_texts(text, fitting) if fitting >= _SHORTEST else []
        else:
            try:
                return [filled(model, prompt, self._validator if is_whole else schemas.validator_of(schema))]
            except InputError as error:
                # A long table's rows can fill any answer. After a short text, the model is only rambling.
                is_long = error.problem.code == "cut_off" and 4 * model.tokens(text) > prompt.max_tokens
                if len(text) < _SHORTEST or not (
                    error.problem.code == "too_long" or (is_long and self._has_lists)
                ):
                    raise
            parts = halves(text)
        if not parts:
            raise InputError("too_long", f"The schema leaves {model.name} no room for text. Shorten it.")
        return [values for part in parts for values in self._read(model, part, is_whole=False)]

    @property
    def _has_lists(self) -> bool:
        return '"array"' in str(self.params.schema)

    def _prompt(self, text: str, schema: dict[str, Any]) -> Prompt:
        described = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
        rules = [
            "Fill the JSON Schema from the text. Copy values as they are printed, and invent none.",
            "Leave out, or give null for, what the text does not say. Answer with one JSON object.",
            _DATE_HINTS.get(self.params.dates, ""),
            receipts.hints(text, self.params.dates) if self._is_invoice else "",
            self.params.instructions,
        ]
        asked = f"JSON Schema:\n{described}\n\nText:\n{text}\n\n---\n{' '.join(filter(None, rules))}"
        return Prompt.of(asked, max_tokens=self._most_tokens, schema=schemas.closed(schema))
