"""Operations that share a commit, read together and write together, on both real stores."""

import asyncio
import random
import re
import threading
from contextlib import closing, suppress
from functools import partial

import pytest

from agent_bridge.hosting.team import storage
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError, Invalid
from agent_bridge.protocol.wire import Ack, Call, Receipt
from agent_bridge.relay import group_commit, statements
from agent_bridge.relay.group_commit import GroupCommit
from agent_bridge.relay.polls import Polls
from agent_bridge.relay.queues import Quota
from agent_bridge.relay.service import Relay
from agent_bridge.relay.sqlite_store import SqliteStore
from agent_bridge.system.context import PROCESS
from tests.support import needs

from .test_service import Stage

TABLES = ("bridges", "messages", "queue", "usage", "receipts", "activity", "nonces")
on_postgres = pytest.mark.parametrize("database", [pytest.param("postgres", marks=needs.postgres)], indirect=True)


def bridge_of(stage):
    return stage.cast.roster.bridge_id


def sending(stage, role, *to, body="hello", **fields):
    """Return the arguments of `GroupCommit.run` for a send, as the HTTP layer makes them."""
    _, envelope, wraps = stage.cast.mail(role, *to, body=body)
    who = stage.who(role)
    call = Call(len(stage.cast.roster), envelope=envelope, wraps=wraps)._replace(**fields)
    verified = stage.relay.verify_early(who, call)
    return who.bridge, partial(stage.relay.send, who, call, verified), stage.relay.needs_of("send", who, call, verified)


def syncing(stage, role, **fields):
    who = stage.who(role)
    call = Call(len(stage.cast.roster), **fields)
    return who.bridge, partial(stage.relay.sync, who, call), stage.relay.needs_of("sync", who, call)


def advancing(stage, poll):
    return poll.bridge, partial(stage.relay.advance_poll, poll), stage.relay.needs_of_poll(poll)


def together(store, *jobs):
    """Queue jobs at the same moment, and return what each returned or raised."""

    async def run():
        commits = GroupCommit(store)
        return await asyncio.gather(*(commits.run(*job) for job in jobs), return_exceptions=True)

    return asyncio.run(run())


def contents(store):
    return {table: sorted(map(tuple, store._db.rows(f"SELECT * FROM {table}")), key=repr) for table in TABLES}


@pytest.fixture
def round_trips(monkeypatch):
    """Return a list that gets an item for each round trip to PostgreSQL through the store's own connections."""
    from agent_bridge.relay.postgres_connections import Connections  # It needs an optional extra.

    trips = []
    for name in ("exchange", "_execute"):
        real = getattr(Connections, name)
        monkeypatch.setattr(Connections, name, lambda *given, real=real: trips.append(given) or real(*given))
    return trips


def random_jobs(stage, seed):
    """Return sends, repeats, acknowledgements, receipts and refusals that concern the same few messages."""
    chance = random.Random(seed)
    roles = list(stage.cast.people)
    mails = [(sender, chance.sample([role for role in roles if role != sender], 2)) for sender in roles * 4]
    ids = [stage.cast.mail(sender, *to, body=str(n))[0] for n, (sender, to) in enumerate(mails)]
    jobs = []
    for _ in range(90):
        acks = tuple(Ack(chance.choice(ids), chance.choice(["delivered", "read"])) for _ in range(chance.randrange(4)))
        n = chance.randrange(len(mails))
        sender, to = mails[n]
        match chance.randrange(6):
            case 0:
                jobs.append(sending(stage, sender, *to, body=f"refused {n}", acks=acks, wraps={}))
            case 1:
                jobs.append(syncing(stage, chance.choice(roles), acks=acks, fetch=True, presence=True))
            case 2 if jobs:
                jobs.append(chance.choice(jobs))
            case _:
                jobs.append(sending(stage, sender, *to, body=str(n), acks=acks))
    return jobs


