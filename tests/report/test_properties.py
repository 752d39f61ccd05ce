"""In any order of any messages, the fold claims nothing without the evidence for it."""

import json
import random
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge.client.message_types import TYPES
from agent_bridge.dashboard import summaries, views
from agent_bridge.report import markdown
from agent_bridge.report.cycle import Cycle
from agent_bridge.report.gist import gist

from .messages import EVERYONE, message, scenarios

TESTERS = ["mobile", "frontend"]
SCENARIO_IDS = ["S1", "S2"]
BUG_IDS = ["B1", "B2"]
STATUSES = ["pass"] * 5 + ["fail", "blocked", "skipped"]
BUILDS = ["", "b1", "b2", "b3"]
CLIENTS = ["", "web-2", "b2", "b2"]


def some(chance, items):
    return chance.sample(items, chance.randint(0, len(items)))


def any_message(chance, threads):
    tester = chance.choice(TESTERS)
    build = chance.choice(BUILDS)
    results = [{"scenario": chance.choice(SCENARIO_IDS), "status": chance.choice(STATUSES)} for _ in range(2)]
    run = {"results": results, "verified": some(chance, BUG_IDS), "build": build, "client": chance.choice(CLIENTS)}
    fix = {"bugs": some(chance, BUG_IDS), "retest": some(chance, SCENARIO_IDS), "build": build}
    choices = [
        *[("test_progress", run, tester)] * 6,
        ("test_progress", {"reopened": some(chance, BUG_IDS)}, tester),
        *[("bug_report", {"id": chance.choice(BUG_IDS), "scenario": chance.choice(SCENARIO_IDS)}, tester)] * 2,
        *[("fix_ready", fix, "backend", "*")] * 2,
        ("fix_ready", fix | {"build": chance.choice(CLIENTS)}, "frontend", "*"),
        ("hello", {"environment": {"build": build}}, chance.choice(EVERYONE), "*"),
        ("environment", {"state": "ready", "build": build}, "backend", "*"),
    ]
    return message(*chance.choice(choices), thread=chance.choice(threads))


@pytest.fixture(scope="module")
def histories():
    """Seeded cycles. One or two threads define the same scenario ids, and some messages are in a thread with none."""

    def history(chance):
        defining = chance.choice([["a"], ["a"], ["a", "b"]])
        threads = chance.choice([defining, [*defining, None]])
        written = [scenarios("Log in", "Log out", thread=thread) for thread in defining]
        hello = message("hello", {"environment": {"build": chance.choice(BUILDS)}}, "backend", "*")
        return [hello, *written, *(any_message(chance, threads) for _ in range(chance.randint(2, 14)))]

    return [history(random.Random(seed)) for seed in range(1500)]


def shown(messages):
    return "\n".join(f"{one.sender.role} #{one.thread} {one.type} {one.text}" for one in messages)


@cache
def fields_of(text):
    body = json.loads(text)
    return body.get("environment", body) if isinstance(body, dict) else {}


def field(one, name):
    return fields_of(one.text).get(name) or ""


def places(messages, name, value):
    """Return where the messages are that list a value under a name."""
    return [at for at, one in enumerate(messages) if value in field(one, name)]


def lacks_fix(messages, run_at, fix_at):
    """Tell whether a run is on a build that only the fixer has named, last before a fix that names another."""
    build = field(messages[run_at], "build")
    earlier = enumerate(messages[:run_at])
    uses = [at for at, one in earlier if one.type != "test_progress" and build and field(one, "build") == build]
    is_the_fixers = {messages[at].sender for at in uses} == {messages[fix_at].sender}
    fixed_in = field(messages[fix_at], "build")
    by_fixes = [at for at in uses if messages[at].type == "fix_ready"]
    is_new = fixed_in and all(field(one, "build") != fixed_in for one in messages[:fix_at])
    return is_the_fixers and bool(is_new) and min(uses) < fix_at and max(by_fixes, default=-1) < fix_at


def bears_on(messages, fix, runner):
    """Tell whether a fix may have changed what a runner tests, as one in another tester's client has not."""
    runs = [one for one in messages if field(one, "results") and field(one, "build")]
    build = field(fix, "build")
    is_client = any(one.sender == fix.sender and field(one, "client") == build for one in runs)
    is_tested_against = any(field(one, "build") == build for one in runs)
    return runner == fix.sender or not build or not is_client or is_tested_against


