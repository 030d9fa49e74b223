"""For slow tests of what both set-ups do by the same code. TEST_EVERY_SETUP=1 runs them on both."""

import os

import pytest


def _only(setup):
    setups = ["embedded", "redis"] if os.environ.get("TEST_EVERY_SETUP") else [setup]
    return pytest.mark.parametrize("site", setups, indirect=True)


only_embedded = _only("embedded")
only_distributed = _only("redis")
