"""The runner for Claude Code."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import child, coding_cli, loose_json, private_paths
from .speech import Speech, without_thinking
from .token_totals import TokenTotals
from .turn import Reply, Turn

_OUTPUT_FLAGS = ("--output-format=stream-json", "--verbose", "--include-partial-messages")
# --restricted keeps even reading inside the workspace, and ignores the settings files, with their hooks and plugins.
_READ_ONLY_FLAGS = ("--restricted", "--strict-mcp-config", "--tools=Read,Grep,Glob", "--permission-mode=dontAsk")
_WRITE_FLAGS = ("--permission-mode=acceptEdits",)
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def run(turn: Turn) -> Reply:
    """Run `claude --print`, in the conversation's session if it has one."""
    events = _Events(turn)
    # Claude Code would attach any file that a request mentions as `@PATH`, whatever its tools may read.
    turn = turn._replace(environment={**turn.environment, "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"})
    with child.scratch_folder() as scratch:
        line = _command_line(turn, scratch)
        finished = coding_cli.run(turn, line, turn.as_one_text(instructions=False), events.take)
    result = events.result
    if (cost := loose_json.dollars(result, "total_cost_usd")) is not None:
        turn.count_cost(cost, True)
    answer = result.get("result")
    if not isinstance(answer, str):
        raise coding_cli.failure(turn, finished, " ".join(map(str, result.get("errors") or ())))
    if finished.exit_code or result.get("is_error"):
        raise coding_cli.failure(turn, finished, answer)
    return Reply(
        without_thinking(answer),
        session=coding_cli.session_id(result.get("session_id")),
    )


def _command_line(turn: Turn, scratch: Path) -> list[str]:
    """Return the command. Free text goes in files, since a command line is public, and Windows may cut it short."""
    settings = turn.settings
    line = ["claude", "--print", *_OUTPUT_FLAGS, "--permission-prompts=none"]
    line += _READ_ONLY_FLAGS if settings.read_only else _WRITE_FLAGS
    line.append(f"--append-system-prompt-file={child.write(scratch / 'prompt.md', turn.instructions)}")
    line += coding_cli.flags(model=settings.model, resume=turn.session)
    line += [f"--add-dir={folder}" for folder in turn.folders]
    line += [f"--disallowedTools={rule}" for rule in _denials(turn)]
    if turn.memory_server:
        config = json.dumps({"mcpServers": {"memory": turn.memory_server._asdict()}})
        line += [f"--mcp-config={child.write(scratch / 'mcp.json', config)}", "--allowedTools=mcp__memory"]
    return [*line, *settings.args]


def _denials(turn: Turn) -> list[str]:
    rules = []
    for path in private_paths.of(turn):
        # A rule is a gitignore pattern in brackets, where // is the root and /c is a Windows drive.
        absolute = re.sub(r"^([A-Za-z]):", lambda drive: f"/{drive[1].lower()}", path.as_posix())
        pattern = re.sub(r"[\\*?\[\]()]", "?", absolute)
        rules += [f"Read(/{pattern})", f"Edit(/{pattern})"]
    return rules


class _Events:
    """Follows one turn's events, and passes on their text and their tokens."""

    def __init__(self, turn: Turn) -> None:
        self.result: dict[str, Any] = {}
        self._speech = Speech(turn.emit)
        self._tokens = TokenTotals(turn.count_tokens)
        self._streaming = ""
        """The id of the message whose pieces are arriving."""

    def take(self, event: dict[str, Any]) -> None:
        kind = event.get("type")
        is_own = not event.get("parent_tool_use_id")
        if kind == "stream_event" and is_own:
            self._take_piece(loose_json.nested(event, "event"))
        elif kind == "assistant":
            self._take_message(loose_json.nested(event, "message"), is_own=is_own)
        elif kind == "result" or "result" in event:
            self.result = event
            self._speech.end_message()
            self._tokens.report_sum(*_counts(event))

    def _take_piece(self, piece: dict[str, Any]) -> None:
        kind = piece.get("type")
        if kind == "message_start":
            message = loose_json.nested(piece, "message")
            self._streaming = str(message.get("id"))
            self._speech.end_message()
            self._tokens.report(self._streaming, *_counts(message))
        elif kind == "message_delta":
            self._tokens.report(self._streaming, *_counts(piece))
        elif kind == "content_block_delta":
            self._speech.add(loose_json.text(loose_json.nested(piece, "delta"), "text"))

    def _take_message(self, message: dict[str, Any], *, is_own: bool) -> None:
        """Take a whole message. A sub-agent's comes only this way, as does one from a server that does not stream."""
        self._tokens.report(str(message.get("id")), *_counts(message))
        # Claude Code words its own errors as messages of this model.
        if is_own and message.get("id") != self._streaming and message.get("model") != "<synthetic>":
            self._speech.end_message()
            for block in message.get("content") or ():
                self._speech.add(loose_json.text(block, "text"))


def _counts(holder: Mapping[str, Any]) -> tuple[int, int]:
    usage = loose_json.nested(holder, "usage")
    return sum(loose_json.count(usage, key) for key in _INPUT_COUNTS), loose_json.count(usage, "output_tokens")
