"""Whatever the snapshots leave out is on a list in `exclusions.py`, and those lists hold nothing else."""

import re

import pytest

from tests.support import release

from . import snapshots
from .exclusions import COMMANDS_WITHOUT_PINNED_JSON, INTERNAL_METHODS, VARIABLES_WITHOUT_PINNED_EFFECT
from .program import Program
from .sections import help_pages
from .sections.json_output import commands_with_output
from .sections.table import JSON_SECTIONS, SECTIONS

LATEST = list(release.RELEASES)[-1]


def commands_in(surface):
    subjects = [subject for subject, entry in surface.items() if "is a command" in entry.offers]
    return {subject.removeprefix(f"{help_pages.ROOT} ") for subject in subjects}


def commands_with_pinned_json():
    commands = set()
    for section in JSON_SECTIONS:
        commands |= commands_with_output(snapshots.load(LATEST, section))
    return commands


@pytest.mark.parametrize("version", release.RELEASES)
def test_each_release_has_a_snapshot_of_every_section(version):
    assert [section for section in SECTIONS if not snapshots.load(version, section)] == []


def test_every_command_has_its_json_pinned_or_a_reason_why_not(world):
    commands = commands_in(help_pages.observe(Program(world)))
    assert commands - commands_with_pinned_json() == set(COMMANDS_WITHOUT_PINNED_JSON)


def test_every_json_rpc_method_has_its_result_pinned():
    methods = snapshots.load(LATEST, "rpc_methods")
    listed = {method for method, entry in methods.items() if "is listed" in entry.offers}
    assert listed
    assert {method for method in listed if "result" not in methods[method].keys} == set()


def test_every_documented_variable_has_its_effect_pinned_or_a_reason_why_not():
    documented = snapshots.load(LATEST, "documented_variables")
    observed = snapshots.load(LATEST, "environment")
    assert documented.keys() - observed.keys() == set(VARIABLES_WITHOUT_PINNED_EFFECT)


@release.needed
def test_the_methods_that_are_not_pinned_were_released_and_not_documented(world):
    released = snapshots.load(release.FIRST, "python_names")
    manual = Program(world, release.FIRST).manual()
    for method in INTERNAL_METHODS:
        name = method.partition(".")[2]
        assert method in released
        assert not re.search(rf"\b{name}\(|\.{name}\b", manual), method
