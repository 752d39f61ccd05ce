"""One `send`: plan it, save it, relay it, and say how it went."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from agent_bridge.cautions import Caution, CautionKind
from agent_bridge.client.guards import secrets, stale
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync import deliveries
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, SavedForLater
from agent_bridge.protocol.wire import Receipt
from agent_bridge.records import Sent
from agent_bridge.states import Direction, MessageState

from . import planning, repeats, status
from .control import RETRACT
from .drafts import Draft
from .outbox import Outbox
from .planning import Plan

_SAVING = "saving"


class UploadInterrupted(KeyboardInterrupt):
    """Ctrl-C has come after a message went, while its large files were being uploaded."""

    def __init__(self, message_id: str) -> None:
        super().__init__()
        self.message_id = message_id


class Outcome(NamedTuple):
    sent: Sent
    """Its `warnings` are empty until `worded` fills them in."""
    cautions: tuple[Caution, ...]

    def worded(self, warnings: list[str]) -> Sent:
        return dataclasses.replace(self.sent, warnings=tuple(warnings))


def send(engine: SyncEngine, outbox: Outbox, draft: Draft) -> Outcome:
    try:
        outcome = _save_and_relay(engine, outbox, draft)
    finally:
        draft.origins.discard_copies()
    if not draft.origins.large:
        return outcome
    from . import large_files  # Most sends have none.

    return outcome._replace(cautions=(*outcome.cautions, *large_files.start_uploads(engine, outcome.sent.id)))


def _save_and_relay(engine: SyncEngine, outbox: Outbox, draft: Draft) -> Outcome:
    journal = engine.peer_dir.journal
    # A caller that has just caught up has the presence that it needs.
    presence_mark = 0 if draft.caught_up else engine.presence.mark()
    # The daemon signs with the keys that it has in memory, and damaged ones have to be named before anything is saved.
    _ = engine.peer_dir.identity
    context = engine.peer_dir.context
    plan = planning.make(engine, draft)
    cleared = plan.screening.cleared()
    repeat_key = repeats.key_of(cleared)
    repeated = repeats.earlier_message(journal, repeat_key)
    masked = f"Masked {secrets.listed(plan.screening.findings)}." if plan.screening.is_masked else None
    context.note(_SAVING, (repeat_key, masked))
    message_id = repeated or outbox.add(cleared, context.key)
    outage = plan.outage or _relay(engine, message_id, presence_mark, checks_for_mail=plan.trusts_poll)
    if outage and journal.messages.state_of(message_id) is MessageState.LOCAL:
        repeats.remember(journal, repeat_key, message_id)
        raise _saved_for_later(engine.peer_dir, message_id, outage, is_repeat=bool(repeated))
    try:
        outcome = _outcome(engine, message_id)
    except BridgeError as failure:
        # A peer that has paired again under its old role is a newcomer.
        for newcomer in planning.review(engine.peer_dir, plan) if failure.code == "undelivered" else ():
            failure.fix = newcomer.text
        raise
    cautions = _cautions(engine.peer_dir, plan, repeated, masked)
    return outcome._replace(cautions=(*outcome.cautions, *cautions))


def finish_earlier_try(engine: SyncEngine) -> Outcome | None:
    """Go on with the message that the same command saved in a daemon which has died. Return None if it saved none."""
    peer_dir = engine.peer_dir
    message_id = repeats.saved_by_command(peer_dir.journal, peer_dir.context.key)
    if message_id is None:
        return None
    repeat_key, masked = peer_dir.context.noted(_SAVING) or (None, None)
    outage = _relay(engine, message_id, engine.presence.mark())
    if outage and peer_dir.journal.messages.state_of(message_id) is MessageState.LOCAL:
        if repeat_key:
            repeats.remember(peer_dir.journal, repeat_key, message_id)
        raise _saved_for_later(peer_dir, message_id, outage, is_repeat=False)
    outcome = _outcome(engine, message_id)
    return outcome._replace(cautions=(*outcome.cautions, Caution(CautionKind.MASKED, masked))) if masked else outcome


def retract(engine: SyncEngine, outbox: Outbox, prefix: str) -> list[str]:
    """Take back one of this peer's messages, and return the roles whose agents have read it already."""
    peer_dir = engine.peer_dir
    peer_dir.require_membership()
    message = history.find(peer_dir, prefix)
    roster = peer_dir.roster()
    if message.direction != Direction.OUT:
        fix = f"See your own: {peer_dir.command('log')}"
        raise BridgeError("not_yours", "Only a message that this peer sent can be retracted.", fix)
    stale.retract(peer_dir.journal, peer_dir.peer_id, message.id)
    if not message.to:
        engine.deliveries.withdraw_held(message.id)
    if to := [peer for peer in message.to if roster.is_present(peer)]:
        send(engine, outbox, Draft(RETRACT, to=to, reply_to=message.id, hidden=True))
    if peer_dir.journal.transfers.of_message(message.id):
        from . import large_files

        large_files.release(engine, message.id)
    receipts = peer_dir.journal.outbox.deliveries(message.id)
    return [roster.members[receipt.peer].role for receipt in receipts if receipt.state == MessageState.READ]


