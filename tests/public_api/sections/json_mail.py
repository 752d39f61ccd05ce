"""The JSON and exit codes of the commands that join, talk, decide and run a relay."""

import json

import psutil

from tests.public_api.program import start_server
from tests.support.projects import free_port, is_alive, until

from .json_output import Transcript

_RELAY_TOKEN = {"AGENT_BRIDGE_RELAY_TOKEN": "the-operators-long-token"}


def observe(program):
    transcript = Transcript()
    backend = program.project("backend")
    mobile = program.project("mobile")
    _alone(transcript, mobile)
    hosted = transcript.run(backend, "host", "--role", "backend", "--local", "--port", free_port())
    transcript.run(mobile, "connect", hosted["address"], "--code", hosted["code"], "--role", "mobile")
    transcript.run(mobile, "resume", hosted["address"])
    _mail(transcript, backend, mobile)
    _listeners(transcript, backend, mobile)
    _approvals(transcript, backend)
    _upkeep(transcript, backend)
    _kick(transcript, backend, program.project("frontend"))
    _outage(transcript, mobile, hosted["relay_pid"])
    _team_relay(transcript, program)
    return transcript.surface


def _alone(transcript, project):
    transcript.run(project, "version")
    transcript.run(project, "demo")
    transcript.run(project, "status", case="no bridge", expect=1)
    transcript.run(project, "send", case="a flag is missing", expect=64)
    transcript.run(project, "nonesuch", case="no such command", expect=64)
    transcript.run(project, "tunnel setup", case="no terminal", expect=1)
    transcript.add("version", project.run("--version", "--json").json, case="spelled --version")


def _mail(transcript, backend, mobile):
    files = []
    for name in ("first.txt", "second.txt"):
        (backend.path / name).write_text("A line.")
        files += ["--file", name]
    details = ["--body", '{"build": 7}', "--thread", "login", "--expires", "1h", *files]
    sent = transcript.run(backend, "send", "--type", "question", *details)
    transcript.run(mobile, "inbox")
    received = transcript.run(mobile, "wait", "--settle", 0, "--timeout", 30)
    transcript.add_repeats("send", "--file", received["messages"][-1]["attachments"])
    transcript.run(mobile, "wait", "--timeout", 0, case="no mail", expect=2)
    transcript.run(backend, "retract", sent["id"])
    transcript.run(backend, "send", "--type", "question", "--to", "nobody", case="no such peer", expect=1)
    for command in ("log", "status", "report"):
        transcript.run(backend, command)


def _listeners(transcript, backend, mobile):
    listener = mobile.start("wait", "--settle", 0, "--timeout", 60)
    until(lambda: mobile.json("status")["listening"])
    transcript.run(mobile, "wait", "--timeout", 0, case="another listener", expect=4)
    backend.send("Still there?")
    listener.finish()
    session = {"CLAUDE_CODE_SESSION_ID": "session"}
    mobile.send("Yes.", type="answer", env=session)
    backend.send("And now?")
    woken = mobile.run("hook", stdin=json.dumps({"session_id": "session"}).encode(), env=session, expect=2)
    transcript.surface["hook (mail)"].offers.add(f"exits {woken.code}")
    # The hook's wake was the first back-and-forth, so with a limit of 1 the next one pauses the thread.
    mobile.send("Yes, still.", type="answer")
    backend.send("And later?")
    mobile.wait(env={"AGENT_BRIDGE_WAKE_LIMIT": "1"})
    transcript.run(mobile, "thread resume")


def _approvals(transcript, project):
    approved = transcript.run(project, "approval request", "--title", "Deploy", "--details", "Now", "--for", "mobile")
    transcript.run(project, "approval wait", approved["id"], "--timeout", 0, case="undecided", expect=2)
    transcript.run(project, "approval resolve", approved["id"], "--approve")
    transcript.run(project, "approval wait", approved["id"])
    declined = project.json("approval", "request", "--title", "Wipe")
    project.json("approval", "resolve", declined["id"], "--decline")
    transcript.run(project, "approval wait", declined["id"], case="declined", expect=6)
    transcript.run(project, "approval list")


def _upkeep(transcript, project):
    transcript.run(project, "setup", "claude")
    transcript.run(project, "doctor")
    transcript.run(project, "dashboard", "--port", free_port())
    transcript.run(project, "dashboard --stop")


def _kick(transcript, backend, frontend):
    frontend.connect(transcript.run(backend, "code"), "frontend")
    sent = backend.send("Both of you.", "--to", "mobile", "--to", "frontend")
    transcript.add_repeats("send", "--to", sent["recipients"])
    transcript.run(backend, "kick", "frontend")
    transcript.run(frontend, "send", "--type", "question", "--to", "backend", case="kicked", expect=5)


def _outage(transcript, mobile, relay_pid):
    psutil.Process(relay_pid).kill()
    until(lambda: not is_alive(relay_pid))
    transcript.run(mobile, "send", "--type", "question", "--body", "Anyone?", case="no relay", expect=3)
    transcript.run(mobile, "doctor", case="no relay", expect=1)


def _team_relay(transcript, program):
    operator = program.project("operator")
    database = ["--db", operator.path / "relay.db"]
    relay = start_server(operator, "relay", "serve", *database, env=_RELAY_TOKEN)
    transcript.add("relay serve", relay)
    host = program.project("team-host")
    guest = program.project("team-guest")
    hosted = transcript.run(host, "host --relay", relay["address"], "--role", "backend", env=_RELAY_TOKEN)
    guest.connect(hosted, "mobile")
    # Mail that is not fetched puts its recipient among those that `close` waits for.
    host.send("Goodbye.")
    transcript.run(host, "close")
    transcript.run(operator, "relay list", *database)
    transcript.run(operator, "relay purge", "--closed", *database)