@pytest.mark.parametrize("seed", range(2))
def test_sharing_commits_changes_no_reply_and_no_row(store, tmp_path, seed):
    def without_wraps(outcome):
        if isinstance(outcome, Invalid):
            return outcome.code
        return outcome._replace(mail=[item._replace(wrap=len(item.wrap)) for item in outcome.mail])

    def outcome_and_rows(store, run):
        stage = Stage(store, Quota(messages=8), roles="abc")
        replies = list(map(without_wraps, run(random_jobs(stage, seed))))
        rows = contents(store)
        # A wrap is random.
        rows["queue"] = [row[:-1] for row in rows["queue"]]
        return replies, rows

    with closing(SqliteStore(tmp_path / "alone.db")) as alone:
        expected = outcome_and_rows(alone, lambda jobs: [together(alone, job[:2])[0] for job in jobs])
    assert {"replayed", "malformed"} <= {reply for reply in expected[0] if isinstance(reply, str)}
    assert outcome_and_rows(store, lambda jobs: together(store, *jobs)) == expected


@pytest.mark.parametrize("makes_writes_early", [False, True])
def test_a_refused_part_is_undone_and_the_parts_around_it_are_kept(store, makes_writes_early):
    bridge = "ab" * 32
    with store.transaction(bridge):
        with store.transaction(bridge):
            store.use_nonce(bridge, "before", 1)
        with suppress(Invalid), store.transaction(bridge):
            store.use_nonce(bridge, "refused", 1)
            with store.transaction(bridge):
                store.next_seq(bridge, 99)
                if makes_writes_early:
                    store.add_entry(bridge, 0, 99, b"entry", None)
            store.use_nonce(bridge, "refused too", 1)
            raise Invalid("quota", "Refused.")
        assert not store.use_nonce(bridge, "before", 1)
        assert store.use_nonce(bridge, "refused", 2)
        assert store.next_seq(bridge, 7) == 7
    assert contents(store)["nonces"] == [(bridge, "before", 1), (bridge, "refused", 2)]
    assert store.last_entry(bridge) is None


def test_a_failed_commit_fails_every_job_tells_nobody_and_is_forgotten(store):
    stage = Stage(store)
    told = []
    store.on_news = told.append
    before = contents(store)
    sends = [sending(stage, "mobile", "frontend", body=body) for body in "ab"]

    def write_what_the_database_refuses():
        store._db.defer(statements.ADD_NONCE, bridge_of(stage), "nonce", None)

    outcomes = together(store, *sends, (bridge_of(stage), write_what_the_database_refuses, sends[0][2]))
    assert all(isinstance(outcome, Exception) and not isinstance(outcome, Invalid) for outcome in outcomes)
    assert (told, contents(store)) == ([], before)
    assert all(update.seq for update in together(store, *sends))
    assert len(stage.queued("frontend")) == 2


def test_what_another_process_writes_or_purges_is_seen_by_the_next_commit(store, database):
    stage = Stage(store, Quota(messages=4))
    (first,) = together(store, sending(stage, "mobile", "frontend"))
    with closing(storage.open_store(storage.locate(PROCESS, database))) as other:
        elsewhere = Relay(other, "token", now_us=lambda: stage.now * 1000)
        elsewhere.sync(stage.who("frontend"), Call(acks=(Ack(first.receipts[0].id, "read"),)))
        (second,) = together(store, sending(stage, "mobile", "frontend", body="fits now"))
        assert second.receipts[0].state == "relayed"
        with other.transaction(bridge_of(stage)):
            other.purge(bridge_of(stage))
    (refusal,) = together(store, sending(stage, "mobile", "frontend", body="too late"))
    assert refusal.code == "unknown_bridge"
    assert not any(contents(store).values())


def test_an_envelope_that_was_verified_early_is_judged_again_by_a_roster_that_was_restored(store):
    stage = Stage(store)
    stage.cast.invite("lost with the restore")
    stage.upload()
    stage.sync("mobile")
    job = sending(stage, "mobile", "frontend")
    with store.transaction(bridge_of(stage)):
        store._db.run("DELETE FROM entries WHERE n = ?", len(stage.cast.roster) - 1)
    assert together(store, job)[0].seq is None


