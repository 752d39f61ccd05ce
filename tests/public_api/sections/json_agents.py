"""The JSON and exit codes of the commands for persistent agents, the hub and the gateways."""

import subprocess

from tests.public_api.program import runner_flags, start_server
from tests.support.projects import until
from tests.support.web import Recorder

from .json_output import Transcript

_AGENT_WITH_A_METHOD = """\
from agent_bridge import Agent

agent = Agent("adder")
agent.method("add")(lambda a, b: a + b)
agent.serve()
"""


def observe(program):
    transcript = Transcript()
    owner = program.host()
    _create(transcript, owner)
    _ask(transcript, owner)
    _delegate(transcript, owner)
    _history(transcript, owner)
    _memory(transcript, owner)
    transcript.add("serve", start_server(owner, "serve"))
    transcript.add("mcp --http", start_server(owner, "mcp", "--http"))
    _stop(transcript, owner)
    _call(transcript, owner, program)
    return transcript.surface


def _create(transcript, owner):
    created = transcript.run(owner, "agent create", "echo", *runner_flags(), "--allow", "mobile", "--allow", "web")
    transcript.add_repeats("agent create", "--allow", created["allow"])
    transcript.run(owner, "agent update", "echo", "--description", "Repeats.")
    transcript.run(owner, "agent start", "echo")
    for command in ("show", "status", "logs", "kill"):
        transcript.run(owner, f"agent {command}", "echo")
    transcript.run(owner, "agent list")
    owner.json("agent", "create", "judge", *runner_flags("print(1)"))
    transcript.run(owner, "agent start --port", 0, "judge")


def _ask(transcript, owner):
    both = ["--to", "echo", "--to", "judge"]
    transcript.run(owner, "discover")
    transcript.run(owner, "ask", "echo", "Ready?")
    transcript.run(owner, "broadcast", "Ready?")
    piped = transcript.run(owner, "pipeline", "Ready?", "--step", "echo", "--step", "judge")
    transcript.add_repeats("pipeline", "--step", piped["steps"])
    for command in ("fanout", "query"):
        merged = transcript.run(owner, command, "Ready?", *both)
        transcript.add_repeats(command, "--to", merged["results"])
    transcript.run(owner, "fanout --merge vote", "Ready?", "--to", "judge")
    transcript.run(owner, "fanout --merge best", "Ready?", *both, "--judge", "judge")


def _delegate(transcript, owner):
    receiver = Recorder(owner.world, (200, ""))
    transcript.run(owner, "delegate", "echo", "Later.", "--callback", receiver.url)
    until(lambda: receiver.requests)
    transcript.add("delegate", receiver.bodies[0], case="the body of its callback")


def _history(transcript, owner):
    answer = transcript.run(owner, "agent run", "echo", "Ready?", "--key", "k")
    for group in ("runs", "session"):
        transcript.run(owner, f"{group} list", "echo")
        transcript.run(owner, f"{group} stats", "echo")
    transcript.run(owner, "runs show", answer["run"])
    transcript.run(owner, "runs replay", answer["run"])
    transcript.run(owner, "session show", answer["session"])
    transcript.run(owner, "session delete", answer["session"])


def _memory(transcript, owner):
    stored = transcript.run(owner, "memory store", "echo", "The build is green.")
    transcript.run(owner, "memory search", "echo", "build")
    transcript.run(owner, "memory list", "echo")
    transcript.run(owner, "memory forget", "echo", stored["id"])


def _stop(transcript, owner):
    transcript.run(owner, "agent stop", "echo")
    transcript.run(owner, "ask", "echo", "Ready?", case="offline", expect=1)
    transcript.run(owner, "fanout", "Ready?", "--to", "echo", case="offline", expect=1)
    transcript.run(owner, "pipeline", "Ready?", "--step", "echo", case="offline", expect=1)
    transcript.run(owner, "agent delete", "echo")


def _call(transcript, owner, program):
    line = [program.python, "-P", "-c", _AGENT_WITH_A_METHOD]
    program.world.started.append(subprocess.Popen(line, cwd=owner.path, env=program.world.env))
    arguments = ["adder", "add", '{"a": 1, "b": 2}']
    until(lambda: owner.run("call", *arguments, expect=None).code == 0)
    transcript.run(owner, "call", *arguments)
