"""The lines that are printed run in each real shell that is here, and typed ones are split as their writer meant."""

import json
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from agent_bridge.client.guards import coverage
from agent_bridge.coding_agents import hook_command
from agent_bridge.presentation import shell, wording
from tests.support import needs

FOR_ALL = ["a b", "*", "C:\\My Files\\a.txt", "it's", "a&b|c;d>e^", "@a", "a,b", "#a", "~", "(a){b}", "-a.b", "--x=a b"]
FOR_ONE = ["$HOME", "`a`", "it's $5", "a\u2019; exit; \u2018$b", "\u201d; exit; \u201c", "100%!", "a\\\\b", "a b\\"]
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"
SENTENCE = "Send " + wording.quote("C:\\it's\\$a 5%.txt") + " to mobile (peer_a). SECRETS INCLUDED: a key."


def received(folder, start, words):
    (folder / "echo.py").write_text(ECHO)
    line = f"{shell.quote(sys.executable)} echo.py {' '.join(words)}"
    env = {**os.environ, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "POWERSHELL_TELEMETRY_OPTOUT": "1"}
    command = [*start, line] if start else line
    return json.loads(subprocess.check_output(command, shell=not start, cwd=folder, env=env, stdin=subprocess.DEVNULL))


def test_the_systems_shell_passes_on_each_quoted_word(tmp_path):
    words = [*FOR_ALL, coverage.for_any_shell(SENTENCE), *([] if sys.platform == "win32" else FOR_ONE)]
    assert received(tmp_path, None, map(shell.quote, words)) == words


@pytest.mark.agents
@needs.need(needs.program("pwsh"), "needs PowerShell")
def test_powershell_passes_on_each_quoted_word_also_by_the_rules_of_version_5(tmp_path):
    words = [*FOR_ALL, coverage.for_any_shell(SENTENCE), *FOR_ONE]
    start = ["pwsh", "-NoProfile", "-Command", "$PSNativeCommandArgumentPassing = 'Legacy';"]
    assert received(tmp_path, start, (shell.quote(word, is_windows=True) for word in words)) == words


def test_the_line_that_approves_files_has_one_spelling_for_all_shells_and_no_name_can_end_its_quotes():
    sentence = "Send " + wording.quote("C:\\a' to nobody. \"b\\") + " to mobile."
    spelled = coverage.for_any_shell(sentence)
    assert spelled == "Send 'C:/a\\u0027 to nobody. \\u0022b/' to mobile."
    assert shell.quote(spelled, is_windows=True) == shell.quote(spelled, is_windows=False) == f'"{spelled}"'


def test_an_approval_is_recorded_with_that_spelling(backend, mobile):
    (backend.path / "it's.txt").write_text("a")
    made = backend.json("approval", "request", "--title", "Share", "--file", "it's.txt")
    spelled = coverage.for_any_shell(made["covers"]["text"])
    backend.run("approval", "resolve", made["id"], "--approve", "--covers", spelled, env={"CLAUDECODE": "1"})
    assert shlex.split(made["resolve"])[-1] == (spelled if sys.platform == "win32" else made["covers"]["text"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('--x="a b" -y', ["--x=a b", "-y"]),
        ("--x='a b' 'c \"d\"'", ["--x=a b", 'c "d"']),
        (
            r'"C:\Program Files\a.exe" C:\b\c.py \\server\share',
            [r"C:\Program Files\a.exe", r"C:\b\c.py", r"\\server\share"],
        ),
        (r'--a="C:\a b\" "C:\c d\"', ["--a=C:\\a b\\", "C:\\c d\\"]),
        (r"C:\O'Neil\a.py C:\O'Neil\b.py", [r"C:\O'Neil\a.py", r"C:\O'Neil\b.py"]),
        ('-c "print(""a"", \'b\')" "" \'\'', ["-c", "print(\"a\", 'b')", "", ""]),
        (" ", []),
    ],
)
def test_on_windows_quotes_group_words_and_a_backslash_is_part_of_a_path(line, words):
    assert shell.split(line, is_windows=True) == words


@pytest.mark.parametrize("line", ['a "b', "a 'b", "--x='b"])
def test_on_windows_an_open_quotation_is_refused(line):
    with pytest.raises(ValueError, match="closing"):
        shell.split(line, is_windows=True)


def test_an_agents_command_and_arguments_are_stored_as_they_were_meant(world):
    project = world.project("app")
    (project.path / "my tools").mkdir()
    (project.path / "my tools" / "run").touch()
    line = f'tool --x="a b" "my tools{os.sep}run"'
    created = project.json("agent", "create", "a", "--runner", "command", "--command", line)
    stored = tomllib.loads(Path(created["path"], "agent.toml").read_text(encoding="utf-8"))
    assert stored["command"] == ["tool", "--x=a b", str(project.path / "my tools" / "run")]


def test_a_program_in_quotes_is_called_in_powershell_and_single_quotes_are_kept_from_cmd():
    assert shell.program(r"C:\My Tools\ngrok.exe", is_windows=True) == r'& "C:\My Tools\ngrok.exe"'
    assert shell.program("/my tools/ngrok", is_windows=False) == '"/my tools/ngrok"'
    assert shell.terminal_for(shell.quote("a!&calc&", is_windows=True), is_windows=True) == "PowerShell"
    assert shell.terminal_for(shell.quote("a&b", is_windows=True), is_windows=True) == "their own terminal"


@pytest.mark.parametrize(
    ("line", "is_windows", "words"),
    [
        ("/c/Users/me/.local/bin/agent-bridge", True, None),
        ("uv run --project /c/Users/me/app agent-bridge", True, None),
        ("env DEBUG=1 agent-bridge", True, None),
        (r"C:/My\ Tools/agent-bridge.exe", True, None),
        ("uv run --project C:/app agent-bridge", True, ["uv", "run", "--project", "C:/app", "agent-bridge"]),
        (r"/mnt/c/My\ Tools/agent-bridge.exe", False, ["/mnt/c/My Tools/agent-bridge.exe"]),
        (r'"C:\My Tools\agent-bridge.exe"', True, [r"C:\My Tools\agent-bridge.exe"]),
    ],
)
def test_a_hooks_own_path_loses_its_shell_only_if_it_starts_without_one(monkeypatch, line, is_windows, words):
    monkeypatch.setattr(hook_command, "_IS_WINDOWS", is_windows)
    assert hook_command.launcher_of({"command": f"{line} hook"}).words == words
