"""Runs steps on files in this process, with no workers, no database and no cache."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tidemill.datatypes import codec, passages
from tidemill.datatypes.media_info import WHOLE
from tidemill.datatypes.outcomes import Outcome
from tidemill.datatypes.results import File, Input, Output, Placed, Segment
from tidemill.datatypes.route import Route
from tidemill.errors import InputError, Problem, UsageError
from tidemill.media.layout.document import whole_text
from tidemill.media.sniff import sniff
from tidemill.models.runtime.devices import Device
from tidemill.pipeline.plan import Finished, plan
from tidemill.steps import inputs as step_inputs
from tidemill.steps.base import AnyStep
from tidemill.steps.outputs import holds_value, value_of
from tidemill.steps.registry import lent, step_for
from tidemill.steps.route import build_route
from tidemill.system.hardware import core_count

_models: dict[tuple[AnyStep, Device], Any] = {}


@dataclass
class Trial:
    """How one file fared."""

    outcome: Outcome = field(default_factory=lambda: Outcome("done"))
    outputs: dict[str, list[Placed]] = field(default_factory=dict)
    text_steps: Collection[str] = ()

    @property
    def text(self) -> str:
        return whole_text(self._text_outputs())

    @property
    def segments(self) -> list[Segment]:
        return passages.placed_segments(self._text_outputs())

    def _text_outputs(self) -> list[Placed]:
        return [one for name, all in self.outputs.items() if name in self.text_steps for one in all]


def run_step(
    step: str | type[AnyStep],
    inputs: Iterable[Any],
    *,
    model: str | None = None,
    params: Mapping[str, Any] | None = None,
    device: Device | None = None,
) -> list[Any]:
    """What the step gives for each input: a `Path`, or the text, picture, samples or value that it reads.

    A file of several pages, scenes or windows gives a list. Whatever the step raises is raised.
    """
    with nullcontext(step) if isinstance(step, str) else lent(step) as name:
        settings = {f"{name}.{param}": value for param, value in (params or {}).items()}
        route = build_route([name], {name: model} if model else None, settings)
        instance = next(step_for(route_step.recipe) for route_step in route if route_step.recipe.step == name)
        inputs = list(inputs)
        if all(isinstance(one, os.PathLike) for one in inputs):
            return [_given(trial, name) for trial in run_route(inputs, route, device)]
        if isinstance(inputs[0], str) and instance.reads in ("pixels", "samples", "bytes"):
            raise UsageError(f"{name} reads {instance.reads}, not text. Give a file as a Path.")
        ends = [instance.prepare_value(step_inputs.as_read(instance, one)) for one in inputs]
        batch = [_as_carried(instance, end) for end in ends if not isinstance(end, Output)]
        inferred = iter(instance.run(_model(instance, device), batch) if batch else ())
        return [_value(end if isinstance(end, Output) else next(inferred)) for end in ends]


def _given(trial: Trial, step: str) -> Any:
    if problem := trial.outcome.problem:
        raise InputError(problem.code, problem.message)
    placed = trial.outputs.get(step, [])
    values = [_value(output) for _, output in placed]
    return values[0] if len(placed) == 1 and placed[0].part == WHOLE else values


def _value(output: Output) -> Any:
    return value_of(codec.decode(codec.encode(output), Output)) if holds_value(output) else None


def run_steps(
    paths: Iterable[Path],
    steps: Sequence[str | type[AnyStep]],
    *,
    models: Mapping[str, str] | None = None,
    params: Mapping[str, Any] | None = None,
    device: Device | None = None,
    seconds: defaultdict[str, float] | None = None,
) -> list[Trial]:
    """One trial for each path. An error that would fail an item is its outcome; any other is raised.

    The time spent in the models is added to `seconds["infer"]`.
    """
    with ExitStack() as loans:
        names = [step if isinstance(step, str) else loans.enter_context(lent(step)) for step in steps]
        return run_route(paths, build_route(names, models, params), device, seconds)


def run_route(
    paths: Iterable[Path],
    route: Route,
    device: Device | None = None,
    seconds: defaultdict[str, float] | None = None,
) -> list[Trial]:
    instances = [step_for(route_step.recipe) for route_step in route]
    text_steps = {step.recipe.step for step in instances if step.gives_text}
    spent = defaultdict[str, float](float) if seconds is None else seconds
    trials: list[Trial] = []
    unfinished: list[tuple[Trial, File, dict[int, list[Finished]]]] = []
    for path in map(Path, paths):
        trials.append(Trial(text_steps=text_steps))
        try:
            unfinished.append((trials[-1], File(path, sniff(path, path.name)), {}))
        except InputError as error:
            trials[-1].outcome = Outcome.of(error)
    while unfinished:
        wanted = defaultdict(list)
        planned, unfinished = unfinished, []
        for trial, file, finished in planned:
            decision = plan(route, instances, file.shape, finished)
            if isinstance(decision, Outcome):
                trial.outcome = decision
                continue
            unfinished.append((trial, file, finished))
            for need in decision:
                wanted[need.position].append((need.input, file, trial, finished))
        for at, needs in wanted.items():
            ends = _compute(instances[at], device, [(input, file) for input, file, *_ in needs], spent)
            for (input, _, trial, finished), end in zip(needs, ends, strict=True):
                finished.setdefault(at, []).append(end)
                if end.output is not None and not route[at].hidden:
                    trial.outputs.setdefault(route[at].recipe.step, []).append(Placed(input.part, end.output))
    return trials


def _compute(
    step: AnyStep, device: Device | None, inputs: Sequence[tuple[Input, File]], spent: defaultdict[str, float]
) -> list[Finished]:
    ends: dict[int, Output | Problem] = {}
    batch: dict[int, Any] = {}
    work = 0.0
    for index, (input, file) in enumerate(inputs):
        try:
            prepared = step.prepare(input, file if input.reads_file else None)
        except InputError as error:
            prepared = error.problem
        if isinstance(prepared, Output | Problem):
            ends[index] = prepared
        else:
            batch[index] = _as_carried(step, prepared)
            work += input.work
        if batch and (work >= step.batch_work or index == len(inputs) - 1):
            model = _model(step, device)
            started = time.perf_counter()
            ends.update(zip(batch, _infer(step, model, list(batch.values())), strict=True))
            spent["infer"] += time.perf_counter() - started
            batch, work = {}, 0
    return [Finished.of(input.part, _as_stored(ends[index])) for index, (input, _) in enumerate(inputs)]


def _as_carried(step: AnyStep, prepared: Any) -> Any:
    return codec.decode(codec.encode(prepared), step.prepared_type())


def _model(step: AnyStep, device: Device | None) -> Any:
    device = device or Device(threads=core_count())
    if (step, device) not in _models:
        _models[step, device] = step.load(device)
    return _models[step, device]


def _infer(step: AnyStep, model: Any, batch: Sequence[Any]) -> Sequence[Output | Problem]:
    try:
        return step.run(model, batch)
    except InputError as error:
        return [error.problem] if len(batch) == 1 else [_infer(step, model, [one])[0] for one in batch]


def _as_stored(end: Output | Problem) -> Output | Problem:
    return codec.decode(codec.encode(end), type(end))
