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
from agent_bridge.system import clock
from agent_bridge.system.context import Context
from agent_bridge.tasks.appointment import is_appointed

from .collector import ReplyCollector
from .errors import hop_limit
from .requests import KEY_CHARACTERS, Options, Request

_METADATA_CHARACTERS = 8000


def inherited_options(context: Context) -> Options:
    """Return the options of every request that this process makes. They say whether it is a runner, and whose."""
    return Options(hops=env.hops(context), on_behalf=context.env.get(authorship.ON_BEHALF, ""))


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
    ) -> None:
        """`options` go with every request that it prepares. `check` and `on_answer` are as for `Hub`."""
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir
        self.options = options or inherited_options(mailbox.peer_dir.context)
        if call := method_call.of(mailbox.peer_dir.peer_id):
            read_only = self.options.read_only or call.read_only
            self.options = self.options._replace(hops=call.hops, on_behalf=call.on_behalf, read_only=read_only)
        self._check = check
        self._on_answer = on_answer

    def prepare(
        self,
        prompt: str,
        timeout: float,
        *,
        thread: str | None = None,
        key: str | None = None,
        model: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Request:
        """Return a request that has been validated."""
        options = self.options._replace(key=key or "", model=model or "", metadata=metadata)
        request = Request(prompt, timeout, thread=thread, options=options)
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
        return ReplyCollector(self._mailbox, request, self._check, self._on_answer).run(members)

    def catch_up(self, about: Sequence[str] = ()) -> None:
        """Fetch the roster and the peers' presence. `about` limits that to the peers with some ids or roles."""
        self._peer_dir.require_membership()
        self._mailbox.engine.catch_up(about)
        self._peer_dir.require_membership()

    def resolve(self, to: Sequence[str]) -> list[Member]:
        """Return the peers that these names stand for, each once. `*` is every other peer but a coordinator."""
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

    def _everyone(self) -> list[Member]:
        peer_dir = self._peer_dir
        others = [member for member in peer_dir.roster().present if member.id != peer_dir.peer_id]
        return [member for member in others if not is_appointed(peer_dir, member)]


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
