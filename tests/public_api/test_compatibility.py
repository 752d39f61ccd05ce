"""This checkout against the snapshot of each release."""

import pytest

from tests.support import release

from . import snapshots
from .exclusions import INTERNAL_METHODS
from .program import Program
from .sections.table import QUICK_SECTIONS, SECTIONS
from .surface import breaks


def _as_parameter(section):
    return pytest.param(section, marks=() if section in QUICK_SECTIONS else pytest.mark.slow)


@pytest.mark.parametrize("section", [_as_parameter(section) for section in SECTIONS])
@pytest.mark.no_daemon(reason="pins the keys of a list that is empty once a daemon has fetched the mail")
def test_nothing_that_a_release_offered_is_lost(world, section):
    current = SECTIONS[section](Program(world))
    found = []
    for version in release.RELEASES:
        released = snapshots.load(version, section)
        for method in INTERNAL_METHODS:
            released.pop(method, None)
        found += [f"{version}: {line}" for line in breaks(released, current)]
    assert not found, "\n".join(found)
