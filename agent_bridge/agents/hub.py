"""`Bridge.hub`: asking one peer or many. A persistent agent and a person's agent that replies are asked alike."""

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agent_bridge.client import addressing, overview, plain, sending, tuning, wording
from agent_bridge.client.claims import Claim
from agent_bridge.client.courier import Courier
from agent_bridge.client.guards import secrets
from agent_bridge.protocol import body, limits, names
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import BridgeError, Invalid, TimedOut
from agent_bridge.protocol.roster import Member
from agent_bridge.system import clock
from agent_bridge.tasks.appointment import is_appointed

from . import authorship, merging
from .authorship import Part
from .records import Answer, Listing, Merged, Piped
from .requests import CALL, KEY_CHARACTERS, Gathering, Options, Request

if TYPE_CHECKING:
    from agent_bridge.tasks.records import Task

# A little over an agent's own 15 minutes, so that its word on a timeout comes first.
DEFAULT_TIMEOUT = 960.0
QUERY_TIMEOUT = 30.0
DISCOVER_TIMEOUT = 10.0
_JUDGING_SECONDS = 60
_METADATA_CHARACTERS = 8000


class Unanswered(BridgeError):
    answer: Answer


def hop_limit() -> BridgeError:
    return BridgeError(
        "hop_limit",
        f"The hop limit of {limits.HOPS} is reached: agents are asking each other in a cycle.",
        "Answer without asking further.",
    )


def failure(answer: Answer) -> BridgeError:
    """The detail may be a peer's own words, so it is quoted."""
    if answer.error == "timeout":
        return TimedOut("timeout", answer.detail or "", "An answer that comes later arrives as mail.")
    if answer.error == "hop_limit":
        return hop_limit()
    cause = f"{plain.marked(answer.role)} gave no answer ({answer.error}): {wording.quote(answer.detail or '')}"
    error = Unanswered(answer.error or "failed", cause, "See who can be asked: agent-bridge discover")
    error.answer = answer
    return error


