"""What a draft comes to: its thread, its recipients, and the guards' verdict. Nothing here saves or sends it."""

from collections.abc import Iterator
from typing import NamedTuple

from agent_bridge.cautions import Caution, CautionKind
from agent_bridge.client import message_types
from agent_bridge.client.guards import loops, screening, secrets, stale, trust
from agent_bridge.client.guards.screening import Outgoing, Screening
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.config import env, method_call
from agent_bridge.presentation import plain
from agent_bridge.protocol import body, names
from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock

from . import addressing, cycles
from .drafts import Draft


class Plan(NamedTuple):
    outgoing: Outgoing
    screening: Screening
    outage: BridgeError | None
    """Why the roster could not be fetched first."""
    draft: Draft
    """As it was asked for, before it was addressed."""
    roster_length: int
    """That of the roster by which it was addressed."""
    trusts_poll: bool
    """The relay was not asked first, since a poll seemed to have brought everything."""


def make(engine: SyncEngine, draft: Draft, *, dry_run: bool = False) -> Plan:
    peer_dir = engine.peer_dir
    draft = _with_slugs(peer_dir, draft)
    body.check(draft.body)
    peer_dir.require_membership()
    asked = draft
    roster_length = len(peer_dir.roster())
    outage = None
    addressed = _addressed_without_relay(engine, asked, dry_run=dry_run)
    trusts_poll = addressed is not None and not asked.caught_up
    if addressed:
        draft = addressed
    else:
        outage = None if asked.caught_up else _catch_up(engine)
        roster_length = len(peer_dir.roster())
        draft = _addressed(peer_dir, asked, outage)
    if draft.origins.large and not outage:
        from . import large_files  # Most sends have none.

        large_files.require_relay_support(engine)
    outgoing = Outgoing(
        _content(peer_dir, draft),
        draft.to,
        claim=draft.claim,
        origins=draft.origins,
        redact=draft.redact,
        approval_id=draft.allow_secret,
    )
    verdict = screening.screen(peer_dir, outgoing, dry_run=dry_run)
    return Plan(outgoing, verdict, outage, asked, roster_length, trusts_poll)


def review(peer_dir: PeerDir, plan: Plan) -> Iterator[Caution]:
    """Once a message has gone, yield a warning if it missed a peer that joined after it was addressed."""
    roster = peer_dir.roster()
    if len(roster) == plan.roster_length or plan.outgoing.content.hidden or not plan.outgoing.to:
        return
    newcomers = [member.id for member in roster.present if member.joined >= plan.roster_length]
    if not newcomers:
        return
    try:
        wanted = _addressed(peer_dir, plan.draft, None).to
    except BridgeError as error:
        # With no recipient named, any of them may have been meant.
        is_ambiguous = error.code == "which_recipient"
        wanted = [peer for peer in newcomers if is_ambiguous and not roster.members[peer].service]
    if missed := [plain.label(roster, peer) for peer in newcomers if peer in wanted and peer not in plan.outgoing.to]:
        text = f"{', '.join(missed)} joined just now, and did not get it. If it is for them too, send it with --to."
        yield Caution(CautionKind.NEWCOMER, text)


