"""How the coding agent that is running a command will hear its mail."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from agent_bridge.api.conversation import DEFAULT_TIMEOUT
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.cautions import Caution, CautionKind
from agent_bridge.config import env
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

from .clients import claude, codex

_END_TURN = "end your turn; mail will wake you"
# Unattended, Claude Code kills a background command after ten minutes and tells the model not to restart it.
_UNATTENDED_TIMEOUT = 540.0
_LIFELINE_CHECK_SECONDS = 1.0


def default_timeout(context: Context) -> float:
    """Return how long a command that waits may block."""
    return _UNATTENDED_TIMEOUT if claude.is_unattended(context) else DEFAULT_TIMEOUT


def adopt(peer: LocalPeer) -> None:
    """Make the conversation that is running this command the one that the hook or the ring wakes."""
    # The command has done its work by now, and a full disk must not undo that.
    with suppress(BridgeError):
        codex.adopt(peer)
        claude.adopt(peer)


def adopt_if_free(peer: LocalPeer) -> None:
    """Like `adopt`, for a command that should not take the peer from a conversation that is still open."""
    if not claude.is_kept_by_another(peer):
        adopt(peer)


def needs_ring(peer: LocalPeer) -> bool:
    """Tell whether the agent is woken by a ring, and so not by the exit of a background `wait`."""
    return peer.waking.has_ring() or codex.is_running_this(peer.context)


def next_step(peer: LocalPeer) -> str:
    """Return what the agent should do in order to hear its mail."""
    if _is_woken_after_turn(peer):
        return _END_TURN
    if codex.is_running_this(peer.context):
        return f"have your user run, in their own terminal in this project: {peer.waking.ring_line()}"
    return peer.command("wait")


def worded(peer: LocalPeer, cautions: Iterable[Caution]) -> list[str]:
    """Return the warnings for this agent, with advice on listening that it can follow."""
    texts = (_advice(peer, one) if one.kind is CautionKind.NO_LISTENER else one.text for one in cautions)
    return [text for text in texts if text]


class Lifeline:
    """Watches the agent that started a listener. One that outlived it would swallow mail, and seem to be listening.

    Only one thread may call it.
    """

    def __init__(self, context: Context, also: Callable[[], None] = lambda: None) -> None:
        """`also` is called at each look, and may raise too."""
        from agent_bridge.system import processes  # psutil is slow to load, and `send` does not need it.

        # An earlier try at the same command has found the agent, which may have ended since.
        found = context.noted("agent")
        if found is None:
            pids = [env.pid(context, variable) for variable in ("AGENT_BRIDGE_AGENT_PID", claude.PID_VARIABLE)]
            pids.append(processes.first_ancestor_that_is_no_shell(context.pid))
            # A named agent that is gone already is a variable left over from another session or process namespace.
            pid = next((pid for pid in pids if processes.Watched(pid).lives()), 0)
            found = (pid, processes.birth(pid) if pid else None)
            context.note("agent", found)
        self._agent = processes.Watched(*found) if found[0] else None
        self._also = also
        self._context = context
        self._next_check = 0.0

    def check(self, *, now: bool = False) -> None:
        """Raise if the agent has ended. Without `now`, it looks once a second at most."""
        self._context.require_caller()
        if not now and time.monotonic() < self._next_check:
            return
        self._next_check = time.monotonic() + _LIFELINE_CHECK_SECONDS
        if self._agent and not self._agent.lives():
            raise BridgeError("agent_gone", "The agent that started this has ended.", "No mail was consumed.")
        self._also()


def _is_woken_after_turn(peer: LocalPeer) -> bool:
    return peer.waking.has_ring() or claude.hook_will_listen(peer)


def _advice(peer: LocalPeer, no_listener: Caution) -> str | None:
    if _is_woken_after_turn(peer):
        return None
    if codex.is_running_this(peer.context):
        return f"{no_listener.text} To get one, {next_step(peer)}"
    return f"{no_listener.text} Start one in the background: {peer.command('wait')}"
