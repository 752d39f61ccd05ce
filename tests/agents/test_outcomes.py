"""What came of a fan-out is kept, for the dashboard."""

import pytest

from agent_bridge.agents.hub.outcomes import FanoutStore
from agent_bridge.agents.records import Merged
from agent_bridge.api.project import Project
from agent_bridge.system.context import PROCESS


def stored(project):
    return Project(PROCESS, folder=project.state).open_by_id(project.peer_id).fanouts(100)


@pytest.mark.slow
def test_a_fan_out_and_a_query_are_kept_as_they_were_returned(fleet):
    fleet.add_all(yes="print('yes')", broken="sys.exit(1)")
    voted = fleet.hub.fanout("Ship it?", ["yes", "broken"], merge="vote")
    judged = fleet.hub.fanout("Which?", ["yes"], merge="best", judge="yes")
    queried = fleet.hub.query("Ready?", ["yes"])
    assert voted.tally == {"yes": 1}
    assert [(one.prompt, one.merge, one.outcome) for one in stored(fleet.project)] == [
        ("Ready?", "concat", queried),
        ("Which?", "best", judged),
        ("Ship it?", "vote", voted),
    ]


def add(project, times):
    store = FanoutStore(project.mailbox.journal)
    nothing = Merged(ok=False, merged=None, winner=None, tally=None, tie=False, results=(), verdict=None)
    for at in times:
        store.add(at, "Ready?", "concat", nothing)


def test_only_the_latest_fifty_are_kept(host):
    add(host, range(51))
    assert [one.at for one in stored(host)] == list(range(50, 0, -1))


def test_pruning_the_history_deletes_the_old_ones(host):
    add(host, [1, 2**50])
    host.run("prune")
    assert len(stored(host)) == 2
    host.run("prune", "--history")
    assert [one.at for one in stored(host)] == [2**50]
