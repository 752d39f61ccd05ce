"""One `send`: check it, address it, save it, relay it, and say how it went."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.protocol import body, crypto, names
from agent_bridge.protocol.errors import BridgeError, SavedForLater, Unreachable
from agent_bridge.protocol.limits import LATEST_MS
from agent_bridge.protocol.message import Content, File
from agent_bridge.system import clock

from . import addressing, history, overview, threads, tuning, vocabulary
from .courier import Courier
from .folder import Home
from .guards import loops, secrets, stale
from .records import Recipient, Sent

# An agent that is told its send failed tends to try again, whatever else the error says.
_REPEAT_MS = 10 * 60_000
NO_LISTENER = "no listener running."


class Draft(NamedTuple):
    type: str
    body: str = ""
    to: Sequence[str] = ()
    thread: str | None = None
    """None follows `reply_to`. Empty is no thread, even for a reply."""
    reply_to: str | None = None
    files: tuple[File, ...] = ()
    wake: tuple[str, ...] | None = None
    hidden: bool = False
    expires_in_ms: int | None = None
    hops: int = 0
    claim: str | None = None
    default_thread: str | None = None
    """For when `thread` and `reply_to` are both None."""
    body_name: str = ""
    """Of the file that the body came from."""
    redact: bool = False
    allow_secret: str | None = None
    options: Mapping[str, object] | None = None
    caught_up: bool = False
    """The caller has just been to the relay."""


def send(courier: Courier, draft: Draft) -> Sent:
    home = courier.home
    draft = draft._replace(
        type=names.slug(draft.type, "type"), thread=draft.thread and names.slug(draft.thread, "thread")
    )
    body.check(draft.body)
    home.require_membership()
    screened = secrets.screen(
        home, draft.body, draft.body_name, draft.files, redact=draft.redact, approval=draft.allow_secret
    )
    draft = draft._replace(body=screened.body, files=screened.files)
    if not draft.caught_up:
        courier.presence.clear()
    listening = home.is_listening()
    outage: BridgeError | None = None
    # A reply's recipient is fixed whatever the roster says, and a listener has fetched the mail.
    if not (draft.caught_up or (listening and draft.reply_to and not draft.to)):
        try:
            courier.catch_up()
        except Unreachable as error:
            outage = error
        home.require_membership()

    parent = history.find(home, draft.reply_to) if draft.reply_to else None
    draft = draft._replace(reply_to=parent.id if parent else None)
    # As it was asked for: the default thread may change between a send and its repeat.
    asked = draft._replace(default_thread=None)
    default = parent.thread if parent else draft.default_thread and names.slug(draft.default_thread, "thread")
    thread = (default if draft.thread is None else draft.thread) or None
    if message_id := _stalled(courier, asked):
        thread = home.journal.db.value("SELECT thread FROM messages WHERE id = ?", message_id)
    draft = draft._replace(thread=thread)
    if message_id is None:
        try:
            to = addressing.recipients(home, draft.to, thread, parent)
        except BridgeError as error:
            if outage:
                error.message += " The relay is unreachable, so a peer that joined lately would not be known."
            raise
        message_id = courier.outbox.add(_content(home, draft, to), to, draft.claim)
    if not outage:
        outage = _relay(courier, message_id)
    if outage and home.journal.state_of(message_id) == "local":
        raise _saved_for_later(courier, asked, message_id, outage)
    return _outcome(courier, draft, message_id, screened.warnings)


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


def _content(home: Home, draft: Draft, to: Sequence[str]) -> Content:
    now = clock.now_ms()
    return Content(
        draft.type,
        draft.body,
        now,
        draft.thread,
        draft.reply_to,
        draft.files,
        wake=() if draft.type == "ack" else draft.wake,
        hidden=draft.hidden,
        expires_at=None if draft.expires_in_ms is None else max(0, min(now + draft.expires_in_ms, LATEST_MS)),
        hops=draft.hops or tuning.hops(),
        options=draft.options,
        seen=None if draft.hidden else stale.seen(home.journal, draft.thread, to),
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


def _request(draft: Draft) -> str:
    parts = [draft.type, draft.body, repr((sorted(draft.to), draft.thread, draft.reply_to, draft.claim))]
    return crypto.digest("send", *parts, *(piece for file in draft.files for piece in file)).hex()


def _stalled(courier: Courier, draft: Draft) -> str | None:
    db, now = courier.journal.db, clock.now_ms()
    if not db.row("SELECT 1 FROM stalled WHERE until > ? LIMIT 1", now):
        return None
    row = db.row("SELECT id FROM stalled WHERE request = ? AND until > ?", _request(draft), now)
    return row[0] if row else None


def _saved_for_later(courier: Courier, draft: Draft, message_id: str, outage: BridgeError) -> SavedForLater:
    db, now = courier.journal.db, clock.now_ms()
    with suppress(BridgeError), db.transaction():
        db.run("DELETE FROM stalled WHERE until <= ?", now)
        db.insert("stalled", request=_request(draft), id=message_id, until=now + _REPEAT_MS)
    how = "" if courier.home.is_listening() else f" once `{courier.home.command('wait')}` or any command reaches it"
    saved = f"{names.short(message_id)} is saved and will go by itself{how}; do not send it again."
    error = SavedForLater(outage.code, f"{outage.message} {saved}", outage.fix)
    error.id, error.thread = message_id, db.value("SELECT thread FROM messages WHERE id = ?", message_id)
    return error


def _outcome(courier: Courier, draft: Draft, message_id: str, masked: Sequence[str]) -> Sent:
    home, roster = courier.home, courier.home.roster()
    deliveries = sorted(courier.outbox.deliveries(message_id), key=lambda d: roster.members[d.peer].joined)
    failures = [courier.outbox.explain(delivery) for delivery in deliveries if delivery.state == "failed"]
    if all(delivery.state in ("failed", "local") for delivery in deliveries):
        home.require_membership()
    if deliveries and len(failures) == len(deliveries):
        raise BridgeError("undelivered", " ".join(failures), f"See who is there: {home.command('status')}")
    warnings = [*failures, *masked, *([] if draft.hidden else _cautions(home, draft))]
    peers = (overview.peer(courier, roster.members[delivery.peer]) for delivery in deliveries)
    return Sent(
        id=message_id,
        thread=draft.thread,
        state=home.journal.state_of(message_id) or "local",
        recipients=tuple(
            Recipient(
                peer_id=peer.peer_id,
                role=peer.role,
                listening=peer.listening,
                last_seen=peer.last_seen,
                woke_at=peer.woke_at,
                state=delivery.state,
            )
            for peer, delivery in zip(peers, deliveries, strict=True)
        ),
        warnings=tuple(warnings),
    )


def _cautions(home: Home, draft: Draft) -> Iterator[str]:
    yield from vocabulary.warnings(draft.type, draft.body)
    if (draft.thread or "") in loops.paused(home.journal):
        yield loops.warning(home, draft.thread or "")
    elif unread := stale.unread_in(home.journal, draft.thread, besides=draft.reply_to):
        yield f"This thread has {unread} unread, which this message crossed. See: {home.command('inbox')}"
    if not (draft.claim or home.is_listening() or threads.is_resting(home.journal, home.roster())):
        yield f"{NO_LISTENER} Start one in the background: {home.command('wait')}"
