"""The runners that start a program. The real coding agents are in tests/real_clients."""

import json
import sys
import tomllib
from pathlib import Path

import pytest

from agent_bridge import BridgeError
from agent_bridge.agents.runners import SessionLost, child, private_paths
from agent_bridge.agents.runners.acp_permissions import is_granted
from agent_bridge.agents.runners.acp_request import AcpRequest
from tests.agents.turns import Asker
from tests.support import needs, stand_ins
from tests.support.projects import is_alive, until

AWKWARD = 'Be a "lighthouse" & say 100% of %PATH%.\nÉ ^ | C:\\'
RECORDS_ITS_CALL = """\
import json, pathlib, sys
pathlib.Path("call").write_text(json.dumps([sys.argv[1:], sys.stdin.buffer.read().decode()]))
"""


def last_call(folder):
    """Return the arguments and the input that a stand-in was last given."""
    return json.loads((folder / "call").read_text())


@pytest.fixture
def acp(tmp_path):
    asker = Asker(tmp_path, "acp", command=(sys.executable, str(Path(__file__).with_name("acp_program.py"))))
    yield asker
    child.kill_tree(asker.turn)


@pytest.mark.slow
def test_a_read_only_acp_program_is_refused_everything(acp):
    reply = acp.run(text="end_turn")
    assert (reply.text, reply.session) == ("reject_once reject_once unknown unknown", "one")
    assert acp.pieces == ["Wor", "king.", "\n\n", reply.text] and acp.tokens == [(7, 2)]


@pytest.mark.slow
def test_a_resumed_acp_program_that_may_write_is_granted_only_its_edit_and_is_cut_off(acp):
    with pytest.raises(BridgeError, match="cut off"):
        acp.run(text="max_tokens", session="one", settings=acp.turn.settings._replace(read_only=False))
    assert acp.emitted == "Working.\n\nallow_once reject_once unknown unknown"


@pytest.mark.slow
def test_an_acp_session_that_has_gone_is_lost(acp):
    with pytest.raises(SessionLost):
        acp.run(session="two")


@pytest.mark.slow
def test_a_stopped_acp_run_keeps_its_text_and_tokens_and_leaves_no_process(acp):
    with pytest.raises(TimeoutError):
        acp.run(text="hang", check=acp.stop_after("started"))
    assert acp.tokens == [(7, 2)]
    until(lambda: not any(is_alive(int(pid)) for pid in acp.emitted.split()[1:3]))


@pytest.mark.slow
def test_an_acp_program_that_crashes_is_reported_in_its_own_words(acp):
    with pytest.raises(BridgeError, match=r"exited with 1: .*out of luck"):
        acp.run(text="crash")


def test_a_missing_acp_program_is_named(acp):
    with pytest.raises(BridgeError, match="absent is not on the agent's PATH"):
        acp.run(settings=acp.turn.settings._replace(command=("absent",)))


@pytest.mark.parametrize(
    ("paths", "granted"),
    [
        (["src/a.py"], True),
        (["../given/out/a"], True),
        ([], False),
        (["a", "../a"], False),
        pytest.param(["link/a"], False, marks=needs.posix),
        (["~/a"], False),
        ([".git/hooks/pre-commit"], False),
        (["OpenCode.json"], False),
        (["state/key"], False),
    ],
)
def test_an_edit_is_granted_only_in_the_agents_own_folders_and_not_to_settings(tmp_path, paths, granted):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    if "link/a" in paths:
        (workspace / "link").symlink_to(tmp_path)
    private = [str(workspace.resolve() / "state")]
    request = AcpRequest([], "", None, str(workspace), [str(tmp_path / "given")], private, False, "", "")
    assert is_granted(request, "edit", paths) == granted