def _relay(
    engine: SyncEngine, message_id: str, presence_mark: int, *, checks_for_mail: bool = False
) -> BridgeError | None:
    """Hand a saved message to the relay. An error is returned, since the caller must hear that it will still go."""
    try:
        with engine.deliveries.reported_by_caller(message_id):
            engine.flush(until=message_id)
            recipients = [receipt.peer for receipt in engine.peer_dir.journal.outbox.deliveries(message_id)]
            if engine.peer_dir.ended:
                engine.drain_if_ended()
            elif not all(engine.presence.has_heard_since(presence_mark, peer) for peer in recipients):
                # Another process has sent it, and so has had the relay's word on who is listening.
                engine.catch_up()
            elif checks_for_mail and _may_have_mail(engine, presence_mark):
                # The poll may have died unnoticed, and the caller has to hear of any mail that this message crossed.
                engine.glance_for_mail()
    except BridgeError as error:
        return error
    return None


def _may_have_mail(engine: SyncEngine, presence_mark: int) -> bool:
    """Return False only if the relay has just said that it holds nothing for this peer. One of 0.1.0 does not say."""
    me = engine.peer_dir.peer_id
    sighting = engine.presence.of(me) if engine.presence.has_heard_since(presence_mark, me) else None
    return sighting is None or sighting.presence.queued > 0


def _saved_for_later(peer_dir: PeerDir, message_id: str, outage: BridgeError, *, is_repeat: bool) -> SavedForLater:
    short = names.short(message_id)
    subject = f"This is a repeat of {short}, which" if is_repeat else short
    is_moving = peer_dir.is_listening() or peer_dir.has_daemon()
    how = "" if is_moving else f" once `{peer_dir.command('wait')}` or any command reaches it"
    saved = f"{subject} is saved and will go by itself{how}; do not send it again."
    error = SavedForLater(outage.code, f"{outage.message} {saved}", outage.fix)
    error.id = message_id
    error.thread = _thread_of(peer_dir, message_id)
    return error


def _outcome(engine: SyncEngine, message_id: str) -> Outcome:
    peer_dir = engine.peer_dir
    roster = peer_dir.roster()
    receipts = peer_dir.journal.outbox.deliveries(message_id)
    receipts.sort(key=lambda receipt: roster.members[receipt.peer].joined)
    cautions = [Caution(CautionKind.UNDELIVERED, text) for text in _failures(peer_dir, receipts)]
    state = peer_dir.journal.messages.state_of(message_id) or MessageState.LOCAL
    sent = Sent(
        id=message_id,
        thread=_thread_of(peer_dir, message_id),
        state=state.value,
        recipients=tuple(status.recipient(engine, receipt.peer, receipt.state) for receipt in receipts),
        warnings=(),
    )
    return Outcome(sent, tuple(cautions))


def _cautions(peer_dir: PeerDir, plan: Plan, repeated: str | None, masked: str | None) -> Iterator[Caution]:
    if repeated:
        text = f"This is a repeat of {names.short(repeated)}, saved earlier. No second message was made."
        yield Caution(CautionKind.REPEAT, text)
    if masked:
        yield Caution(CautionKind.MASKED, masked)
    yield from planning.review(peer_dir, plan)
    yield from planning.cautions(peer_dir, plan)


def _thread_of(peer_dir: PeerDir, message_id: str) -> str | None:
    message = peer_dir.journal.messages.get(message_id)
    return message.thread if message else None


def _failures(peer_dir: PeerDir, receipts: list[Receipt]) -> list[str]:
    """Return why the message did not reach some recipients. Raises if it reached none."""
    if all(receipt.state in (MessageState.FAILED, MessageState.LOCAL) for receipt in receipts):
        peer_dir.require_membership()
    failed = [receipt for receipt in receipts if receipt.state == MessageState.FAILED]
    reasons = [deliveries.explain(peer_dir.roster(), receipt) for receipt in failed]
    if failed and failed == receipts:
        raise BridgeError("undelivered", " ".join(reasons), f"See who is there: {peer_dir.command('status')}")
    return reasons
