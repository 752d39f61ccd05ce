"""The first page of help, its examples, and shell completion."""

import pkgutil
import shlex
import subprocess

import pytest

from agent_bridge.cli import commands
from agent_bridge.cli.command_table import COMMANDS, ROWS
from tests.support import command_tree, needs


def test_the_table_has_every_command():
    assert sorted(COMMANDS) == sorted(module.name for module in pkgutil.iter_modules(commands.__path__))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_parser_accepts_each_example(name):
    command = command_tree.root()
    words = shlex.split(ROWS[name].example)
    while hasattr(command, "commands"):
        command = command.get_command(None, words.pop(0))
    assert command.make_context(name, words).args == []


def test_the_first_page_has_a_line_for_each_command_and_the_everyday_ones_first(world):
    project = world.project("new")
    lines = project.start("--help").finish().out.splitlines()
    assert max(map(len, lines)) <= 80
    for row in ROWS.values():
        assert any(line.startswith(f"  {row.example} ") and line.endswith(row.summary) for line in lines), row
    first_screen = {line.split()[0] for line in lines[:20] if line.strip()}
    assert first_screen >= {"host", "connect", "send", "wait", "status", "demo"}
    assert "Example: agent-bridge kick qa" in project.start("kick", "--help").finish().out


@needs.posix
@pytest.mark.skipif(not needs.program("bash"), reason="needs bash")
def test_bash_completes_commands_subcommands_flags_and_choices_and_is_silent_on_nonsense(world):
    script = """eval "$(agent-bridge completion bash)"
    for line in "con" "task com" "--json host --la" "setup co" "no-such-command --x"; do
        read -ra COMP_WORDS <<< "agent-bridge $line"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _agent_bridge_completion agent-bridge
        echo "${COMPREPLY[*]}"
    done"""
    env = world.env | {"PATH": f"{world.env['PATH']}:/usr/bin:/bin"}
    result = subprocess.run(["bash", "-c", script], env=env, cwd=world.root, capture_output=True, text=True)
    assert (result.stdout.splitlines(), result.stderr) == (["connect", "complete comment", "--lan", "codex", ""], "")
