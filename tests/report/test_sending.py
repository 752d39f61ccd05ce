"""What a sender is warned of, and results from JUnit XML."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

# playwright.xml was written by Playwright 1.66. The others follow the form that Gradle writes.
SAMPLES = Path(__file__).with_name("junit")
PYTEST_FILE = """
import pytest

def test_s1_logs_in(): pass

@pytest.mark.parametrize("status", [401, 500])
def test_s2_wrong_password(status): assert status == 401

@pytest.mark.skip(reason="no device")
def test_s3_biometrics(): pass

def test_s4_needs_a_server(missing_fixture): pass

@pytest.mark.parametrize("bucket", ["s3"])
def test_uploads_to_s3(bucket): pass

@pytest.mark.xfail(reason="gives 500")
def test_s5_s6_guest_pays(): assert False
"""


def warnings(project, kind, value, **options):
    with project.api() as bridge:
        sent = bridge.send(kind, value, **{"thread": "t", "to": "*"} | options)
    return " ".join(one for one in sent.warnings if "listener" not in one and "crossed" not in one)


def test_an_id_that_the_cycle_does_not_know_is_warned_of(backend, mobile):
    assert warnings(backend, "test_scenarios", {"scenarios": [{"id": "S1"}]}) == ""
    results = [{"scenario": name, "status": "pass"} for name in ("S1", "S5")]
    for _ in range(2):
        assert "No scenario S5 is known here" in warnings(mobile, "test_progress", {"results": results})
    assert warnings(mobile, "bug_report", {"id": "B1", "scenario": "S1"}) == ""
    said = warnings(backend, "fix_ready", {"bugs": "B1 B2", "retest": ["S1"]})
    assert "several ids in one string" in said and "No bug B2 is known here" in said
    assert "only its word verifies" in warnings(backend, "test_progress", {"verified": ["B1"]})
    assert warnings(mobile, "test_progress", {"verified": ["B1"]}) == ""


def test_a_fix_for_one_of_two_bugs_with_one_id_is_told_how_to_say_whose(backend, mobile, frontend):
    for tester in (mobile, frontend):
        warnings(tester, "bug_report", {"id": "B1"})
    assert "mobile/B1, frontend/B1" in warnings(backend, "fix_ready", {"bugs": ["B1"]})
    assert warnings(backend, "fix_ready", {"bugs": ["mobile/B1"]}) == ""


def test_the_first_bug_reports_evidence_is_trusted_and_a_sender_is_warned_if_it_will_not_be(backend, mobile):
    (mobile.path / "trace.har").write_text("{}")
    evidence = {"files": [mobile.path / "trace.har"]}
    assert "backend may decline the files" in warnings(mobile, "question", "See?", **evidence)
    assert [warnings(project, "hello", "") for project in (mobile, backend)] == ["", ""]
    assert warnings(mobile, "bug_report", {"id": "B1"}, **evidence) == ""
    assert [file.trusted for message in backend.api().inbox() for file in message.attachments] == [False, True]


def test_an_amendment_that_leaves_a_party_out_and_a_late_acceptance_are_warned_of(backend, mobile, frontend):
    first = backend.api().send("proposal", {"id": "P1"}, to="*", thread="t").id
    mobile.api().inbox()
    assert "every party" in warnings(mobile, "proposal", {"id": "P1", "text": "a"}, reply_to=first, to="backend")
    assert warnings(mobile, "proposal", {"id": "P1", "text": "b"}, reply_to=first) == ""
    assert "agrees to nothing" in warnings(frontend, "accepted", "", reply_to=first)


def sent_results(project, other, *flags):
    project.run("send", "--type", "test_progress", *flags)
    body = other.api().inbox()[-1].body
    return body, {result["scenario"]: result["status"] for result in body["results"]}


def test_results_come_from_a_real_run_of_pytest(backend, mobile):
    (mobile.path / "test_app.py").write_text(PYTEST_FILE)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--junitxml",
        "out.xml",
        "--rootdir",
        ".",
        "-c",
        "/dev/null",
        "test_app.py",
    ]
    assert subprocess.run(command, cwd=mobile.path, capture_output=True).returncode == 1
    body, statuses = sent_results(mobile, backend, "--junit", "out.xml", "--body", json.dumps({"build": "b1"}))
    assert statuses == {
        "S1": "pass",
        "S2": "fail",
        "S3": "skipped",
        "S4": "fail",
        "test_app.test_uploads_to_s3[s3]": "pass",
        "S5": "fail",
        "S6": "fail",
    }
    assert (
        body["build"] == "b1"
        and body["results"][1]["note"] == "1 pass, 1 fail; test_s2_wrong_password[500]; assert 500 == 401"
    )


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (
            "playwright.xml",
            {"S1": "pass", "S2": "fail", "S3": "skipped", "checkout.spec.js.checkout \u203a shows the total": "fail"},
        ),
        ("gradle", {"S1": "pass", "S2": "fail", "S3": "skipped", "com.example.LoginTest.worksOnIOS17()": "pass"}),
    ],
)
def test_results_come_from_playwright_and_from_a_folder_of_gradles(backend, mobile, sample, expected):
    assert sent_results(mobile, backend, "--junit", SAMPLES / sample)[1] == expected


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"<testsuite><testcase", "not valid XML"),
        (b"", "not valid XML"),
        (b'<?xml version="1.0" encoding="Shift_JIS"?><testsuite/>', "encoding"),
        (b"<html/>", "not JUnit"),
        (b'<testsuite><testcase><error message="collection failure"/></testcase></testsuite>', "collected"),
        (b"<testsuites/>", "no test case"),
    ],
)
def test_a_file_with_no_results_sends_nothing(backend, mobile, data, words):
    (mobile.path / "out.xml").write_bytes(data)
    assert words in mobile.fails("send", "--type", "test_progress", "--junit", "out.xml")["message"]
    assert backend.api().log()[-1].type == "peer_joined"


def test_only_an_id_at_the_start_of_a_name_or_as_a_tag_counts(backend, mobile):
    counted = ["TestS1LogsIn", "testS2S3", "[smoke] S4 pays", "pays @S5", "test_s6[s9]"]
    others = ["S9Client uploads", "uploads to S9", "test_login[qa@S9.com]", "test_x[a &gt; S9]"]
    cases = "".join(f'<testcase name="{name}"/>' for name in counted + others)
    (mobile.path / "out.xml").write_text(f"<testsuite>{cases}</testsuite>")
    scenarios = list(sent_results(mobile, backend, "--junit", "out.xml")[1])
    assert scenarios[:6] == ["S1", "S2", "S3", "S4", "S5", "S6"] and len(scenarios) == 10 and "S9" not in scenarios


def result(status, **fields):
    return {"results": [{"scenario": "S1", "status": status}], **fields}


@pytest.mark.parametrize("first", ["android 1.0", ""])
def test_a_changed_platform_is_warned_of_and_the_advice_corrects_it(backend, mobile, first):
    warnings(backend, "test_scenarios", {"scenarios": [{"id": "S1"}]})
    assert warnings(mobile, "test_progress", result("fail", platform=first, client="1.0")) == ""
    said = warnings(mobile, "test_progress", result("pass", platform="android 1.1"))
    assert (first or "no platform") in said and "S1 not passing" in said
    mobile.run(*said.split("`")[1].split()[1:])
    assert warnings(mobile, "test_progress", result("pass", platform=first, client="1.1")) == ""
    text = Path(backend.json("report")["path"]).read_text(encoding="utf-8")
    assert "1 of 1 pass" in text and "pass (client 1.1)" in text and "fail (client 1.0)" in text


def test_a_new_platform_is_not_warned_of_when_only_another_runner_fails(backend, mobile):
    warnings(backend, "test_scenarios", {"scenarios": [{"id": "S1"}]})
    warnings(backend, "test_progress", result("fail", platform="curl"))
    for platform in ("android", "ios"):
        assert warnings(mobile, "test_progress", result("pass", platform=platform)) == ""


def recipients(project, kind, value, reply_to):
    project.api().inbox()
    return {one.role for one in project.api().send(kind, value, reply_to=reply_to).recipients}


@pytest.mark.parametrize("kind", ["accepted", "declined", "proposal"])
def test_an_answer_to_a_proposal_goes_to_every_party(backend, mobile, frontend, kind):
    first = backend.api().send("proposal", {"id": "P1"}, to="*").id
    assert recipients(mobile, kind, {"id": "P1"}, first) == {"backend", "frontend"}
    assert recipients(mobile, "question", "Why?", first) == {"backend"}


@pytest.mark.parametrize(("second_id", "parties"), [("P1", {"mobile", "frontend"}), ("P2", {"mobile"})])
def test_the_parties_are_those_of_any_version_and_of_no_other_proposal(backend, mobile, frontend, second_id, parties):
    first = backend.api().send("proposal", {"id": "P1"}, to="*").id
    mobile.api().inbox()
    second = mobile.api().send("proposal", {"id": second_id}, reply_to=first, to="backend").id
    assert recipients(backend, "accepted", "", second) == parties


def test_a_hello_to_everyone_is_held_until_someone_joins(world, host):
    host.run("send", "--type", "hello", "--to", "*", "--body", "Early")
    mobile = world.join(host, "mobile")
    host.api().inbox()
    assert [message.text for message in mobile.api().wait(10)] == ["Early"]


def test_a_bug_that_names_a_file_which_is_not_attached_is_warned_of(backend, mobile):
    assert "names b1.har" in warnings(mobile, "bug_report", {"bugs": [{"id": "B1", "files": ["b1.har"]}]})


def test_an_agent_is_told_of_a_newcomer_that_its_hello_did_not_reach(world, backend, mobile):
    backend.api().send("hello", "", to="*")
    frontend = world.join(backend, "frontend")
    for tester in (mobile, frontend):
        tester.api().send("hello", "", to="backend")
    assert "note: Your hello did not go to frontend. " in backend.run("wait", "--settle", 0).err
    backend.api().send("hello", "", to="frontend")
    frontend.api().send("hello", "", to="backend")
    assert "note:" not in backend.run("wait", "--settle", 0).err


def test_the_report_tells_of_a_runners_skip_and_of_declined_evidence(backend, mobile):
    (mobile.path / "trace.har").write_text("{}")
    backend.api().send("test_scenarios", {"scenarios": [{"id": "S1"}, {"id": "S2"}]})
    for project, statuses in ((backend, ["pass", "pass"]), (mobile, ["pass", "skipped"])):
        results = [{"scenario": f"S{number}", "status": status} for number, status in enumerate(statuses, 1)]
        project.api().send("test_progress", {"results": results})
    bugs = [{"id": "B1", "files": ["trace.har"]}, {"id": "B2"}]
    reported = mobile.api().send("bug_report", {"bugs": bugs}, files=[mobile.path / "trace.har"]).id
    backend.api().inbox()
    backend.api().send("declined", {"files": ["trace.har"], "reason": "no trust yet"}, reply_to=reported)
    text = (backend.path / backend.json("report")["path"]).read_text()
    assert "Scenarios: 2 of 2 pass (1 skipped by some)" in text
    declined = re.findall(r"### (B\d)[^#]*Files declined by backend, .*trace.har.*no trust yet", text)
    assert declined == ["B1"]
