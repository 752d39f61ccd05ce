"""Sending one request to several peers, and waiting for their replies.

The wait makes no call to the relay. A claim sees that mail is fetched, and a subscription that presence is, so any
number of requests share the peer's two polls.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from agent_bridge.agents.records import Answer
from agent_bridge.client.guards import stale
from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.mailbox import open_requests
from agent_bridge.client.mailbox.control import RETRACT
from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.mailbox.replies import Claim
from agent_bridge.client.mailbox.sending import UploadInterrupted
from agent_bridge.client.storage import history
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.client.storage.tables.messages import SETTLED
from agent_bridge.client.sync.subscription import Demand, Subscription
from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Member
from agent_bridge.records import Attachment, Message
from agent_bridge.states import Activity, FileState, MessageState, Origin
from agent_bridge.system import clock

from . import request_files, streams
from .requests import DECLINED, FAILED, Options, Request, options_of

# Presence is first watched after one step, since most answers come sooner and watching costs a request.
_STEP_SECONDS = 1.0
# An absent agent gets this long to reconnect, or to be restarted and say for itself what happened.
_ABSENCE_SECONDS = 4
_DETAIL_CHARACTERS = 1000
# These errors are shown as our own words, so a peer may not report them.
_OUR_OWN_ERRORS = ("timeout", "outrun")
_NO_OPTIONS = Options()


class ReplyCollector:
    """Owns the state of one request: who has yet to reply, and what the others said. One thread calls `run`, once."""

    def __init__(
        self,
        mailbox: Mailbox,
        request: Request,
        check: Callable[[], None],
        on_answer: Callable[[Answer], None],
        on_warning: Callable[[str], None],
    ) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir
        self._journal = mailbox.journal
        self._request = request
        self._check = check
        self._on_answer = on_answer
        self._on_warning = on_warning
        self._started = time.monotonic()
        self._pending: dict[str, Member] = {}
        self._answers: list[Answer] = []
        self._absent_since: dict[str, float] = {}
        self._outputs = streams.OutputReceiver()
        self._awaiting_files: dict[str, StoredMessage] = {}
        """The answers whose large files are still on their way, by their writers."""

    def run(self, members: Sequence[Member]) -> list[Answer]:
        """Return an answer or a failure for each peer, in the order in which they came.

        The caller must just have fetched the peers' presence.
        """
        self._pending = {member.id: member for member in members}
        for member in members:
            if self._is_stopped_agent(member):
                fix = f"Where it lives: agent-bridge agent start {member.role}"
                self._fail(member.id, "offline", f"{member.role} is not running. {fix}")
        if self._pending:
            with self._mailbox.claim(self._check) as claim:
                self._send_and_wait(claim)
        return self._answers

    def _send_and_wait(self, claim: Claim) -> None:
        message_id = self._send(claim)
        try:
            self._wait(claim, message_id)
        except BaseException:
            self._take_back(message_id)
            raise
        for peer in list(self._awaiting_files):
            self._settle_without_files(peer)
        self._call_off_the_rest(message_id)
        self._fail_the_rest()

    def _send(self, claim: Claim) -> str:
        request = self._request
        stream = streams.window(request.timeout, is_watched=request.on_output is not None)
        writers = [file.writer for file in request.files]
        options = request.options._replace(stream=stream, file_writers=writers if any(writers) else ())
        draft = Draft(
            request.type,
            request.text,
            to=list(self._pending),
            thread=request.thread or "",
            hops=request.options.hops,
            claim=claim.token,
            options=options.on_the_wire(),
            redact=request.redact,
            caught_up=True,
        )
        try:
            outcome = self._mailbox.send(request_files.attach(self._peer_dir, draft, request.files))
        except UploadInterrupted as interrupt:
            with suppress(BridgeError):
                self._mailbox.retract(interrupt.message_id)
            raise KeyboardInterrupt from None
        except KeyboardInterrupt:
            # The request may be in the outbox already, and would go by itself.
            if message_id := self._journal.requests.sent_under(claim.token):
                self._take_back(message_id)
            raise
        except BridgeError as refusal:
            if request.files:
                request_files.reword(refusal)
            raise
        for warning in request_files.warnings(outcome.cautions) if request.files else ():
            self._on_warning(warning)
        return outcome.sent.id

    def _wait(self, claim: Claim, message_id: str) -> None:
        """Return once every peer has replied or failed, one has won a race, or the time is up."""
        deadline = self._started + self._request.timeout
        subscription = None
        with ExitStack() as cleanup:
            while self._pending:
                timeout = min(_STEP_SECONDS, deadline - time.monotonic())
                claim.until(lambda: self._take_news(claim, message_id), timeout)
                if self._is_won() or time.monotonic() >= deadline:
                    return
                if subscription:
                    self._notice_absences(subscription)
                elif self._is_presence_worth_watching():
                    subscription = cleanup.enter_context(self._mailbox.subscribe(Demand.NONE, presence=True))

    def _is_won(self) -> bool:
        return self._request.first_wins and any(answer.ok for answer in self._answers)

    # Replies.

    def _take_news(self, claim: Claim, message_id: str) -> bool:
        """Take in the replies and failures so far, and return whether any settled a peer."""
        settled_before = len(self._answers)
        self._take_replies(claim)
        for delivery in self._journal.outbox.deliveries(message_id):
            if delivery.state == MessageState.FAILED and delivery.peer in self._pending:
                self._fail(delivery.peer, "undelivered", f"It was not delivered ({delivery.reason}).")
        roster = self._peer_dir.roster()
        for peer in list(self._pending):
            if not roster.is_present(peer):
                self._fail(peer, "offline", "It has left the bridge.")
        return len(self._answers) > settled_before

    def _take_replies(self, claim: Claim) -> None:
        taken = []
        for reply in claim.unread_replies():
            is_written_by_peer = reply.origin is Origin.PEER and not (reply.hidden or reply.derived)
            if is_written_by_peer and reply.sender in self._pending:
                if self._is_held_for_files(reply):
                    continue
                taken.append(reply)
                if reply.type != "ack":
                    self._read(reply)
            elif reply.hidden and reply.type == streams.OUTPUT and reply.sender in self._pending:
                taken.append(reply)
                self._read_output(reply)
        claim.mark_read(taken)

    def _is_held_for_files(self, reply: StoredMessage) -> bool:
        """Return whether a reply has to wait for large files: its own, or those of its writer's earlier answer."""
        peer = str(reply.sender)
        if self._awaiting_files.get(peer, reply).id != reply.id:
            return True
        self._awaiting_files.pop(peer, None)
        is_answer = reply.type not in ("ack", DECLINED, FAILED)
        if is_answer and reply.files and _has_files_arriving(self._message(reply)):
            self._awaiting_files[peer] = reply
        return peer in self._awaiting_files

    def _settle_without_files(self, peer: str) -> None:
        """Take an answer whose files cannot be waited for any longer. Each of them says whether it is here."""
        reply = self._awaiting_files.pop(peer)
        self._read(reply)
        self._journal.inbox.mark_read([reply.id])

    def _message(self, reply: StoredMessage) -> Message:
        return history.to_message(self._peer_dir, self._peer_dir.roster(), reply)

    def _read_output(self, piece: StoredMessage) -> None:
        text = self._outputs.add(piece)
        if text and self._request.on_output:
            self._request.on_output(text)

    def _read(self, reply: StoredMessage) -> None:
        peer = str(reply.sender)
        options = options_of(reply)
        message = self._message(reply)
        value = message.body
        fields = value if isinstance(value, dict) else {}
        texts = {name: text for name, text in fields.items() if isinstance(text, str)}
        if message.type == DECLINED:
            self._fail(peer, "declined", texts.get("reason") or texts.get("text") or message.text, options)
        elif message.type == FAILED:
            code = _error_code(texts.get("error", ""))
            self._fail(peer, code, texts.get("detail", ""), options, output=texts.get("output"))
        elif self._request.needs_text and not (message.text.strip() or message.attachments):
            self._fail(peer, "empty", "Its answer is empty.", options)
        else:
            # A person's agent may wrap its words, as the protocol allows. A persistent agent's are exact.
            is_wrapped = len(fields) == 1 and "text" in texts and not self._pending[peer].service
            text = texts["text"] if is_wrapped else message.text
            self._settle(peer, options, answer=text.encode(errors="replace").decode(), files=message.attachments)

    # Presence.

    def _is_stopped_agent(self, member: Member, *, is_fresh: bool = True) -> bool:
        """Return whether this is a persistent agent that is known not to be running. A person's may be away."""
        if not member.service:
            return False
        return self._mailbox.peer(member.id, is_fresh=is_fresh).presence == Activity.OFFLINE

    def _is_presence_worth_watching(self) -> bool:
        has_waited = time.monotonic() - self._started >= _STEP_SECONDS
        return has_waited and any(member.service for member in self._pending.values())

    def _notice_absences(self, subscription: Subscription) -> None:
        now = time.monotonic()
        for peer, member in list(self._pending.items()):
            if not self._is_stopped_agent(member, is_fresh=subscription.presence.is_live):
                self._absent_since.pop(peer, None)
                continue
            absent_since = self._absent_since.setdefault(peer, now)
            if now - absent_since >= _ABSENCE_SECONDS:
                self._fail(peer, "interrupted", f"{member.role} went offline, so the request was interrupted.")

    # Ending.

    def _take_back(self, message_id: str) -> None:
        """Close a request whose answers nobody is left to use."""
        if all(answer.error == "offline" for answer in self._answers):
            with suppress(BridgeError), self._journal.transaction():
                stale.retract(self._journal, self._peer_dir.peer_id, message_id)
        self._retract(message_id, list(self._pending))

    def _call_off_the_rest(self, message_id: str) -> None:
        """Tell the peers whose answers are no longer wanted to stop."""
        # An agent that went offline would otherwise take the request up again when it is back.
        unwanted = [answer.peer_id for answer in self._answers if answer.error == "interrupted" and not answer.run]
        if self._is_won() or self._request.expires or (unwanted and not self._pending):
            self._discard_later_replies(message_id)
            unwanted += self._pending
        self._retract(message_id, unwanted)

    def _discard_later_replies(self, message_id: str) -> None:
        journal = self._journal
        with journal.transaction():
            journal.messages.set_claim(message_id, SETTLED)
            journal.inbox.mark_read(reply.id for reply in journal.messages.replies_to(message_id))

    def _retract(self, message_id: str, peers: Sequence[str]) -> None:
        present = [peer for peer in peers if self._peer_dir.roster().is_present(peer)]
        if present:
            with suppress(BridgeError), self._journal.transaction():
                open_requests.take_back(self._journal, message_id, present)
            retraction = Content(RETRACT, "", clock.now_ms(), reply_to=message_id, hidden=True)
            with suppress(BridgeError):
                self._mailbox.deliver(program_message(retraction, present))

    def _fail_the_rest(self) -> None:
        is_won = self._is_won()
        for peer, member in list(self._pending.items()):
            if is_won:
                self._fail(peer, "outrun", "Another peer answered first.")
            else:
                waited = wording.span(self._request.timeout * 1000)
                self._fail(peer, "timeout", f"{member.role} did not answer in {waited}.")

    def _fail(
        self, peer: str, error: str, detail: str, options: Options = _NO_OPTIONS, *, output: str | None = None
    ) -> None:
        if peer in self._awaiting_files:
            self._settle_without_files(peer)
            return
        output = output.encode(errors="replace").decode() if output else self._outputs.of(peer)
        self._settle(peer, options, error=error, detail=wording.cut(detail, _DETAIL_CHARACTERS), output=output)

    def _settle(
        self,
        peer: str,
        options: Options,
        *,
        answer: str | None = None,
        error: str | None = None,
        detail: str | None = None,
        output: str | None = None,
        files: tuple[Attachment, ...] = (),
    ) -> None:
        member = self._pending.pop(peer)
        settled = Answer(
            peer_id=peer,
            role=member.role,
            ok=error is None,
            answer=answer,
            error=error,
            detail=detail,
            seconds=round(time.monotonic() - self._started, 3),
            run=options.run,
            session=options.session,
            files=files,
            output=output,
            input_tokens=options.input_tokens,
            output_tokens=options.output_tokens,
        )
        self._answers.append(settled)
        self._on_answer(settled)


def _has_files_arriving(message: Message) -> bool:
    return any(file.state == FileState.ARRIVING for file in message.attachments)


def _error_code(reported: str) -> str:
    """Return the code for a failure that a peer reported."""
    return reported if names.SLUG.fullmatch(reported) and reported not in _OUR_OWN_ERRORS else "failed"
