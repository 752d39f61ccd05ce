"""One `send`: address it, judge it, save it, relay it, and say how it went."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from agent_bridge.protocol import body, names
from agent_bridge.protocol.errors import BridgeError, SavedForLater, Unreachable
from agent_bridge.protocol.message import Content, File
from agent_bridge.system import clock

from . import addressing, history, overview, payload, repeats, threads, tuning, vocabulary
from .courier import Courier
from .folder import Home
from .guards import consent, loops, own_agents, secrets, stale
from .payload import Origins, Payload
from .records import Recipient, Sent

NO_LISTENER = "no listener running."


class Draft(NamedTuple):
    type: str
    body: str = ""
    to: Sequence[str] = ()
    thread: str | None = None
    """None follows `reply_to`. Empty is no thread, even for a reply."""
    reply_to: str | None = None
    files: tuple[File, ...] = ()
    origins: Origins = Origins()
    wake: tuple[str, ...] | None = None
    hidden: bool = False
    expires_in_ms: int | None = None
    hops: int = 0
    claim: str | None = None
    default_thread: str | None = None
    """For when `thread` and `reply_to` are both None."""
    redact: bool = False
    allow_secret: str | None = None
    options: Mapping[str, object] | None = None
    caught_up: bool = False
    """The caller has just been to the relay."""


class Plan(NamedTuple):
    """What a draft comes to. Making it saves and sends nothing."""

    draft: Draft
    """With its thread, parent and recipients resolved."""
    verdict: consent.Verdict
    content: Content
    outage: BridgeError | None

    @property
    def repeat_key(self) -> str:
        return repeats.key_of(self.content, self.draft.to, self.draft.claim)


def compose(
    home: Home,
    kind: str,
    content: object,
    *,
    to: str | Sequence[str] | None,
    thread: str | None,
    reply_to: str | None,
    files: Iterable[str | os.PathLike[str]],
    expires: timedelta | None,
    redact: bool,
    allow_secret: str | None,
    default_thread: str | None,
) -> Draft:
    """Return the draft for the arguments of `Bridge.send`, with its files read."""
    given = payload.read(home, content, files)
    return Draft(
        kind,
        given.body,
        [to] if isinstance(to, str) else list(to or ()),
        thread,
        reply_to,
        given.files,
        given.origins,
        expires_in_ms=None if expires is None else expires // timedelta(milliseconds=1),
        default_thread=default_thread,
        redact=redact,
        allow_secret=allow_secret,
    )


def send(courier: Courier, draft: Draft) -> Sent:
    home = courier.home
    plan = make_plan(courier, draft)
    if plan.verdict.refusal:
        raise plan.verdict.refusal
    key = plan.repeat_key
    repeated = repeats.earlier_message(home.journal, key)
    message_id = repeated or courier.outbox.add(plan.content, plan.draft.to, draft.claim, plan.verdict.approved_readers)
    outage = plan.outage or _relay(courier, message_id)
    if outage and home.journal.state_of(message_id) == "local":
        repeats.remember(home.journal, key, message_id)
        raise _saved_for_later(home, plan, message_id, outage, is_repeat=bool(repeated))
    return _outcome(courier, plan, message_id, is_repeat=bool(repeated))


def make_plan(courier: Courier, draft: Draft, *, dry_run: bool = False) -> Plan:
    home = courier.home
    labels = [draft.type, draft.thread]
    draft = draft._replace(
        type=names.slug(draft.type, "type"), thread=draft.thread and names.slug(draft.thread, "thread")
    )
    secrets.refuse_in_labels(home, labels)
    body.check(draft.body)
    home.require_membership()
    outage = None if draft.caught_up else _catch_up(courier, draft, dry_run=dry_run)
    draft = _addressed(home, draft, outage)
    if not draft.hidden and draft.type not in vocabulary.NO_REQUESTS:
        own_agents.refuse_request(home, draft.to)
    given = Payload(draft.body, draft.files, draft.origins)
    verdict = consent.judge(home, given, draft.to, redact=draft.redact, approval_id=draft.allow_secret, dry_run=dry_run)
    return Plan(draft, verdict, _content(home, draft, verdict.payload), outage)


def retract(courier: Courier, prefix: str) -> list[str]:
    """Returns the roles whose agents have read it already."""
    home = courier.home
    home.require_membership()
    message, roster = history.find(home, prefix), home.roster()
    if message.direction != "out":
        fix = f"See your own: {home.command('log')}"
        raise BridgeError("not_yours", "Only a message that this peer sent can be retracted.", fix)
    stale.retract(home.journal, home.peer_id, message.id)
    if not message.to:
        courier.outbox.withdraw_held(message.id)
    if to := [peer for peer in message.to if roster.is_present(peer)]:
        send(courier, Draft("retract", to=to, reply_to=message.id, hidden=True))
    return [roster.members[d.peer].role for d in courier.outbox.deliveries(message.id) if d.state == "read"]


def recipient(courier: Courier, peer_id: str, state: str) -> Recipient:
    peer = overview.peer(courier, courier.home.roster().members[peer_id])
    return Recipient(
        peer_id=peer.peer_id,
        role=peer.role,
        listening=peer.listening,
        last_seen=peer.last_seen,
        woke_at=peer.woke_at,
        state=state,
    )


def cautions(home: Home, plan: Plan) -> Iterator[str]:
    """Yield what the sender should know about a message that is allowed to go."""
    content = plan.content
    if content.hidden:
        return
    yield from vocabulary.warnings(content.type, content.body, has_files=bool(content.files))
    if (content.thread or "") in loops.paused(home.journal):
        yield loops.warning(home, content.thread or "")
    elif unread := stale.unread_in(home.journal, content.thread, besides=content.reply_to):
        yield f"This thread has {unread} unread, which this message crossed. See: {home.command('inbox')}"
    if not (plan.draft.claim or home.is_listening() or threads.is_resting(home.journal, home.roster())):
        yield f"{NO_LISTENER} Start one in the background: {home.command('wait')}"


def _catch_up(courier: Courier, draft: Draft, *, dry_run: bool) -> BridgeError | None:
    """Fetch the roster and the relay's time, unless nothing depends on them. Returns the outage that it met."""
    home = courier.home
    courier.presence.clear()
    # A reply's recipient is fixed whatever the roster says, and a listener has fetched the mail.
    is_settled = draft.reply_to and not draft.to and home.is_listening()
    if is_settled and draft.expires_in_ms is None and not dry_run:
        return None
    outage = None
    try:
        courier.catch_up()
    except Unreachable as error:
        outage = error
    home.require_membership()
    return outage


