"""One request to several peers, and the wait for their replies. Every hub verb is made of these."""

import sqlite3
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from agent_bridge.client import history, sending, wording
from agent_bridge.client.claims import Claim
from agent_bridge.client.courier import Courier
from agent_bridge.client.guards import stale
from agent_bridge.client.records import Message
from agent_bridge.client.rounds import Rounds
from agent_bridge.client.schema import SETTLED, UNREAD
from agent_bridge.protocol import body, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Member
from agent_bridge.system import clock, sandbox

from .authorship import Quote
from .records import Answer

CALL, FAILED = "call", "run_failed"
KEY_CHARACTERS = 200
_STEP_SECONDS = 0.25
# Most answers come sooner, and watching presence costs a request.
_WATCH_AFTER_SECONDS = 1
# Time for an agent to reconnect, or to be restarted and say for itself what happened.
_ABSENCE_SECONDS = 4


class Options(NamedTuple):
    """What a request asks of a persistent agent, and what its reply says of the run. No listener shows them."""

    key: str = ""
    read_only: bool = False
    model: str = ""
    replay_of: str | None = None
    metadata: Mapping[str, Any] | None = None
    run: str | None = None
    session: str | None = None
    hops: int = 0
    quoted: Sequence[Quote] = ()
    """The parts of the text that others wrote."""
    on_behalf: str = ""
    """From an agent: a token for the caller that it is working for."""


def options_of(row: sqlite3.Row) -> Options:
    fields = body.value(row["fields"].decode())
    given = fields.get("options") if isinstance(fields.get("options"), dict) else {}
    texts = {
        name: given[name]
        for name in ("key", "model", "replay_of", "run", "session", "on_behalf")
        if isinstance(given.get(name), str)
    }
    return Options(
        **{name: wording.escape(text[:KEY_CHARACTERS]) for name, text in texts.items()},
        read_only=given.get("read_only") is True,
        metadata=given["metadata"] if isinstance(given.get("metadata"), dict) else None,
        hops=fields.get("hops") or 0,
        quoted=_quotes(given.get("quoted")),
    )


def _quotes(given: object) -> list[Quote]:
    quotes = []
    for item in given if isinstance(given, list) else ():
        match item:
            case [int(line), str(writer), bool(titled)] if writer:
                quotes.append((line, wording.escape(writer[: 2 * KEY_CHARACTERS]), titled))
    return quotes


class Request(NamedTuple):
    text: str
    timeout: float
    type: str = "question"
    thread: str | None = None
    options: Options = Options()
    first_wins: bool = False
    """The first success settles it, and the others are told to stop."""
    needs_text: bool = False
    """An empty answer is a failure."""
    expires: bool = False
    """At the timeout they are told to stop too. Otherwise a late answer comes as mail."""


