"""The requests that reach an agent as mail. Each becomes a job, and the job's outcome becomes the reply.

A request stays unread until its reply is in the outbox, in the same transaction. So after a crash, a request that is
unread and has a run needs only its reply.
"""

import json
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from agent_bridge.client import message_types
from agent_bridge.client.guards.screening import Cleared, Outgoing, program_message
from agent_bridge.client.mailbox import replies
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage import history
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.presentation import plain
from agent_bridge.protocol import body
from agent_bridge.protocol.encoding import dump
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Roster
from agent_bridge.records import Message
from agent_bridge.states import Origin
from agent_bridge.system import clock

from . import authorship
from .authorship import FileSource, Part
from .hub import requests
from .hub.requests import Options
from .hub.streams import OutputSender, is_watched
from .job import Job, key_on_behalf
from .job_queue import JobQueue
from .records import Run, RunStatus
from .store import Store
from .workplace import returned_files

# The functions of an agent that lives in a Python program, by name. Each takes a call's params.
Methods = Mapping[str, Callable[[Any], Any]]

_OUTPUT_CHARACTERS = 8000
_GUARD_REFUSALS = ("secret", "never_sendable", "body_too_large", "body_too_deep", "bad_encoding")


class MailRequests:
    """Keeps an agent's job queue in step with its unread mail. Only the agent's main loop may call it."""

    def __init__(
        self,
        mailbox: Mailbox,
        store: Store,
        queue: JobQueue,
        refusal: Callable[[str], BridgeError | None],
        methods: Methods,
        on_queued: Callable[[], None],
    ) -> None:
        """`refusal` returns why the agent does not serve a peer, or None if it does.

        `on_queued` is called from a job's thread when that has queued mail.
        """
        self._on_queued = on_queued
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir
        self._journal = mailbox.journal
        self._store = store
        self._queue = queue
        self._refusal = refusal
        self._methods = methods

    def review(self, queued: Collection[str], *, may_start: bool) -> set[str]:
        """Answer the requests whose runs have ended, and queue the new ones. Return those that are still wanted."""
        unread_ids = self._journal.inbox.unclaimed_ids(replies.live_claims(self._peer_dir))
        wanted = set()
        ignored = []
        for stored in filter(None, map(self._journal.messages.get, unread_ids)):
            if not _is_request(stored):
                ignored.append(stored.id)
                continue
            if not stored.retracted:
                wanted.add(stored.id)
            if stored.id in queued:
                continue
            if run := self._queue.outcome(stored.id):
                self._reply(stored, run)
            elif may_start:
                self._queue.submit(self._job_for(stored))
        if ignored:
            self._journal.inbox.mark_read(ignored)
        return wanted

    def _job_for(self, stored: StoredMessage) -> Job:
        roster = self._peer_dir.roster()
        sender = str(stored.sender)
        is_owner = sender == self._peer_dir.state.owner
        message = history.to_message(self._peer_dir, roster, stored)
        options = requests.options_of(stored)
        parts = _parts(message, options)
        # An agent that does not say whom it is asking for may be asking for anyone.
        on_behalf = options.on_behalf or (stored.id if options.hops else "")
        job = Job(
            request=stored.id,
            caller=sender,
            caller_role=roster.members[sender].role,
            prompt=authorship.as_written(roster, parts),
            passages=authorship.passages(roster, sender, parts, is_owner=is_owner),
            writer=authorship.writer_for(roster, sender, parts, on_behalf, is_owner=is_owner),
            latest_at=options.latest_at,
            files=_file_sources(roster, stored, options),
            key=_conversation_key(stored, options),
            thread=stored.thread or "",
            hops=options.hops,
            earlier_callers=list(filter(None, options.callers)),
            read_only=options.read_only,
            metadata=options.metadata,
            forward_output=OutputSender(self._mailbox, stored, self._on_queued),
            is_watched=is_watched(options.stream),
            refusal=self._refusal(sender) or _refusal_if_given_up(stored),
        )
        if is_owner:
            self._apply_owners_options(job, options)
        if stored.type == requests.CALL:
            job.prompt = message.text
            job.method = partial(self._call_method, message.text)
        return job

    def _apply_owners_options(self, job: Job, options: Options) -> None:
        # Whoever picks the model picks whose key is spent.
        job.model = options.model
        job.replay_of = options.replay_of
        original = self._store.runs.authorship_of(options.replay_of) if options.replay_of else None
        if original:
            # The owner only repeats the request, and has not written it.
            job.passages = original.passages
            job.writer = original.writer
            job.files = original.files

    def _call_method(self, text: str) -> str:
        call = body.value(text) if body.is_json(text) else None
        fields = call if isinstance(call, dict) else {}
        name = fields.get("method")
        if not isinstance(name, str) or name not in self._methods:
            fix = f"It has: {', '.join(self._methods) or 'none'}."
            raise BridgeError("unknown_method", f"{self._store.agent} has no such method.", fix)
        result = self._methods[name](fields.get("params"))
        return json.dumps({"result": result}, ensure_ascii=False, allow_nan=False)

    def _reply(self, request: StoredMessage, run: Run) -> None:
        caller = request.sender
        if not caller or request.retracted or not self._peer_dir.roster().is_present(caller):
            self._journal.inbox.mark_read([request.id])
            return
        reply = _reply_to(request, run)
        with_files: Cleared | None = None
        if run.files:
            # The guards take a while over large files, so they come before the transaction.
            try:
                with_files = returned_files.cleared_with(self._peer_dir, reply, [caller], run.files)
            except BridgeError as error:
                reply = reply._replace(body=authorship.with_note(reply.body, returned_files.not_sent(run.files, error)))
        with self._journal.transaction():
            if with_files:
                self._mailbox.outbox.add(with_files)
            else:
                self._queue_reply(reply, caller)
            self._journal.inbox.mark_read([request.id])

    def _queue_reply(self, reply: Content, caller: str) -> None:
        """Queue a reply with its secrets masked. If the guards refuse it even so, the caller is told that instead."""
        try:
            self._mailbox.queue(Outgoing(reply, [caller], redact=True))
        except BridgeError as refusal:
            if refusal.code not in _GUARD_REFUSALS:
                raise
            failure = dump({"error": refusal.code, "detail": "The guards refused its answer."}).decode()
            self._mailbox.queue(program_message(reply._replace(type=requests.FAILED, body=failure), [caller]))


