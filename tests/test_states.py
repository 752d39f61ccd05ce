"""The one function that decides another peer's presence."""

import pytest

from agent_bridge.states import (
    Activity,
    AgentReport,
    AgentState,
    Reason,
    RelayEvidence,
    SelfReport,
    presence_of,
    presence_of_service,
)

NOW = 10_000_000
HOUR_AGO = NOW - 3_600_000
LISTENER = RelayEvidence(is_listening=True, has_daemon=False, woke_at=None)
DAEMON = RelayEvidence(is_listening=False, has_daemon=True, woke_at=NOW)
GONE = RelayEvidence(is_listening=False, has_daemon=False, woke_at=NOW)
OLD_RELAY = RelayEvidence(is_listening=False, has_daemon=None, woke_at=NOW)


def said(activity, reason=None, *, until=None, at=HOUR_AGO):
    return SelfReport(AgentState(Activity(activity), reason and Reason(reason), until), at)


@pytest.mark.parametrize(
    ("relay", "report", "expected"),
    [
        (None, said("working"), "unknown"),
        (LISTENER, None, "listening"),
        (LISTENER, said("working"), "working"),
        (LISTENER, said("failing", "usage_limit"), "failing"),
        (LISTENER, said("waiting_for_user", "approval"), "waiting_for_user"),
        (LISTENER, said("waiting_for_user", "no_listener"), "listening"),
        (LISTENER, said("no_agent", "closed"), "listening"),
        (DAEMON, None, "unknown"),
        (DAEMON, said("no_agent"), "no_agent"),
        (DAEMON, said("paused", until=NOW + 1), "paused"),
        (DAEMON, said("paused", until=NOW), "unknown"),
        (GONE, said("working", at=NOW), "offline"),
        (GONE, said("paused"), "paused"),
        (GONE, None, "unknown"),
        (GONE._replace(woke_at=HOUR_AGO), None, "offline"),
        (OLD_RELAY, said("working", at=NOW), "working"),
        (OLD_RELAY, said("working"), "unknown"),
    ],
)
def test_a_report_counts_only_while_the_relay_shows_that_another_would_follow(relay, report, expected):
    assert presence_of(relay, report, now=NOW).activity == expected


def test_a_service_that_does_not_listen_has_stopped():
    assert presence_of_service(DAEMON, AgentReport(Reason.RUNS_FAILING)).activity is Activity.OFFLINE