class Hub:
    """A peer is named by its role or id. `on_answer`, if it is set, is called as each answer or failure comes in.

    `check` is called as it waits, and may raise to take the request back.
    """

    def __init__(
        self,
        courier: Courier,
        hops: int | None = None,
        check: Callable[[], None] = lambda: None,
        *,
        read_only: bool = False,
        on_behalf: str = "",
    ) -> None:
        self._courier, self._home, self.check = courier, courier.home, check
        self._hops = tuning.hops() if hops is None else hops
        on_behalf = on_behalf or os.environ.get(authorship.ON_BEHALF, "")
        self._options = Options(read_only=read_only, hops=self._hops, on_behalf=on_behalf)
        self.on_answer: Callable[[Answer], None] = lambda _: None

    def discover(self, timeout: float = DISCOVER_TIMEOUT) -> list[Listing]:
        """It wakes nobody. A persistent agent's courier says what it is for, and whether it is busy."""
        members = self._resolve(["*"])
        peers = {member.id: overview.peer(self._courier, member) for member in members}
        silent = {peer.peer_id for peer in peers.values() if peer.service and peer.listening}
        if silent:
            with Claim(self._courier) as claim, suppress(TimedOut):
                sending.send(
                    self._courier,
                    sending.Draft("ping", to=list(silent), hidden=True, claim=claim.token, caught_up=True),
                )
                deadline = time.monotonic() + timeout
                while silent:
                    silent -= {reply.sender.peer_id for reply in claim.replies(deadline - time.monotonic())}
        sql = "SELECT sender, body, max(position) FROM messages WHERE hidden AND type = 'pong' GROUP BY sender"
        said = {row[0]: _about(row[1]) for row in self._home.journal.db.rows(sql)}
        listings = []
        for peer in peers.values():
            description, is_busy = said.get(peer.peer_id, ("", False))
            if peer.service:
                state = "offline" if not peer.listening or peer.peer_id in silent else "busy" if is_busy else "idle"
                description = description or self._own_description(peer.peer_id)
            else:
                is_working = peer.woke_at and clock.now_ms() - clock.to_ms(peer.woke_at) < plain.WORKING_MS
                state = "idle" if peer.listening else "busy" if is_working else "offline"
            named = {"peer_id": peer.peer_id, "role": peer.role, "name": peer.name}
            listings.append(Listing(**named, description=description, state=state, persistent=peer.service))
        return listings

    def ask(
        self,
        peer: str,
        prompt: str,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        thread: str | None = None,
        key: str | None = None,
        model: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Answer:
        """`thread` or `key` picks the conversation. Only an agent's owner can pick its `model`. A failure is raised."""
        request = self.request(prompt, timeout, thread, key, model=model or "", metadata=metadata)
        if not (answer := self.attempt(peer, request)).ok:
            raise failure(answer)
        return answer

    def call(self, peer: str, method: str, params: Any = None, *, timeout: float = DEFAULT_TIMEOUT) -> Any:
        """Call a method that an agent has registered from Python, and return its result."""
        text = json.dumps({"method": method, "params": params}, ensure_ascii=False)
        if not (answer := self.attempt(peer, self.request(text, timeout)._replace(type=CALL))).ok:
            raise failure(answer)
        value = body.value(answer.answer) if answer.answer and body.is_json(answer.answer) else answer.answer
        return value["result"] if isinstance(value, dict) and "result" in value else value

    def delegate(self, peer: str, prompt: str, *, callback: str | None = None, priority: str = "medium") -> "Task":
        """Create a task for the peer. `callback` is a URL to which this machine posts its outcome."""
        from agent_bridge.tasks.board import Tasks
        from agent_bridge.tasks.events import TITLE_CHARACTERS

        from . import callbacks

        self.request(prompt, 0)
        tasks, title = Tasks(self._courier, self._hops), wording.cut(" ".join(prompt.split()), TITLE_CHARACTERS // 2)
        return callbacks.around(self._home, callback, lambda: tasks.create(title, prompt, to=peer, priority=priority))

    def pipeline(
        self,
        prompt: str,
        steps: Iterable[str | tuple[str, str]],
        *,
        accumulate: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Piped:
        """A step is `PEER`, `PEER:PREFIX` or such a pair. `timeout` is for them all."""
        parsed = [step.partition(":")[::2] if isinstance(step, str) else step for step in _several(steps, "step")]
        self.request(prompt, timeout)
        self._catch_up()
        members = [self._one(peer) for peer, _ in parsed]
        deadline, done = time.monotonic() + timeout, list[Answer]()
        for member, (_, prefix) in zip(members, parsed, strict=True):
            text, quoted = authorship.compose(self._home.roster(), _step(prefix, prompt, done, accumulate))
            options = self._options._replace(quoted=quoted)
            request = Request(
                text, deadline - time.monotonic(), options=options, needs_text=len(done) + 1 < len(parsed)
            )
            try:
                done.append(self.attempt(member.id, request))
            except BridgeError as error:
                # The earlier steps' outputs are worth keeping.
                if not done or error.code in ("cancelled", "run_timeout"):
                    raise
                done.append(_refused(member, error))
            if not done[-1].ok:
                break
        return Piped(ok=done[-1].ok, final=done[-1].answer, steps=tuple(done))

    def fanout(
        self,
        prompt: str,
        to: Iterable[str],
        *,
        merge: str = "concat",
        judge: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Merged:
        """`merge` is `concat`, `vote`, `best` or `first_success`. One peer's failure never costs another's answer."""
        if merge not in merging.MERGES:
            raise BridgeError("usage", "There is no such merge.", f"Use one of: {', '.join(merging.MERGES)}.")
        if (merge == "best") != (judge is not None):
            raise BridgeError(
                "usage", "The merge `best` needs a judge, and no other takes one.", "Give --merge best --judge PEER."
            )
        request = self.request(prompt, timeout)._replace(
            first_wins=merge == "first_success", needs_text=merge != "concat"
        )
        return self._spread(_several(to, "peer"), request, merge, judge)

    def query(self, prompt: str, to: Iterable[str], *, timeout: float = QUERY_TIMEOUT) -> Merged:
        """Persistent agents answer read-only. Those that have not answered in time are told to stop."""
        return self._spread(_several(to, "peer"), self.request(prompt, timeout, read_only=True)._replace(expires=True))

    def broadcast(self, prompt: str, *, race: bool = False, timeout: float = DEFAULT_TIMEOUT) -> Merged:
        return self.fanout(prompt, ["*"], merge="first_success" if race else "concat", timeout=timeout)

    def attempt(self, peer: str, request: Request) -> Answer:
        """For this package's own use: one request to one peer, whose failure is returned."""
        self._catch_up(names.slug(peer, "role"))
        return self._gather([self._one(peer)], request)[0]

    def _spread(self, to: Sequence[str], request: Request, merge: str = "concat", judge: str | None = None) -> Merged:
        members = self._resolve(to)
        if not members:
            raise BridgeError(
                "no_peers", "No other peer is in this bridge.", "Start one: agent-bridge agent start NAME"
            )
        judging = self._one(judge) if judge else None
        started, as_they_came = time.monotonic(), self._gather(members, request)
        results = tuple(sorted(as_they_came, key=lambda one: [m.id for m in members].index(one.peer_id)))
        good = [one for one in (as_they_came if request.first_wins else results) if one.ok]
        merged, winner, tally, tie, verdict = merging.concat(good) or None, None, None, False, None
        if good and merge == "vote":
            merged, winner, tally, tie = merging.vote(good)
        elif good and merge != "concat":
            winner = good[0]
            if judging and len(good) > 1:
                # If a slow peer has used up the time, the answers that did come are still worth a verdict.
                left = max(started + request.timeout - time.monotonic(), min(request.timeout, _JUDGING_SECONDS))
                winner, verdict = self._judged(judging, request._replace(timeout=left), good)
            merged = winner.answer if winner else None
        ok, role = merged is not None, winner.role if winner else None
        return Merged(ok=ok, merged=merged, winner=role, tally=tally, tie=tie, results=results, verdict=verdict)

    def _judged(self, judge: Member, request: Request, good: list[Answer]) -> tuple[Answer | None, Answer]:
        # A conversation of its own, or an agent that is judge and candidate would remember which answer it gave.
        options = self._options._replace(key=f"judging {clock.now_us()}", read_only=True)
        try:
            verdict = self.attempt(
                judge.id, Request(merging.question_for_judge(request.text, good), request.timeout, options=options)
            )
        except BridgeError as error:
            verdict = _refused(judge, error)
        return merging.chosen(verdict.answer or "", good) if verdict.ok else None, verdict

    def _gather(self, members: Sequence[Member], request: Request) -> list[Answer]:
        return Gathering(self._courier, self.check, self.on_answer).run(members, request)

    def request(
        self, prompt: str, timeout: float, thread: str | None = None, key: str | None = None, **more: Any
    ) -> Request:
        """For this package's own use: a request that has been checked."""
        if self._hops >= limits.HOPS:
            raise hop_limit()
        if not prompt.strip():
            raise BridgeError("usage", "The prompt is empty.", "Say what you want of the peer.")
        if len(key or "") > KEY_CHARACTERS or len(json.dumps(more.get("metadata"))) > _METADATA_CHARACTERS:
            cause = f"A key has at most {KEY_CHARACTERS} characters, and metadata {_METADATA_CHARACTERS:,}."
            raise BridgeError("usage", cause, "Shorten it.")
        for text in (prompt, json.dumps([key, more], ensure_ascii=False)):
            body.check(text)
            # Here, since not every request goes through `send`, and options never do.
            secrets.refuse_any(secrets.search(self._home, text), "Leave it out.")
        secrets.refuse_in_labels(self._home, [thread])
        options = self._options._replace(key=key or "", **more)
        return Request(prompt, timeout, thread=thread and names.slug(thread, "thread"), options=options)

    def _catch_up(self, *about: str) -> None:
        self._home.require_membership()
        self._courier.catch_up(about)
        self._home.require_membership()

    def _resolve(self, to: Sequence[str]) -> list[Member]:
        self._catch_up()
        home, roster = self._home, self._home.roster()
        everyone = [
            member for member in roster.present if member.id != home.peer_id and not is_appointed(self._home, member)
        ]
        found = (m for wanted in to for m in (everyone if wanted == "*" else addressing.find(home, roster, wanted)))
        return list({member.id: member for member in found}.values())

    def _one(self, wanted: str) -> Member:
        found = addressing.find(self._home, self._home.roster(), wanted)
        if len(found) > 1:
            ids = ", ".join(names.short(member.id) for member in found)
            raise BridgeError("ambiguous_peer", f"Several peers have the role {found[0].role}.", f"Name one of: {ids}")
        if is_appointed(self._home, found[0]):
            raise BridgeError("bad_peer", "A coordinator answers no questions.", "See who does: agent-bridge discover")
        return found[0]

    def _own_description(self, peer_id: str) -> str:
        """Of an agent in this folder that has never been asked."""
        role = self._home.roster().members[peer_id].role
        own = next((one for one in self._home.folder.services(role) if one.peer_id == peer_id), None)
        return str(own.journal.get("description") or "") if own else ""


def _step(prefix: str, prompt: str, done: Sequence[Answer], accumulate: bool) -> list[Part]:
    """Return what a pipeline's next step is given, with a blank line between the parts."""
    given = [Part(prefix.strip())]
    if accumulate or not done:
        given.append(Part(prompt))
    given += [Part(one.answer or "", one.peer_id, accumulate) for one in (done if accumulate else done[-1:])]
    spaced = [line for part in given if part.text for line in (Part(""), part)]
    return spaced[1:]


def _about(pong: str) -> tuple[str, bool]:
    with suppress(Invalid):
        fields = Fields.parse(pong.encode())
        return wording.cut(fields.optional_text("description") or "", 300), fields.flag("busy")
    return "", False


def _refused(member: Member, error: BridgeError) -> Answer:
    unknown = {"answer": None, "run": None, "session": None}
    return Answer(
        peer_id=member.id, role=member.role, ok=False, error=error.code, detail=str(error), seconds=0, **unknown
    )


def _several(given: Iterable[Any], what: str) -> list[Any]:
    if not (items := [given] if isinstance(given, str) else list(given)):
        raise BridgeError("usage", f"No {what} is named.", "Name at least one.")
    return items
