"""The fuzzer's targets still reach the code that they are for. This needs no atheris."""

import importlib

import pytest

from .targets import NAMES
from .worker import judge


@pytest.mark.parametrize("name", NAMES)
def test_most_seeds_are_accepted_and_none_crashes(name):
    target = importlib.import_module(f"tests.fuzz.targets.{name}")
    outcomes = [judge(target, seed).split()[0] for seed in target.seeds()]
    assert "crashed" not in outcomes
    assert outcomes.count("accepted") > 0.8 * len(outcomes)
