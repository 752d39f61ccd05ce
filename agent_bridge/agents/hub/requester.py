"""Checking a request and choosing its recipients: the steps that every hub verb shares."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_bridge.agents import authorship
from agent_bridge.agents.records import Answer
from agent_bridge.client.guards import secrets
from agent_bridge.client.mailbox import addressing
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.config import env, method_call
from agent_bridge.protocol import body, limits, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Member
from agent_bridge.states import Activity, FileState
from agent_bridge.system import clock
from agent_bridge.system.context import Context
from agent_bridge.tasks.appointment import is_appointed

from . import request_files
from .collector import ReplyCollector
from .errors import hop_limit
from .request_files import FilePaths, RequestFile
from .requests import KEY_CHARACTERS, Options, Request
from .run_scope import RunScope

_METADATA_CHARACTERS = 8000


def inherited_options(context: Context) -> Options:
    """Return the options of every request that this process makes. They say whether it is a runner, and whose."""
    on_behalf = context.env.get(authorship.ON_BEHALF, "")
    return Options(hops=env.hops(context), on_behalf=on_behalf, callers=RunScope.inherited(context).callers)


class Requester:
    """Makes requests for one peer, and returns their failures instead of raising them.

    It keeps nothing between requests, so any thread may call it. A peer is named by its role or id.
    """

    def __init__(
        self,
        mailbox: Mailbox,
        options: Options | None = None,
        check: Callable[[], None] = lambda: None,
        on_answer: Callable[[Answer], None] = lambda _: None,
        *,
        on_warning: Callable[[str], None] = lambda _: None,
        scope: RunScope | None = None,
    ) -> None:
        """`options` go with every request that it prepares. The rest are as for `Hub`."""
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir
        self.options = options or inherited_options(mailbox.peer_dir.context)
        self._scope = scope or RunScope.inherited(mailbox.peer_dir.context)
        if call := method_call.of(mailbox.peer_dir.peer_id):
            read_only = self.options.read_only or call.read_only
            self.options = self.options._replace(
                hops=call.hops, on_behalf=call.on_behalf, read_only=read_only, callers=call.callers
            )
            self._scope = RunScope(call.callers, call.deadline)
        self._check = check
        self._on_answer = on_answer
        self._on_warning = on_warning

    def prepare(
        self,
        prompt: str,
        timeout: float,
        *,
        thread: str | None = None,
        key: str | None = None,
        model: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        files: FilePaths = (),
        redact: bool = False,
    ) -> Request:
        """Return a request that has been validated."""
        options = self.options._replace(key=key or "", model=model or "", metadata=metadata)
        request = Request(
            prompt, timeout, thread=thread, options=options, files=request_files.named(files), redact=redact
        )
        self.validate(request)
        return request._replace(thread=thread and names.slug(thread, "thread"))

    def validate(self, request: Request) -> None:
        """Raise if a request is one hop too many, is empty or too large, or holds a secret."""
        options = request.options
        if self.options.hops >= limits.HOPS:
            raise hop_limit()
        clock.check_seconds(request.timeout)
        if not isinstance(request.text, str):
            raise BridgeError("usage", "The prompt must be text.", "For a JSON value, give json.dumps(value).")
        if not request.text.strip():
            raise BridgeError("usage", "The prompt is empty.", "Say what you want of the peer.")
        if len(options.key) > KEY_CHARACTERS or len(json.dumps(options.metadata)) > _METADATA_CHARACTERS:
            cause = f"A key has at most {KEY_CHARACTERS} characters, and metadata {_METADATA_CHARACTERS:,}."
            raise BridgeError("usage", cause, "Shorten it.")
        # The outbox would refuse a secret too, but an agent's own endpoint takes a request with no message.
        given = [value for value in (options.key, options.model, options.metadata) if value]
        for text in (request.text, *(json.dumps(value, ensure_ascii=False) for value in given)):
            body.check(text)
            secrets.refuse_any(secrets.search(self._peer_dir, text), "Leave it out.")
        secrets.refuse_in_labels(self._peer_dir, [request.thread])

    def attempt(self, peer: str, request: Request) -> Answer:
        """Send a request to one peer, and return its answer or its failure."""
        self.catch_up(about=[names.slug(peer, "role")])
        return self.collect([self.one(peer)], request)[0]

    def collect(self, members: Sequence[Member], request: Request) -> list[Answer]:
        """Send a request just after `catch_up`, and return the answers and failures in the order in which they came."""
        longest_wait = self._scope.longest_wait(clock.now_ms())
        if longest_wait is not None and longest_wait < request.timeout:
            # A run has no use for a late answer.
            request = request._replace(timeout=longest_wait, expires=True)
        return ReplyCollector(self._mailbox, request, self._check, self._on_answer, self._on_warning).run(members)

    def fetch_files(self, answer: Answer) -> list[RequestFile]:
        """Return an answer's files for passing on, once they are all here."""
        if any(file.state != FileState.HERE for file in answer.files):
            from agent_bridge.client.mailbox import large_files  # Most answers have none.

            large_files.fetch(self._mailbox.engine, answer.files[0].path.parent.name, (), large_files.STALL_SECONDS)
        return [RequestFile(file.path, file.name, answer.peer_id) for file in answer.files]

    def catch_up(self, about: Sequence[str] = ()) -> None:
        """Fetch the roster and the peers' presence. `about` limits that to the peers with some ids or roles."""
        self._peer_dir.require_membership()
        self._mailbox.engine.catch_up(about)
        self._peer_dir.require_membership()

    def resolve(self, to: Sequence[str]) -> list[Member]:
        """Return the peers that these names stand for, each once.

        `*` is every other peer but a coordinator. In a run, it also leaves out the peers that are waiting for that run.
        """
        peer_dir = self._peer_dir
        roster = peer_dir.roster()
        found: dict[str, Member] = {}
        for wanted in to:
            members = self._everyone() if wanted == "*" else addressing.find(peer_dir, roster, wanted)
            found |= {member.id: member for member in members}
        return list(found.values())

    def one(self, wanted: str) -> Member:
        """Return the peer that a name stands for. Raises unless there is exactly one, and it answers questions."""
        found = addressing.find(self._peer_dir, self._peer_dir.roster(), wanted)
        if len(found) > 1:
            ids = ", ".join(names.short(member.id) for member in found)
            raise BridgeError("ambiguous_peer", f"Several peers have the role {found[0].role}.", f"Name one of: {ids}")
        if is_appointed(self._peer_dir, found[0]):
            raise BridgeError("bad_peer", "A coordinator answers no questions.", "See who does: agent-bridge discover")
        return found[0]

    def absent(self, members: Sequence[Member], to: Sequence[str]) -> list[Answer]:
        """Return a failure for each peer that a run is not to wait for: one that only `*` names, and that is away."""
        if not self._scope.callers:
            return []
        named = self.resolve([wanted for wanted in to if wanted != "*"])
        # The collector has the same check for persistent agents, whoever asks them.
        people = [self._mailbox.peer(member.id) for member in members if not (member.service or member in named)]
        away = [peer for peer in people if peer.presence not in (Activity.LISTENING, Activity.WORKING)]
        by_id = {member.id: member for member in members}
        return [unsent(by_id[peer.peer_id], BridgeError("offline", "Not asked: it is not listening.")) for peer in away]

    def _everyone(self) -> list[Member]:
        peer_dir = self._peer_dir
        others = [member for member in peer_dir.roster().present if member.id != peer_dir.peer_id]
        free = [member for member in others if member.id not in self._scope.callers]
        return [member for member in free if not is_appointed(peer_dir, member)]


def unsent(member: Member, error: BridgeError) -> Answer:
    """Return the failure of a peer that could not be sent a request."""
    return Answer(
        peer_id=member.id,
        role=member.role,
        ok=False,
        answer=None,
        error=error.code,
        detail=str(error),
        seconds=0,
        run=None,
        session=None,
    )