def test_a_folder_that_a_turn_needs_is_left_out_of_what_is_private(tmp_path):
    for name in (".agent-bridge/given/a", ".agent-bridge/key", "backend/.env", ".env/bin/python"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    turn = Asker(tmp_path, "claude").turn._replace(folders=[tmp_path / ".agent-bridge/given"])
    assert private_paths.of(turn) == [tmp_path.resolve() / name for name in (".agent-bridge/key", "backend/.env")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_commands_output_is_emitted_while_it_runs(tmp_path, encoding):
    text = f"(os.environ['PWD'] + '\\r\\né').encode('{encoding}')"
    code = f"import os, sys, time; sys.stdout.buffer.write({text}); sys.stdout.flush(); time.sleep(100)"
    asker = Asker(tmp_path, "command", command=(sys.executable, "-c", code))
    with pytest.raises(TimeoutError):
        asker.run(check=asker.stop_after("é"), environment={**asker.turn.environment, "PWD": "/stale"})
    assert asker.emitted == f"{tmp_path}\né"


def test_a_stopped_claude_keeps_its_text_and_tokens_and_had_no_free_text_on_its_command_line(tmp_path):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 40, "output_tokens": 1}
    pieces = [
        {"type": "message_start", "message": {"id": "a", "usage": usage}},
        {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "Hm."}},
        {"type": "message_delta", "usage": {"output_tokens": 6}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Half"}},
    ]
    (tmp_path / "events").write_text(
        "".join(json.dumps({"type": "stream_event", "event": one}) + "\n" for one in pieces)
    )
    code = RECORDS_ITS_CALL + "print(open('events').read(), flush=True); import time; time.sleep(100)"
    stand_ins.program(tmp_path / "claude", code)
    asker = Asker(tmp_path, "claude")
    environment = {**asker.turn.environment, "PATH": str(tmp_path)}
    with pytest.raises(TimeoutError):
        asker.run(check=asker.stop_after("Half"), environment=environment, folders=[tmp_path / "given"])
    assert asker.emitted == "Half" and asker.tokens == [(43, 1), (0, 5)]
    arguments, _ = last_call(tmp_path)
    assert f"--add-dir={tmp_path / 'given'}" in arguments and "lighthouse" not in str(arguments)


def run_stand_in(folder, runner, code):
    stand_ins.program(folder / "bin" / runner, RECORDS_ITS_CALL + code)
    asker = Asker(folder, runner)
    environment = {**asker.turn.environment, "PATH": str(folder / "bin"), "CODEX_HOME": str(folder / "codex")}
    (folder / "codex").mkdir()
    return asker.run(environment=environment, instructions=AWKWARD)


CODEX = """
import glob
profiles = "".join(open(path, encoding="utf-8").read() for path in glob.glob("codex/*.config.toml"))
print(json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": profiles or "None."}}))
"""


def test_codex_gets_its_instructions_in_a_profile_that_lasts_one_turn(tmp_path):
    reply = run_stand_in(tmp_path, "codex", CODEX)
    arguments, _ = last_call(tmp_path)
    assert tomllib.loads(reply.text) == {"developer_instructions": AWKWARD} and "lighthouse" not in str(arguments)
    assert 'sandbox_mode="read-only"' in arguments and list((tmp_path / "codex").iterdir()) == []


def test_codex_with_a_profile_of_the_users_gets_its_instructions_as_an_option(tmp_path):
    stand_ins.program(tmp_path / "codex", RECORDS_ITS_CALL + CODEX)
    asker = Asker(tmp_path, "codex", args=("--profile", "mine"))
    asker.run(environment={**asker.turn.environment, "PATH": str(tmp_path)}, instructions='Be a "lighthouse".\nA & B')
    arguments, _ = last_call(tmp_path)
    assert r'developer_instructions="Be a \"lighthouse\".\nA & B"' in arguments and "mine" in arguments


def test_a_hermes_that_can_read_its_prompt_from_stdin_gets_it_there(tmp_path):
    assert run_stand_in(tmp_path, "hermes", "print('--query-file')").text == "--query-file"
    arguments, stdin = last_call(tmp_path)
    assert stdin.startswith(AWKWARD) and arguments[-2:] == ["--query-file", "-"] and "--toolsets=todo" in arguments


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has batch files")
def test_a_batch_file_is_not_given_a_prompt_that_cmd_would_cut(tmp_path):
    with pytest.raises(BridgeError, match="Cannot run hermes: it is a batch file"):
        run_stand_in(tmp_path, "hermes", "print('An older version')")
    assert last_call(tmp_path)[0] == ["chat", "--help"]
