"""What `agent.toml` may hold, and what its errors say."""

import pytest

from agent_bridge import BridgeError
from agent_bridge.agents import runners, settings_file
from agent_bridge.system.context import PROCESS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.toml"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("modle = 'x'", "modle is not a known key. Did you mean model?"),
        ("zzz = 1", "zzz is not a known key. The keys here are: runner, model, description,"),
        ("model = 5", "model must be text in quotes. Correct it."),
        ("read_only = 'false'", "read_only must be true or false."),
        ("read_only = 0", "read_only must be true or false."),
        ("timeout = 15", 'timeout must be a time in quotes, such as "30m".'),
        ("timeout = '0s'", "timeout must be a time above zero"),
        ("args = '-v'", "args must be a list"),
        ("args = ['-n', 1]", "args must hold only text in quotes."),
        ("allow = ['!']", "allow must name a role or a peer id."),
        ("allow = ['peer_1']", "allow must give a peer id as `status` shows it"),
        ("base_url = 'http://me:pw@127.0.0.1'", "base_url must be a URL with no password in it"),
        ("api_key_env = 'sk-123'", "api_key_env must be the name of a variable, not the key."),
    ],
)
def test_an_error_names_the_file_the_key_and_the_cause(path, line, complaint):
    path.write_text(f"runner = 'claude'\n{line}")
    with pytest.raises(BridgeError) as refusal:
        settings_file.read(PROCESS, path)
    assert refusal.value.code == "bad_profile"
    assert f"agent.toml, {complaint}" in str(refusal.value)


@pytest.mark.parametrize(
    ("runner", "complaint"),
    [
        ("openai", "model is needed by that runner. Give --model."),
        ("command", 'command is needed by that runner. Give --command "PROGRAM ARGS".'),
        (
            "gem",
            "runner must be one of claude, codex, gemini, opencode, hermes, openai, acp, command, none. Correct it.",
        ),
    ],
)
def test_a_runner_must_be_in_the_table_and_have_what_it_requires(path, runner, complaint):
    path.write_text(f"runner = '{runner}'")
    with pytest.raises(BridgeError) as refusal:
        settings_file.read(PROCESS, path)
    assert str(refusal.value).endswith(complaint)


def test_a_key_that_the_runner_does_not_use_is_accepted_and_has_no_effect(path):
    path.write_text("runner = 'claude'\ncommand = ['cat']\nplain = true")
    settings = settings_file.read(PROCESS, path)
    assert settings.command == ("cat",)
    assert not runners.is_plain(settings)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_is_read_however_its_editor_saved_it(path, encoding, newline):
    path.write_bytes(f"runner = 'claude'{newline}model = 'é'{newline}".encode(encoding))
    settings = settings_file.read(PROCESS, path)
    assert (settings.model, settings.timeout) == ("é", 15 * 60_000)
