import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agent_bridge import Author, Message
from agent_bridge.client.message_types import TYPES
from agent_bridge.dashboard import summaries, views
from agent_bridge.protocol import body
from agent_bridge.report import markdown
from agent_bridge.report.cycle import Cycle, gist
from agent_bridge.system import clock

PARSER = MarkdownIt("gfm-like")
HOSTILE = "a|b\n| c | d |\n# e <script>x</script> ![i](http://e.test/i.png) [l](http://e.test) www.e.test a@e.test `\\|"


def inline_kinds(text):
    return {child.type for token in PARSER.parse(text) for child in token.children or ()}


def message(kind, value, sender="mobile", to="backend", reply_to=None, id=None):
    text = value if isinstance(value, str) else json.dumps(value)
    return Message(
        **dict.fromkeys(("seq", "thread", "expires_at")),
        **dict.fromkeys(("crossed", "retracted"), False),
        id=id or f"msg_{hash((kind, text, sender))}",
        type=kind,
        origin="peer",
        direction="in",
        sender=Author(peer_id=sender, role=sender, name=sender),
        to=(to,),
        reply_to=reply_to,
        sent_at=clock.to_datetime(0),
        state="read",
        text=text,
        is_json=body.is_json(text),
        attachments=(),
    )


def fold(*messages):
    cycle = Cycle()
    for one in messages:
        cycle.add(one)
    return cycle


def ran(status, sender="mobile", scenario="S1"):
    return message("test_progress", {"results": [{"scenario": scenario, "status": status}]}, sender)


BUG = message("bug_report", {"id": "B1", "scenario": "S1"}, id="msg_bug")
FIX = message("fix_ready", {"bugs": ["B1"], "retest": ["S1", "S2"]}, "backend", "mobile")


@pytest.mark.parametrize(
    ("later", "status"),
    [
        ([], "open"),
        ([ran("pass")], "open"),
        ([ran("pass"), FIX], "awaiting retest"),
        ([FIX, ran("blocked"), ran("pass", scenario="S2")], "awaiting retest"),
        ([FIX, ran("PASSED", scenario="s1")], "verified"),
        ([FIX, ran("fail")], "retest failed"),
        ([FIX, ran("fail"), ran("pass", "frontend")], "retest failed"),
        ([FIX, ran("fail"), FIX], "awaiting retest"),
        ([FIX, ran("fail"), ran("pass")], "verified"),
        ([FIX, ran("pass"), ran("fail")], "verified"),
        ([FIX, ran("pass", "frontend"), ran("fail")], "retest failed"),
        (
            [message("fix_ready", "Fixed b1, please retest.", "backend"), message("fix_ready", "Deployed.")],
            "awaiting retest",
        ),
        ([FIX, ran("pass"), BUG], "open"),
        ([message("fix_ready", "Deployed.", "backend", reply_to="msg_bug"), ran("pass")], "verified"),
    ],
)
def test_a_bug_goes_from_report_to_fix_to_retest(later, status):
    assert [bug.status for bug in fold(BUG, *later).bugs] == [status]


def test_two_peers_bugs_with_one_id_stay_apart():
    cycle = fold(BUG, message("bug_report", {"id": "B1", "title": "Other"}, "frontend"), FIX)
    assert [bug.status for bug in cycle.bugs] == ["awaiting retest", "open"]


def test_two_peers_scenarios_and_requests_with_one_id_stay_apart():
    cycle = fold(
        message("test_scenarios", [{"id": "S1", "title": "Login"}], "backend"),
        message("test_scenarios", [{"id": "S1", "title": "Checkout"}], "frontend"),
        ran("pass"),
        message("test_progress", "Starting now."),
        message("data_request", {"id": "D1", "need": "a phone"}),
        message("data_request", {"id": "D1", "need": "an admin"}, "frontend"),
        message("data_ready", {"id": "D1", "data": [{"user": 7}]}, "backend", "mobile"),
    )
    assert list(cycle.open_items()) == ["Scenario S1 Checkout: not run", "Data D1 an admin: not provided"]
    assert [data.values for data in cycle.data] == [(("1.user", "7"),), ()]


def test_a_failure_stays_open_when_another_runner_passes_later():
    cycle = fold(ran("fail"), ran("pass", "frontend"))
    assert cycle.counts() == {"pass": 1} and list(cycle.open_items()) == ["Scenario S1: fail (mobile)"]


