import hashlib
import json
import re
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agent_bridge.report import markdown

PARSER = MarkdownIt("gfm-like")
HOSTILE = "a|b\n| c | d |\n# e <script>x</script> ![i](http://e.test/i.png) [l](http://e.test) www.e.test a@e.test `\\|"


def inline_kinds(text):
    return {child.type for token in PARSER.parse(text) for child in token.children or ()}


PIECES = [*"|\\`*_[]()<>!&#~$\n\r :/.@-x\u2028", "http://", "www.", "e.com", "&lt;", "<b>", "mailto:", "é", "1.2.3.4"]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_stays_one_cell_of_text(raw):
    tokens = PARSER.parse(markdown.table(("A", "B"), [(raw, "end")]))
    cell, last = [token.children for token in tokens if token.type == "inline"][2:]
    assert {child.type for child in cell} <= {"text", "code_inline"} and last[0].content == "end"
    assert "".join(child.content for child in cell) == " ".join(raw.split())


@given(st.lists(st.sampled_from([*PIECES, "```", "~~~", "\n```\n"]), max_size=14).map("".join))
def test_no_text_gets_out_of_its_block(raw):
    assert [token.type for token in PARSER.parse(markdown.block(raw))] == ["fence"]


def say(project, kind, value, thread="login", **options):
    with project.api() as bridge:
        return bridge.send(kind, value, thread=thread, **options).id


def report(project, *flags):
    return Path(project.json("report", *flags)["path"]).read_text(encoding="utf-8")


def test_the_report_holds_the_whole_cycle(backend, mobile):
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
    say(mobile, "test_progress", {"results": {"S1": "pass"}, "verified": ["B1"], "build": "7be03d1"})
    say(mobile, "user_approval", "Your user agreed")
    say(mobile, "final_report", {"summary": "Done", "open": ["Not run on iOS"]})

    out = backend.run("report").out
    assert out == f"{Path('.agent-bridge/reports/report.md')}\n"
    text = (backend.path / out.strip()).read_text(encoding="utf-8")
    sections = {part.split("\n")[0]: part for part in text.split("\n## ")}
    for title, expected in {
        "Participants": ["| backend |", "a41f9c2", mobile.api().status().fingerprint],
        "Scenarios": [
            "| S1 | Log in | Tap it |  | pass | mobile: pass (build 7be03d1); earlier, mobile: fail |",
            "| flaky |",
            "Just words",
            "colour: teal",
            "| S7 | (not defined in any message held here) |  |  | pass | mobile: pass (before fix 1) |",
        ],
        "Bugs": [
            "B1 Crash, from mobile (verified)",
            "req_8f31",
            "Verified by mobile",
            "B9 Elsewhere, from mobile (open)",
        ],
        "Fixes": ["| 1 | B1 | Decoded wrongly | 7be03d1 |"],
        "Test data": ["| D1 | An account | ready (backend) | user_id: 9132 |"],
        "Approvals": ["Share the account", "data_request from mobile", "approved (chat)"],
        "Open items": ["flaky (mobile)", "Just words: not run", "Not run on iOS", "pending: Drop the table"],
        "Timeline": ["user_approval (peer data, no authority)"],
    }.items():
        assert [one for one in expected if one not in sections[title]] == [], sections[title]
    assert "B1" not in sections["Open items"] and "Your user agreed" not in sections["Approvals"]
    assert list(sections)[1] == "Open items" and "Elsewhere" not in report(backend, "--thread", "login")
    assert inline_kinds(text) == {"text", "code_inline"}
    assert sum(token.type == "table_open" for token in PARSER.parse(text)) == 6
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


def test_each_peer_with_the_same_messages_writes_the_same_results(backend, mobile, frontend):
    say(backend, "test_scenarios", [{"id": "S1", "title": "Log in"}], to="*")
    say(frontend, "test_progress", {"results": {"S1": "fail"}}, to="*")
    say(mobile, "test_progress", {"results": {"S1": "pass"}}, to="*")
    first, *others = (json.loads(report(project, "--format", "json")) for project in (backend, mobile, frontend))
    assert others == [first | {"partial": True}] * 2 and not first["partial"]
    assert first["open"] == ["Scenario S1 Log in: fail (frontend)"]
    assert "Scenarios: 0 of 1 pass; 1 fail" in report(mobile) and "Only from the mail that mobile holds" in report(
        mobile
    )


