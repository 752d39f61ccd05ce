"""The runner for Codex."""

import json

from . import child, coding_cli
from .turn import McpServer, Reply, Turn

_SERVER_START_SECONDS = 60


def run(turn: Turn) -> Reply:
    """Run `codex exec`, in the conversation's session if it has one."""
    finished = child.run(turn, _command_line(turn), turn.as_one_text(instructions=False))
    answer = None
    session = None
    error = None
    for event in coding_cli.json_objects(finished.stdout):
        session = event.get("thread_id", session)
        item = event.get("item")
        if isinstance(item, dict) and item.get("type") == "agent_message":
            answer = item.get("text")
        if event.get("type") == "turn.failed":
            error = json.dumps(event.get("error"), ensure_ascii=False)
    if finished.exit_code or error or not isinstance(answer, str):
        raise coding_cli.failure(turn, finished, error)
    return Reply(answer, coding_cli.session_id(session))


def _command_line(turn: Turn) -> list[str]:
    line = ["codex", "exec"]
    if turn.session:
        line.append("resume")
    line += ["--json", "--skip-git-repo-check"]
    # The options go through -c, since `exec resume` has no flags for them. A JSON string is a TOML string too.
    for key, value in _options(turn).items():
        line += ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    line += coding_cli.flags(model=turn.settings.model)
    line += turn.settings.args
    if turn.session:
        line.append(turn.session)
    return [*line, "-"]


def _options(turn: Turn) -> dict[str, object]:
    options: dict[str, object] = {
        "sandbox_mode": "read-only" if turn.settings.read_only else "workspace-write",
        "approval_policy": "never",
        "developer_instructions": turn.instructions,
    }
    if turn.memory_server:
        for key, value in _server_options(turn.memory_server).items():
            options[f"mcp_servers.memory.{key}"] = value
    return options


def _server_options(server: McpServer) -> dict[str, object]:
    variables = {f"env.{name}": value for name, value in server.env.items()}
    return {
        "command": server.command,
        "args": server.args,
        **variables,
        "default_tools_approval_mode": "approve",
        # Unless the server is required, Codex may ask the model before the server has listed its tools.
        "required": True,
        "startup_timeout_sec": _SERVER_START_SECONDS,
    }
