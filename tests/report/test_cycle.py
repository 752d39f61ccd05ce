"""What the fold makes of a cycle's messages."""

import pytest

from agent_bridge.report.cycle import Cycle

from .messages import fix, message, ran, says, scenarios

SCENARIOS = scenarios("Log in", "Log out")
BUG = message("bug_report", {"id": "B1", "scenario": "S1"})
HELLO = message("hello", {"environment": {"build": "b1"}}, "backend")
READY = message("environment", {"state": "ready", "build": "b2"}, "backend")


def bug_statuses(*messages):
    return [bug.status for bug in Cycle(messages).bugs.items]


def scenario_statuses(*messages):
    return [scenario.status for scenario in Cycle(messages).scenarios.items]


@pytest.mark.parametrize(
    ("later", "status"),
    [
        ([], "open"),
        ([ran("pass")], "open"),
        ([ran("pass"), fix()], "awaiting retest"),
        ([fix(retest=["S1", "S2"]), ran("blocked"), ran("pass", scenario="S2")], "awaiting retest"),
        ([fix(), ran("pass", "frontend")], "awaiting retest"),
        ([fix(), says("frontend", verified=["B1"])], "awaiting retest"),
        ([fix(), ran("PASSED", scenario="s1")], "scenario passed"),
        ([fix(), ran("fail"), ran("pass")], "scenario passed"),
        ([ran("fail", platform="iOS"), fix(), ran("pass", platform="Android")], "awaiting retest"),
        ([fix(), ran("fail")], "retest failed"),
        ([fix(), ran("pass"), ran("fail", "frontend")], "retest failed"),
        ([fix(), ran("fail"), fix()], "awaiting retest"),
        ([fix(), says(verified=["b1"])], "verified"),
        ([fix(), ran("fail", verified="B1")], "verified"),
        ([fix(build="b2"), ran("pass", build="b1", verified=["B1"])], "awaiting retest"),
        ([fix(build="b2"), ran("pass", build="app-7", verified=["B1"])], "verified"),
        ([fix(), READY, says(verified=["B1"], build="b1")], "awaiting retest"),
        ([fix(), READY, says(verified=["B1"], build="b2")], "verified"),
        ([fix(), says(verified=["B1"], build="b1")], "verified"),
        ([READY, fix(), says(verified=["B1"], build="b1")], "awaiting retest"),
        ([READY, fix(), says(verified=["B1"], build="b2")], "verified"),
        ([READY, HELLO, fix(), says(verified=["B1"], build="b1")], "verified"),
        ([READY, HELLO, fix(), says(verified=["B1"], build="b2")], "verified"),
        ([READY, fix(build="b1"), says(verified=["B1"], build="b1")], "verified"),
        ([fix(build="b2"), says(verified=["B1"], results=[{"scenario": "S2", "build": "b1"}])], "awaiting retest"),
        ([fix(), says(verified=[{"id": "B1", "verified": False}, {"id": "B1", "note": "no"}])], "awaiting retest"),
        ([fix(), says(verified=["B1"]), fix()], "awaiting retest"),
        ([fix(), says(verified=["B1"]), says("frontend", reopened=["B1"])], "reopened"),
        ([fix(), says(verified=["B1"], reopened=["B1"])], "reopened"),
        ([fix(), says(verified=["B1"]), message("bug_report", {"id": "B1"})], "open"),
        ([message("fix_ready", "Fixed b1, please retest.", "backend", "mobile")], "awaiting retest"),
        ([message("fix_ready", "Deployed.", "backend", "mobile")], "open"),
        ([message("fix_ready", "Deployed.", "backend", "mobile", reply_to=BUG), ran("pass")], "scenario passed"),
    ],
)
def test_a_bug_is_verified_only_by_its_reporter(later, status):
    assert bug_statuses(HELLO, SCENARIOS, BUG, *later) == [status]