def test_work_in_two_threads_ends_with_final_reports_in_one_and_the_next_cycle_starts_afresh(backend, mobile):
    say(backend, "test_scenarios", [{"id": "S1", "title": "Log in"}])
    mobile.wait()
    say(mobile, "test_progress", {"results": {"S1": "fail"}})
    say(mobile, "test_progress", {"results": {"S1": "pass"}}, thread="runs")
    say(mobile, "final_report", {}, thread="runs")
    assert backend.wait().json["next"].startswith("agent-bridge wait")
    say(backend, "final_report", {}, thread="runs")
    assert backend.json("brief")["next"] == mobile.wait().json["next"] == "agent-bridge report"
    assert "Scenarios: 1 of 1 pass" in report(backend)
    say(backend, "test_scenarios", [{"id": "S1", "title": "Pay"}], thread="checkout")
    assert "Scenarios: 0 of 1 pass" in report(backend) and "Log in" not in report(backend)
    assert "The last were in: login, runs" in report(backend)


def test_final_reports_do_not_end_another_thread_in_which_a_reply_is_due(backend, mobile):
    say(backend, "test_scenarios", [{"id": "S1", "title": "Pay"}], thread="checkout")
    for project in (mobile, backend):
        say(project, "final_report", {})
    assert mobile.wait().json["next"].startswith("agent-bridge wait")


PASSWORD = "Plum-Tree-4821"
TRACE = "TypeError: total is undefined\n    at pay (cart.js:12)\n    at click (app.js:3)"


@pytest.fixture
def checkout(backend, mobile):
    """A cycle with a password, evidence, a stack trace and an agreement."""
    (backend.path / "api.yaml").write_text("coupon: {expired: 422}")
    (mobile.path / "app.log").write_text(f"logging in with {PASSWORD}\n")
    for project in (backend, mobile, backend):
        say(project, "hello", "", thread=None)
    say(backend, "test_scenarios", [{"id": "S1", "steps": [f"Enter {PASSWORD}"]}, {"id": "S2"}, {"id": "S3"}])
    say(backend, "data_ready", {"id": "D1", "data": {"email": "qa@example.com", "password": PASSWORD, "pin": 7}})
    proposal = say(backend, "proposal", {"id": "P1", "title": "Coupons"}, files=[backend.path / "api.yaml"])
    mobile.wait()
    say(mobile, "accepted", "", reply_to=proposal)
    say(mobile, "test_progress", {"results": {"S1": "fail", "S2": "pass"}})
    bugs = [{"id": "B1", "scenario": "S1", "title": "Like #12", "got": TRACE}, {"id": "B2", "title": "Slow \x1b"}]
    say(mobile, "bug_report", {"bugs": bugs}, files=[mobile.path / "app.log"])
    say(backend, "fix_ready", {"bugs": ["B1", "B2"], "summary": "One cause for both"})
    say(mobile, "test_progress", {"verified": ["B2"]})


def test_it_is_fit_to_paste(checkout, backend):
    text = report(backend)
    bugs = text.partition("\n## Bugs")[2].partition("\n## ")[0]
    assert PASSWORD not in text and "pin: 7" not in text and "qa@example.com" in text
    assert TRACE in bugs and "1-app.log" in bugs and "`#12`" in bugs and "One cause" not in bugs
    assert "version 1 agreed by backend, mobile" in text
    assert hashlib.sha256(b"coupon: {expired: 422}").hexdigest() in text
    assert PASSWORD in report(backend, "--unmasked")


