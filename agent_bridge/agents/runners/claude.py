"""The runner for Claude Code."""

import json
from typing import Any

from . import child, coding_cli
from .turn import Reply, Turn

# --restricted keeps even reading inside the workspace, and so away from keys and other agents' memory.
_READ_ONLY_FLAGS = ("--restricted", "--strict-mcp-config", "--tools=Read,Grep,Glob", "--permission-mode=dontAsk")
_WRITE_FLAGS = ("--permission-mode=acceptEdits",)


def run(turn: Turn) -> Reply:
    """Run `claude --print`, in the conversation's session if it has one."""
    finished = child.run(turn, _command_line(turn), turn.as_one_text(instructions=False))
    result = _result(finished.stdout)
    answer = result.get("result")
    if not isinstance(answer, str):
        raise coding_cli.failure(turn, finished, None)
    if finished.exit_code or result.get("is_error"):
        raise coding_cli.failure(turn, finished, answer)
    cost = result.get("total_cost_usd")
    return Reply(
        answer,
        session=coding_cli.session_id(result.get("session_id")),
        cost=cost if isinstance(cost, int | float) else None,
        cost_is_total=True,
    )


def _command_line(turn: Turn) -> list[str]:
    settings = turn.settings
    line = ["claude", "--print", "--output-format=json", "--permission-prompts=none"]
    line.append(f"--append-system-prompt={turn.instructions}")
    line += coding_cli.flags(model=settings.model, resume=turn.session)
    line += _READ_ONLY_FLAGS if settings.read_only else _WRITE_FLAGS
    if turn.memory_server:
        config = {"mcpServers": {"memory": turn.memory_server._asdict()}}
        line += [f"--mcp-config={json.dumps(config)}", "--allowedTools=mcp__memory"]
    return [*line, *settings.args]


def _result(output: str) -> dict[str, Any]:
    """Return the object in the output that holds the turn's outcome, or an empty one."""
    for event in coding_cli.json_objects(output):
        if "result" in event or event.get("type") == "result":
            return event
    return {}
