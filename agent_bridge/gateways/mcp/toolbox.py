"""Which tools a server offers, and running one. It knows nothing of the MCP SDK."""

import logging
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import jsonschema

from agent_bridge.api.shared_project import SharedProject
from agent_bridge.config import caller
from agent_bridge.presentation import json_text, wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import cancellation
from agent_bridge.system.context import Context

from . import agents, aliases, hub, mail, memory, tasks
from .call import Call
from .tool import Tool

log = logging.getLogger("agent_bridge.mcp")

# The tools that each value of `--with` adds.
EXTRAS = {"agents": (*agents.TOOLS, *hub.TOOLS, *memory.TOOLS), "kanban": tasks.TOOLS}

# `setup` lets a client call these without a prompt, and leaves it to ask about the rest.
_ROUTINE = frozenset(tool.name for tool in mail.TOOLS)
_COMPLAINT_CHARACTERS = 200


class Result(NamedTuple):
    text: str
    is_error: bool = False


class Toolbox:
    """Owns a server's tools, and the projects through which their calls share a peer. Any thread may call it."""

    def __init__(self, context: Context, peer: str | None, extras: Collection[str]) -> None:
        """`peer` is the value of `--as`, and `extras` are those of `--with`."""
        self.tools = {tool.name: tool for tool in _tools_for(context, extras)}
        # The guards trust a call less if no person was asked about it, and an open peer has one kind of caller.
        self._routine = SharedProject(context, peer=peer, caller=caller.of_model(context, is_routine=True))
        self._prompted = SharedProject(context, peer=peer, caller=caller.of_model(context, is_routine=False))

    def new_call(self, name: str, arguments: Mapping[str, Any]) -> Call:
        """Return a call of the tool with this name, for `run`."""
        return Call(_tidied(arguments), self._routine if name in _ROUTINE else self._prompted)

    def run(self, name: str, call: Call) -> Result:
        """Check a call's arguments and run its tool. A failure is returned, in words for the model."""
        try:
            tool = self._find(aliases.TOOL_NAMES.get(name, name))
            call.arguments = aliases.translated(tool, call.arguments)
            _check_arguments(tool, call.arguments)
            with cancellation.checked_by(call.check):
                return Result(_as_text(tool.run(call)))
        except BridgeError as error:
            return Result(wording.escape(str(error)), is_error=True)
        except Exception as fault:
            log.exception("%s failed", name)
            return Result(f"agent-bridge has a bug ({type(fault).__name__}).", is_error=True)

    def _find(self, name: str) -> Tool:
        if name not in self.tools:
            raise BridgeError("usage", "There is no such tool.", f"Use one of: {', '.join(self.tools)}.")
        return self.tools[name]


def _tools_for(context: Context, extras: Collection[str]) -> list[Tool]:
    if caller.own_agent(context):
        # A persistent agent's runner gets its own memory, and nothing that acts for a person.
        return list(memory.RUNNER_TOOLS)
    tools = list(mail.TOOLS)
    for name, added in EXTRAS.items():
        if name in extras:
            tools += added
    return tools


def _tidied(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments as they were meant. Models write null for what they leave out, and 5.0 for 5."""
    tidied = {}
    for name, value in arguments.items():
        if isinstance(value, float) and value.is_integer():
            tidied[name] = int(value)
        elif value is not None:
            tidied[name] = value
    return tidied


def _check_arguments(tool: Tool, arguments: dict[str, Any]) -> None:
    # The listed schemas leave `additionalProperties` out, to save the model's context.
    validator = jsonschema.Draft202012Validator(tool.schema | {"additionalProperties": False})
    problem = next(validator.iter_errors(arguments), None)
    if problem is not None:
        where = ".".join(map(str, problem.path)) or tool.name
        raise BridgeError("usage", f"{where}: {wording.cut(problem.message, _COMPLAINT_CHARACTERS)}.")


def _as_text(result: object) -> str:
    if result is None:
        return "Done."
    return result if isinstance(result, str) else json_text.dumps(result)
