"""The real relay service behind a transport that loses, repeats and delays what it carries."""

from contextlib import contextmanager, suppress
from functools import partial

from agent_bridge.client.sync.transport import STREAM_SILENCE_SECONDS, ConnectionLost, NoAnswer, Refused
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import Invalid, Unreachable
from agent_bridge.protocol.request import Credentials
from agent_bridge.protocol.wire import Call, Update
from agent_bridge.relay import replays
from agent_bridge.relay.poll_term import PollTerm
from agent_bridge.relay.service import Relay

TOKEN = "simulation"
_REQUEST_SECONDS = 0.001
# An envelope here has about 600 bytes, so a reply with this much room holds one, and a backlog of two takes pages.
_SMALL_ROOM = 700


class Network:
    """Owns the relay, its open polls and the requests that are still on their way to it."""

    def __init__(self, store, time, chance):
        """`chance(name)` says whether the fault of that name strikes now."""
        self._store = store
        self.time = time
        self.chance = chance
        self.relay = Relay(store, TOKEN, now_us=time.now_us)
        self.polls = []
        self.delayed = []
        self.news = 0
        self.holds_replies = False
        """A proxy passes a reply on only once it has ended."""
        self.cuts_after = None
        """The seconds after which a proxy cuts a poll."""
        self.cuts_silently = False
        self.is_old_relay = False
        """The relay knows neither `batch` nor `hold`."""
        self.requests = 0
        self.cuts = 0
        store.on_news = self._count_news

    def connect(self, address, _fix):
        return Transport(self, address)

    def restart(self, backup=None):
        """Replace the relay's process, which ends every poll, and perhaps put an older database under it."""
        for poll in list(self.polls):
            self.polls.remove(poll)
            self._store.clear_listener(poll.bridge, poll.peer, poll.id)
        if backup:
            self._store.database.restore(backup)
        self.relay = Relay(self._store, TOKEN, now_us=self.time.now_us)

    def serve(self, operation, body, headers):
        """Do what the relay's HTTP layer does, and return the reply as it reads on the other side."""
        self.time.seconds += _REQUEST_SECONDS
        self.requests += 1
        call = Call.decode(body)
        with self._refusing():
            if not headers:
                return Update.decode(getattr(self.relay, operation)(call).encode())
            who = self._authenticated(operation, headers)
            if operation == "sync":
                update = self.relay.sync(who, call, self.room())
                return Update.decode(update._replace(batches=call.batch and not self.is_old_relay).encode())
            return Update.decode(getattr(self.relay, operation)(who, call).encode())

    def open_poll(self, body, headers):
        self.time.seconds += _REQUEST_SECONDS
        self.requests += 1
        with self._refusing():
            poll, first = self.relay.open_poll(self._authenticated("poll", headers), Call.decode(body), self.room())
        self.polls.append(poll)
        return poll, first

    def close_poll(self, poll):
        if poll in self.polls:
            self.polls.remove(poll)
            self.relay.close_poll(poll)

    def room(self):
        """Return how many bytes of mail the next reply may hold. A relay that is short of memory may have none."""
        if self.chance("empty page"):
            return 0
        return _SMALL_ROOM if self.chance("small page") else None

    def _authenticated(self, operation, headers):
        who = Credentials.read({name.lower(): value for name, value in headers.items()})
        self.relay.authenticate(operation, who)
        replays.check_time(who, self.relay.now(), 0)
        return who

    @contextmanager
    def _refusing(self):
        try:
            yield
        except Invalid as error:
            refusal = Refused(error.code, error.message)
            refusal.relay_time = self.relay.now()
            raise refusal from error

    def _count_news(self, news):
        self.news += 1
        for poll in self.polls:
            poll.presence_changed |= poll.watching and news.presence


class Transport:
    def __init__(self, network, address):
        self._network = network
        self.address = address

    def request(self, operation, body, headers, timeout, hangup=None, progress=None):
        chance = self._network.chance
        serve = partial(self._network.serve, operation, body, headers)
        if chance("request lost"):
            raise Unreachable("relay_unreachable", "The request was lost.")
        if chance("request delayed"):
            self._network.delayed.append(serve)
            raise NoAnswer("relay_unreachable", "The request is still on its way.")
        if chance("request repeated"):
            with suppress(Refused):
                serve()
        reply = serve()
        if chance("reply lost"):
            raise ConnectionLost("relay_unreachable", "The reply was lost.")
        return reply

    @contextmanager
    def stream(self, body, headers, hangup, progress=None, silence=None):
        network = self._network
        if network.chance("request lost"):
            raise Unreachable("relay_unreachable", "The request was lost.")
        hangup.body_sent = True
        poll, first = network.open_poll(body, headers)
        term = PollTerm(Call() if network.is_old_relay else Call.decode(body), network.time.seconds)
        try:
            yield self._through_proxy(poll, self._updates(poll, term, first), hangup, progress, silence)
        finally:
            network.close_poll(poll)

    def close(self):
        pass

    def _through_proxy(self, poll, updates, hangup, progress, silence):
        """Yield what reaches the client. Here None only lets time pass, and a heartbeat is a call of `progress`."""
        network = self._network
        started = network.time.seconds
        heard_at = started
        next_heartbeat = started + limits.HEARTBEAT_SECONDS
        holds_replies = network.holds_replies
        held = []
        for update in updates:
            now = network.time.seconds
            if network.cuts_after and now - started >= network.cuts_after:
                network.cuts += 1
                network.close_poll(poll)
                while network.cuts_silently and not hangup.requested:
                    if network.time.seconds - heard_at >= (silence or STREAM_SILENCE_SECONDS):
                        raise NoAnswer("relay_unreachable", "The poll went silent.")
                    yield None
            if update and holds_replies:
                held.append(update)
            elif update:
                heard_at = now
                yield from self._carried(update)
            elif now >= next_heartbeat and progress and not holds_replies:
                heard_at = now
                next_heartbeat = now + limits.HEARTBEAT_SECONDS
                progress(0, 0)
            else:
                yield None
            if hangup.requested or poll not in network.polls:
                raise ConnectionLost("relay_unreachable", "The poll was cut.")
        for update in held:
            yield from self._carried(update)

    def _updates(self, poll, term, update):
        """Do what the relay's HTTP layer does with a poll."""
        network = self._network
        news = -1
        while True:
            yield update and term.pass_on(update, network.time.seconds)
            if poll.over:
                return
            if network.time.seconds >= term.deadline:
                if term.ends_with_presence:
                    yield network.relay.advance_poll(poll, promised=True)
                return
            is_promised = poll.more or poll.presence_changed
            poll.presence_changed = False
            has_news = is_promised or network.news != news
            news = network.news
            update = network.relay.advance_poll(poll, network.room(), promised=is_promised) if has_news else None

    def _carried(self, update):
        chance = self._network.chance
        # Other jobs run meanwhile, so the update may be stale by the time that it arrives.
        while chance("update delayed"):
            yield None
        if chance("update lost"):
            raise ConnectionLost("relay_unreachable", "The poll was cut.")
        yield Update.decode(update.encode())
        if chance("update repeated"):
            yield Update.decode(update.encode())
