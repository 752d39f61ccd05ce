"""In any order of any messages, the fold claims nothing without the evidence for it."""

import json
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_bridge.client.message_types import TYPES
from agent_bridge.dashboard import summaries, views
from agent_bridge.report import markdown
from agent_bridge.report.cycle import Cycle
from agent_bridge.report.gist import gist

from .messages import fix, message, says, scenarios

TESTERS = st.sampled_from(["mobile", "frontend"])
SCENARIO_IDS = st.sampled_from(["S1", "S2"])
BUG_IDS = st.lists(st.sampled_from(["B1", "B2"]), max_size=2)
RESULTS = st.fixed_dictionaries(
    {"scenario": SCENARIO_IDS, "status": st.sampled_from(["pass", "pass", "pass", "fail", "blocked", "skipped"])}
)
BUILDS = st.sampled_from(["", "", "b1", "b2", "b3"])
MESSAGES = st.lists(
    st.builds(says, TESTERS, results=st.lists(RESULTS, max_size=3), verified=BUG_IDS, build=BUILDS)
    | st.builds(says, TESTERS, reopened=BUG_IDS)
    | st.builds(fix, bugs=BUG_IDS, retest=st.lists(SCENARIO_IDS, max_size=2), build=BUILDS)
    | st.builds(
        message,
        st.just("bug_report"),
        st.fixed_dictionaries({"id": st.sampled_from(["B1", "B2"]), "scenario": SCENARIO_IDS}),
        TESTERS,
    ),
    max_size=12,
)
WRITTEN = scenarios("Log in", "Log out")


def last_index(messages, condition):
    return max((index for index, one in enumerate(messages) if condition(one)), default=-1)


def lacks_fix(messages, run_at, fix_at):
    """Tell whether a run names a build that the fixer had named before a fix, and not in it or since."""
    named = {index: one.body["build"] for index, one in enumerate(messages[:run_at]) if one.type == "fix_ready"}
    uses = [index for index, build in named.items() if build and build == messages[run_at].body.get("build")]
    return bool(uses) and max(uses) < fix_at and bool(named[fix_at])


def statuses_in(one, scenario):
    return {result["status"] for result in one.body.get("results", []) if result["scenario"] == scenario}


@settings(max_examples=400)
@given(MESSAGES)
def test_a_pass_has_every_runners_last_word_behind_it_since_the_last_fix_that_asked(messages):
    for scenario in Cycle([WRITTEN, *messages]).scenarios.items:
        if scenario.status != "pass":
            continue
        name = scenario.written.id
        asked_at = last_index(messages, lambda one, name=name: name in one.body.get("retest", []))
        ran_it = [index for index, one in enumerate(messages) if statuses_in(one, name) - {"skipped"}]
        assert ran_it
        for runner in {messages[index].sender for index in ran_it}:
            own = [index for index in ran_it if messages[index].sender == runner]
            passes = [index for index in own if statuses_in(messages[index], name) <= {"pass", "skipped"}]
            assert own[-1] in passes
            assert any(index > asked_at and not lacks_fix(messages, index, asked_at) for index in passes)


@settings(max_examples=400)
@given(MESSAGES)
def test_a_verified_bug_has_its_reporters_word_since_it_was_last_reported_reopened_or_fixed(messages):
    for bug in Cycle([WRITTEN, *messages]).bugs.items:
        if bug.status != "verified":
            continue
        name = bug.written.id
        own = [one if one.sender == bug.owner else message("ack", {}) for one in messages]
        verified_at = last_index(own, lambda one, name=name: name in one.body.get("verified", []))
        assert verified_at > last_index(own, lambda one, name=name: one.body.get("id") == name) >= 0
        assert verified_at > last_index(own, lambda one, name=name: name in one.body.get("reopened", []))
        if len({one.sender for one in messages if one.body.get("id") == name}) == 1:
            assert verified_at > last_index(messages, lambda one, name=name: name in one.body.get("bugs", []))


@given(MESSAGES, st.randoms())
def test_peers_that_hold_the_same_messages_agree(messages, chance):
    def as_another_peer_holds_it(one):
        direction = chance.choice(["in", "out", "copy"])
        return replace(
            one, direction=direction, state=chance.choice(["read", "delivered"]), crossed=chance.random() < 0.5
        )

    ours = Cycle([WRITTEN, *messages])
    theirs = Cycle(map(as_another_peer_holds_it, [WRITTEN, *messages]))
    assert summaries.summary(ours, summaries.ROWS) == summaries.summary(theirs, summaries.ROWS)
    assert list(ours.open_items()) == list(theirs.open_items())


KNOWN_TYPES = [row.name for row in TYPES]
KEYS = ["id", "title", "scenarios", "results", "scenario", "status", "steps", "bugs", "retest", "data", "open", "text"]
KEYS += ["verified", "reopened", "build", "platform", "own", "files", "state", "environment"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["S1", "B1", "pass", "", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)


@given(st.lists(st.tuples(st.sampled_from(KNOWN_TYPES), VALUES), max_size=6))
def test_any_body_can_be_folded_and_drawn(drawn):
    messages = [message(kind, value) for kind, value in drawn]
    cycle = Cycle(messages)
    assert sum(cycle.participants.values()) == len(messages)
    markdown.bullets([*cycle.open_items(), *map(gist, messages)]).encode()
    assert json.loads(views.dumps(summaries.summary(cycle, summaries.ROWS)))["bugCount"] >= any(
        m.type == "bug_report" for m in messages
    )
