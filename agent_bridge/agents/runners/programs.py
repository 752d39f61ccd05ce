"""The runners that are programs on this machine."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agent_bridge.client.caller import OWN_NAME
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import extras

from . import RUN_ID, Reply, SessionLost, Turn, child
from .child import Finished

# It goes back on a command line.
_SESSION = re.compile(r"[0-9A-Za-z][0-9A-Za-z_.-]{0,127}")
_LOST = re.compile(r"no conversation found|no rollout found|(session|thread) not found|no saved session", re.IGNORECASE)


def command(turn: Turn) -> Reply:
    done = child.run(
        turn, turn.settings.command, turn.text if turn.settings.plain else turn.as_one_text(instructions=True)
    )
    if done.code:
        raise done.failure()
    return Reply(done.out.rstrip("\r\n"))


def claude(turn: Turn) -> Reply:
    settings = turn.settings
    # --restricted keeps even reading inside the workspace, and so away from keys and other agents' memory.
    limits = ["--restricted", "--strict-mcp-config", "--tools=Read,Grep,Glob", "--permission-mode=dontAsk"]
    line = ["claude", "--print", "--output-format=json", "--permission-prompts=none"]
    line += [f"--append-system-prompt={turn.instructions}", *_flags(model=settings.model, resume=turn.session)]
    line += limits if settings.read_only else ["--permission-mode=acceptEdits"]
    if server := _memory_server(turn):
        line += [f"--mcp-config={json.dumps({'mcpServers': {'memory': server}})}", "--allowedTools=mcp__memory"]
    done = child.run(turn, [*line, *settings.args], turn.as_one_text(instructions=False))
    result = next((one for one in _objects(done.out) if "result" in one or one.get("type") == "result"), {})
    answer, cost = result.get("result"), result.get("total_cost_usd")
    if done.code or result.get("is_error") or not isinstance(answer, str):
        raise _failure(turn, done, answer if isinstance(answer, str) else None)
    return Reply(answer, _session(result.get("session_id")), cost if isinstance(cost, int | float) else None, True)


def codex(turn: Turn) -> Reply:
    settings = turn.settings
    # Through -c, since `exec resume` has no flags for these. A JSON string is a TOML string too.
    options: dict[str, object] = {
        "sandbox_mode": "read-only" if settings.read_only else "workspace-write",
        "approval_policy": "never",
        "developer_instructions": turn.instructions,
    }
    if server := _memory_server(turn):
        server |= {f"env.{name}": value for name, value in server.pop("env").items()}
        # Unless it is required, Codex may ask the model before the server has listed its tools.
        server |= {"default_tools_approval_mode": "approve", "required": True, "startup_timeout_sec": 60}
        options |= {f"mcp_servers.memory.{key}": value for key, value in server.items()}
    line = ["codex", "exec", *(["resume"] if turn.session else []), "--json", "--skip-git-repo-check"]
    line += [
        word for key, value in options.items() for word in ("-c", f"{key}={json.dumps(value, ensure_ascii=False)}")
    ]
    line += [*_flags(model=settings.model), *settings.args, *([turn.session] if turn.session else []), "-"]
    done = child.run(turn, line, turn.as_one_text(instructions=False))
    answer = session = error = None
    for event in _objects(done.out):
        session, item = event.get("thread_id", session), event.get("item")
        if isinstance(item, dict) and item.get("type") == "agent_message":
            answer = item.get("text")
        if event.get("type") == "turn.failed":
            error = json.dumps(event.get("error"), ensure_ascii=False)
    if done.code or error or not isinstance(answer, str):
        raise _failure(turn, done, error)
    return Reply(answer, _session(session))


def hermes(turn: Turn) -> Reply:
    settings = turn.settings
    is_missing = not turn.session and child.run(turn, ["hermes", "profile", "show", turn.agent]).code
    # Not --clone, which would copy the user's keys.
    if is_missing and (made := child.run(turn, ["hermes", "profile", "create", turn.agent, "--no-alias"])).code:
        raise made.failure()
    # Hermes has no tools that only read files, so read-only is a harmless set in place of the profile's.
    flags = _flags(model=settings.model, resume=turn.session, toolsets="todo" if settings.read_only else None)
    query = turn.as_one_text(instructions=not turn.session)
    done = child.run(turn, ["hermes", "-p", turn.agent, "chat", "-Q", *flags, *settings.args, "-q", query])
    if done.code or not done.out.strip():
        raise _failure(turn, done, f"{done.out}\n{done.err}")
    named = re.findall(r"^session_id: (\S+)", done.err, re.MULTILINE)
    # Even when quiet, it prints its own warnings before the answer.
    answer = re.sub(r"\A(?:\s*⚠[^\n]*\r\n)+", "", done.out).strip()
    return Reply(answer, _session(named[-1] if named else None))


def _memory_server(turn: Turn) -> dict[str, Any]:
    """The agent's memory as MCP tools, if that extra is installed. The runner starts it outside its own sandbox."""
    env = {OWN_NAME: turn.agent, "AGENT_BRIDGE_DATA": str(turn.workspace.parents[2])}
    # The run says whose memories the tools reach.
    env[RUN_ID] = turn.environment[RUN_ID]
    return (
        {"command": sys.executable, "args": ["-P", "-m", "agent_bridge", "mcp"], "env": env}
        if turn.may_store and extras.has("mcp")
        else {}
    )


def _flags(**values: str | None) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value]


def _session(named: object) -> str | None:
    return named if isinstance(named, str) and _SESSION.fullmatch(named) else None


def _failure(turn: Turn, done: Finished, said: str | None) -> BridgeError:
    error = done.failure(said)
    return SessionLost(*error.args) if turn.session and _LOST.search(done.err + done.out) else error


def _objects(output: str) -> Iterator[dict[str, Any]]:
    for line in output.split("\n"):
        with suppress(ValueError, RecursionError):
            value = json.loads(line)
            yield from (one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict))
