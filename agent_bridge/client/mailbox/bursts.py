"""Knowing when a sender has finished a burst of mail, so that its recipient need not wait for more.

A listener collects a batch for some seconds, since each wake costs its agent a turn. A sender has finished once its
agent awaits mail or ends its turn. It says so in its last message if it knows by then, and otherwise in a hidden one.
"""

from collections.abc import Sequence
from contextlib import suppress

from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.storage.journal import Journal
from agent_bridge.client.sync.handlers import Arrival, Handler
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock

from .outbox import Outbox

FINISHED = "finished"
# Later than this, the word would save too little of the usual 3 s to be worth a request.
_WORTH_TELLING_MS = 2000
# A peer's programs send these by themselves, whatever its agent is doing.
_AUTOMATIC_TYPES = ("presence", "ping", "pong")


def finish(outbox: Outbox) -> None:
    """Queue word that no more is coming, for the peers that may still be collecting this one's mail."""
    journal = outbox.peer_dir.journal
    if not _still_collecting(journal):
        return
    # The word only saves time, so a full disk must not fail the caller.
    with suppress(BridgeError), journal.transaction():
        roster = outbox.peer_dir.roster()
        people = [peer for peer in _still_collecting(journal) if roster.is_present(peer)]
        to = [peer for peer in people if not roster.members[peer].service]
        if to and not outbox.peer_dir.ended:
            outbox.queue(program_message(Content(FINISHED, "", journal.now_for_peers(), hidden=True, last=True), to))


def is_over(journal: Journal, claims: Sequence[str]) -> bool:
    """Tell whether mail from peers is waiting, and each of them has finished."""
    senders = journal.inbox.waiting_senders(claims, clock.now_ms())
    return bool(senders) and all(map(journal.state.has_finished, senders))


def _still_collecting(journal: Journal) -> list[str]:
    """Return the peers that have recent mail from this one unread, and have not been told that it was the last."""
    collecting: dict[str, bool] = {}
    for sent in journal.outbox.sent_lately(clock.now_ms() - _WORTH_TELLING_MS, also_hidden=FINISHED):
        is_collecting = collecting.get(sent.peer, False) or sent.is_unread_and_wakes
        collecting[sent.peer] = is_collecting and not sent.is_last
    return [peer for peer, is_collecting in collecting.items() if is_collecting]


class BurstHandler(Handler):
    """Records whether the latest word from each peer was its last for now."""

    def __init__(self, outbox: Outbox) -> None:
        self._state = outbox.peer_dir.journal.state

    def on_message(self, arrival: Arrival) -> None:
        content = arrival.content
        if arrival.is_addressed and not (content.hidden and content.type in _AUTOMATIC_TYPES):
            self._state.set_finished(arrival.sender, content.last)
