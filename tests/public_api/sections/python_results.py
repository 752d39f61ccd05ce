"""What the Python API returns from a running bridge, and the attributes that only its instances have."""

import os
import signal
import sys
from datetime import timedelta
from pathlib import Path

from agent_bridge import Agents, Bridge, SavedForLater
from tests.public_api.surface import Surface

_PROJECTS = ("backend", "mobile", "frontend")


def observe(program):
    for name in _PROJECTS:
        # The World ends the background processes of the projects that it knows.
        program.project(name)
    return program.describe_in_python(__name__)


class _Calls:
    """Calls methods, and records each result under the method's name."""

    def __init__(self):
        self.surface = Surface()

    def __call__(self, owner, method, /, *arguments, **keywords):
        result = getattr(owner, method)(*arguments, **keywords)
        self.surface[f"{type(owner).__name__}.{method}()"].add_result(result)
        return result

    def add_attributes(self, instance):
        entry = self.surface[f"an instance of {type(instance).__name__}"]
        entry.offers.update(f"has {name}" for name in dir(instance) if _is_own_attribute(instance, name))


def _is_own_attribute(instance, name):
    """Return whether a name is public and not a method. `python_names` describes the methods."""
    return not name.startswith("_") and not callable(getattr(type(instance), name, None))


def describe():
    call = _Calls()
    backend = Bridge.host("backend", folder=_state("backend"), local=True, port=0)
    invitation = call(backend, "invite")
    mobile = Bridge.connect(invitation.address, invitation.code, "mobile", folder=_state("mobile"))
    call.surface["Bridge.setup"].add_result(backend.setup)
    for instance in (backend, backend.tasks, backend.hub):
        call.add_attributes(instance)
    _mail(call, backend, mobile)
    _tasks(call, backend.tasks, mobile.tasks)
    call(backend, "health")
    call(backend, "kick", "mobile")
    _agents(call, Agents(_state("backend")), backend.hub)
    _endings(call, backend)
    return call.surface


def _state(project):
    return Path(project, ".agent-bridge").absolute()


def _mail(call, backend, mobile):
    attachment = Path("backend/log.txt").absolute()
    attachment.write_text("A line.")
    sent = call(backend, "send", "question", {"build": 7}, thread="t", files=[attachment], expires=timedelta(hours=1))
    with mobile.listen() as listener:
        call.add_attributes(listener)
        messages = call(listener, "take", 30)
        call(mobile, "inbox")
        listener.confirm(messages)
    mobile.send("answer", "Yes.", reply_to=sent.id)
    call(backend, "wait", 30)
    call(backend, "retract", sent.id)
    call(backend, "log")
    call(backend, "status")


def _tasks(call, source, assignee):
    task = call(source, "create", "Build", to="mobile", tags=["ci"], due=timedelta(hours=4))
    other = source.create("Ship")
    call(assignee, "watch", 30, since=0)
    for move in ("ack", "start", "complete"):
        call(assignee, move, task.id)
    call(source, "wait", task.id, 30)
    for move in ("close", "archive", "get"):
        call(source, move, task.id)
    call(source, "link", other.id, [task.id])
    call(source, "update", other.id, priority="high")
    call(source, "comment", other.id, "Soon.")
    call(source, "assign", other.id, "mobile")
    for view in ("list", "boards", "stats", "cautions"):
        call(source, view)
    for move in ("block", "unblock", "cancel"):
        call(source, move, other.id)
    # A blocked task gives `health` a finding.
    source.block(source.create("Wait").id)


def _agents(call, agents, hub):
    call.add_attributes(agents)
    call(agents, "create", "echo", "command", command=[sys.executable, "-c", "print('Yes.')"])
    call(agents, "update", "echo", description="Agrees.")
    call(agents, "start", "echo")
    call(hub, "discover")
    answer = call(hub, "ask", "echo", "Ready?", key="k", metadata={"ticket": 1})
    call(hub, "pipeline", "Ready?", ["echo"])
    call(hub, "fanout", "Ready?", ["echo"], merge="vote")
    call(hub, "query", "Ready?", ["echo"])
    call(hub, "broadcast", "Ready?")
    call(agents, "run", "echo", "Ready?")
    call(agents, "replay", answer.run)
    call(agents, "find_run", answer.run)
    call(agents, "find_session", answer.session)
    call(agents, "remember", "echo", "The build is green.")
    for method in ("get", "prompt", "runs", "run_stats", "sessions", "session_stats", "recall", "kill"):
        call(agents, method, "echo")
    call(agents, "delete_session", answer.session)
    call(agents, "list")
    call(hub, "delegate", "echo", "Later.")
    call(agents, "stop", "echo")


def _endings(call, backend):
    invitation = backend.invite()
    frontend = Bridge.connect(invitation.address, invitation.code, "frontend", folder=_state("frontend"))
    os.kill(backend.setup.relay_pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    try:
        frontend.send("question", "Anyone?", to="backend")
    except SavedForLater as saved:
        call.add_attributes(saved)
    call(frontend, "close", force=True)
