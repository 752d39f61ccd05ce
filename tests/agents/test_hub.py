"""The hub verbs, towards persistent agents and a person's."""

import hashlib
import hmac
import json
from pathlib import Path

import psutil
import pytest

from agent_bridge.client.storage.process_records import Kind
from agent_bridge.system import locks
from tests.support import needs
from tests.support.projects import until
from tests.support.terminal import on_terminal
from tests.support.web import Recorder

pytestmark = pytest.mark.slow

SLEEPS = "time.sleep(100)"


def test_a_persons_agent_is_asked_like_any_and_a_running_wait_shows_nothing_of_it(backend, mobile):
    listener = backend.listen()
    asking = backend.start("ask", "mobile", "Which build?", "--json")
    (question,) = mobile.wait().mail
    assert question["body"] == "Which build?"
    mobile.send("soon", "--reply-to", question["id"], type="ack")
    mobile.send('{"text": "Build 7"}', "--reply-to", question["id"], type="answer")
    assert asking.finish().json["answer"] == "Build 7"
    backend.fails("ask", "mobile", "And now?", "--timeout", 0.2, expect=2)
    mobile.send("late", "--reply-to", mobile.wait().mail[0]["id"], type="answer")
    assert listener.finish().bodies == ["late"], "an answer that nobody awaits is not lost"


def test_vote_best_and_concat(fleet):
    fleet.add_all(a="print('Yes')", b="print('yes.')", c="print('no')", judge="print('Of the 9, I pick\\n3')")
    project = fleet.project
    three = ["--to", "a", "--to", "b", "--to", "c"]
    voted = project.json("fanout", "Ship?", *three, "--merge", "vote")
    assert (voted["merged"], voted["tally"], voted["tie"]) == ("yes", {"yes": 2, "no": 1}, False)
    assert project.run("fanout", "Ship?", *three[2:], "--merge", "vote").out == '"yes."\nTIE: "yes" 1, "no" 1\n'
    assert project.run("fanout", "Ship?", *three, "--merge", "best", "--judge", "judge").out == 'c: "no"\n'
    unclear = project.run("--json", "fanout", "Ship?", *three[:4], "--merge", "best", "--judge", "judge", expect=1)
    assert unclear.error["code"] == "bad_verdict" and len(unclear.json["results"]) == 2
    project.fails("fanout", "Ship?", *three, "--merge", "best", expect=64)
    assert fleet.hub.broadcast("Ship?").merged.startswith("a: Yes\n\nb: yes.\n\nc: no\n\njudge:")


def test_a_fast_failure_does_not_win_a_race_and_the_rest_are_cancelled(fleet, mobile):
    gate = fleet.project.path / "gate"
    waits = f"while not os.path.exists({str(gate)!r}): time.sleep(0.02)\nprint('won')"
    fleet.add_all(fails="sys.exit(1)", wins=waits, hangs=SLEEPS)
    racing = fleet.project.start("broadcast", "Go", "--race", "--json")
    until(lambda: (fleet.statuses("fails"), fleet.statuses("hangs")) == (["failed"], ["running"]))
    gate.touch()
    raced = racing.finish().json
    assert (raced["merged"], raced["winner"]) == ("won", "wins")
    assert [one["error"] for one in raced["results"]] == ["outrun", "runner_failed", None, "outrun"]
    until(lambda: fleet.statuses("hangs") == ["cancelled"])
    (question,) = (message for message in mobile.api().inbox() if message.origin == "peer")
    mobile.send("too late", "--reply-to", question.id, type="answer")
    assert question.retracted and [m for m in fleet.project.api().inbox() if m.origin == "peer"] == []


def test_a_hung_or_killed_agent_is_a_named_failure_and_the_others_results_are_kept(fleet):
    fleet.add_all(fine="print('here')", hung=SLEEPS, killed=SLEEPS)
    fleet.add("stopped", start=False)
    fleet.agents.update("hung", timeout="1s")
    asking = fleet.project.start("fanout", "x", "--to", "*", "--json")
    until(lambda: fleet.statuses("killed") == ["running"])
    fleet.project.stop_supervising(Kind.AGENT)
    psutil.Process(fleet.agents.get("killed").pid).kill()
    results = asking.finish().json["results"]
    assert [(one["answer"], one["error"]) for one in results] == [
        ("here", None),
        *((None, error) for error in ("run_timeout", "interrupted", "offline")),
    ]
    fleet.agents.start("killed")
    assert fleet.project.run("--json", "query", "x", "--to", "killed", "--timeout", 1, expect=2).json["results"]
    until(lambda: fleet.statuses("killed") == ["interrupted", "cancelled"])
    assert [m for m in fleet.project.api().inbox() if m.origin == "peer"] == []


