"""However many callers a peer has, it holds one poll for mail and one for presence, and keeps listening."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from agent_bridge import Bridge
from agent_bridge.client.mailbox.mailbox import Mailboxes
from agent_bridge.client.sync.http.relay import HttpTransport
from agent_bridge.client.sync.states import SyncState
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol.wire import Call
from tests.support import needs
from tests.support.projects import until

# Wine's one server handles each try at a held lock, and with fifty callers takes minutes on a busy machine.
ASKS = 15 if needs.IS_WINE else 50
MANY_TRIES = needs.not_wine("Wine's server keeps a descriptor for each try at a held lock, and can run out")


class Answerer:
    """A peer that answers only once it has every question, so that all the askers are waiting at the same time."""

    def __init__(self, project):
        self._bridge = project.api()
        self._listener = self._bridge.listen()

    def answer_all(self):
        with self._listener as listener:
            questions = []
            while len(questions) < ASKS:
                batch = listener.take(150)
                listener.confirm(batch)
                questions += [message for message in batch if message.origin == "peer"]
            for question in questions:
                self._bridge.send("answer", f"re {question.text}", reply_to=question.id)


class PresenceLog:
    """Every change in whether one peer is listening, as the relay tells another."""

    def __init__(self, watcher, peer_id):
        self._mailbox = watcher.mailbox
        self._peer_id = peer_id
        self._stopped = threading.Event()
        self.seen = set()

    def __enter__(self):
        self._subscription = self._mailbox.subscribe(Demand.NONE, presence=True)
        until(lambda: self._mailbox.presence.of(self._peer_id))
        self._thread = threading.Thread(target=self._follow)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        self._subscription.close()

    def _follow(self):
        while not self._stopped.is_set():
            self.seen.add(self._mailbox.presence.is_listening(self._peer_id))
            self._subscription.changed.wait(0.05)
            self._subscription.changed.clear()


def ask_in_threads_on_one_handle(project):
    with project.api() as bridge, ThreadPoolExecutor(ASKS) as pool:
        return list(pool.map(lambda n: bridge.hub.ask("backend", str(n), timeout=150).answer, range(ASKS)))


def ask_with_a_handle_each(project):
    def ask(n):
        with Bridge.open(project.state) as bridge:
            return bridge.hub.ask("backend", str(n), timeout=150).answer

    with ThreadPoolExecutor(ASKS) as pool:
        return list(pool.map(ask, range(ASKS)))


def ask_in_processes(project):
    askers = [project.start("--json", "ask", "backend", n, "--timeout", 150) for n in range(ASKS)]
    return [asker.finish().json["answer"] for asker in askers]


@pytest.mark.parametrize("has_listener", [True, False], ids=["listening", "no listener"])
@pytest.mark.parametrize(
    "ask_all",
    [
        ask_in_threads_on_one_handle,
        pytest.param(ask_with_a_handle_each, marks=[pytest.mark.slow, MANY_TRIES]),
        pytest.param(ask_in_processes, marks=pytest.mark.faults),
    ],
)
def test_fifty_asks_at_once_share_two_polls(backend, mobile, proxy, ask_all, has_listener):
    with ExitStack() as stack:
        listener = mobile.listen("--timeout", 170) if has_listener else None
        presence = stack.enter_context(PresenceLog(backend, mobile.peer_id))
        answering = stack.enter_context(ThreadPoolExecutor()).submit(Answerer(backend).answer_all)
        answers = ask_all(mobile)
        answering.result()
    assert answers == [f"re {n}" for n in range(ASKS)]
    assert 1 <= proxy.most_polls <= 2
    assert presence.seen == {has_listener}
    if listener:
        assert listener.poll() is None, "no answer has gone to the listener"
        assert sum(Call.decode(request.body).listening for request in proxy.seen("poll")) == 1


@pytest.mark.no_daemon(reason="counts one process's requests")
def test_a_claimant_makes_way_for_a_listener_and_takes_over_again(backend, mobile, proxy):
    with mobile.mailbox.subscribe(Demand.FALLBACK) as fallback:
        until(lambda: fallback.mail and fallback.mail.is_live)
        with mobile.api().listen():
            until(lambda: fallback.mail is None and mobile.is_heard())
        until(lambda: fallback.mail and fallback.mail.is_live and not mobile.is_heard())
        backend.api().send("question", "fetched")
        until(lambda: mobile.mailbox.journal.inbox.count_waking_in(None, besides=None))
    assert proxy.most_polls == 1


@pytest.mark.no_daemon(reason="counts one process's requests")
def test_presence_is_polled_once_and_outlives_its_first_holder(backend, mobile, proxy):
    first = mobile.mailbox
    second = mobile.mailbox
    with ExitStack() as stack:
        holder = first.subscribe(Demand.NONE, presence=True)
        until(lambda: holder.presence.is_live)
        stack.enter_context(second.subscribe(Demand.NONE, presence=True))
        with backend.api().listen():
            until(lambda: second.presence.is_listening(backend.peer_id))
            assert len(proxy.seen("poll")) == 1
            holder.close()
        until(lambda: not second.presence.is_listening(backend.peer_id))
    assert (len(proxy.seen("poll")), proxy.most_polls) == (2, 1)


@pytest.mark.no_daemon(reason="counts one process's requests")
def test_a_poll_that_the_relay_has_yet_to_answer_ends_with_its_subscription(backend, mobile, proxy):
    may_answer = threading.Event()
    proxy.before_reply = lambda request: request.operation == "poll" and may_answer.wait(30)
    mailbox = mobile.mailbox
    try:
        for count in range(1, 4):
            # This leaves a kept connection, which a poll must not take.
            mailbox.engine.sync()
            with mailbox.subscribe(Demand.FALLBACK):
                until(lambda count=count: len(proxy.seen("poll")) == count)
    finally:
        may_answer.set()
    assert proxy.most_polls == 1


def test_a_call_goes_through_although_another_thread_disconnects_as_it_starts(backend, mobile):
    class Interrupted(HttpTransport):
        def request(self, *arguments, **options):
            if not interruptions:
                interruptions.append(mailbox.close())
            return super().request(*arguments, **options)

    interruptions = []
    mailbox = Mailboxes(connect=Interrupted).open(mobile.mailbox.peer_dir)
    assert mailbox.engine.try_sync()


@pytest.mark.no_daemon("the poll has to be in this process")
def test_a_listener_does_not_wait_to_hear_from_a_poll_that_has_ended(backend, mobile):
    mailbox = mobile.mailbox
    with closing(mailbox.subscribe(Demand.DAEMON)) as resident:
        backend.run("close")
        until(lambda: resident.mail and resident.mail.state is SyncState.ENDED)
        with mailbox.listen():
            assert resident.mail.is_settled
