"""The coding agent that is running this command: whether it lives, and which conversation it is in."""

import os
import re
import time
from contextlib import suppress

from agent_bridge.client.folder import Home
from agent_bridge.client.listener import DEFAULT_TIMEOUT
from agent_bridge.protocol.errors import BridgeError

CLAUDE_SESSION = "claude_session"
CODEX_THREAD = "codex_thread"
# It goes on a command line, and a sandboxed process can write whatever it likes to the journal.
THREAD_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,99}")

# Unattended, Claude Code kills a background command after ten minutes and tells the model not to restart it.
_UNATTENDED_TIMEOUT = 540.0
_CHECK_SECONDS = 1.0


def is_unattended() -> bool:
    return os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "0"


def default_timeout() -> float:
    return _UNATTENDED_TIMEOUT if is_unattended() else DEFAULT_TIMEOUT


class Lifeline:
    """A listener that outlived its agent would swallow mail while senders saw it as listening."""

    def __init__(self) -> None:
        from agent_bridge.system import processes  # psutil is slow to load, and `send` does not need it

        # A named agent that is gone already is a variable left over from another session or process namespace.
        candidates = (_pid("AGENT_BRIDGE_AGENT_PID"), _pid("CLAUDE_PID"), processes.first_ancestor_that_is_no_shell())
        self._agent = next((agent for agent in map(processes.Watched, candidates) if agent.lives()), None)
        self._next_check = 0.0

    def check(self, *, now: bool = False) -> None:
        if now or time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + _CHECK_SECONDS
            if self._agent and not self._agent.lives():
                raise BridgeError("agent_gone", "The agent that started this has ended.", "No mail was consumed.")


def adopt(home: Home) -> None:
    """Make this conversation the one that the hook or the ring wakes."""
    journal = home.journal
    # The command has done its work by now, and a full disk must not undo that.
    with suppress(BridgeError):
        if THREAD_ID.fullmatch(thread := os.environ.get("CODEX_THREAD_ID", "")):
            journal.set(CODEX_THREAD, thread)
        session = os.environ.get("CLAUDE_CODE_SESSION_ID")
        if session and (journal.get(CLAUDE_SESSION), journal.get("claude_pid")) != (session, _pid("CLAUDE_PID")):
            from agent_bridge.system import processes

            # A conversation has one hook, so it listens as one peer.
            for other in home.folder.peers():
                if other.peer_id != home.peer_id and other.journal.get(CLAUDE_SESSION) == session:
                    other.journal.set(CLAUDE_SESSION, None)
            with journal.db.transaction():
                journal.set(CLAUDE_SESSION, session)
                journal.set("claude_pid", _pid("CLAUDE_PID"))
                journal.set("claude_born", repr(processes.birth(_pid("CLAUDE_PID"))))


def adopt_if_free(home: Home) -> None:
    """For `send`: another Claude Code conversation that is still open keeps the bridge."""
    journal, session = home.journal, os.environ.get("CLAUDE_CODE_SESSION_ID")
    pid = journal.get("claude_pid") if session and journal.get(CLAUDE_SESSION) not in (None, session) else None
    if pid is not None and (not pid or pid != _pid("CLAUDE_PID")):
        from agent_bridge.system import processes

        if not pid or repr(processes.birth(pid)) == journal.get("claude_born"):
            return
    adopt(home)


def _pid(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else 0
