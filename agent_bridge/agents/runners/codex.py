"""The runner for Codex."""

import json
from typing import Any, NamedTuple

from . import codex_instructions, coding_cli, loose_json, private_paths
from .speech import Speech, without_thinking
from .turn import McpServer, Reply, Turn

_SERVER_START_SECONDS = 60
_PROFILE = "agent-bridge-read-only"


def run(turn: Turn) -> Reply:
    """Run `codex exec`, in the conversation's session if it has one."""
    events = _Events(turn)
    with codex_instructions.as_profile(turn) as profile:
        line = _command_line(turn, events.thread.id, profile)
        finished = coding_cli.run(turn, line, turn.as_one_text(instructions=False), events.take)
    if finished.exit_code or events.error or events.answer is None:
        raise coding_cli.failure(turn, finished, events.error)
    return Reply(without_thinking(events.answer), events.thread.as_session())


class _Thread(NamedTuple):
    """Codex's conversation. It reports the tokens of the whole thread, so the last totals are kept with the id."""

    id: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0

    @classmethod
    def from_session(cls, session: str | None) -> "_Thread":
        if not session:
            return cls()
        thread_id, *totals = session.split()
        return cls(thread_id, *map(int, totals))

    def as_session(self) -> str | None:
        return f"{self.id} {self.input_tokens} {self.output_tokens}" if self.id else None


class _Events:
    """Follows one turn's events. Codex gives each message whole, and the tokens only when the turn ends."""

    def __init__(self, turn: Turn) -> None:
        self.answer: str | None = None
        self.thread = _Thread.from_session(turn.session)
        self.error: str | None = None
        self._turn = turn
        self._speech = Speech(turn.emit)

    def take(self, event: dict[str, Any]) -> None:
        if "thread_id" in event and event["thread_id"] != self.thread.id:
            self.thread = _Thread(coding_cli.session_id(event["thread_id"]))
        kind = event.get("type")
        item = loose_json.nested(event, "item")
        if kind == "item.completed" and item.get("type") == "agent_message":
            self.answer = loose_json.text(item, "text")
            self._speech.add(self.answer)
            self._speech.end_message()
        elif kind == "turn.failed":
            self.error = json.dumps(event.get("error"), ensure_ascii=False)
        elif kind == "turn.completed":
            self._count(loose_json.nested(event, "usage"))

    def _count(self, usage: dict[str, Any]) -> None:
        before = self.thread
        now = _Thread(before.id, loose_json.count(usage, "input_tokens"), loose_json.count(usage, "output_tokens"))
        self.thread = now
        if now.input_tokens < before.input_tokens or now.output_tokens < before.output_tokens:
            # Totals that have fallen were begun again.
            before = _Thread()
        self._turn.count_tokens(now.input_tokens - before.input_tokens, now.output_tokens - before.output_tokens)


def _command_line(turn: Turn, thread_id: str | None, profile: str | None) -> list[str]:
    line = ["codex", "exec", *coding_cli.flags(profile=profile)]
    if thread_id:
        line.append("resume")
    line += ["--json", "--skip-git-repo-check"]
    if turn.settings.read_only:
        # A command that an allow rule matches would run outside the sandbox.
        line.append("--ignore-rules")
    options = _options(turn)
    if profile is None:
        options[codex_instructions.KEY] = turn.instructions
    # The options go through -c, since `exec resume` has no flags for them.
    for key, value in options.items():
        line += ["-c", f"{key}={_as_toml(value)}"]
    line += coding_cli.flags(model=turn.settings.model)
    line += turn.settings.args
    if thread_id:
        line.append(thread_id)
    return [*line, "-"]


def _as_toml(value: object) -> str:
    """Return a value as one line of TOML. JSON's strings, lists and booleans are TOML's too."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_toml(key)}={_as_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _options(turn: Turn) -> dict[str, object]:
    options: dict[str, object] = {"approval_policy": "never"}
    if turn.settings.read_only:
        options |= _read_only_options(turn)
    else:
        options["sandbox_mode"] = "workspace-write"
        if turn.folders:
            options["sandbox_workspace_write.writable_roots"] = [str(folder) for folder in turn.folders]
    if turn.memory_server:
        for key, value in _server_options(turn.memory_server).items():
            options[f"mcp_servers.memory.{key}"] = value
    return options


def _read_only_options(turn: Turn) -> dict[str, object]:
    denied = {str(path): "deny" for path in private_paths.of(turn)}
    workspace = turn.workspace.resolve()
    folders = (turn.workspace, workspace, *workspace.parents)
    return {
        # A version that has no permission profiles still has this.
        "sandbox_mode": "read-only",
        f"permissions.{_PROFILE}": {"extends": ":read-only", "filesystem": denied},
        "default_permissions": _PROFILE,
        # A project that the user trusts would have its settings loaded, and its hooks and MCP servers run.
        "projects": {str(folder): {"trust_level": "untrusted"} for folder in folders},
    }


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
