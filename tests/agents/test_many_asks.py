"""Many requests to a persistent agent at once share the asking peer's two polls."""

from concurrent.futures import ThreadPoolExecutor

from agent_bridge.protocol.wire import Call
from tests.client.test_shared_polls import PresenceLog
from tests.support.projects import until

ASKS = 50
WAITS_FOR_THE_GATE = "while not os.path.exists('gate'): time.sleep(0.02)\nprint('re', given)"


def test_fifty_asks_at_once_share_two_polls_and_leave_the_listener_listening(fleet, backend, mobile, proxy):
    agent = fleet.add("echo", WAITS_FOR_THE_GATE, plain=True, allow=["mobile"])
    agents_inbox = backend.mailbox_of("echo").journal.inbox
    mobile.mailbox.journal.inbox.mark_read(notice.id for notice in mobile.api().inbox())
    listener = mobile.listen("--timeout", 170)

    def polls():
        return [Call.decode(request.body) for request in proxy.seen("poll")]

    with PresenceLog(backend, mobile.peer_id) as presence, mobile.api() as bridge, ThreadPoolExecutor(ASKS) as pool:
        asks = [pool.submit(bridge.hub.ask, "echo", str(n), timeout=150) for n in range(ASKS)]
        try:
            # Nothing is answered until all are waiting, and have waited long enough to watch the agent's presence.
            until(lambda: agents_inbox.count() >= ASKS and any(poll.watch for poll in polls()), 120)
        finally:
            (agent.path / "workspace" / "gate").touch()
        answers = [ask.result().answer for ask in asks]

    assert answers == [f"re {n}" for n in range(ASKS)]
    assert proxy.most_polls == 2
    assert presence.seen == {True}
    assert sum(poll.listening for poll in polls()) == 1, "the listener's poll was never replaced"
    assert listener.poll() is None, "no answer has gone to the listener"