def _is_request(message: StoredMessage) -> bool:
    return message.origin is Origin.PEER and not message.derived and message_types.named(message.type).is_request


def _parts(message: Message, options: Options) -> list[Part]:
    """Return a message as a request, divided by who wrote it."""
    if message.type != requests.QUESTION:
        parts = [Part(f"A {message.type} message: {message.text}")]
    elif "webhook" in (options.metadata or {}) and not options.quoted:
        # Version 0.1.0 sends a webhook's text unquoted.
        parts = [Part(message.text, authorship.outsider(options.key))]
    else:
        parts = authorship.split(message.text, options.quoted)
    return parts


def _file_sources(roster: Roster, request: StoredMessage, options: Options) -> list[FileSource]:
    if not request.files:
        return []
    sender = str(request.sender)
    origins = authorship.file_origins(roster, sender, options.file_writers[: len(request.files)])
    return [FileSource(request.id, sender, request.type, plain.label(roster, sender), origins)]


def _conversation_key(request: StoredMessage, options: Options) -> str:
    if not options.on_behalf:
        return options.key
    return key_on_behalf(options.key or request.thread or "", options.on_behalf)


def _refusal_if_given_up(request: StoredMessage) -> BridgeError | None:
    has_expired = bool(request.expires_at and request.expires_at < clock.now_ms())
    if request.retracted or has_expired:
        return BridgeError("cancelled", "Its caller had given up before it could start.")
    return None


def _reply_to(request: StoredMessage, run: Run) -> Content:
    if run.status == RunStatus.DONE:
        kind = "answer"
        text = run.answer or ""
    elif run.status == RunStatus.DECLINED:
        kind = requests.DECLINED
        text = dump({"reason": run.detail}).decode()
    else:
        kind = requests.FAILED
        text = dump({"error": run.error, "detail": run.detail, "output": _last_output(run)}).decode()
    options: dict[str, object] = {"run": run.id, "session": run.session}
    options |= Options(input_tokens=run.input_tokens, output_tokens=run.output_tokens).on_the_wire()
    return Content(kind, text, clock.now_ms(), request.thread, request.id, options=options)


def _last_output(run: Run) -> str | None:
    """Return the end of a failed run's output. A late reply is read as mail, where more would cost its reader."""
    if run.output and len(run.output) > _OUTPUT_CHARACTERS:
        return "…" + run.output[-_OUTPUT_CHARACTERS:]
    return run.output
