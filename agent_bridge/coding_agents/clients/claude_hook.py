"""Claude Code's Stop hook. It starts after every turn, so the agent cannot forget to listen.

It exits 2, with text on stderr, to wake the conversation. Exit 0 is silent.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from agent_bridge.api.conversation import Batch, MailWatcher
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.project import Project
from agent_bridge.coding_agents import listening
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol.errors import BridgeError, Ended, ListenerRunning, TimedOut, Unreachable
from agent_bridge.records import Message

from . import claude, claude_settings

# Claude Code kills a hook at its timeout without a word, which would leave the agent deaf.
_TIMEOUT_MARGIN_SECONDS = 120
# Claude Code stops waking after eight wakes in a row that each took less than about 1.2 s.
_SHORTEST_LIFE_SECONDS = 1.5
_LISTENS_AGAIN = "Ending your turn listens again."
# The hook runs in every conversation, and none is listening through a folder that is refused for these reasons.
_UNUSED_FOLDER_CODES = ("foreign_folder", "copied_folder", "nested_folder")

Say = Callable[[list[str]], None]


class _NothingToDo(Exception):
    """The conversation no longer has the peer, or the cycle has ended."""


def adopted_peer(project: Project, session: str, places: list[Path]) -> LocalPeer | None:
    """Return the peer that a conversation listens as, if it has adopted one."""
    return next((peer for peer in _peers_at(project, places) if peer.waking.state.claude_session == session), None)


def _peers_at(project: Project, places: list[Path]) -> Iterator[LocalPeer]:
    for place in places:
        try:
            yield from project.peers(start=place)
        except BridgeError as refusal:
            if refusal.code not in _UNUSED_FOLDER_CODES:
                raise


class Hook:
    """One run of the hook, for one peer and one conversation."""

    def __init__(
        self,
        peer: LocalPeer,
        session: str,
        lifeline: listening.Lifeline,
        say: Say,
        flush: Callable[[list[Message]], None],
    ) -> None:
        """`flush` returns once the mail that was said is out."""
        self._peer = peer
        self._state = peer.waking.state
        self._session = session
        self._say = say
        self._flush = flush
        self._lifeline = lifeline
        self._checked_revision: object = None

    def run(self) -> bool:
        """Listen, and return whether it said something that should wake the conversation."""
        self._state.hook_ran_in = self._session
        was_drained = self._peer.is_drained
        is_unattended = claude.is_unattended(self._peer.context)
        try:
            self._hand_over()
        except (_NothingToDo, ListenerRunning):
            return False
        except TimedOut as quiet:
            # Unattended, nobody would ever end a run that renewed itself.
            if is_unattended:
                return False
            self._say([f"agent-bridge: {quiet.message} Say nothing. {_LISTENS_AGAIN}"])
        except Unreachable as outage:
            if is_unattended and self._state.hook_reported_outage:
                return False
            self._state.hook_reported_outage = True
            self._say([f"agent-bridge: {wording.escape(str(outage))}", f"Tell your user once. {_LISTENS_AGAIN}"])
        except Ended as ending:
            self._state.claude_session = None
            if was_drained:
                return False
            self._say([f"agent-bridge: {ending.message} Tell your user in one line."])
        return True

    def _hand_over(self) -> None:
        started = time.monotonic()
        longest = claude_settings.HOOK_TIMEOUT - _TIMEOUT_MARGIN_SECONDS
        timeout = min(listening.default_timeout(self._peer.context), longest)
        with self._peer.conversation.listen(self._check, expendable=True) as listener:
            batch = listener.take(plain.Renderer(self._peer), timeout)
            time.sleep(max(0, started + _SHORTEST_LIFE_SECONDS - time.monotonic()))
            self._lifeline.check(now=True)
            self._say(list(self._lines(batch)))
            self._flush(batch.messages)
            listener.confirm(batch)
            self._state.hook_reported_outage = False

    def _check(self, watcher: MailWatcher) -> None:
        self._lifeline.check()
        if watcher.revision == self._checked_revision:
            return
        self._checked_revision = watcher.revision
        if self._state.claude_session != self._session:
            raise _NothingToDo
        # The rest is read before the mail, since the final report that ends a cycle is itself mail to hand over.
        if self._peer.conversation.is_resting() and watcher.is_quiet():
            raise _NothingToDo

    def _lines(self, batch: Batch) -> Iterator[str]:
        yield "agent-bridge mail:"
        yield from batch.renderer.lines(batch.messages)
        if batch.note:
            yield f"note: {batch.note}"
        if batch.cycle_ended:
            yield f"next: {self._peer.command('report')}"
        elif batch.more:
            yield f"{batch.more} more unread. {_LISTENS_AGAIN}"
        elif self._peer.ended:
            yield f"This peer is no longer in the bridge ({self._peer.ended})."
        else:
            yield _LISTENS_AGAIN