class Gathering:
    def __init__(self, courier: Courier, check: Callable[[], None], progress: Callable[[Answer], None]) -> None:
        self._courier, self._home, self._check, self._progress = courier, courier.home, check, progress
        self._answers: dict[str, Answer] = {}
        self._pending: dict[str, Member] = {}
        self._absent_since: dict[str, float] = {}
        self._started, self._needs_text = time.monotonic(), False

    def run(self, members: Sequence[Member], request: Request) -> list[Answer]:
        """In the order in which they came. The courier's presence has to be fresh."""
        self._pending, presence = {member.id: member for member in members}, self._courier.presence
        self._needs_text = request.needs_text
        for member in members:
            if member.service and not (member.id in presence and presence[member.id].listening):
                fix = f"Where it lives: agent-bridge agent start {member.role}"
                self._settle(member.id, error="offline", detail=f"{member.role} is not running. {fix}")
        if self._pending:
            with Claim(self._courier) as claim:
                self._send_and_wait(claim, request)
        return list(self._answers.values())

    def _send_and_wait(self, claim: Claim, request: Request) -> None:
        options, journal = request.options, self._home.journal
        draft = sending.Draft(
            request.type,
            request.text,
            list(self._pending),
            request.thread or "",
            hops=options.hops,
            claim=claim.token,
            options={name: value for name, value in options._asdict().items() if value and name != "hops"},
            caught_up=True,
        )
        sent = sending.send(self._courier, draft).id
        has_won = False
        try:
            has_won = self._wait(claim, sent, request)
        except BaseException:
            # Nobody is left to use the answers.
            self._call_off(sent, list(self._pending))
            raise
        # One that went offline would otherwise take it up again when it is back.
        unwanted = [peer for peer, answer in self._answers.items() if answer.error == "interrupted" and not answer.run]
        if has_won or request.expires or (unwanted and not self._pending):
            with journal.db.transaction():
                journal.db.run("UPDATE messages SET claim = ? WHERE id = ?", SETTLED, sent)
                journal.mark_read(journal.db.column("SELECT id FROM messages WHERE reply_to = ?", sent))
            unwanted += self._pending
        self._call_off(sent, unwanted)
        for peer, member in list(self._pending.items()):
            if has_won:
                self._settle(peer, error="outrun", detail="Another peer answered first.")
            else:
                self._settle(
                    peer,
                    error="timeout",
                    detail=f"{member.role} did not answer in {wording.span(request.timeout * 1000)}.",
                )

    def _wait(self, claim: Claim, sent: str, request: Request) -> bool:
        """Returns whether a first success has settled it."""
        deadline, lookout = self._started + request.timeout, None
        with ExitStack() as cleanup:
            while self._pending:
                claim.until(lambda: self._take(sent), min(_STEP_SECONDS, deadline - time.monotonic()))
                if request.first_wins and any(answer.ok for answer in self._answers.values()):
                    return True
                if time.monotonic() >= deadline:
                    break
                self._check()
                if lookout:
                    self._notice_absences(lookout)
                elif (
                    self._pending
                    and time.monotonic() - self._started > _WATCH_AFTER_SECONDS
                    and not sandbox.blocks_network()
                ):
                    lookout = Rounds(self._courier, threading.Event(), listening=False, watch=True)
                    cleanup.callback(lookout.stop)
        return False

    def _take(self, sent: str) -> bool:
        """Returns whether anything came."""
        journal, before = self._home.journal, len(self._pending)
        sql = "SELECT * FROM messages INDEXED BY messages_by_parent WHERE reply_to = ?"
        taken = []
        for row in journal.db.rows(f"{sql} AND {UNREAD} AND origin = 'peer' AND NOT derived ORDER BY rank", sent):
            if row["sender"] in self._pending:
                taken.append(message := history.to_message(self._home, self._home.roster(), row))
                if message.type != "ack":
                    self._read(message, options_of(row))
        if taken:
            with journal.db.transaction():
                journal.mark_read(message.id for message in taken)
                stale.note_read(journal, taken)
        for peer, reason in journal.db.rows(
            "SELECT peer, reason FROM deliveries WHERE id = ? AND state = 'failed'", sent
        ):
            if peer in self._pending:
                self._settle(peer, error="undelivered", detail=f"It was not delivered ({reason}).")
        roster = self._home.roster()
        for peer in [peer for peer in self._pending if not roster.is_present(peer)]:
            self._settle(peer, error="offline", detail="It has left the bridge.")
        return len(self._pending) < before

    def _read(self, message: Message, options: Options) -> None:
        peer, value = str(message.sender.peer_id), message.body
        fields = value if isinstance(value, dict) else {}
        said = {name: text for name, text in fields.items() if isinstance(text, str)}
        if message.type == "declined":
            self._settle(peer, options, error="declined", detail=said.get("reason") or said.get("text") or message.text)
        elif message.type == FAILED:
            # These two are ours to say, and are shown as our own words.
            code = "" if said.get("error") in ("timeout", "outrun") else said.get("error", "")
            self._settle(
                peer, options, error=code if names.SLUG.fullmatch(code) else "failed", detail=said.get("detail", "")
            )
        elif self._needs_text and not message.text.strip():
            self._settle(peer, options, error="empty", detail="Its answer is empty.")
        else:
            # A person's agent may wrap its words, as the protocol allows. A persistent agent's are exact.
            is_wrapped = list(fields) == list(said) == ["text"] and not self._pending[peer].service
            self._settle(peer, options, answer=said["text"] if is_wrapped else message.text)

    def _notice_absences(self, lookout: Rounds) -> None:
        now, presence = time.monotonic(), self._courier.presence
        for peer, member in list(self._pending.items()):
            if (
                not (member.service and lookout.is_current and not lookout.outage and peer in presence)
                or presence[peer].listening
            ):
                self._absent_since.pop(peer, None)
            elif now - self._absent_since.setdefault(peer, now) > _ABSENCE_SECONDS:
                self._settle(
                    peer, error="interrupted", detail=f"{member.role} went offline, so the request was interrupted."
                )

    def _call_off(self, sent: str, peers: list[str]) -> None:
        if to := [peer for peer in peers if self._home.roster().is_present(peer)]:
            with suppress(BridgeError):
                retraction = Content("retract", "", clock.now_ms(), reply_to=sent, hidden=True)
                self._courier.flush(until=self._courier.outbox.add(retraction, to))

    def _settle(
        self,
        peer: str,
        options: Options = Options(),  # noqa: B008
        *,
        answer: str | None = None,
        error: str | None = None,
        detail: str | None = None,
    ) -> None:
        self._pending.pop(peer)
        self._answers[peer] = Answer(
            peer_id=peer,
            role=self._home.roster().members[peer].role,
            ok=error is None,
            answer=answer and answer.encode(errors="replace").decode(),
            error=error,
            detail=detail and wording.cut(detail, 1000),
            seconds=round(time.monotonic() - self._started, 3),
            run=options.run,
            session=options.session,
        )
        self._progress(self._answers[peer])
