"""The pure parts: the transition table, the order, deadlines, routing and the rules file."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge import BridgeError
from agent_bridge.protocol.roster import Member, Roster
from agent_bridge.system.context import PROCESS
from agent_bridge.tasks import lifecycle
from agent_bridge.tasks.coordinator import deadlines, routing, rules, rules_file
from agent_bridge.tasks.coordinator.routing import Candidate
from agent_bridge.tasks.events import Event
from agent_bridge.tasks.lifecycle import MissedDeadline

from .helpers import EXAMPLE_RULES, HOUR, MINUTE

ROSTER = Roster()
ROSTER.members = {
    name: Member(name, None, role, name, observer, service, None, 0)
    for name, role, observer, service in [
        *((name, name, False, False) for name in ("source", "assignee", "other")),
        ("coordinator", "coordinator", True, True),
        ("impostor", "coordinator", False, True),
    ]
}
PATH = [("create", "source"), ("route", "coordinator"), ("ack", "assignee"), ("start", "assignee")]
PATH += [("complete", "assignee"), ("close", "source")]


def fold(moves, **created):
    """Return the task that these moves make, all at time 0."""
    events = []
    for n, (verb, by, *more) in enumerate(moves):
        fields = {"route": {"to": "assignee"}, "create": {"title": "t", **created}}.get(verb, {}) | dict(*more)
        events.append(Event(str(n), "task", verb, by, 0, 1, seq=n + 1, **fields))
    return lifecycle.fold(events, ROSTER)


def test_only_the_right_peer_in_the_right_state_moves_a_task():
    moved = set()
    for length, verb, by in itertools.product(
        range(1, 7), ("route", "ack", "start", "complete", "close"), ROSTER.members
    ):
        before = fold(PATH[:length])
        after = fold([*PATH[:length], (verb, by)])
        if after.steps[-1].refused:
            assert after._replace(steps=()) == before._replace(steps=())
        else:
            moved.add((before.state, by, after.state))
    assert moved == {
        ("initiated", "coordinator", "in_transit"),
        ("in_transit", "assignee", "acknowledged"),
        ("acknowledged", "assignee", "processing"),
        ("processing", "assignee", "complete"),
        ("complete", "source", "closed"),
        ("complete", "coordinator", "closed"),
    }


def test_a_block_returns_to_where_it_was():
    assert fold([*PATH[:4], ("block", "assignee")]).state == "blocked"
    assert (
        fold([*PATH[:4], ("block", "assignee"), ("complete", "assignee"), ("unblock", "source")]).state == "processing"
    )


@given(st.permutations(range(6)), st.permutations(range(6)))
def test_a_chain_survives_any_numbering_by_a_restored_relay(numbers, arrival):
    events = [
        Event(str(n), "task", verb, by, 0, 1, previous=str(n - 1), to="assignee" * (n == 1) or None, seq=numbers[n] + 1)
        for n, (verb, by) in enumerate(PATH)
    ]
    assert lifecycle.fold([events[n] for n in arrival], ROSTER).state == "closed"


def test_a_due_time_a_late_release_and_a_long_absence_move_the_deadline():
    urgent = EXAMPLE_RULES.deadlines["urgent"]
    assert deadlines.next_breach(fold(PATH[:4], due=HOUR), urgent) == ("complete", HOUR, False)
    assert deadlines.next_breach(fold(PATH[:2]), urgent, released_at=HOUR) == ("ack", 75 * MINUTE, False)
    alerted_late = fold(PATH[:2])._replace(breach=MissedDeadline("ack", 9 * HOUR))
    assert deadlines.next_breach(alerted_late, urgent) == ("start", 9 * HOUR + 15 * MINUTE, True)
    overdue = fold(PATH[:4])._replace(breach=MissedDeadline("complete", 4 * HOUR))
    assert deadlines.next_breach(overdue, urgent).at == 8 * HOUR
    assert deadlines.next_breach(fold([*PATH[:2], ("block", "assignee")]), urgent) is None


@pytest.mark.parametrize(
    ("missed", "due", "update", "overdue"),
    [
        ("complete", HOUR, {"due": 9 * HOUR}, None),
        ("complete", HOUR, {"due": 0}, None),
        ("ack", None, {"priority": "low"}, None),
        ("complete", HOUR, {"due": HOUR + 1}, "past its due time"),
        ("complete", HOUR, {"priority": "low"}, "past its due time"),
        ("complete", HOUR, {"title": "renamed"}, "past its due time"),
        ("ack", HOUR, {"due": 9 * HOUR}, "not acknowledged in time"),
        ("ack", None, {"priority": "urgent"}, "not acknowledged in time"),
        ("complete", None, {"due": 9 * HOUR}, "not completed in time"),
        ("complete", 8 * HOUR, {"due": 9 * HOUR}, "not completed in time"),
    ],
)
def test_an_update_ends_a_breach_only_if_it_moves_the_deadline_that_was_missed(missed, due, update, overdue):
    events = [
        Event("0", "task", "create", "source", 0, 1, title="t", to="assignee", due=due),
        Event("1", "task", "breach", "coordinator", 2 * HOUR, 1, previous="0", text=missed, round=1),
        Event("2", "task", "update", "source", 3 * HOUR, 1, previous="1", **update),
    ]
    task = lifecycle.fold(events, ROSTER)
    assert (task.overdue(3 * HOUR), task.breach is None) == (overdue, overdue is None)


@pytest.mark.parametrize(
    ("update", "seen", "stands"),
    [({"due": 9 * HOUR}, "0", False), ({"due": 9 * HOUR}, "1", True), ({"title": "u"}, "0", True)],
)
def test_a_breach_that_crosses_a_move_of_the_due_time_does_not_stand(update, seen, stands):
    events = [
        Event("0", "task", "create", "source", 0, 1, title="t", to="assignee", due=HOUR),
        Event("1", "task", "update", "source", HOUR, 1, previous="0", **update),
        Event("2", "task", "breach", "coordinator", HOUR + 1, 1, previous=seen, text="complete", round=1),
    ]
    assert (lifecycle.fold(events, ROSTER).breach is not None) == stands


@pytest.mark.parametrize(
    ("keyword", "text", "matches"),
    [
        ("api", "Fix the API.", True),
        ("api", "rapid apis", False),
        ("déploiement", "DEPLOIEMENT raté", True),
        ("deploiement", "de\u0301ploiement", True),
        ("strasse", "Straße", True),
        ("react native", "React\nNative", True),
        ("react native", "react to native", False),
        ("c++", "a C program", False),
        ("c++", "in C++.", True),
        ("登录", "修复登录页面", True),
    ],
)
def test_keywords_are_whole_words_whatever_their_case_or_accents(keyword, text, matches):
    assert bool(rules.first_match((keyword,), rules.words(text))) == matches


@pytest.mark.parametrize(
    ("first", "objection"),
    [
        ({"silent_for": 2 * HOUR, "open_tasks": 7}, None),
        ({"silent_for": 2 * HOUR + 1}, "has not been active within 2 h"),
        ({"open_tasks": 1, "blocked_tasks": 1}, "holds a blocked task"),
        ({"open_tasks": 8}, "is at 80% of its capacity of 10"),
        ({"cannot_receive": True}, "cannot receive"),
        ({"role": "gone"}, "is not in the bridge"),
    ],
)
def test_a_target_that_cannot_take_it_gives_way_to_the_next(first, objection):
    loaded = EXAMPLE_RULES._replace(rules=(rules.Rule(("x",), "a", ("b",)), rules.Rule(("y",), "c", ())), default="d")
    a, *others = (Candidate(role, role, 0) for role in "abcd")
    decision = routing.decide(routing.Work("y x"), loaded, [a._replace(**first), *others])
    assert (decision.to, decision.trials[0].passed_over) == ("b" if objection else "a", objection)
    assert [routing.decide(routing.Work("y x", had_it="abcd"[:n]), loaded, [a, *others]).to for n in range(5)] == [
        *"abcd",
        None,
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("defualt = 'a'", "defualt is not a known key. Did you mean default?"),
        ("[[rule]]\nkeywords = ['a']\nto = 'a'\n[[rule]]\nkeywords = ['a']", "rule[2].to is missing"),
        ("[[rule]]\nkeywords = 'api'\nto = 'a'", "rule[1].keywords must be a list"),
        ("[[rule]]\nkeywords = ['!']\nto = 'a'", "rule[1].keywords has '!'"),
        ("[rule]\nto = 'a'", "rule must be written as [[rule]]"),
        ("[deadlines.urgent]\nack = 15", "deadlines.urgent.ack must be a time"),
        ("[deadlines.urgent]\nack = '0m'", "deadlines.urgent.ack must be a time above zero"),
        ("[capacity]\nmobile = -1", "capacity.mobile must be from 0"),
        ("[capacity]\nmobile = true", "capacity.mobile must be a whole number"),
        ("[health]\nalert_on = ['fire']", "health.alert_on has 'fire'"),
        ("default = backend", "line 1"),
    ],
)
def test_a_bad_rules_file_is_refused_with_the_key_and_the_reason(tmp_path, text, complaint):
    (path := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(BridgeError) as refusal:
        rules_file.read(PROCESS, path)
    assert refusal.value.code == "bad_rules" and complaint in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_by_notepad_works(tmp_path, encoding):
    text = rules.EXAMPLE.read_text().replace('"android"', '"téléphone"').replace("\n", "\r\n")
    (path := tmp_path / "rules.toml").write_bytes(text.encode(encoding))
    loaded = rules_file.read(PROCESS, path)
    assert loaded.rules[0].keywords[0] == "téléphone" and loaded._replace(rules=EXAMPLE_RULES.rules) == EXAMPLE_RULES
