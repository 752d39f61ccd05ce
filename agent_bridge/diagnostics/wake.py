"""Proving the whole path to another peer's agent, with a real message that costs that agent one turn."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.client.mailbox import control
from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage.tables.messages import SETTLED
from agent_bridge.presentation import plain, presence_text, wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Peer, Sent
from agent_bridge.states import Activity, MessageState

from .check import Check, fail, failed, ok

_BODY = "agent-bridge doctor is checking that mail reaches your turn. Reply with an `ack`, and do nothing else."
_HOW_FAR = {
    MessageState.RELAYED: "The relay has it, and its machine has not fetched it",
    MessageState.DELIVERED: "Its machine has it, and no agent has taken it",
    MessageState.READ: "It was handed to its agent, and no turn is known to have followed",
}


class _Answer(NamedTuple):
    type: str
    seconds: float


def examine(mailbox: Mailbox, name: str, timeout: float) -> Iterator[Check]:
    """Yield one check for each peer that `name` means."""
    journal = mailbox.journal
    started = time.monotonic()
    with mailbox.claim() as claim:
        # Unread by the time that nobody awaits it, it must not cost a turn.
        expires_in_ms = round(timeout * 1000)
        draft = Draft(control.WAKE_CHECK, _BODY, [name], "", expires_in_ms=expires_in_ms, claim=claim.token)
        try:
            sent = mailbox.send(draft).sent
        except BridgeError as error:
            yield failed("wake", error)
            return
        answers: dict[str | None, _Answer] = {}

        def have_all_answered() -> bool:
            replies = claim.unread_replies()
            claim.mark_read(replies)
            for reply in replies:
                answers.setdefault(reply.sender, _Answer(reply.type, time.monotonic() - started))
            return len(answers) == len(sent.recipients)

        try:
            claim.until(have_all_answered, timeout)
        finally:
            with suppress(BridgeError):
                journal.messages.set_claim(sent.id, SETTLED)
    mailbox.engine.try_sync(presence=True)
    for recipient in sent.recipients:
        yield _verdict(mailbox, sent, mailbox.peer(recipient.peer_id), answers.get(recipient.peer_id), timeout)


def _verdict(mailbox: Mailbox, sent: Sent, peer: Peer, answer: _Answer | None, timeout: float) -> Check:
    who = plain.label(mailbox.peer_dir.roster(), peer.peer_id)
    if answer and answer.type == "run_failed":
        return fail("wake", f"{who} was woken, and its run failed.", "Ask its owner to run: agent-bridge runs list")
    # A persistent agent declines a caller that it does not serve without running anything.
    if answer and answer.type == "declined" and peer.service:
        return fail("wake", f"{who} declined it, so no turn is known to have run.", "See why: agent-bridge log")
    if answer:
        return ok("wake", f"{who} had it in a turn, and answered in {answer.seconds:.1f} s")
    state = mailbox.journal.outbox.delivery_state(sent.id, peer.peer_id)
    how_far = _HOW_FAR.get(state or MessageState.FAILED, "It was not delivered")
    detail = f"No answer from {who} in {wording.span(timeout * 1000)}. {how_far}. It is: {presence_text.of_peer(peer)}."
    if peer.presence == Activity.WORKING:
        return fail("wake", detail, "Its turn may be a long one. Try again with a longer --timeout.")
    return fail("wake", detail, "Ask its user to look at their agent, and to run: agent-bridge doctor")