def statuses_for(scenario, one, defining):
    """Return what a message says of a scenario. From a thread that defines none, a pass may mean another."""
    statuses = {result["status"] for result in field(one, "results") if result["scenario"] == scenario.written.id}
    if one.thread == scenario.thread or len(defining) == 1:
        return statuses - {"skipped"}
    return set() if one.thread in defining else statuses - {"skipped", "pass"}


def test_a_pass_has_every_runners_last_word_behind_it_since_each_fix_that_asked(histories):
    for messages in histories:
        defining = {one.thread for one in messages if one.type == "test_scenarios"}
        for scenario in Cycle(messages).scenarios.items:
            if scenario.status != "pass":
                continue
            said = [statuses_for(scenario, one, defining) for one in messages]
            asking = places(messages, "retest", scenario.written.id)
            asking = [at for at in asking if messages[at].thread not in defining - {scenario.thread}]
            assert any(said), shown(messages)
            for runner in {one.sender for one, statuses in zip(messages, said, strict=True) if statuses}:
                own = [at for at, one in enumerate(messages) if said[at] and one.sender == runner]
                passes = [at for at in own if said[at] == {"pass"}]
                assert own[-1] in passes, shown(messages)
                for fix_at in (at for at in asking if bears_on(messages, messages[at], runner)):
                    assert any(at > fix_at and not lacks_fix(messages, at, fix_at) for at in passes), shown(messages)


def test_a_verified_bug_has_its_reporters_word_since_it_was_last_reported_reopened_or_fixed(histories):
    for messages in histories:
        bugs = Cycle(messages).known_bugs()
        for bug in (one for one in bugs if one.status == "verified"):
            name = bug.written.id
            namesakes = [other for other in bugs if other is not bug and other.written.id == name]
            reported_at = [one.id for one in messages].index(bug.message)
            later = range(reported_at + 1, len(messages))
            words = [at for at in places(messages, "verified", name) if messages[at].sender == bug.owner]
            fixes = [] if namesakes else [at for at in places(messages, "bugs", name) if at in later]
            reopenings = [
                at
                for at in places(messages, "reopened", name)
                if not namesakes or (messages[at].sender, messages[at].thread) == (bug.owner, bug.thread)
            ]
            words = [at for at in words if at > max([reported_at, *fixes, *reopenings])]
            assert any(not (fixes and lacks_fix(messages, at, fixes[-1])) for at in words), shown(messages)


def test_a_fix_and_everyones_retest_of_its_build_settle_any_cycle(histories):
    for messages in histories[:200]:
        ending = []
        for thread in ("a", "b", None):
            for tester in TESTERS:
                fix = {"bugs": [f"{tester}/{name}" for name in BUG_IDS], "build": "b9"}
                ending.append(message("fix_ready", fix, "backend", "*", thread=thread))
        passed = [{"scenario": name, "status": "pass"} for name in SCENARIO_IDS]
        retest = {"results": passed, "verified": BUG_IDS, "build": "b9", "client": "web-9"}
        ending += [
            message("test_progress", retest, one, thread=thread) for one in TESTERS for thread in ("a", "b", None)
        ]
        cycle = Cycle([*messages, *ending])
        assert set(cycle.counts()) == {"pass"}, shown(messages)
        assert cycle.count_verified() == len(cycle.known_bugs()), shown(messages)


def test_peers_that_hold_the_same_messages_agree(histories):
    chance = random.Random(1)

    def as_another_peer_holds_it(one):
        direction = chance.choice(["in", "out", "copy"])
        return replace(
            one, direction=direction, state=chance.choice(["read", "delivered"]), crossed=chance.random() < 0.5
        )

    for messages in histories[:100]:
        ours = Cycle(messages)
        theirs = Cycle(map(as_another_peer_holds_it, messages))
        assert summaries.summary(ours, summaries.ROWS) == summaries.summary(theirs, summaries.ROWS)
        assert list(ours.open_items()) == list(theirs.open_items())


KNOWN_TYPES = [row.name for row in TYPES]
KEYS = ["id", "title", "scenarios", "results", "scenario", "status", "steps", "bugs", "retest", "data", "open", "text"]
KEYS += ["verified", "reopened", "build", "client", "platform", "own", "files", "state", "environment"]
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
