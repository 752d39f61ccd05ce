from functools import partial

import pytest

from agent_bridge.client.storage.tables.messages import MessagesTable
from agent_bridge.client.storage.tables.outbox import OutboxTable
from agent_bridge.client.sync.inbound import Inbound
from agent_bridge.client.sync.presence import PresenceCache
from agent_bridge.client.sync.reporter import Reporter
from agent_bridge.protocol.wire import Ack

from .run import Run

RUNS_IN_A_BLOCK = 125


@pytest.mark.parametrize("block", [0, *map(partial(pytest.param, marks=pytest.mark.slow), range(1, 8))])
def test_no_run_loses_doubles_or_reorders_mail(bridge, block):
    for seed in range(block * RUNS_IN_A_BLOCK, (block + 1) * RUNS_IN_A_BLOCK):
        try:
            Run(bridge, seed).play()
        except Exception as error:
            error.add_note(f"See each step with: python -m tests.simulation --seed {seed}")
            raise


def test_a_seed_plays_the_same_run_again(bridge):
    def steps(seed):
        said = []
        Run(bridge, seed, said.append).play()
        return said

    assert [steps(seed) for seed in range(10)] == [steps(seed) for seed in range(10)]


def never_send_again_after_a_restore(monkeypatch):
    monkeypatch.setattr(OutboxTable, "newest_relayed", lambda _: None)


def never_flush_in_the_background(monkeypatch):
    monkeypatch.setattr(Reporter, "_step", lambda _: None)


def acknowledge_the_second_message_of_a_page_unstored(monkeypatch):
    def absorb(self, update, real=Inbound.absorb, **options):
        acks = real(self, update._replace(mail=update.mail[:1]), **options)
        return acks + [Ack(item.id, "delivered") for item in update.mail[1:]]

    monkeypatch.setattr(Inbound, "absorb", absorb)


def store_a_repeat_as_unread(monkeypatch):
    def add(self, message_id, *arguments, real=MessagesTable.add, **options):
        self._db.run("DELETE FROM messages WHERE id = ?", message_id)
        return real(self, message_id, *arguments, **options)

    monkeypatch.setattr(MessagesTable, "repeats_among", lambda *_: set())
    monkeypatch.setattr(MessagesTable, "add", add)


def never_record_presence(monkeypatch):
    monkeypatch.setattr(PresenceCache, "add", lambda *_: None)


@pytest.mark.parametrize(
    ("bug", "complaint"),
    [
        (never_send_again_after_a_restore, "lost|never learn"),
        (never_flush_in_the_background, "lost|never learn"),
        (acknowledge_the_second_message_of_a_page_unstored, "lost"),
        (store_a_repeat_as_unread, "twice"),
        (never_record_presence, "presence stays wrong"),
    ],
)
def test_the_simulation_finds_a_planted_bug(bridge, monkeypatch, bug, complaint):
    bug(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(2 * RUNS_IN_A_BLOCK):
            Run(bridge, seed).play()