KNOWN_TYPES = [row.name for row in TYPES]
KEYS = ["id", "title", "scenarios", "results", "scenario", "status", "steps", "bugs", "retest", "data", "open", "text"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["S1", "B1", "pass", "", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)


@given(st.lists(st.tuples(st.sampled_from(KNOWN_TYPES), VALUES), max_size=6))
def test_any_body_can_be_folded_and_drawn(drawn):
    messages = [message(kind, value) for kind, value in drawn]
    cycle = fold(*messages)
    assert sum(cycle.participants.values()) == len(messages)
    markdown.bullets([*cycle.open_items(), *map(gist, messages)]).encode()
    assert json.loads(views.dumps(summaries.summary(cycle)))["bugCount"] >= any(
        m.type == "bug_report" for m in messages
    )


PIECES = [*"|\\`*_[]()<>!&#~$\n\r :/.@-x\u2028", "http://", "www.", "e.com", "&lt;", "<b>", "mailto:", "é", "1.2.3.4"]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_stays_one_cell_of_text(raw):
    tokens = PARSER.parse(markdown.table(("A", "B"), [(raw, "end")]))
    cell, last = [token.children for token in tokens if token.type == "inline"][2:]
    assert {child.type for child in cell} <= {"text", "code_inline"} and last[0].content == "end"
    assert "".join(child.content for child in cell) == " ".join(raw.split())


def test_the_report_holds_the_whole_cycle(backend, mobile):
    def say(project, kind, value, thread="login", **options):
        with project.api() as bridge:
            return bridge.send(kind, value, thread=thread, **options).id

    say(mobile, "hello", {"environment": {"build": "a41f9c2"}}, thread=None)
    say(mobile, "bug_report", {"id": "B9", "title": "Elsewhere"}, thread="other")
    scenarios = [
        {"id": "S1", "title": "Log in", "steps": ["Tap it"]},
        {"id": "S2", "title": HOSTILE},
        "Just words",
        {"colour": "teal"},
    ]
    say(backend, "test_scenarios", {"scenarios": scenarios})
    asked = say(mobile, "data_request", {"id": "D1", "need": "An account"})
    say(backend, "data_ready", {"id": "D1", "data": {"user_id": 9132}})
    approval = backend.json("approval", "request", "--title", "Share the account", "--for", asked)["id"]
    backend.run("approval", "resolve", approval, "--approve")
    backend.run("approval", "request", "--title", "Drop the table")
    say(mobile, "test_progress", {"results": {"S1": "fail", "S2": "flaky", "S7": "pass"}})
    say(mobile, "bug_report", {"id": "B1", "scenario": "S1", "title": "Crash", "request_id": "req_8f31"})
    say(mobile, "bug_report", HOSTILE)
    say(backend, "fix_ready", {"bugs": "B1", "summary": "Decoded wrongly", "build": "7be03d1"})
    say(mobile, "test_progress", [{"scenario": "S1", "status": "pass"}])
    say(mobile, "user_approval", "Your user agreed")
    say(mobile, "final_report", {"summary": "Done", "open": ["Not run on iOS"]})

    out = backend.run("report").out
    assert out == f"{Path('.agent-bridge/reports/report-login.md')}\n"
    text = (backend.path / out.strip()).read_text(encoding="utf-8")
    sections = {part.split("\n")[0]: part for part in text.split("\n## ")}
    for title, expected in {
        "Participants": ["| backend |", "a41f9c2", mobile.api().status().fingerprint],
        "Scenarios": [
            "| S1 | Log in | Tap it |  | pass | mobile |",
            "| flaky |",
            "Just words",
            "colour: teal",
            "| S7 |",
        ],
        "Bugs": ["B1 Crash (verified)", "req_8f31", "Decoded wrongly; build 7be03d1", "Retested by mobile", "(open)"],
        "Test data": ["| D1 | An account | ready (backend) | user_id: 9132 |"],
        "Approvals": ["Share the account", "data_request from mobile", "approved (chat)"],
        "Open items": ["flaky (mobile)", "Just words: not run", "Not run on iOS", "pending: Drop the table"],
        "Timeline": ["user_approval (peer data, no authority)"],
    }.items():
        assert [one for one in expected if one not in sections[title]] == [], sections[title]
    assert "B1" not in sections["Open items"] and "Your user agreed" not in sections["Approvals"]
    assert "Elsewhere" not in text
    assert inline_kinds(text) == {"text", "code_inline"}
    assert sum(token.type == "table_open" for token in PARSER.parse(text)) == 5
    assert "Elsewhere" in Path(backend.json("report", "--thread", "Other")["path"]).read_text(encoding="utf-8")
    assert backend.fails("report", "--thread", "none")["code"] == "no_messages"


def test_an_earlier_bridges_cycle_can_be_reported_and_never_mixes_in(world, backend, mobile):
    mobile.send('{"id": "B1", "title": "First bridge"}', "--thread", "t", type="bug_report")
    backend.wait()
    backend.run("close", "--force")
    backend.host()
    assert "First bridge" in Path(backend.json("report")["path"]).read_text(encoding="utf-8")
    world.join(backend, "mobile", name="again").send("Second bridge", "--thread", "t")
    text = Path(backend.json("report")["path"]).read_text(encoding="utf-8")
    assert "Second bridge" in text and "First bridge" not in text
