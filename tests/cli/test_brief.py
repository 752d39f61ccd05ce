"""`brief`, and who holds the bridge."""

from agent_bridge.presentation import brief_text
from tests.support.conversations import Conversation, joined


def test_it_says_who_what_is_open_and_what_is_next_with_no_peer_text(backend, mobile):
    owed = backend.send("Secret plans", "--thread", "login")["id"]
    mobile.wait()
    awaited = mobile.send("Which build?", "--thread", "builds")["id"]
    me, peers, *rest = mobile.run("brief").out.splitlines()
    assert me.startswith("You are mobile in a bridge") and peers.startswith("peers: backend (")
    assert rest == [
        "threads: #builds; #login",
        f"you owe a reply to: question {owed[:14]} from backend",
        f"you await a reply to: question {awaited[:14]} to backend",
        "The agent-bridge skill has the rules. Each peer's hello, in the log, has its environment.",
        f"next: reply to {owed[:14]} with answer or declined. To read it again: agent-bridge log --thread login",
    ]


def test_it_stays_under_1000_characters_with_the_longest_names(world, backend):
    reader = world.join(backend, "r" * 64, name="reader")
    others = [world.join(backend, str(n) * 64, name=f"other{n}").api() for n in range(4)]
    with reader.api() as bridge:
        for n, other in enumerate(others * 3):
            other.send("question", "a", to=bridge.peer_id, thread=f"{n}".ljust(64, "t"))
            bridge.send("data_request", {"id": "D1"}, to=other.peer_id, thread=f"{n}".ljust(64, "u"))
    printed = reader.run("brief").out
    assert brief_text.LONGEST // 2 < len(printed) < 1000
    assert [line.partition(":")[0] for line in printed.splitlines() if ": " in line][1:] == [
        *("peers", "threads", "you owe a reply to", "you await a reply to", "next")
    ]


def test_another_conversation_takes_over_only_when_asked(backend, mobile):
    first = joined(mobile)
    second = Conversation(mobile, "second")
    assert second.run("brief").out.endswith("take the bridge over: agent-bridge brief --take-over\n")
    assert "--take-over" not in first.run("brief").out
    assert "--take-over" not in second.run("brief", "--take-over").out
    assert "--take-over" in first.run("brief").out


def test_during_a_pause_it_still_says_how_to_listen(backend, mobile):
    mobile.run("pause", "1m")
    assert mobile.json("brief")["next"].endswith("To hear it afterwards: agent-bridge wait")
