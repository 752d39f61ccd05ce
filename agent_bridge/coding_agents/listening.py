"""How the coding agent that is running a command will hear its mail."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from agent_bridge.api.conversation import DEFAULT_TIMEOUT
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.cautions import Caution, CautionKind
from agent_bridge.config import env
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.states import Turn
from agent_bridge.system import clock, files
from agent_bridge.system.context import Context

from . import conversations
from .client import Conversation
from .clients import claude, codex, codex_settings
from .table import CLIENTS

_END_TURN = "end your turn; mail will wake you"
# Unattended, Claude Code kills a background command after ten minutes and tells the model not to restart it.
_UNATTENDED_TIMEOUT = 540.0
_LIFELINE_CHECK_SECONDS = 1.0
_FIRST_HOOK_MS = 10_000
# Gemini CLI has this many background doorbells at most, and its model is asked for more when it has too few.
DOORBELLS = 5
_FEWEST_DOORBELLS = 3


def default_timeout(context: Context) -> float:
    """Return how long a command that waits may block."""
    return _UNATTENDED_TIMEOUT if claude.is_unattended(context) else DEFAULT_TIMEOUT


def adopt(peer: LocalPeer) -> None:
    """Make the conversation that is running this command the one that mail wakes."""
    conversation = conversations.running_this(peer.context)
    if conversation is None or _is_unseen(peer, conversation):
        return
    # The command has done its work by now, and a full disk must not undo that.
    with suppress(BridgeError):
        if conversation.client == "codex":
            peer.waking.state.codex_thread = conversation.session
        conversations.adopt(peer, conversation)


def adopt_if_free(peer: LocalPeer) -> None:
    """Like `adopt`, for a command that should not take the peer from a conversation that is still open."""
    conversation = conversations.running_this(peer.context)
    if conversation and not conversations.is_kept_by_another(peer, conversation):
        adopt(peer)


def refuse_unseen_turn(peer: LocalPeer) -> None:
    """Raise if this command comes from a turn that nobody can see, which must not take mail."""
    conversation = conversations.running_this(peer.context)
    if conversation is None or conversation.client != "codex":
        return
    from .clients import codex_hook

    codex_hook.look_at_screen(peer, conversation)
    if _is_unseen(peer, conversation):
        cause = "Your user has left this conversation, so no mail was taken."
        raise BridgeError("conversation_closed", cause, "End your turn, and do not run this again.")


def speaks_as_user(context: Context) -> bool:
    """Tell whether this command's output, if it runs in the background, reaches the model as its user's words."""
    conversation = conversations.running_this(context)
    return conversation is not None and conversation.client == "gemini"


def needs_ring(peer: LocalPeer) -> bool:
    """Tell whether the agent is woken by a ring, and so not by the exit of a background `wait`."""
    if peer.waking.has_ring() or codex.is_running_this(peer.context) or speaks_as_user(peer.context):
        return True
    return claude.session_of(peer.context) is None and hook_will_listen(peer)


def hook_will_listen(peer: LocalPeer) -> bool:
    """Tell whether a hook will wake the conversation that is running this command."""
    conversation = conversations.running_this(peer.context)
    if conversation is None or not conversations.holds(peer, conversation):
        return False
    state = peer.waking.state
    has_hook = CLIENTS[conversation.client].has_waking_hook
    # The one hook of version 0.1.0 records no turns, and rests once a cycle has ended.
    if has_hook is None or (state.turn is None and peer.conversation.is_resting()):
        return False
    # A plugin's hook is in no settings file, so it is known only once it has run.
    if state.hook_ran_in:
        return True
    # Codex runs no hook that its user has not trusted, and OpenCode no plugin that came after it started.
    is_overdue = conversation.client != "claude" and clock.now_ms() - state.turn_at > _FIRST_HOOK_MS
    return has_hook(peer.context, peer.project_root) and not is_overdue


def next_step(peer: LocalPeer) -> str:
    """Return what the agent should do in order to hear its mail."""
    if _is_woken_after_turn(peer):
        return _END_TURN
    if speaks_as_user(peer.context):
        return f"in the background: {peer.command('wait')}"
    if codex.is_running_this(peer.context):
        has_hooks = codex_settings.has_hook(peer.context, peer.project_root)
        trust = "trust agent-bridge's hooks in /hooks, or " if has_hooks else ""
        return f"have your user {trust}run, in their own terminal in this project: {peer.waking.ring_line()}"
    return peer.command("wait")


def first_step(peer: LocalPeer) -> str:
    """Return what the agent should do once it is in a bridge: say hello, or if it has, listen."""
    if peer.conversation.has_said_hello():
        return next_step(peer)
    # Version 0.1.0's skill kept the profile in a folder where every write prompts.
    places = [peer.state_folder / "profile.md", peer.project_root / ".claude" / "agent-bridge-profile.md"]
    found = next(filter(files.exists, places), None)
    profile = f"{'read' if found else 'write'} {wording.path_argument(peer.context, found or places[0])}"
    # Another peer may join before the agent has sent it.
    hello = peer.command('send --type hello --new-thread --to "*" --body JSON')
    return f"read your playbook, {profile}, and then: {hello}"


def after_sending(peer: LocalPeer, kind: str, cautions: Iterable[Caution]) -> str | None:
    """Return the agent's next step after a `send`, or None if mail will reach it as things are."""
    if peer.conversation.is_resting():
        return peer.command("report")
    is_unheard = any(caution.kind is CautionKind.NO_LISTENER for caution in cautions)
    if _is_woken_after_turn(peer):
        # After its hello, an agent has yet to learn how it will be woken.
        return _END_TURN if kind == "hello" else None
    return next_step(peer) if is_unheard else None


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
            conversation = conversations.running_this(context)
            pids = [env.pid(context, "AGENT_BRIDGE_AGENT_PID"), conversation.pid if conversation else 0]
            pids.append(env.pid(context, claude.PID_VARIABLE))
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


def _is_unseen(peer: LocalPeer, conversation: Conversation) -> bool:
    """Tell whether this is a Codex thread that is known to be on no screen. No other client goes on with one."""
    state = peer.waking.state
    if conversation.client != "codex":
        return False
    return (
        state.turn is Turn.CLOSED
        if conversations.holds(peer, conversation)
        else state.left_session == conversation.session
    )


def _is_woken_after_turn(peer: LocalPeer) -> bool:
    if speaks_as_user(peer.context) and peer.waking.count_doorbells() > 0:
        return peer.waking.count_doorbells() >= _FEWEST_DOORBELLS
    return peer.waking.has_ring() or hook_will_listen(peer)


def _advice(peer: LocalPeer, no_listener: Caution) -> str | None:
    if _is_woken_after_turn(peer):
        return None
    if codex.is_running_this(peer.context):
        return f"{no_listener.text} To get one, {next_step(peer)}"
    return f"{no_listener.text} Start one in the background: {peer.command('wait')}"