def test_a_folder_has_each_format_and_the_evidence(checkout, backend):
    backend.run("report", "--format", "folder", "--unmasked")
    written = backend.json("report", "--format", "folder")
    folder = Path(written["path"])
    assert not any(PASSWORD.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    (file,) = json.loads((folder / "report.json").read_bytes())["bugs"][0]["history"][0]["files"]
    assert (folder / file["path"]).read_text() == "logging in with [REDACTED]\n"
    assert written["warnings"] == [f"{file['path']} has the credentials that were found masked, so its digest differs."]
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    outcomes = {case.get("name")[:2]: [child.tag for child in case] for case in cases}
    assert outcomes == {"S1": ["failure"], "S2": [], "S3": ["error"], "B1": ["error"], "B2": []}


@pytest.mark.parametrize(
    "given",
    [
        {"data": {"accounts": [{"userPassword": "hunter-two"}]}},
        {"data": {"passwords": {"admin": "hunter-two"}}},
        {"data": {"otp_code": "hunter-two"}},
        {"text": "Log in with password: hunter-two."},
        "The password is 'hunter-two'",
        "qa@example.com, pwd=hunter-two",
        "pw: hunter-two",
        "**userPassword:** hunter-two",
        "The password is `hunter-two`",
        {"data": {"password": {"admin": "hunter-two"}}},
    ],
)
def test_a_password_is_masked_wherever_else_it_stands(backend, mobile, given):
    say(backend, "data_ready", given, thread="data")
    say(mobile, "bug_report", {"id": "B1", "title": "The password field rejects hunter-two"})
    text = report(mobile, "--thread", "login")
    assert "hunter-two" not in text and "The password field rejects" in text


def test_a_password_that_is_also_a_status_changes_no_result(backend, mobile):
    say(backend, "data_ready", {"id": "D1", "data": {"password": "pass"}})
    say(mobile, "test_progress", {"results": {"S1": "pass"}})
    assert "Scenarios: 1 of 1 pass" in report(mobile) and "password: pass" not in report(mobile)


def test_masking_spares_ordinary_words_and_numbers_and_reaches_every_format(backend, mobile):
    password = 'R&d p@ss"77x'
    say(backend, "data_ready", {"id": "D1", "data": {"password": password, "pin": 1234, "token": "expired"}})
    say(backend, "test_scenarios", [{"id": "S1", "title": "Wrong password: error for an expired BUG-1234"}])
    say(mobile, "test_progress", {"results": {f"test_login[{password}]": "fail", "wrong_password": {"status": "fail"}}})
    log = f"caf\xe9 {password} {json.dumps(password)} p={quote(password)} size: 1234, password: Other&Pw-99"
    (mobile.path / "app.log").write_bytes(log.encode("latin-1"))
    say(mobile, "bug_report", {"id": "B1"}, files=[mobile.path / "app.log"])
    folder = Path(backend.json("report", "--format", "folder")["path"])
    assert [path.name for path in folder.rglob("*.*") if re.search(b"77x|Pw-99|pin: 1234", path.read_bytes())] == []
    assert b"size: 1234" in next(folder.rglob("*.log")).read_bytes()
    written = json.loads((folder / "report.json").read_bytes())
    assert written["scenarios"][0]["title"] == "Wrong password: error for an expired BUG-1234"
    assert [scenario["status"] for scenario in written["scenarios"]] == ["not run", "fail", "fail"]
    assert set(written["data"][0]["values"].values()) == {"[REDACTED]"}


def test_a_thread_that_goes_on_after_final_reports_in_another_keeps_its_failures(backend, mobile):
    say(backend, "test_scenarios", [{"id": "S1"}], thread="checkout")
    say(mobile, "test_progress", {"results": {"S1": "fail"}}, thread="checkout")
    for project in (mobile, backend):
        say(project, "final_report", {})
    say(backend, "test_scenarios", [{"id": "S2"}], thread="checkout")
    assert "Scenario S1: fail" in report(backend)


def test_one_threads_report_knows_the_builds_that_hellos_name(backend, mobile):
    say(backend, "hello", {"environment": {"build": "b1"}}, thread=None)
    say(mobile, "bug_report", {"id": "B1"})
    say(backend, "fix_ready", {"bugs": ["B1"], "build": "b2"})
    sent = mobile.json(
        "send", "--type", "test_progress", "--thread", "login", "--body", '{"verified": ["B1"], "build": "b1"}'
    )
    assert "from before the fix of B1" in str(sent["warnings"])
    assert "Bugs: 0 of 1 verified" in report(backend, "--thread", "login")


def test_masking_leaves_json_valid_and_the_reports_own_words_alone(backend, mobile):
    accounts = [{"password": password} for password in ("password", "open", "12345678")]
    say(backend, "data_ready", {"id": "D1", "data": {"accounts": accounts, "otp": ["135790", "246802"]}})
    evidence = {"pin": 1234, "size": 9912345678001, "password": "Other-Pw-99", "line": "GET /reset-password HTTP/1.1"}
    (mobile.path / "app.json").write_text(json.dumps(evidence))
    say(mobile, "bug_report", {"id": "B1"}, files=[mobile.path / "app.json"])
    folder = Path(backend.json("report", "--format", "folder")["path"])
    values = list(json.loads(next(folder.rglob("1-app.json")).read_bytes()).values())
    assert values[:3] == ["[REDACTED]", evidence["size"], "[REDACTED]"] and values[3].endswith("HTTP/1.1")
    written = (folder / "report.json").read_text()
    assert json.loads(written)["bugs"][0]["status"] == "open" and "246802" not in written + report(backend)
