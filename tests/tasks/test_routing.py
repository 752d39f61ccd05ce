"""Routing to persistent agents: by what they have reported, and by meaning."""

import threading

import pytest

from agent_bridge import BridgeError
from agent_bridge.client.mailbox import agent_reports
from agent_bridge.protocol.message import Content
from agent_bridge.states import AgentReport, Reason
from agent_bridge.system import clock
from agent_bridge.system.context import PROCESS
from agent_bridge.tasks.coordinator import meaning, routing
from agent_bridge.tasks.coordinator.routing import Candidate, Work
from agent_bridge.tasks.coordinator.rules import Rule
from tests.agents.conftest import Fleet
from tests.support import embedding
from tests.support.projects import until

from .helpers import EXAMPLE_RULES

RULES = EXAMPLE_RULES._replace(rules=(Rule(("job",), "agent", ()),), default="person")
PERSON = Candidate("person", "person", 0)
WELL = AgentReport(serves=("source",), owner="owner")
FAILING = {"fault": Reason.RUNS_FAILING}


def agent(role="agent", report=WELL, **fields):
    return Candidate(role, role, 0, is_service=True, report=report, **fields)


@pytest.mark.parametrize(
    ("fields", "said", "work", "objection"),
    [
        ({}, {}, {}, None),
        ({"is_listening": False}, {}, {}, "is offline"),
        ({}, FAILING, {}, "is failing, its latest runs have failed"),
        ({"open_tasks": 1, "blocked_tasks": 1}, FAILING | {"wants_trial": True}, {}, None),
        ({"open_tasks": 1}, FAILING | {"wants_trial": True}, {}, "is failing"),
        ({}, {"takes_prompts": False}, {}, "has only methods"),
        ({}, {}, {"writers": ("source", "editor")}, "would decline it, since it does not serve"),
        ({}, {"serves": ("*",)}, {"writers": ("source", "editor")}, None),
        ({}, {}, {"unprompted": ("owner",)}, "would decline it until its owner's user runs"),
        ({}, {}, {"unprompted": ("source",)}, None),
        ({"open_tasks": 20, "blocked_tasks": 20}, {}, {}, None),
        ({"open_tasks": 8}, {}, {}, "is at 80%"),
        ({"open_tasks": 15}, {"concurrency": 16}, {}, None),
        ({"open_tasks": 16}, {"concurrency": 16}, {}, "is at 80%"),
    ],
)
def test_an_agent_gets_a_task_only_if_it_can_and_would_do_it(fields, said, work, objection):
    candidates = [agent(report=WELL._replace(**said), **fields), PERSON]
    decision = routing.decide(Work("a job", ("source",))._replace(**work), RULES, candidates)
    assert decision.to == ("person" if objection else "agent")
    assert (decision.trials[0].passed_over or "").startswith(objection or "")


def test_of_two_agents_with_one_role_the_one_with_more_room_wins():
    narrow = agent(open_tasks=1)._replace(id="narrow")
    wide = agent(report=WELL._replace(concurrency=4), open_tasks=2)._replace(id="wide")
    assert routing.decide(Work("a job"), RULES, [narrow, wide]).to == "wide"


@pytest.mark.parametrize(
    ("text", "scores", "to"),
    [("a job", None, "agent"), ("x", [0.3, 0.6], "near"), ("x", [0.24, 0.1], "person"), ("x", [0.1, 0.1], "person")],
)
def test_meaning_counts_only_without_a_keyword_and_above_the_threshold(text, scores, to):
    described = WELL._replace(description="Something")
    candidates = [agent(report=described), agent("near", described), PERSON]
    assert routing.decide(Work(text), RULES, candidates, lambda *_: scores).to == to


def test_the_coordinator_never_waits_for_the_model_and_soon_goes_on_without_it(monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(meaning, "compare_now", lambda *_: loaded.wait(30) and [0.5])
    compare = meaning.BackgroundComparer(PROCESS)
    with pytest.raises(meaning.NotYet):
        compare("text", ("description",))
    monkeypatch.setattr(meaning, "_PATIENCE_SECONDS", 0)
    with pytest.raises(BridgeError, match="does not answer"):
        compare("text", ("description",))
    loaded.set()

    def result():
        try:
            return compare("text", ("description",))
        except BridgeError:
            return None

    assert until(result) == [0.5]


def test_a_report_from_a_persons_peer_is_not_believed(backend, mobile):
    body = agent_reports.body_of(AgentReport(Reason.RUNS_FAILING))
    mobile.inject(Content("presence", body, clock.now_ms(), hidden=True), [backend.peer_id])
    backend.run("inbox")
    assert agent_reports.heard_from(backend.mailbox.peer_dir, mobile.peer_id) is None


@pytest.mark.slow
@embedding.semantic
def test_the_real_model_routes_by_description_and_explain_shows_why(embedding_model, backend):
    fleet = Fleet(backend)
    fleet.add("dba", description="Tunes slow SQL queries and designs PostgreSQL schemas and indexes")
    fleet.add("writer", description="Writes and edits documentation, tutorials and release notes")
    (backend.state / "coordinator.toml").write_text('default = "backend"')
    backend.run("discover")
    for text, role in (("The orders table needs a faster lookup", "dba"), ("zxqv blorp wibble", "backend")):
        assert backend.json("coordinator", "explain", text)["role"] == role
    assert "By meaning, with 0.25 needed: writer 0." in backend.run("coordinator", "explain", "Update the manual").out
    off = backend.run("coordinator", "explain", "Update the manual", env={"AGENT_BRIDGE_EMBEDDING_MODEL": "off"}).out
    assert "it cannot go by meaning" in off and "It goes to backend." in off

    backend.run("coordinator", "start")
    task = backend.api().tasks.create("Proofread the getting-started guide for the new release")
    done = backend.api().tasks.wait(task.id, 60)
    assert (done.assignee_role, done.history[1].text) == ("writer", "its description is near in meaning")