@pytest.mark.parametrize(
    ("later", "status"),
    [
        ([], "not run"),
        ([ran("fail", "frontend"), ran("pass")], "fail"),
        ([ran("blocked", "frontend"), ran("pass")], "blocked"),
        ([ran("skipped", "frontend"), ran("pass")], "pass"),
        ([ran("fail"), ran("pass")], "pass"),
        ([ran("fail", platform="iOS"), ran("pass", platform="Android")], "fail"),
        ([says(results=[{"scenario": "S1", "status": "fail"}, {"scenario": "S1", "status": "pass"}])], "fail"),
        ([ran("pass"), fix(retest=["S1"])], "awaiting retest"),
        ([ran("pass"), ran("pass", "frontend"), fix(retest=["S1"]), ran("pass")], "awaiting retest"),
        ([fix(build="b2", retest=["S1"]), ran("pass", build="b1")], "awaiting retest"),
        ([fix(build="b2"), ran("fail", build="b2"), ran("pass", build="b1")], "fail"),
        ([ran("pass"), scenarios("Log in with two factors")], "awaiting retest"),
        ([ran("pass"), SCENARIOS], "pass"),
        ([READY, ran("fail", build="b2"), ran("pass", build="b1")], "fail"),
        ([ran("pass", "frontend"), ran("fail"), ran("skipped")], "fail"),
        ([fix(build="b2"), ran("fail", build="b2"), ran("fail", build="b1"), ran("pass", build="b1")], "fail"),
        ([ran("pass"), says(results=[{"name": "S1", "status": "fail"}])], "fail"),
        ([ran("pass"), message("test_scenarios", [{"id": "S1", "expected": "200"}], "backend")], "awaiting retest"),
    ],
)
def test_a_scenario_has_the_gravest_result_that_any_runner_stands_by(later, status):
    assert scenario_statuses(HELLO, SCENARIOS, *later)[0] == status


@pytest.mark.parametrize(
    ("before", "fixed_in", "verified_on", "doubt"),
    [
        (HELLO, "", {"build": "b1"}, "no build"),
        (ran("fail", build="B1"), "", {"build": "b1"}, "no build"),
        (message("bug_report", {"id": "B1", "build": "b1"}), "", {"build": "b1"}, "no build"),
        (ran("fail", build="app-7"), "b2", {"build": "app-7"}, "build b2"),
        (HELLO, "", {"build": "b2"}, None),
        (HELLO, "", {}, None),
        (HELLO, "b1", {"build": "b1"}, None),
        (ran("fail", build="b1"), "web-2", {"build": "b1", "client": "web-2"}, None),
    ],
)
def test_a_bug_that_is_verified_under_an_unchanged_build_name_says_so(before, fixed_in, verified_on, doubt):
    (bug,) = Cycle([SCENARIOS, BUG, before, fix(build=fixed_in), says(verified=["B1"], **verified_on)]).bugs.items
    assert bug.status == "verified"
    assert bug.steps[-1].text.partition("; ")[2] == (
        f"that name was in use before the fix, which names {doubt}" if doubt else ""
    )


def test_a_pass_from_before_any_later_fix_is_marked():
    cycle = Cycle([SCENARIOS, ran("pass"), fix(), ran("pass", scenario="S2")])
    assert list(map(cycle.has_passed_only_before_a_fix, cycle.scenarios.items)) == [True, False]


def test_one_passing_scenario_verifies_only_the_bug_that_its_tester_names():
    both = message("bug_report", {"bugs": [{"id": "B1", "scenario": "S1"}, {"id": "B2", "scenario": "S1"}]})
    retest = ran("pass", verified=["B1"], text="B2 could not be checked")
    assert bug_statuses(SCENARIOS, both, fix(bugs="B1 B2"), retest) == ["verified", "scenario passed"]


def test_a_fix_for_a_bug_that_never_came_here_is_not_known():
    cycle = Cycle([SCENARIOS, fix(bugs=["B2"], retest=["S1"]), ran("pass", verified=["B2"])])
    assert [bug.status for bug in cycle.bugs.items] == ["not known here"] and cycle.known_bugs() == []


