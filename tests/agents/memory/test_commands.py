"""The `memory` commands and tools."""

import asyncio
import re
import subprocess
import sys

import pytest

from agent_bridge import Agents
from agent_bridge.semantic import choice
from agent_bridge.system import extras
from tests.agents.memory.conftest import URL
from tests.gateways.test_mcp import connected
from tests.support import postgres


def test_a_correction_takes_a_facts_place_and_each_shows_its_date(owner):
    day = owner.json("memory", "store", "Staging is at port 4431")["stored_at"][:10]
    assert owner.run("memory", "list").out == f'1 "Staging is at port 4431" · from owner · {day}\n'
    assert owner.fails("memory", "store", "--replaces", 7, "x")["code"] == "unknown_memory"
    assert owner.run("memory", "store", "--replaces", 1, "Staging is at port 4432").out == "stored 2 in place of 1\n"
    found = owner.run("memory", "search", "where is staging").out
    assert re.fullmatch(r'2 "Staging is at port 4432" · from owner · [-\d]{10} · replaces 1 · by words\n', found)


def test_without_the_extra_a_search_ignores_stop_words_and_says_that_it_is_by_words(owner, monkeypatch):
    if not owner.world.runs_in_process:
        pytest.skip("it hides the extra in this process")
    owner.world.env.pop(choice.VARIABLE)
    monkeypatch.setitem(extras._MODULES, "semantic", ["not_installed"])
    owner.run("memory", "store", "The sky is teal")
    result = owner.run("memory", "search", "what is the time")
    assert result.out == "Nothing.\n"
    assert "by words only" in result.err and "[semantic]" in result.err
    assert owner.fails("memory", "index")["code"] == "missing_extra"
    assert not (owner.world.root / "data/embedding").exists()


def test_the_tools_correct_a_fact_and_show_its_date(owner):
    async def use():
        async with connected(owner, "agents") as call:
            first = await call("memory_store", name="keeper", text="The sky is teal")
            await call("memory_store", name="keeper", text="The sky is red", replaces=first["id"])
            return await call("memory_search", name="keeper", query="sky")

    (found,) = asyncio.run(use())
    assert (found["text"], found["replaces"], found["matched_by"]) == ("The sky is red", 1, ["words"])
    assert found["date"] == owner.json("memory", "list")["memories"][0]["stored_at"][:10]


def test_a_forgotten_fact_or_a_mistyped_agent_stores_nothing(owner):
    assert "no fact follows" in owner.fails("memory", "store", "keeper", expect=64)["message"]
    for words in (["store", "keper", "Typo fact"], ["store", "Keeper", "Typo fact"], ["search", "keper", "a fact"]):
        assert owner.fails("memory", *words)["code"] == "unknown_agent"
    assert owner.json("memory", "list")["memories"] == []
    assert owner.json("memory", "store", "deploys", "are", "weekly")["text"] == "deploys are weekly"
    assert owner.json("memory", "store", "--agent", "keeper", "keeper")["text"] == "keeper"


def test_storing_a_secret_warns_without_repeating_it(owner):
    token = "ghp_" + "aB3dE6gH9" * 4
    warning = owner.run("memory", "store", f"The token is {token}").err
    assert "unmasked" in warning and "memory forget --agent keeper 1" in warning and token not in warning
    assert "warnings" not in owner.json("memory", "store", "The sky is teal")


@postgres.pgvector
def test_a_move_asks_for_the_url_only_if_the_agent_lacks_it(owner, url):
    owner.world.env[URL] = url
    assert "needs the URL" in owner.json("memory", "move", "--to", "postgres")["note"]
    (Agents(owner.state).get("keeper").path / ".env").write_text(f"{URL}={url}\n")
    assert "note" not in owner.json("memory", "move", "--to", "postgres")


LOSES_ITS_SERVER = """
import sys
from agent_bridge.agents.store.memory.postgres_connection import BridgeError, connect
try:
    with connect(sys.argv[1], "keeper", "URL") as connection:
        connection.run_many("SELECT pg_terminate_backend(pg_backend_pid()), %s", [("x" * 1000,)] * 5000)
except BridgeError as error:
    print(error.code)
"""


@postgres.pgvector
def test_a_server_that_is_lost_during_a_copy_makes_the_driver_print_nothing(url):
    # pytest's own log handlers would hide the output in this process.
    result = subprocess.run([sys.executable, "-c", LOSES_ITS_SERVER, url], capture_output=True, text=True, check=True)
    assert (result.stdout.strip(), result.stderr) == ("memory_unavailable", "")