def cautions(peer_dir: PeerDir, plan: Plan) -> Iterator[Caution]:
    """Yield what the sender should know about a message that is allowed to go."""
    journal = peer_dir.journal
    content = plan.outgoing.content
    if content.hidden:
        return
    for text in message_types.warnings(content.type, content.body, has_files=bool(content.files)):
        yield Caution(CautionKind.BODY, text)
    for source in plan.outgoing.origins.files:
        for text in source.warnings:
            yield Caution(CautionKind.ALTERED_FILES, text)
    if large := plan.outgoing.origins.large:
        from . import large_files

        yield from large_files.tunnel_cautions(peer_dir, sum(staged.size for staged in large.values()))
    roster = peer_dir.roster()
    people = [peer for peer in plan.outgoing.to if not roster.members[peer].service]
    strangers = [peer for peer in people if content.type == "hello" or not trust.is_acquainted_there(journal, peer)]
    if content.files and strangers:
        who = ", ".join(plain.label(roster, peer) for peer in strangers)
        text = (
            f"{who} may decline the files, as it does not trust this peer yet. If so, send them again after its reply."
        )
        yield Caution(CautionKind.UNTRUSTED_FILES, text)
    can_cross = message_types.named(content.type).can_be_crossed
    if (content.thread or "") in journal.loops.paused():
        yield Caution(CautionKind.PAUSED_THREAD, loops.warning(peer_dir, content.thread or ""))
    elif can_cross and (unread := journal.inbox.count_waking_in(content.thread, besides=content.reply_to)):
        text = f"This thread has {unread} unread, which this message crossed. Read that before you send more."
        yield Caution(CautionKind.CROSSED, text)
    if not (plan.outgoing.claim or peer_dir.is_listening() or cycles.is_resting(journal)):
        yield Caution(CautionKind.NO_LISTENER, "no listener running.")


def _with_slugs(peer_dir: PeerDir, draft: Draft) -> Draft:
    slugs = draft._replace(
        type=names.slug(draft.type, "type"), thread=draft.thread and names.slug(draft.thread, "thread")
    )
    # The guards search the slugs too, but a token that has lost its capitals may no longer look like one.
    secrets.refuse_in_labels(peer_dir, {draft.type, draft.thread} - {slugs.type, slugs.thread})
    return slugs


def _addressed_without_relay(engine: SyncEngine, draft: Draft, *, dry_run: bool) -> Draft | None:
    """Return the draft with its recipients, or None if anything depends on the relay's roster, mail or time."""
    if dry_run or draft.expires_in_ms is not None or draft.origins.large:
        return None
    # A reply's recipient is fixed whatever the roster says, and a listener has fetched the mail.
    is_plain_reply = draft.reply_to and not draft.to
    if not (engine.is_caught_up() or (is_plain_reply and engine.peer_dir.is_listening())):
        return None
    try:
        addressed = _addressed(engine.peer_dir, draft, None)
    except BridgeError:
        # The peer or the message that it names may be a moment away.
        return None
    return addressed if addressed.to else None


def _catch_up(engine: SyncEngine) -> BridgeError | None:
    """Fetch the roster, and return the outage that was met."""
    outage = None
    try:
        engine.catch_up()
    except Unreachable as error:
        outage = error
    engine.peer_dir.require_membership()
    return outage


def _addressed(peer_dir: PeerDir, draft: Draft, outage: BridgeError | None) -> Draft:
    parent = history.find(peer_dir, draft.reply_to) if draft.reply_to else None
    if draft.thread is not None:
        thread = draft.thread or None
    elif parent:
        thread = parent.thread
    else:
        thread = names.slug(draft.default_thread, "thread") if draft.default_thread else None
    try:
        to = addressing.recipients(peer_dir, draft.to, thread, parent, draft.type)
    except BridgeError as error:
        if outage:
            error.message += " The relay is unreachable, so a peer that joined lately would not be known."
        raise
    return draft._replace(to=to, thread=thread, reply_to=parent.id if parent else None)


def _content(peer_dir: PeerDir, draft: Draft) -> Content:
    now = peer_dir.journal.now_for_peers()
    return Content(
        draft.type,
        draft.body,
        now,
        draft.thread,
        draft.reply_to,
        draft.files,
        wake=draft.wake if message_types.named(draft.type).wakes else (),
        hidden=draft.hidden,
        expires_at=None if draft.expires_in_ms is None else clock.bounded(now + draft.expires_in_ms),
        hops=draft.hops or method_call.hops(peer_dir.peer_id) or env.hops(peer_dir.context),
        options=draft.options,
        seen=None if draft.hidden else stale.seen(peer_dir.journal, draft.thread, draft.to),
        last=draft.last,
    )