@pytest.mark.parametrize(
    ("its_fix", "statuses"),
    [
        (fix(), ["open", "open"]),
        (fix(to="mobile"), ["awaiting retest", "open"]),
        (fix(bugs=["frontend/B1"]), ["open", "awaiting retest"]),
        (message("fix_ready", {"bugs": ["B1"]}, "backend", "*", reply_to=BUG), ["awaiting retest", "open"]),
    ],
)
def test_a_fix_counts_for_one_of_two_bugs_with_one_id_only_if_it_shows_whose(its_fix, statuses):
    assert bug_statuses(BUG, message("bug_report", {"id": "B1", "title": "Other"}, "frontend"), its_fix) == statuses


def test_anyones_pass_counts_for_a_bug_in_its_reporters_own_code():
    own = message("bug_report", {"id": "B1", "scenario": "S1", "own": True}, "backend", "*")
    assert bug_statuses(SCENARIOS, own, fix(), ran("pass")) == ["scenario passed"]


def test_ids_that_start_again_in_another_thread_stay_apart():
    threads = [scenarios("Log in", thread="login"), scenarios("Pay", thread="checkout")]
    assert scenario_statuses(*threads, ran("pass", thread="login")) == ["pass", "not run"]
    assert scenario_statuses(*threads, ran("pass", thread="third")) == ["not run", "not run"]
    assert scenario_statuses(*threads, ran("fail", thread="third")) == ["fail", "fail"]
    assert scenario_statuses(threads[0], ran("pass", thread="third")) == ["pass"]


def test_the_same_scenario_in_two_threads_has_a_result_in_each():
    written = [scenarios("Log in", thread=thread) for thread in ("ios", "android")]
    assert scenario_statuses(*written, ran("fail", thread="ios"), ran("pass", thread="android")) == ["fail", "pass"]


def test_a_failure_that_names_no_scenario_is_not_dropped():
    assert scenario_statuses(says(results=[{"title": "Log in", "status": "fail"}, {"status": "pass"}])) == ["fail"]


def test_untitled_bugs_with_one_id_in_two_threads_are_two():
    bugs = [message("bug_report", {"id": "B1"}, thread=thread) for thread in "ab"]
    assert bug_statuses(*bugs, ran("pass", thread="a", verified=["B1"])) == ["verified", "open"]


def test_a_bugs_own_scenario_decides_even_if_nobody_has_defined_it():
    bug = message("bug_report", {"id": "B1", "scenario": "S7"})
    later = [fix(retest=["S1"]), ran("pass"), ran("fail", scenario="S7")]
    assert bug_statuses(SCENARIOS, bug, *later) == ["retest failed"]


def test_two_peers_scenarios_and_requests_with_one_id_stay_apart():
    cycle = Cycle(
        [
            scenarios("Login"),
            scenarios("Checkout", sender="frontend"),
            ran("pass"),
            message("test_progress", "Starting now."),
            message("data_request", {"id": "D1", "need": "a phone"}),
            message("data_request", {"id": "D1", "need": "an admin"}, "frontend"),
            message("data_ready", {"id": "D1", "data": [{"user": 7}]}, "backend", "mobile"),
        ]
    )
    assert list(cycle.open_items()) == ["Scenario S1 Checkout: not run", "Data D1 an admin: not provided"]
    assert [data.values for data in cycle.data.items] == [(("1.user", "7"),), ()]


def test_an_environment_is_an_open_item_until_it_is_ready():
    down = message("environment", {"state": "resetting"}, "backend")
    assert list(Cycle([down]).open_items()) == ["Environment of backend, not yet said to be ready: state: resetting"]
    assert list(Cycle([down, message("environment", {"state": "ready"}, "backend")]).open_items()) == []


FIRST = message("proposal", {"id": "P1", "text": "409"}, "backend", "*")
SECOND = message("proposal", {"id": "P1", "text": "422"}, "mobile", "*", reply_to=FIRST)
NARROW = message("proposal", {"id": "P1", "text": "422"}, "mobile", "backend", reply_to=FIRST)


def accepts(sender, version):
    return message("accepted", "", sender, reply_to=version)


