"""Reading an agent's log while it is written and rotated."""

import pytest

from agent_bridge.agents.log import AgentLog


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.log"


def test_an_agent_that_has_never_run_has_no_lines(path):
    log = AgentLog(path)
    assert log.tail(5) == log.new_lines() == []


def test_the_tail_reaches_back_into_the_rotated_file(path):
    path.with_name("agent.log.1").write_bytes(b"one\ntwo\n")
    path.write_bytes(b"three\n")
    assert AgentLog(path).tail(2) == ["two", "three"]


def test_a_line_is_followed_once_and_only_when_it_is_whole(path):
    path.write_bytes(b"old\n")
    log = AgentLog(path)
    log.tail(1)
    path.write_bytes(b"old\nnew\nhal")
    assert log.new_lines() == ["new"]
    path.write_bytes(b"old\nnew\nhalf\n")
    assert log.new_lines() == ["half"]


def test_following_goes_on_from_the_start_of_a_new_file(path):
    path.write_bytes(b"a long line from before the rotation\n")
    log = AgentLog(path)
    log.tail(1)
    path.write_bytes(b"fresh\n")
    assert log.new_lines() == ["fresh"]
