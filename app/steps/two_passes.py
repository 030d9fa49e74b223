"""What the steps share that read the whole of an item's text, whatever its kind."""

from collections.abc import Sequence
from typing import Any

from tidemill.datatypes.passages import TEXT_STEPS
from tidemill.datatypes.results import Earlier, Placed, Requirement, Segment
from tidemill.media.layout.document import joined
from tidemill.steps.base import AnyStep

# No user can set it, since it is no field of any step's parameters.
_FIRST_PASS = "first pass"


def readers(named: Sequence[str]) -> list[Requirement]:
    """Every kind is read, unless the job names a source of text. A caption is no reading of the file."""
    has_only_captions = "caption" in named and set(named).isdisjoint(TEXT_STEPS)
    return [Requirement(step, for_text=not has_only_captions) for step in TEXT_STEPS]


def first_pass(step: AnyStep, **params: Any) -> list[Requirement]:
    """The step itself, hidden, on each portion of the text. Those results are cached one by one."""
    return (
        [] if is_first_pass(step) else [Requirement(step.recipe.step, params={_FIRST_PASS: True, **params})]
    )


def is_first_pass(step: AnyStep) -> bool:
    return _FIRST_PASS in step.recipe.params


def passages_read(earlier: Earlier, *but: str) -> list[Segment]:
    outputs: list[Placed] = [one for name, own in earlier.items() if name not in but for one in own]
    return joined(outputs)