def test_a_pipeline_feeds_each_output_on_and_stops_at_the_first_failure(fleet):
    for name, code in {"up": "print(given.upper())", "same": "print(given)", "bad": "sys.exit(3)"}.items():
        fleet.add(name, code, plain=True, start=False)
    fleet.agents.start("up", "same", "bad")
    project = fleet.project
    assert project.json("pipeline", "a", "--step", "up", "--step", "same:Check: this")["final"] == "Check: this\n\nA"
    assert fleet.hub.pipeline("a", ["up", "same"], accumulate=True).final == "a\n\nOutput of up:\nA"
    failed = project.run("--json", "pipeline", "a", "--step", "up", "--step", "bad", "--step", "same", expect=1).json
    assert [step["answer"] for step in failed["steps"]] == ["A", None] and "exited with 3" in failed["error"]["message"]
    assert project.fails("pipeline", "a", "--step", "up", "--step", "nobody")["code"] == "unknown_recipient"
    assert (len(fleet.statuses("up")), len(fleet.statuses("same"))) == (3, 2)


def test_agents_ask_each_other_and_the_hop_limit_ends_a_cycle(fleet):
    asks = """print(last if last.startswith("{") else '@bridge {"call": "ask", "peer": "%s", "prompt": "x"}')"""
    runs = """sys.exit(subprocess.run([sys.executable, "-m", "agent_bridge", "ask", "itself2", "x"]).returncode)"""
    fleet.add_all(boss=asks % "clerk", clerk="print(42)", ping=asks % "pong", pong=asks % "ping")
    assert fleet.hub.ask("boss", "x").answer == '{"answer":"42"}'
    assert fleet.project.fails("ask", "ping", "x")["code"] == "hop_limit"
    assert len(fleet.statuses("ping") + fleet.statuses("pong")) == 5
    fleet.add_all(itself1=runs, itself2=runs.replace("itself2", "itself1"))
    assert "hop limit" in fleet.project.fails("ask", "itself1", "x")["message"]


def test_delegate_makes_a_task_and_the_callback_is_signed_and_retried(world, fleet):
    fleet.add("worker", "print(last.upper())")
    server = Recorder(world, (500, ""), (204, ""))
    project = fleet.project
    assert project.fails("delegate", "worker", "x", "--callback", "file:///x")["code"] == "bad_url"
    made = project.json("delegate", "worker", "do it", "--callback", f"{server.url}/done", "--timeout", 30)
    assert project.json("task", "wait", made["id"])["result"] == "DO IT"
    until(lambda: len(server.requests) == 2)
    headers, data = server.requests[1]
    outcome = server.bodies[1]
    assert (outcome["taskId"], outcome["success"], outcome["content"][0]["text"]) == (made["id"], True, "DO IT")
    secret = json.loads(Path(made["callback_secret_file"]).read_text())["secret"]
    signed = headers["x-agent-bridge-signature"]
    at, signature = (part.partition("=")[2] for part in signed.split(","))
    assert signature == hmac.new(secret.encode(), f"{at}.".encode() + data, hashlib.sha256).hexdigest()
    until(lambda: not locks.is_held(project.mailbox.peer_dir.path / "callbacks.lock"))
    assert server.url.encode() not in (project.mailbox_of("worker").peer_dir.path / "journal.db").read_bytes()


@needs.posix
def test_a_terminal_shows_progress_and_the_answer_as_written(fleet):
    fleet.add("poet", "print('one\\ntwo\\x1b[2J')")
    code, shown = on_terminal(fleet.project, "ask", "poet", "x")
    assert code == 0 and "Asking poet" in shown and "one\r\ntwo\\u001b[2J" in shown