def test_an_envelope_with_a_wrong_signature_is_refused(store):
    stage = Stage(store)
    stage.sync("mobile")
    _, envelope, _ = stage.cast.mail("mobile", "frontend")
    (refusal,) = together(store, sending(stage, "mobile", "frontend", envelope=envelope.replace(b'"v":1', b'"v":2')))
    assert refusal.code == "forged"


@pytest.mark.parametrize("sizes", [[10] * 7, [10] * 8, [10] * 9, [10, 9000, 10], [100_000, 100_000]])
def test_a_page_is_whole_however_many_and_large_its_envelopes_are(store, sizes):
    stage = Stage(store)
    sent = together(store, *(sending(stage, "mobile", "frontend", body=f"{n}" * size) for n, size in enumerate(sizes)))
    (page,) = together(store, syncing(stage, "frontend", fetch=True))
    assert [item.seq for item in page.mail] == [update.seq for update in sent]
    assert all(len(item.envelope) > size for item, size in zip(page.mail, sizes, strict=True))
    assert not page.more


def test_nothing_is_left_of_messages_once_their_ids_expire(store):
    stage = Stage(store)
    sent = together(store, *(sending(stage, "mobile", "frontend", body=body) for body in "abc"))
    acks = tuple(Ack(update.receipts[0].id, "read") for update in sent)
    together(store, *(syncing(stage, role, acks=acks) for role in ("frontend", "backend")))
    stage.now += limits.RECEIPT_LIFE_MS + 1
    stage.relay.prune(bridge_of(stage))
    rows = contents(store)
    assert not any(rows[table] for table in ("messages", "queue", "receipts", "nonces"))
    assert store.holding(bridge_of(stage))[2:] == (0, 0)


@on_postgres
def test_a_commit_takes_two_round_trips_and_a_polls_update_one(store, round_trips, monkeypatch):
    # On a busy machine, a commit must not be taken for a slow one.
    monkeypatch.setattr("agent_bridge.relay.group_commit._SLOW_COMMIT_SECONDS", 60)
    stage = Stage(store)
    other = Stage(store, host="other")
    other.sync("mobile")
    stage.sync("mobile")
    poll, _ = stage.relay.open_poll(stage.who("frontend"), Call(len(stage.cast.roster), listening=True))

    def run(*jobs, trips=2):
        round_trips.clear()
        outcomes = together(store, *jobs)
        assert len(round_trips) == trips
        return outcomes

    sends = [sending(stage, "mobile", "frontend", body=body) for body in "abc"]
    # Each bridge is now due to have its old nonces swept.
    stage.now += limits.CLOCK_SKEW_MS
    other.now += limits.CLOCK_SKEW_MS
    run(*sends, sending(other, "mobile", "other"))
    (update,) = run(advancing(stage, poll), trips=1)
    acks = tuple(Ack(item.id, "read") for item in update.mail)
    run(syncing(stage, "frontend", acks=acks), syncing(stage, "backend", acks=acks))
    (update,) = run(syncing(stage, "mobile", fetch=True, presence=True))
    assert update.receipts == tuple(Receipt(ack.id, poll.peer, "read") for ack in acks)
    run(syncing(stage, "mobile", seen=update.receipts))
    assert stage.sync("mobile").receipts == ()


@on_postgres
def test_a_bridge_that_another_process_has_locked_holds_up_no_other(store):
    stage = Stage(store)
    other = Stage(store, host="other")
    poll, _ = stage.relay.open_poll(stage.who("frontend"), Call(len(stage.cast.roster)))
    stage.send("mobile", "frontend")

    async def run(holder):
        commits = GroupCommit(store)
        assert (await commits.run(*advancing(stage, poll))).mail
        stuck = [asyncio.create_task(commits.run(*sending(stage, "mobile", "frontend", body=body))) for body in "ab"]
        for body in "ab":
            assert (await commits.run(*sending(other, "mobile", "other", body=body))).seq
        assert not any(task.done() for task in stuck)
        holder.close()
        first, second = await asyncio.gather(*stuck)
        assert first.seq < second.seq

    with store._sql.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(%s)", [int(bridge_of(stage)[:15], 16)])
        asyncio.run(run(holder))


