"""Runs steps on files in this process, with no workers, no database and no cache."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tidemill import codec
from tidemill.errors import InputError, Problem
from tidemill.media.sniff import sniff
from tidemill.models.devices import Device
from tidemill.pipeline.plan import Finished, Outcome, plan
from tidemill.steps import passages
from tidemill.steps.base import AnyStep, File, Input, Output, Placed, Segment
from tidemill.steps.registry import step_class, step_for
from tidemill.steps.route import Route, build_route

_models: dict[tuple[AnyStep, Device], Any] = {}


@dataclass
class Trial:
    """How one file fared."""

    outcome: Outcome = field(default_factory=lambda: Outcome("done"))
    outputs: dict[str, list[Placed]] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return passages.whole_text(self._text_outputs())

    @property
    def segments(self) -> list[Segment]:
        return passages.placed_segments(self._text_outputs())

    def _text_outputs(self) -> list[Placed]:
        return [one for name, all in self.outputs.items() if step_class(name).gives_text for one in all]


def run_steps(
    paths: Iterable[Path],
    steps: Sequence[str],
    *,
    models: Mapping[str, str] | None = None,
    params: Mapping[str, Any] | None = None,
    device: Device | None = None,
    seconds: defaultdict[str, float] | None = None,
) -> list[Trial]:
    """One trial for each path. An error that would fail an item is its outcome; any other is raised.

    The time spent in the models is added to `seconds["infer"]`.
    """
    return run_route(paths, build_route(steps, models, params), device, seconds)


def run_route(
    paths: Iterable[Path],
    route: Route,
    device: Device | None = None,
    seconds: defaultdict[str, float] | None = None,
) -> list[Trial]:
    instances = [step_for(stop.recipe) for stop in route]
    device = device or Device(threads=os.cpu_count() or 1)
    spent = defaultdict[str, float](float) if seconds is None else seconds
    trials: list[Trial] = []
    unfinished: list[tuple[Trial, File, dict[int, list[Finished]]]] = []
    for path in paths:
        trials.append(Trial())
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
                wanted[need.stop].append((need.input, file, trial, finished))
        for at, needs in wanted.items():
            ends = _compute(instances[at], device, [(input, file) for input, file, *_ in needs], spent)
            for (input, _, trial, finished), end in zip(needs, ends, strict=True):
                finished.setdefault(at, []).append(end)
                if end.output is not None and not route[at].hidden:
                    trial.outputs.setdefault(route[at].recipe.step, []).append(Placed(input.part, end.output))
    return trials


def _compute(
    step: AnyStep, device: Device, inputs: Sequence[tuple[Input, File]], spent: defaultdict[str, float]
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
            batch[index] = codec.decode(codec.encode(prepared), step.prepared_type())
            work += input.work
        if batch and (work >= step.batch_work or index == len(inputs) - 1):
            if (step, device) not in _models:
                _models[step, device] = step.load(device)
            started = time.perf_counter()
            ends.update(zip(batch, step.run(_models[step, device], list(batch.values())), strict=True))
            spent["infer"] += time.perf_counter() - started
            batch, work = {}, 0
    return [_finished(input, ends[index]) for index, (input, _) in enumerate(inputs)]


def _finished(input: Input, end: Output | Problem) -> Finished:
    if isinstance(end, Problem):
        return Finished(input.part, True, end, None)
    output = codec.decode(codec.encode(end), Output)
    return Finished(input.part, False, Problem("partial", output.unread) if output.unread else None, output)
