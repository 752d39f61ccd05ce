"""An agent at work as a peer: requests and tasks become jobs, and their outcomes replies and moves.

A request stays unread until its reply is in the outbox, in the same transaction. So after a crash, what is unread
and has a run only needs its reply. Nothing polls: the courier and the jobs ring a bell.
"""

import json
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import agent_bridge.tasks
from agent_bridge.client import claims, history, services, vocabulary, wording
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Home
from agent_bridge.client.records import Message
from agent_bridge.client.rounds import Rounds
from agent_bridge.client.schema import UNREAD
from agent_bridge.protocol import body
from agent_bridge.protocol.encoding import dump
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock

from . import authorship, requests
from .access import Access
from .authorship import Part, Passage
from .profile import Profile
from .records import Answer, Run
from .store import new_id
from .work import Job, interrupted
from .worker import Worker

log = logging.getLogger("agent_bridge.agent")

Methods = Mapping[str, Callable[[Any], Any]]

# To notice that its folder has been deleted.
_IDLE_SECONDS = 30
_RETRY_SECONDS = 5
_STOP_SECONDS = 3


class Server:
    def __init__(self, profile: Profile, home: Home, methods: Methods | None = None) -> None:
        self.profile, self.home, self.methods = profile, home, methods or {}
        self.courier, self._bell, self._stopping = Courier(home), threading.Event(), False
        self._rounds: Rounds | None = None
        self.worker = Worker(profile, self.courier, self._bell.set)
        self._access = Access(profile, self.worker.store)
        self._access.adopt(home)

    @contextmanager
    def online(self) -> Iterator[None]:
        """Entered once the relay has answered or failed to."""
        with ExitStack() as cleanup:
            cleanup.enter_context(self.home.listening())
            self.home.journal.set("description", self.profile.settings().description)
            self._rounds = Rounds(self.courier, self._bell, listening=True)
            cleanup.callback(self._wind_down)
            while not (self._rounds.caught_up or self._rounds.crash):
                time.sleep(0.01)
            yield

    def serve(self) -> None:
        """Until it is stopped, its bridge ends, or its profile or state folder goes."""
        while not (self._stopping or self.home.ended) and self.profile.file.exists():
            self.home.require_folder()
            assert self._rounds
            self._bell.clear()
            try:
                if crash := self._rounds.crash:
                    self._rounds.stop()
                    time.sleep(_RETRY_SECONDS)
                    self._rounds = Rounds(self.courier, self._bell, listening=True)
                    raise crash
                if self._rounds.is_current:
                    self._access.settle(self.home)
                self._pass(may_start=True)
                self._rounds.journal_changed()
            except BridgeError as error:
                log.error("%s", error)
                self._bell.wait(_RETRY_SECONDS)
                continue
            self._bell.wait(_IDLE_SECONDS)

    def stop(self) -> None:
        self._stopping = True
        self._bell.set()

    def ask_here(self, request: requests.Request) -> Answer:
        """For its own endpoint, which has checked that the caller is the owner. It needs no relay."""
        owner, options = self.home.roster().members[self.home.journal.get(services.OWNER)], request.options
        job = Job(
            new_id("here"),
            owner.id,
            owner.role,
            request.text,
            [Passage(request.text)],
            authorship.OWNER,
            options.key,
            model=options.model,
            metadata=options.metadata,
        )
        self.worker.submit(job)
        if not job.done.wait(request.timeout):
            self.worker.cancel(job, BridgeError("run_timeout", "It did not finish in the time that its caller gave."))
            job.done.wait(_STOP_SECONDS)
        if not (run := self.worker.outcome(job.request)):
            raise interrupted(self.profile.name)
        outcome = {
            "answer": run.answer,
            "error": run.error,
            "detail": run.detail,
            "run": run.id,
            "session": run.session,
        }
        return Answer(peer_id=self.home.peer_id, role=run.agent, ok=not run.error, seconds=run.seconds or 0, **outcome)

    def refusal(self, peer: str) -> BridgeError | None:
        """Return why it will not serve this peer, or None if it will."""
        member = self.home.roster().members[peer]
        if peer == self.home.journal.get(services.OWNER) or self._access.serves(self.home, member):
            return None
        if self._access.is_unchosen(member):
            self._tell_owner(f"unserved {self.home.peer_id} {peer}", self._access.why_not(self.home, member))
        fix = f"Its owner can run: {self._access.command(self.home, member)}"
        return BridgeError("declined", f"{self.profile.name} does not serve {member.role}.", fix)

    def _tell_owner(self, event: str, text: str) -> None:
        """Leave a quiet notice in the owner's journal, once for each event."""
        owner = self.home.journal.get(services.OWNER)
        if owner in self.home.folder.peer_ids():
            Home(self.home.folder, owner).journal.add_notice(event, "peer_not_served", text, wakes=False)

    def _wind_down(self) -> None:
        self.worker.shut_down(_STOP_SECONDS)
        if self._rounds:
            self._rounds.stop()
        with suppress(BridgeError):
            self._pass(may_start=False)
            self.courier.try_sync()

    def _pass(self, *, may_start: bool) -> None:
        journal, jobs, wanted = self.home.journal, self.worker.jobs(), set[str]()
        live = " ".join(claims.live(self.home))
        sql = f"SELECT id, origin = 'peer' AND NOT derived AND type NOT IN {vocabulary.NO_REQUESTS} FROM messages"
        rows = journal.db.rows(f"{sql} WHERE {UNREAD} AND NOT {claims.CLAIMED} ORDER BY rank, position", live)
        if others := [message_id for message_id, is_request in rows if not is_request]:
            journal.mark_read(others)
        for row in filter(None, (journal.message(message_id) for message_id, is_request in rows if is_request)):
            if not row["retracted"]:
                wanted.add(row["id"])
            if row["id"] in jobs:
                continue
            if run := self.worker.outcome(row["id"]):
                self._reply(row, run)
            elif may_start:
                self.worker.submit(self._job(row))
        if journal.get(agent_bridge.tasks.EVENTS_AT):
            from .chores import Chores

            wanted |= Chores(self.home, self.worker, self.refusal).do(jobs, may_start=may_start)
        for request, job in jobs.items():
            if request not in wanted and request.startswith(("msg_", "task_")):
                self.worker.cancel(job, BridgeError("cancelled", "Its caller took it back."))

    def _job(self, row: sqlite3.Row) -> Job:
        roster, sender = self.home.roster(), row["sender"]
        message, options = history.to_message(self.home, roster, row), requests.options_of(row)
        parts = _parts(message, options)
        is_owner = sender == self.home.journal.get(services.OWNER)
        passages: Sequence[Passage] = authorship.passages(roster, sender, parts, is_owner=is_owner)
        # An agent that does not say whom it is asking for may be asking for anyone.
        on_behalf = options.on_behalf or (row["id"] if options.hops else "")
        writer = authorship.writer_for(roster, sender, parts, on_behalf, is_owner=is_owner)
        if is_owner and options.replay_of:
            # The owner repeats the request, and has not written it.
            passages, writer = self.worker.store.authorship_of(options.replay_of) or (passages, writer)
        key = options.key
        if options.on_behalf:
            # Or what one of an agent's callers said here would be history for the next.
            key = f"{key or row['thread'] or 'request'} for {options.on_behalf}"
        job = Job(
            row["id"],
            sender,
            roster.members[sender].role,
            authorship.as_written(roster, parts),
            passages,
            writer,
            key=key,
            thread=row["thread"] or "",
            hops=options.hops,
            read_only=options.read_only,
            # Whoever picks the model picks whose key is spent.
            model=options.model if is_owner else "",
            replay_of=options.replay_of if is_owner else None,
            metadata=options.metadata,
            refusal=self.refusal(sender),
        )
        if not job.refusal and (row["retracted"] or (row["expires_at"] or float("inf")) < clock.now_ms()):
            job.refusal = BridgeError("cancelled", "Its caller had given up before it could start.")
        if row["type"] == requests.CALL:
            job.prompt, job.method = message.text, partial(self._call, message.text)
        return job

    def _call(self, text: str) -> str:
        call = body.value(text) if body.is_json(text) else None
        name = call.get("method") if isinstance(call, dict) else None
        if not isinstance(call, dict) or not isinstance(name, str) or name not in self.methods:
            fix = f"It has: {', '.join(self.methods) or 'none'}."
            raise BridgeError("unknown_method", f"{self.profile.name} has no such method.", fix)
        return json.dumps({"result": self.methods[name](call.get("params"))}, ensure_ascii=False, allow_nan=False)

    def _reply(self, row: sqlite3.Row, run: Run) -> None:
        journal, options = self.home.journal, {"run": run.id, "session": run.session}
        if run.status == "done":
            kind, text = "answer", run.answer or ""
        elif run.status == "declined":
            kind, text = "declined", dump({"reason": run.detail}).decode()
        else:
            kind, text = requests.FAILED, dump({"error": run.error, "detail": run.detail}).decode()
        reply = Content(kind, text, clock.now_ms(), row["thread"], row["id"], options=options)
        with journal.db.transaction():
            if not row["retracted"] and self.home.roster().is_present(row["sender"]):
                self.courier.outbox.add(reply, [row["sender"]])
            journal.mark_read([row["id"]])


def _parts(message: Message, options: requests.Options) -> list[Part]:
    """Return a message as a request, divided by who wrote it."""
    if message.type != "question":
        parts = [Part(f"A {message.type} message: {message.text}")]
    elif "webhook" in (options.metadata or {}) and not options.quoted:
        # Version 0.1.0 sends a webhook's text unquoted.
        parts = [Part(message.text, authorship.outsider(options.key))]
    else:
        parts = authorship.split(message.text, options.quoted)
    if message.attachments:
        listed = ", ".join(file.name for file in message.attachments)
        parts.append(Part(f"[Its files are not passed on: {wording.quote(listed)}]"))
    return parts
