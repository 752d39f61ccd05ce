"""The skill and its references say only what the real command line accepts."""

import json
import re
import shlex
from pathlib import Path

import pytest
import skills_ref

from agent_bridge import __version__
from agent_bridge.client import message_types
from agent_bridge.coding_agents import skill
from agent_bridge.coding_agents.clients import claude_settings
from tests.support import command_tree

PAGES = {name: content.decode() for name, content in skill.packaged().items()}
ROOT = Path(__file__).parents[2]


def command_lines():
    for name, page in PAGES.items():
        for inline, block in re.findall(r"`(agent-bridge [^`\n]+)`|^(agent-bridge .+)$", page, re.MULTILINE):
            # This one is a pattern for a settings file.
            if (line := inline or block) != "agent-bridge *":
                yield name, line


def parse(line):
    """As far as the parser goes, without running anything."""
    command, words = command_tree.root(), shlex.split(line, comments=True)[1:]
    while hasattr(command, "commands"):
        command = command.get_command(None, words.pop(0))
    return command.make_context("agent-bridge", words).params


def test_every_command_line_parses():
    lines = list(command_lines())
    assert len(lines) > 40
    for name, line in lines:
        kind = parse(line).get("type_")
        assert kind is None or kind in message_types.for_agents(), (name, line)
    with pytest.raises(Exception, match="No such option"):
        parse("agent-bridge wait --forever")


def test_every_type_has_an_example_that_is_sent_without_a_warning(backend, mobile):
    examples = dict(re.findall(r"^### (\w+)\n.*?```json\n(.*?)```", PAGES["references/protocol.md"], re.M | re.S))
    assert sorted(examples) == sorted(message_types.for_agents())
    assert sum(page.count("```json") for page in PAGES.values()) == len(examples)
    backend.listen()
    sent = {}
    for kind, body in examples.items():
        (draft := backend.state / "outbox" / "body.json").write_text(body)
        flags = ("--reply-to", sent["proposal"]["id"]) if kind == "accepted" else ()
        sent[kind] = backend.json("send", "--type", kind, "--body-file", draft, *flags)
        assert sent[kind]["warnings"] == []
    assert [message.body for message in mobile.api().inbox()] == list(map(json.loads, examples.values()))


def test_the_skill_is_short_puts_safety_first_and_links_every_reference():
    page = PAGES["SKILL.md"]
    assert len(page) <= 4000 and re.findall(r"^## (.+)", page, re.MULTILINE)[0] == "Safety"
    named = {*re.findall(r"\]\(references/([^)]+)\)", page), *re.findall(r"`([\w/-]+\.md)`", page)}
    assert {f"references/{name}" for name in named} == set(PAGES) - {"SKILL.md"}
    assert len(PAGES) == 13 and f'version: "{__version__}"' in page


def test_the_installed_skill_is_valid(tmp_path):
    skill.install(tmp_path / ".agents/skills/agent-bridge")
    assert skills_ref.validate(tmp_path / ".agents/skills/agent-bridge") == []


def test_the_plugin_has_this_version_and_the_same_hooks():
    plugin = json.loads((ROOT / ".claude-plugin" / "plugin.json").read_text())
    assert (plugin["version"], plugin["hooks"]) == (__version__, claude_settings.HOOKS)
