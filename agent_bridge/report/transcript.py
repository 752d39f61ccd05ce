"""One thread's participants and messages as a Markdown file."""

import re
from pathlib import Path

from agent_bridge.client import history, wording
from agent_bridge.client.folder import Home
from agent_bridge.client.records import Message
from agent_bridge.protocol import body, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files


def write(home: Home, thread: str | None) -> Path:
    """Without a thread, it covers every message."""
    thread = thread and names.slug(thread, "thread")
    messages = history.log(home, None, thread)
    if not messages:
        where = f" in #{thread}" if thread else ""
        raise BridgeError("no_messages", f"There are no messages{where}.", f"See the threads: {home.command('log')}")
    roles = dict.fromkeys(f"`{m.sender.role}`" for m in messages if m.origin == "peer")
    parts = [f"# Report: `{thread}`" if thread else "# Report", f"Participants: {', '.join(roles)}", "## Timeline"]
    path = home.folder.path / "reports" / f"report-{thread or 'all'}.md"
    files.write(path, ("\n\n".join([*parts, *map(_section, messages)]) + "\n").encode())
    return path


def _section(message: Message) -> str:
    text = body.compact(message.text) if message.is_json else message.text
    lines = [*text.split("\n"), *(f"file: {file.path}" for file in message.attachments)]
    # A peer's words stay inside a fence that is longer than any run of backticks in them.
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", "\n".join(lines))), default=0))
    title = f"### {message.sent_at:%Y-%m-%d %H:%M} UTC, `{message.type}` from `{message.sender.role}`"
    return "\n".join([title, "", fence, *map(wording.escape, lines), fence])
