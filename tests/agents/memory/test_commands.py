"""The `memory` commands and tools."""

import asyncio
import re

import pytest

from agent_bridge.semantic import choice
from agent_bridge.system import extras
from tests.gateways.test_mcp import connected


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