@on_postgres
def test_commits_that_bridges_have_to_themselves_run_side_by_side(store, monkeypatch):
    monkeypatch.setattr(group_commit, "_SLOW_COMMIT_SECONDS", 3600)
    both_have_begun = threading.Barrier(2, timeout=30)
    assert sorted(together(store, ("a", both_have_begun.wait), ("b", both_have_begun.wait))) == [0, 1]


@on_postgres
def test_a_connection_that_is_lost_in_a_transaction_commits_nothing(store):
    stage = Stage(store)
    with pytest.raises(BridgeError, match="PostgreSQL"), store.transaction(bridge_of(stage)):
        stage.send("mobile", "frontend")
        store._sql._session.connection.close()
        with suppress(BridgeError):
            store.totals()
    assert stage.queued("frontend") == []


@on_postgres
def test_another_process_hears_of_each_bridge_in_a_commit(store):
    stages = [Stage(store, roles=["mobile"], host=host) for host in "ab"]
    with store._sql.connect() as listener:
        listener.execute("LISTEN agent_bridge")
        together(store, *(sending(stage, host, "mobile") for stage, host in zip(stages, "ab", strict=True)))
        heard = [notice.payload.split() for notice in listener.notifies(timeout=30, stop_after=2)]
    expected = {bridge_of(stage): {stage.cast["mobile"].peer_id} for stage in stages}
    assert {bridge: set(peers) for _, bridge, _, *peers in heard} == expected


@on_postgres
def test_a_connection_that_broke_after_a_polls_update_is_replaced(store):
    stage = Stage(store)
    with store.shared_transaction([bridge_of(stage)], (), is_read_only=True):
        process = store._sql.rows("SELECT pg_backend_pid()")[0][0]
    with store._sql.connect() as operator:
        operator.execute("SELECT pg_terminate_backend(%s, 30000)", [process])
    assert stage.send("mobile", "frontend").seq


@on_postgres
def test_a_plan_that_is_made_while_the_queue_is_empty_uses_the_right_index(store):
    from agent_bridge.relay.postgres_sets import sql_for_many, sql_for_one  # It needs an optional extra.

    by_id = [statements.QUEUED, statements.RECIPIENTS_LEFT, statements.DEQUEUE]
    by_peer = [statements.FIRST_MAIL, statements.MAIL_SIZES, statements.MAIL_UP_TO]
    expected = dict.fromkeys(by_id, "queue_id_bridge_peer_idx") | dict.fromkeys(by_peer, "queue_pkey")
    fill = "INSERT INTO queue SELECT 'b', 'p', n, repeat(md5(n::text), 4), 'a', 1 FROM generate_series(1, 2000) AS n"
    with store._sql.connect() as db:
        for history in ("SELECT", f"{fill}; DELETE FROM queue"):
            db.execute(history)
            db.execute("VACUUM ANALYZE queue")
            for statement, index in expected.items():
                nulls = ", ".join("NULL" for _ in statement.types.split())
                for sql in (sql_for_one(statement), sql_for_many(statement)):
                    db.execute(f"DEALLOCATE ALL; PREPARE planned AS {sql}")
                    plan = str(db.execute(f"EXPLAIN EXECUTE planned({nulls})").fetchall())
                    assert re.findall(r"using (\w+) on queue", plan) == [index]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_lone_sends_addressee_has_its_mail_before_the_sender_has_its_reply(store):
    stage = Stage(store)
    poll, _ = stage.relay.open_poll(stage.who("frontend"), Call(len(stage.cast.roster)))
    polls = Polls()
    polls.add(poll)
    poll.wakeup.clear()
    store.on_news = polls.wake
    updates = []

    async def listen(commits):
        await poll.wakeup.wait(60)
        updates.append(await commits.run(*advancing(stage, poll)))

    async def send(commits):
        updates.append(await commits.run(*sending(stage, "mobile", "frontend")))

    async def run():
        commits = GroupCommit(store)
        await asyncio.gather(listen(commits), send(commits))

    asyncio.run(run())
    mail, reply = updates
    assert [item.seq for item in mail.mail] == [reply.seq]
