"""The run of Claude Code's hook that stays, and hands over the next batch of mail as it exits."""

import time
from collections.abc import Callable, Iterator

from agent_bridge.api.conversation import Batch, MailWatcher
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.coding_agents import conversations, listening
from agent_bridge.coding_agents.client import Conversation
from agent_bridge.coding_agents.hooks import HookCall, LostPeer
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol.errors import Ended, ListenerRunning, TimedOut, Unreachable
from agent_bridge.states import Turn

from . import claude_settings

# Claude Code kills a hook at its timeout without a word, which would leave the agent deaf.
LONGEST_SECONDS = claude_settings.HOOK_TIMEOUT - 120
# Claude Code stops waking after eight wakes in a row by hooks that each lived less than 2 s.
_SHORTEST_LIFE_SECONDS = 2.2
_LOOK_SECONDS = 0.5
# The listener of a conversation that has lost the peer notices that within a tick or two.
_HANDOVER_TRIES = 5
_LISTENS_AGAIN = "Ending your turn listens again."


class HookListener:
    """Listens once, for one peer and one conversation."""

    def __init__(
        self, call: HookCall, peer: LocalPeer, conversation: Conversation, look: Callable[[], bool] | None
    ) -> None:
        """`look` tells whether the conversation can take mail now. Without it, no other hook is installed."""
        self._call = call
        self._peer = peer
        self._state = peer.waking.state
        self._conversation = conversation
        self._look = look
        self._next_look = 0.0
        self._started = time.monotonic() - call.context.waited
        self._lifeline = listening.Lifeline(call.context, call.join_new_daemon)
        self._checked_revision: object = None

    def run(self) -> bool:
        """Listen, and return whether it said something that should wake the conversation."""
        if self._peer.waking.listening_agent() == self._conversation.pid and not self._call.context.noted(
            "has listened"
        ):
            return False
        self._call.start_daemon(self._peer)
        was_drained = self._peer.is_drained
        try:
            self._listen()
        except (LostPeer, ListenerRunning):
            return False
        except TimedOut as quiet:
            # Once a cycle has ended, listening on is not worth a turn.
            if self._peer.conversation.is_resting():
                return False
            self._call.say([f"agent-bridge: {quiet.message} Say nothing. {_LISTENS_AGAIN}"])
        except Unreachable as outage:
            self._call.say([f"agent-bridge: {wording.escape(str(outage))}", f"Tell your user once. {_LISTENS_AGAIN}"])
        except Ended as ending:
            # Only a hook of the adopted conversation can confirm what is queued, so the next one gives the news.
            if self._state.handed:
                return False
            self._state.session = None
            if was_drained:
                return False
            self._call.say([f"agent-bridge: {ending.message} Tell your user in one line."])
        return True

    def _listen(self) -> None:
        for tries_left in reversed(range(_HANDOVER_TRIES)):
            try:
                self._hand_over()
                return
            except ListenerRunning as running:
                is_ours = self._peer.waking.listening_agent() == self._conversation.pid
                if is_ours or running.code == "replaced" or not (tries_left and self._look):
                    raise

    def _hand_over(self) -> None:
        peer = self._peer
        with peer.conversation.listen(self._check, expendable=True) as listener:
            batch = listener.take(plain.Renderer(peer), LONGEST_SECONDS)
            time.sleep(max(0, self._started + _SHORTEST_LIFE_SECONDS - time.monotonic()))
            self._lifeline.check(now=True)
            self._require_peer()
            self._call.say(list(self._lines(batch)))
            self._call.flush(peer, batch.messages)
            if self._look:
                # Claude Code drops what it has queued when it exits. A later hook shows that the model has had it.
                peer.conversation.note_queued(batch)
            else:
                listener.confirm(batch)

    def _check(self, watcher: MailWatcher) -> None:
        self._lifeline.check()
        if self._look and (watcher.waking or time.monotonic() >= self._next_look):
            self._next_look = time.monotonic() + _LOOK_SECONDS
            watcher.is_agent_ready = self._look()
        if watcher.revision == self._checked_revision:
            return
        self._checked_revision = watcher.revision
        self._require_peer()
        # The rest is read before the mail, since the final report that ends a cycle is itself mail to hand over.
        if not self._look and self._peer.conversation.is_resting() and watcher.is_quiet():
            raise LostPeer

    def _require_peer(self) -> None:
        """A hook outlives a clear, and then wakes the conversation that follows in its process."""
        if self._conversation.pid:
            has_peer = conversations.is_in_same_process(self._peer, self._conversation)
        else:
            has_peer = conversations.holds(self._peer, self._conversation)
        if not has_peer or self._state.turn is Turn.CLOSED:
            raise LostPeer

    def _lines(self, batch: Batch) -> Iterator[str]:
        yield "agent-bridge, no re-arm"
        yield from batch.renderer.lines(batch.messages)
        yield from batch.grants
        if batch.note:
            yield f"note: {batch.note}"
        if batch.cycle_ended:
            yield f"next: {self._peer.command('report')}"
        elif batch.more:
            yield f"{batch.more} more unread. {_LISTENS_AGAIN}"
        elif self._peer.ended:
            yield f"This peer is no longer in the bridge ({self._peer.ended})."
