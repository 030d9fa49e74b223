"""Says in a sentence what an image or a video's scene shows."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from tidemill.datatypes.columns import Column
from tidemill.datatypes.media_info import WHOLE, Part
from tidemill.errors import InputError
from tidemill.generation.messages import Answer, Picture, Prompt
from tidemill.generation.writer import Writer
from tidemill.steps.base import File, Input, Output, Recipe, Segment
from tidemill.steps.generative import CUT_OFF, GenerativeStep


class CaptionParams(msgspec.Struct, frozen=True):
    prompt: Annotated[str, msgspec.Meta(min_length=1, max_length=8000)] = (
        "Describe this image in one sentence."
    )
    max_tokens: Annotated[int, msgspec.Meta(ge=8, le=32_000)] = 200
    # Whether captions also count as the item's text, to be searched and embedded.
    as_text: bool = False


class Caption(GenerativeStep[CaptionParams, Picture]):
    reads = "pixels"
    Params = CaptionParams
    after = ("ocr", "transcribe")

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.gives_text = self.params.as_text  # type: ignore[misc]

    @classmethod
    def prepared_type(cls) -> Any:
        return Picture

    def columns(self) -> Sequence[Column]:
        return [Column("text"), Column("all", repeats=True, path=("text",))]

    def prepare(self, input: Input, file: File | None) -> Picture:
        assert file
        return self.picture(file, Part(page=1) if input.part == WHOLE else input.part)

    def answer(self, model: Writer, prepared: Picture) -> Output:
        most = self.params.max_tokens
        answer = model.complete(Prompt.of(prepared, self.params.prompt, max_tokens=most))
        if not answer.is_whole:
            answer = model.complete(
                Prompt.of(prepared, f"{self.params.prompt} Be very brief.", max_tokens=most)
            )
        if not (text := answer.text.strip()):
            raise InputError(
                "model_failed", "The model gave no caption. Allow more tokens, or choose another."
            )
        segments = [Segment(text)] if self.gives_text else []
        return Output(segments, value={"text": text}, unread=None if answer.is_whole else CUT_OFF)

    def accepts_cut_off(self, answers: Sequence[Answer]) -> bool:
        return answers[-1].is_whole