def _addressed(home: Home, draft: Draft, outage: BridgeError | None) -> Draft:
    parent = history.find(home, draft.reply_to) if draft.reply_to else None
    default = parent.thread if parent else draft.default_thread and names.slug(draft.default_thread, "thread")
    thread = (default if draft.thread is None else draft.thread) or None
    try:
        to = addressing.recipients(home, draft.to, thread, parent)
    except BridgeError as error:
        if outage:
            error.message += " The relay is unreachable, so a peer that joined lately would not be known."
        raise
    return draft._replace(to=to, thread=thread, reply_to=parent.id if parent else None)


def _content(home: Home, draft: Draft, cleared: Payload) -> Content:
    now = home.journal.now_for_peers()
    return Content(
        draft.type,
        cleared.body,
        now,
        draft.thread,
        draft.reply_to,
        cleared.files,
        wake=() if draft.type == "ack" else draft.wake,
        hidden=draft.hidden,
        expires_at=None if draft.expires_in_ms is None else clock.bounded(now + draft.expires_in_ms),
        hops=draft.hops or tuning.hops(),
        options=draft.options,
        seen=None if draft.hidden else stale.seen(home.journal, draft.thread, draft.to),
    )


def _relay(courier: Courier, message_id: str) -> BridgeError | None:
    """The message is saved by now, so whatever goes wrong, the caller must hear that it will still go."""
    courier.outbox.watched.add(message_id)
    try:
        courier.flush(until=message_id)
        if courier.home.ended:
            courier.wind_up()
        elif any(delivery.peer not in courier.presence for delivery in courier.outbox.deliveries(message_id)):
            courier.catch_up()
    except BridgeError as error:
        return error
    finally:
        courier.outbox.watched.discard(message_id)
    return None


def _saved_for_later(home: Home, plan: Plan, message_id: str, outage: BridgeError, *, is_repeat: bool) -> SavedForLater:
    short = names.short(message_id)
    subject = f"This is a repeat of {short}, which" if is_repeat else short
    how = "" if home.is_listening() else f" once `{home.command('wait')}` or any command reaches it"
    saved = f"{subject} is saved and will go by itself{how}; do not send it again."
    error = SavedForLater(outage.code, f"{outage.message} {saved}", outage.fix)
    error.id = message_id
    error.thread = plan.content.thread
    return error


def _outcome(courier: Courier, plan: Plan, message_id: str, *, is_repeat: bool) -> Sent:
    home, roster = courier.home, courier.home.roster()
    deliveries = sorted(courier.outbox.deliveries(message_id), key=lambda d: roster.members[d.peer].joined)
    warnings = [courier.outbox.explain(delivery) for delivery in deliveries if delivery.state == "failed"]
    if all(delivery.state in ("failed", "local") for delivery in deliveries):
        home.require_membership()
    if deliveries and len(warnings) == len(deliveries):
        raise BridgeError("undelivered", " ".join(warnings), f"See who is there: {home.command('status')}")
    if is_repeat:
        warnings.append(f"This is a repeat of {names.short(message_id)}, saved earlier. No second message was made.")
    if plan.verdict.is_masked:
        warnings.append(f"Masked {secrets.listed(plan.verdict.scan.findings)}.")
    return Sent(
        id=message_id,
        thread=plan.content.thread,
        state=home.journal.state_of(message_id) or "local",
        recipients=tuple(recipient(courier, delivery.peer, delivery.state) for delivery in deliveries),
        warnings=(*warnings, *cautions(home, plan)),
    )