@pytest.mark.parametrize(
    ("later", "standing"),
    [
        ([accepts("mobile", FIRST)], "version 1 proposed"),
        ([accepts("mobile", None), accepts("frontend", None)], "version 1 proposed"),
        ([accepts("mobile", FIRST), accepts("frontend", FIRST)], "version 1 agreed by backend, mobile, frontend"),
        ([accepts("mobile", FIRST), message("declined", "No", "frontend", reply_to=FIRST)], "version 1 declined"),
        ([accepts("mobile", FIRST), SECOND, accepts("frontend", FIRST)], "version 2 proposed"),
        ([accepts("frontend", FIRST), SECOND, accepts("backend", SECOND)], "version 2 proposed"),
        ([NARROW, accepts("backend", NARROW)], "version 2 proposed"),
        ([SECOND, accepts("mobile", SECOND), accepts("backend", SECOND)], "version 2 proposed"),
        (
            [accepts("mobile", FIRST), accepts("frontend", FIRST), SECOND],
            "version 1 agreed by backend, mobile, frontend; version 2 proposed",
        ),
        (
            [SECOND, accepts("backend", SECOND), accepts("frontend", SECOND)],
            "version 2 agreed by mobile, backend, frontend",
        ),
    ],
)
def test_a_version_is_agreed_once_all_who_were_asked_have_accepted_that_version(later, standing):
    assert [proposal.standing() for proposal in Cycle([FIRST, *later]).proposals.items] == [standing]


def test_a_proposal_with_the_same_id_in_another_thread_is_another():
    other = message("proposal", {"id": "P1", "title": "Refunds"}, "backend", "frontend", thread="refunds")
    assert [proposal.title for proposal in Cycle([FIRST, other]).proposals.items] == ["", "Refunds"]


@pytest.mark.parametrize(
    ("retested", "status"),
    [
        ({"build": "api-1", "client": "web-2"}, "pass"),
        ({"build": "api-1"}, "awaiting retest"),
        ({"client": "web-2"}, "awaiting retest"),
        ({"build": "web-2", "client": "web-2"}, "awaiting retest"),
    ],
)
def test_a_fix_that_is_known_to_be_in_one_testers_client_leaves_the_others_passes(retested, status):
    passed = [{"scenario": "S1", "status": "pass"}]
    own_fix = message("fix_ready", {"build": "web-2", "retest": ["S1"]}, "frontend")
    before = [scenarios("Log in"), *(says(one, results=passed, build="api-1") for one in ("mobile", "frontend"))]
    assert Cycle([*before, own_fix]).counts() == {"awaiting retest": 1}
    cycle = Cycle([*before, own_fix, says("frontend", results=passed, **retested)])
    assert cycle.counts() == {status: 1}
    assert not cycle.has_passed_only_before_a_fix(cycle.scenarios.items[0])


def test_a_later_skip_replaces_an_earlier_one():
    skipped = [{"scenario": "S1", "status": "skipped"}]
    runs = [says("mobile", results=skipped, build=build) for build in ("b1", "b2")]
    (scenario,) = Cycle([scenarios("Log in"), *runs]).scenarios.items
    assert scenario.deciding_run.build == "b2"


@pytest.mark.parametrize(
    ("reported_to", "name", "steps"),
    [("backend", "B1", []), ("backend", "mobile/B1", ["checked"]), ("*", "B1", ["checked"])],
)
def test_a_tester_is_not_said_to_have_checked_a_bug_that_it_was_never_sent(reported_to, name, steps):
    reported = message("bug_report", {"id": "B1"}, to=reported_to)
    (bug,) = Cycle([reported, says("frontend", verified=[name])]).bugs.items
    assert [step.what for step in bug.steps] == ["reported", *steps]


@pytest.mark.parametrize(("tester", "text"), [("frontend", "it may mean another B1"), ("mobile", "")])
def test_a_reopening_by_a_tester_that_was_never_sent_the_bug_counts_and_is_doubted(tester, text):
    (bug,) = Cycle([BUG, fix(), says(tester, reopened=["B1"])]).bugs.items
    assert (bug.status, bug.steps[-1].text) == ("reopened", text)
