"""The words of the demo."""

from pathlib import Path
from typing import Any, NamedTuple

THREAD = "login-v2"
_LOGCAT = b"""\
12:04:31.220 I/Login: POST /v2/login user=qa+login@example.com
12:04:31.418 E/Login: HTTP 500 request_id=req_8f31
"""


class Step(NamedTuple):
    """One message of the script, to the other of its two peers."""

    sender: str
    type: str
    body: dict[str, Any]
    files: tuple[str, ...] = ()
    approval: str | None = None
    """What the sender first asks its user."""
    only_on_page: bool = False
    """It is left out of the demo in the terminal, which has to fit on a screen."""


def attachment(name: str) -> bytes:
    """Return the content of one of the files that the script sends."""
    return _LOGCAT if name == "logcat.txt" else Path(__file__).with_name("demo_screen.png").read_bytes()


def _results(**statuses: str) -> dict[str, Any]:
    return {"results": [{"scenario": scenario, "status": status} for scenario, status in statuses.items()]}


_SCENARIOS = [
    {"id": "S1", "title": "Log in", "expected": "200, and Home shows"},
    {"id": "S2", "title": "Log in with a + in the email", "expected": "200, and Home shows"},
    {"id": "S3", "title": "Wrong password", "expected": "401, and an error shows"},
]
_BUG = {
    "id": "B1",
    "scenario": "S2",
    "title": "Login fails with a + in the email",
    "severity": "blocker",
    "expected": "200, and Home shows",
    "got": "500 from POST /v2/login",
    "request_id": "req_8f31",
}
DECLINED = Step("backend", "declined", {"reason": "My user said no. Sign up in the app for an account."})
SCRIPT = (
    Step("backend", "test_scenarios", {"scenarios": _SCENARIOS}),
    Step("mobile", "data_request", {"id": "D1", "need": "A verified account with a + in its email"}, only_on_page=True),
    Step(
        "backend",
        "data_ready",
        {"id": "D1", "data": {"email": "qa+login@example.com", "user_id": 9132}},
        approval="Create a test account on staging and share it",
        only_on_page=True,
    ),
    Step("mobile", "test_progress", _results(S1="pass", S2="fail", S3="pass"), only_on_page=True),
    Step("mobile", "bug_report", _BUG, ("logcat.txt", "screen.png")),
    Step("backend", "fix_ready", {"bugs": ["B1"], "summary": "The + was decoded as a space.", "retest": ["S2"]}),
    Step("mobile", "test_progress", _results(S1="pass", S2="pass", S3="pass") | {"verified": ["B1"]}),
    Step("backend", "final_report", {"summary": "3 of 3 pass. B1 is fixed.", "open": []}),
    Step("mobile", "final_report", {"summary": "Confirmed on Android.", "open": []}),
)
