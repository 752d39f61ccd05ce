"""Claude Code. A background `wait` wakes it, and so does its Stop hook, in the one conversation that was adopted."""

from pathlib import Path

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.coding_agents.client import Client, McpFile, Scope
from agent_bridge.config import env
from agent_bridge.system.context import Context

from . import claude_settings

_SESSION_VARIABLE = "CLAUDE_CODE_SESSION_ID"
PID_VARIABLE = "CLAUDE_PID"


def session_of(context: Context) -> str | None:
    """Return the id of the conversation that is running this command, if Claude Code is."""
    return context.env.get(_SESSION_VARIABLE) or None


def is_unattended(context: Context) -> bool:
    """Tell whether this is `claude -p`, with no person at it."""
    return context.env.get("CLAUDE_CODE_SESSION_ATTENDED") == "0"


def adopt(peer: LocalPeer) -> None:
    """Make the conversation that is running this command the one that the hook wakes."""
    state = peer.waking.state
    session = session_of(peer.context)
    pid = env.pid(peer.context, PID_VARIABLE)
    if session is None or (state.claude_session, state.claude_pid) == (session, pid):
        return
    # A conversation has one hook, so it listens as one peer.
    for other in peer.neighbours():
        if other.waking.state.claude_session == session:
            other.waking.state.claude_session = None
    with peer.waking.changing_state():
        state.claude_session = session
        state.claude_pid = pid
        state.claude_started_at = _start_time(pid)


def is_kept_by_another(peer: LocalPeer) -> bool:
    """Tell whether Claude Code runs this command, and another of its conversations that may be open has the peer."""
    state = peer.waking.state
    session = session_of(peer.context)
    if session is None or state.claude_session in (None, session):
        return False
    pid = state.claude_pid
    if pid is None:
        return False
    # Without the other conversation's process id, nothing shows that it has ended.
    if pid == 0:
        return True
    return pid != env.pid(peer.context, PID_VARIABLE) and _start_time(pid) == state.claude_started_at


def hook_will_listen(peer: LocalPeer) -> bool:
    """Tell whether a hook will start a listener when the turn that is running this command ends."""
    state = peer.waking.state
    session = session_of(peer.context)
    if session is None or state.claude_session != session or peer.conversation.is_resting():
        return False
    # A plugin's hook is in no settings file, so it is known only once it has run.
    return state.hook_ran_in == session or claude_settings.has_hook(peer.context, peer.project_root)


def _start_time(pid: int) -> str:
    from agent_bridge.system import processes  # psutil is slow to load, and most commands do not get this far.

    return repr(processes.birth(pid))


def _skills_folder(scope: Scope) -> Path:
    return claude_settings.folder(scope) / "skills"


CLIENT = Client(
    name="claude",
    program="claude",
    settings_folder=".claude",
    variables=("CLAUDECODE", _SESSION_VARIABLE, PID_VARIABLE),
    hint="In Claude Code, write: /agent-bridge host",
    mcp_file=McpFile(".mcp.json", ".claude.json"),
    skills_folder=_skills_folder,
    own_settings=claude_settings.Installer,
)
