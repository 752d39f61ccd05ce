"""A search of a long history finds just what reading every message would."""

import json
import os
from contextlib import closing
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_bridge.client.storage import history, search
from agent_bridge.client.storage.journal import Journal
from agent_bridge.client.storage.tables import search_index
from agent_bridge.client.storage.tables.history import Selection
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.message import Content
from agent_bridge.states import Direction, MessageState
from agent_bridge.system import clock
from tests.simulation.storage import MemoryDatabase
from tests.support.projects import until

# A few characters make many near misses. Among them are quotes, the index's own syntax, and two whose case folds oddly.
texts = st.text('ab "*(\n\0\\éß日\x01', max_size=12)
bodies = texts | texts.map(lambda text: json.dumps({"k": text}))


def add(journal, body, seq=None, sender=None):
    message_id = "msg_" + base32(os.urandom(13), 20)
    content = Content("answer", body, clock.now_ms())
    fields = {"direction": Direction.IN, "sender": sender, "to": [], "state": MessageState.READ, "wakes": False}
    journal.messages.add(message_id, content, seq=seq, **fields)
    return message_id


def found(journal, words, most=None, before=None):
    return [message.id for message in journal.history.latest(Selection(search=words), most, before=before)]


@pytest.fixture
def journal(tmp_path):
    return Journal(MemoryDatabase(tmp_path))


@settings(max_examples=300)
@given(
    st.lists(st.tuples(bodies, st.integers(1, 20)), min_size=1, max_size=14),
    st.integers(0, 5),
    st.data(),
)
def test_the_index_changes_no_result(messages, batches, data):
    journal = Journal(MemoryDatabase(None))
    for body, seq in messages:
        add(journal, body, seq)
    body = data.draw(st.sampled_from(messages))[0]
    piece = body[data.draw(st.integers(0, 6)) :][: data.draw(st.integers(1, 6))]
    words = data.draw(st.sampled_from([piece, f"“{piece}”", piece.upper()]) | texts)
    everything = journal.history.latest(Selection(), None)
    before = data.draw(st.none() | st.sampled_from(everything))
    most = data.draw(st.none() | st.integers(0, 4))
    asked = search.query(words, {})
    expected = [
        message.id
        for message in everything[everything.index(before) + 1 if before else 0 :]
        if not asked or search.matches(asked, f"{message.id} answer answer", None, message.body, "[]")
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search_index, "_BATCH_MESSAGES", 3)
        for _ in range(batches):
            journal.search_index.extend()
        assert found(journal, words, most, before) == expected[:most]


def test_a_search_reads_only_the_messages_that_could_match(tmp_path, monkeypatch):
    read = []
    matches = search.matches
    monkeypatch.setattr(search, "matches", lambda *columns: read.append(columns) or matches(*columns))
    journal = Journal(MemoryDatabase(tmp_path))
    needle = add(journal, "the Coupon is refused")
    for _ in range(300):
        add(journal, "all is well")
    journal.search_index.extend()
    late = add(journal, "another coupon")
    assert found(journal, "coupon") == [late, needle]
    assert len(read) == 2


def test_a_notice_is_found_by_words_that_it_got_after_being_indexed(journal):
    journal.messages.add_notice("event", "held_up", "at a prompt", wakes=True)
    journal.search_index.extend()
    journal.messages.renew_notice("event", "no agent")
    assert (len(found(journal, "agent")), found(journal, "prompt")) == (1, [])


def test_a_long_body_is_found_without_being_indexed(journal):
    long = add(journal, "xxx\0" + "x" * 70_000 + " coupon")
    journal.search_index.extend()
    database = journal.tables_of("search", search_index.MIGRATIONS)
    assert found(journal, "coupon") == [long]
    assert not database.rows("SELECT rowid FROM search_index WHERE search_index MATCH 'xxx'")


def with_long_history(project, sender):
    with closing(project.mailbox) as mailbox, mailbox.journal.transaction():
        needle = add(mailbox.journal, "quicksilver", sender=sender)
        for _ in range(search_index.UNINDEXED_MESSAGES):
            add(mailbox.journal, "all is well", sender=sender)
    return needle


def is_indexed(project):
    return project.rows("SELECT 1 FROM settings WHERE key = 'search_indexed' AND value > 0")


def test_a_short_history_gets_no_index(backend, mobile):
    mobile.send("The coupon is refused")
    assert backend.json("log", "--search", "coupon")["messages"]
    assert not backend.rows("SELECT 1 FROM sqlite_master WHERE name = 'search_index'")


def test_a_search_indexes_a_long_history_and_a_prune_leaves_no_trace_there(backend, mobile):
    needle = with_long_history(backend, mobile.peer_id)
    assert [message["id"] for message in backend.json("log", "--search", "MOBILE cksilv")["messages"]] == [needle]
    assert backend.rows("SELECT rowid FROM search_index WHERE search_index MATCH 'cks AND ksi AND sil'")
    backend.rows("UPDATE messages SET stored_at = stored_at - ?", timedelta(days=90) // timedelta(milliseconds=1))
    backend.run("prune", "--history", "--older-than", "30d")
    assert not backend.rows("SELECT rowid FROM search_index WHERE search_index MATCH 'cks AND ksi AND sil'")
    assert backend.json("log", "--search", "quicksilver")["messages"] == []


@pytest.mark.no_daemon("a daemon would see the real disk")
def test_the_last_room_on_a_disk_is_left_for_mail(backend, mobile, monkeypatch):
    needle = with_long_history(backend, mobile.peer_id)
    monkeypatch.setattr(history, "_ROOM_FOR_MAIL_BYTES", 2**62)
    assert [message.id for message in backend.api().log(search="quicksilver")] == [needle]
    assert not is_indexed(backend)


@pytest.mark.daemon
def test_the_daemon_keeps_the_index_up(backend, mobile):
    with_long_history(backend, mobile.peer_id)
    until(lambda: is_indexed(backend))
