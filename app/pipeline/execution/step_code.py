"""Runs a step's own code, for a worker's stages and for a question alike. An error fails only its input.

`blame` is imported late: it brings SQLAlchemy, which would slow the start of each reader of a question.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tidemill.datatypes import codec
from tidemill.datatypes.results import File, Input, Output
from tidemill.errors import Problem
from tidemill.steps.base import AnyStep
from tidemill.system import activity

if TYPE_CHECKING:
    from tidemill.pipeline.execution.context import Models

# The most inputs that each step's model is given at once, since more ran out of memory.
_ceilings: dict[AnyStep, int] = {}


def prepare_input(
    step: AnyStep, method: Callable[[Input, File | None], Any], input: Input, file: File | None
) -> bytes | Output | Problem:
    """The model's input, encoded, unless the input ends here."""
    try:
        prepared = method(input, file)
        # Encoded here even if it is an output, so that one that cannot be stored fails alone.
        packed = codec.encode(prepared)
    except Exception as error:
        from tidemill.steps.blame import blame_input

        return blame_input(error, step, file and file.path)
    return prepared if isinstance(prepared, Output) else packed


def infer_inputs(models: "Models", step: AnyStep, inputs: Sequence[Any]) -> list[Output | Problem]:
    """A call that raises is halved, until what raises stands alone."""
    ends: list[Output | Problem] = []
    while len(ends) < len(inputs):
        some = inputs[len(ends) : len(ends) + _ceilings.get(step, len(inputs))]
        attempt = _attempt(models, step, some)
        if isinstance(attempt, list):
            ends += attempt
        elif attempt.code == "out_of_memory" and len(some) > 1:
            _ceilings[step] = (len(some) + 1) // 2
            models.free_memory(keep=step)
        elif len(some) > 1:
            half = len(some) // 2
            ends += infer_inputs(models, step, some[:half]) + infer_inputs(models, step, some[half:])
        elif not (attempt.code == "out_of_memory" and models.free_memory(keep=step)):
            ends.append(attempt)
            # It was this input, not the batch's size.
            _ceilings.pop(step, None)
    return ends


def _attempt(models: "Models", step: AnyStep, inputs: Sequence[Any]) -> list[Output] | Problem:
    """Returns no exception, whose traceback would keep the model's tensors in memory."""
    from tidemill.steps.blame import blame_input, exit_if_gpu_is_lost

    model = models.get(step)
    try:
        outputs = step.run(model, inputs)
        return codec.decode(codec.encode(outputs), list[Output])
    except Exception as error:
        problem = blame_input(error, step)
        exit_if_gpu_is_lost(error, models.device)
        return problem
    finally:
        activity.tick()
