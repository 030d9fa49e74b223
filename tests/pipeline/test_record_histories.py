"""Whatever users do, and in whatever order, every view of the records agrees with the five rules."""

import pytest
from hypothesis import HealthCheck, settings, stateful, strategies

from harness.histories import OPERATIONS, START, History, bench


def _strategies(choices):
    return {name: strategies.sampled_from(values) for name, values in choices.items()}


def _rule(operation, choices):
    def play(self, **arguments):
        self.history.play(operation, **arguments)

    play.__name__ = operation
    return stateful.rule(**_strategies(choices))(play)


class _Machine(stateful.RuleBasedStateMachine):
    def __init__(self, nightly):
        super().__init__()
        self.nightly, self.history = nightly, None

    @stateful.initialize(
        start=strategies.fixed_dictionaries(_strategies(START)),
        first=strategies.fixed_dictionaries(_strategies(OPERATIONS["ingest"][1])),
    )
    def begin(self, start, first):
        self.history = History(self.nightly, **start)
        self.history.play("ingest", **first | {"place": ""})

    def teardown(self):
        if self.history:
            with self.history:
                self.history.finish()


Machine = type("Machine", (_Machine,), {name: _rule(name, one) for name, (_, one) in OPERATIONS.items()})


@pytest.mark.parametrize(("setup", "histories"), [("embedded", 10), ("redis", 3)])
def test_every_view_agrees_with_the_model(make_site, setup, histories):
    chosen = settings(
        max_examples=histories,
        stateful_step_count=14,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    with bench(make_site(setup)) as nightly:
        stateful.run_state_machine_as_test(lambda: Machine(nightly), settings=chosen)
        assert nightly.mill.check() == []


def _ingest(steps, then, place=""):
    return "ingest", {"tenant": 0, "place": place, "steps": steps, "then": then}


_RARE = {
    "a later failure outlasts two earlier jobs": [
        _ingest("parse,weigh", None),
        ("pack", {"name": "box.zip", "members": "other"}),
        _ingest("reverse,chunk", 0),
        ("reindex", {"tenant": 0, "level": 1}),
        _ingest("parse,weigh", 2),
    ],
    "a job that goes on reads again what was cleared": [
        _ingest("chunk", 2),
        ("reindex", {"tenant": 0, "then": 2}),
        ("pause", {"which": 5}),
        ("clear", {"tenant": 0, "which": 1, "reprocess": False, "then": None}),
        ("reindex", {"tenant": 0, "then": None}),
    ],
    "the feed hears that a cancelled original is forgotten": [
        _ingest("chunk", 2),
        ("cancel", {"which": 1}),
        ("delete", {"which": 0}),
        ("move", {"which": 2, "to": 5}),
        _ingest("parse", 0, "b.txt"),
        _ingest("parse,reverse,chunk,weigh,look", 3, "b.txt"),
        ("forget", {"tenant": 0, "place": "sub/c.txt"}),
    ],
}


@pytest.mark.parametrize("name", _RARE)
def test_a_history_that_chance_seldom_finds(embedded, name):
    with bench(embedded) as nightly, History(nightly, ("sour0", "mill", "sour1"), "two") as history:
        for operation, arguments in _RARE[name]:
            history.play(operation, **arguments)
        history.finish()
