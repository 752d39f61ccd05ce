"""How the engine learns a path that holds replies back or cuts polls, and what each kind of path costs."""

import pytest

from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.sync.path import Cut, Path, PathMemory, PollMode
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol.address import parse_address

HOUR = 3600


def path_of(mailbox):
    return PathMemory(mailbox.peer_dir).recall(mailbox.peer_dir.address)


def idle(stage, seconds, subscription):
    """Let time pass in long steps, and return the states that the poll has been in."""
    states = set()
    for _ in range(seconds):
        stage.time.seconds += 0.8
        states.update(stage.states_in(0.2, subscription))
    return states


def cut_at(path, second, lasted):
    return path.after_cut(Cut(lasted, False, (second - lasted) * 1000, second * 1000), second * 1000)


def arrives(stage, mailbox, seconds):
    before = len(mailbox.journal.inbox.ids())
    stage.open("ann").send(Draft("question", f"number {before}", ["bob"]))
    stage.run(seconds)
    return len(mailbox.journal.inbox.ids()) == before + 1


@pytest.fixture
def bob(stage):
    return stage.open("bob")


def test_a_path_that_streams_costs_one_request_in_half_an_hour(stage, bob):
    assert idle(stage, 1700, stage.subscribe(bob)) == {"connecting", "live"}
    assert (stage.network.requests, path_of(bob)) == (1, Path())


def test_held_replies_are_learnt_with_no_outage_and_another_process_knows_at_once(stage, bob):
    stage.network.holds_replies = True
    subscription = stage.subscribe(bob)
    assert "offline" not in stage.states_in(5, subscription)
    assert path_of(bob).mode is PollMode.BATCHES and arrives(stage, bob, 0.5)
    subscription.close()
    fresh = stage.open("bob")
    stage.subscribe(fresh)
    assert arrives(stage, fresh, 0.5)


def test_idle_batches_stay_live_and_grow_to_one_request_in_200_seconds(stage, bob):
    stage.network.holds_replies = True
    subscription = stage.subscribe(bob)
    stage.run(5)
    assert idle(stage, 200, subscription) == {"live"}
    before = stage.network.requests
    assert idle(stage, 600, subscription) == {"live"}
    assert stage.network.requests - before == 3


def test_streaming_is_taken_up_again_when_the_proxy_has_gone(stage, bob):
    stage.network.holds_replies = True
    subscription = stage.subscribe(bob)
    stage.run(5)
    stage.network.holds_replies = False
    idle(stage, 90, subscription)
    assert path_of(bob).mode is PollMode.STREAM and path_of(bob).hold_at(stage.time.now_us() // 1000) is None


def test_what_was_learnt_holds_for_one_address_only(bob):
    memory = PathMemory(bob.peer_dir)
    memory.recall(bob.peer_dir.address)
    memory.learn(Path(PollMode.BATCHES, 25))
    assert path_of(bob).mode is PollMode.BATCHES
    assert memory.recall(parse_address("https://elsewhere.example.com")) == Path()


@pytest.mark.parametrize(
    ("holds_replies", "is_silent", "is_old_relay"),
    [(False, False, False), (False, True, False), (True, False, False), (True, True, False), (False, True, True)],
)
def test_cuts_at_30_seconds_are_no_outage_and_are_soon_avoided(stage, bob, holds_replies, is_old_relay, is_silent):
    network = stage.network
    network.holds_replies = holds_replies
    network.is_old_relay = is_old_relay
    network.cuts_after = 30
    network.cuts_silently = is_silent
    subscription = stage.subscribe(bob)
    assert "offline" not in idle(stage, 130, subscription)
    assert network.cuts == (1 if holds_replies else 2)
    network.cuts = 0
    assert idle(stage, 100, subscription) == {"live"}
    assert network.cuts == 0 and path_of(bob).hold >= 20 and arrives(stage, bob, 0.5)


def test_one_broken_stream_does_not_shorten_the_polls(stage, bob):
    subscription = stage.subscribe(bob)
    idle(stage, 30, subscription)
    stage.network.restart()
    idle(stage, 5, subscription)
    before = stage.network.requests
    idle(stage, 100, subscription)
    assert stage.network.requests == before


def test_an_outage_is_not_taken_for_a_proxy(stage, bob):
    subscription = stage.subscribe(bob)
    for _ in range(3):
        idle(stage, 30, subscription)
        stage.network.restart()
        stage.faults.add("request lost")
        assert "offline" in idle(stage, 3, subscription)
        stage.faults.clear()
    assert path_of(bob) == Path()


def test_a_limit_is_tried_again_after_six_hours_and_one_cut_then_confirms_it():
    path = cut_at(cut_at(Path(), 30, 30), 60, 30)
    later = (60 + 6 * HOUR) * 1000
    assert (path.hold_at(later - 1), path.hold_at(later)) == (25, None)
    assert cut_at(path, 90 + 6 * HOUR, 30).hold_at(later + 30_000) == 25


def test_a_very_short_limit_is_tried_again_after_ten_minutes():
    path = cut_at(cut_at(Path(), 6, 6), 12, 6)
    assert (path.hold_at(611_999), path.hold_at(612_000)) == (5, None)


def test_one_cut_of_a_long_batch_shortens_it_for_ten_minutes_and_a_second_for_six_hours():
    once = cut_at(Path(PollMode.BATCHES, 200), 120, 120)
    assert (once.hold, once.limited_until) == (100, 720_000)
    twice = cut_at(once.after_lasting(100, 800_000), 920, 120)
    assert (twice.hold, twice.limited_until) == (100, (920 + 6 * HOUR) * 1000)


def test_one_accident_that_breaks_both_of_a_peers_polls_does_not_shorten_them(stage, bob):
    subscription = stage.subscribe(bob, presence=True)
    idle(stage, 6, subscription)
    assert len(stage.network.polls) == 2
    stage.network.restart()
    idle(stage, 5, subscription)
    assert path_of(bob).suspected_hold and path_of(bob).hold_at(stage.time.now_us() // 1000) is None


def test_an_old_relay_behind_such_a_proxy_is_asked_at_intervals_and_sees_a_listener(stage, bob):
    stage.network.holds_replies = True
    stage.network.is_old_relay = True
    subscription = stage.subscribe(bob)
    assert "offline" not in stage.states_in(5, subscription)
    assert path_of(bob).mode is PollMode.SYNCS and arrives(stage, bob, 1.5)
    assert [poll.listening for poll in stage.network.polls] == [True]
    stage.network.is_old_relay = False
    stage.run(2)
    assert path_of(bob).mode is PollMode.BATCHES and len(stage.network.polls) == 1


def test_two_watchers_in_batches_see_each_change_and_do_not_wake_each_other(stage, bob):
    stage.network.holds_replies = True
    watchers = [stage.open("ann"), stage.open("cy")]
    subscriptions = [stage.subscribe(watcher, Demand.NONE, presence=True) for watcher in watchers]
    stage.run(5)
    listener = stage.subscribe(bob)
    stage.run(5)
    assert all(watcher.presence.is_listening(bob.peer_dir.peer_id) for watcher in watchers)
    before = stage.network.requests
    stage.run(10)
    assert stage.network.requests == before and all(one.presence.is_live for one in subscriptions)
    listener.close()
    stage.run(1)
    assert not any(watcher.presence.is_listening(bob.peer_dir.peer_id) for watcher in watchers)
