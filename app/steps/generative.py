"""The base of a step that asks a generative model: it gives its prompt and parses the answer."""

from collections.abc import Sequence
from typing import Any, ClassVar

import msgspec

from tidemill.datatypes.media_info import Part
from tidemill.datatypes.model_ref import ModelRef
from tidemill.datatypes.results import File, Output
from tidemill.errors import InputError
from tidemill.generation.messages import Answer, Picture, Prompt, summed
from tidemill.generation.router import Router
from tidemill.generation.selection import AUTO, Task, choose
from tidemill.generation.writer import Session, Writer
from tidemill.models.runtime.devices import Device
from tidemill.steps.base import ParamsT, PreparedT, Step
from tidemill.steps.model_choice import Choice

CUT_OFF = "The model's answer was cut off at its length limit. Allow more tokens, or choose another model."


class GenerativeStep(Step[ParamsT, PreparedT, Writer]):
    """It gets routing, fallbacks, batching, a queue for servers, and its tokens and cost in its output.

    Write `prompt` and `parse`, or else `answer` if an input takes several calls.
    """

    default_model = AUTO
    # What the registry's `tasks` call it, if not by the step's name.
    task_name: ClassVar[str | None] = None
    batch_work = 32
    batch_seconds = 120

    @classmethod
    def sends_images(cls, params: Any) -> bool:
        return cls.reads == "pixels"

    @classmethod
    def task_for(cls, step: str, params: Any) -> Task:
        return Task(cls.task_name or step, cls.sends_images(params))

    @classmethod
    def choose_model(cls, name: str, choice: Choice) -> ModelRef:
        task = cls.task_for(choice.step, msgspec.convert(choice.params, cls.Params))
        return choose(choice.registry, task, name, choice.preferences).pinned()

    @property
    def task(self) -> Task:
        return self.task_for(self.recipe.step, self.params)

    def picture(self, file: File, part: Part) -> Picture:
        """For `prepare`: an image, a page or a frame, as small as the model can use."""
        from tidemill.generation.image_inputs import picture_of

        return picture_of(file.path, file.shape, part, self.model)

    def prompt(self, prepared: PreparedT) -> Prompt:
        raise NotImplementedError

    def parse(self, prepared: PreparedT, answer: Answer) -> Any:
        """The output, as `output_of` takes it. `InputError` fails the input."""
        return {"text": answer.text.strip()}

    def answer(self, model: Writer, prepared: PreparedT) -> Any:
        """Runs in a thread for each input, beside those of its batch mates."""
        return self.parse(prepared, model.complete(self.prompt(prepared)))

    def accepts_cut_off(self, answers: Sequence[Answer]) -> bool:
        """Whether an output is whole although some of these were cut off, as when it has asked again."""
        return False

    def accounted(self, model: Writer, prepared: PreparedT) -> Output:
        """`answer`, with which model gave it, and marked if it is cut off or a fallback's."""
        session = Session(model)
        try:
            output = self.output_of(self.answer(session, prepared))
        except InputError as error:
            if any(answer.fell_back for answer in session.answers):
                raise InputError("fallback_failed", f"A fallback answered. {error}") from error
            raise
        if not session.answers:
            return output
        usages = summed([answer.usage for answer in session.answers])
        fell_back = any(answer.fell_back for answer in session.answers)
        usage = {
            "model": ", ".join(one.model for one in usages),
            "input_tokens": sum(one.input_tokens for one in usages),
            "output_tokens": sum(one.output_tokens for one in usages),
            "cost": round(sum(one.cost for one in usages), 10),
        } | ({"fallback_for": model.name} if fell_back else {})
        is_whole = all(answer.is_whole for answer in session.answers) or self.accepts_cut_off(session.answers)
        return msgspec.structs.replace(
            output,
            data=output.data | {"usage": usage},
            unread=output.unread or (None if is_whole else CUT_OFF),
            provisional=fell_back,
        )

    def load(self, device: Device) -> Writer:
        writer = Router.current().on(device).writer_of(self.model, self.task)
        writer.warm()
        return writer

    def infer(self, model: Writer, batch: Sequence[PreparedT]) -> Sequence[Output]:
        """One by one, for callers outside a worker. A worker runs `accounted` for many inputs at once."""
        return [self.accounted(model, prepared) for prepared in batch]
