"""The headings, commands and flags that the docs name exist."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support import command_tree

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "examples" / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted((ROOT / "references").rglob("*.md")),
]
CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
FLAGS_OF_EVERY_COMMAND = {"--as", "--confirm", "--help", "--json"}


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def unknown_words(line):
    """Return the command or the flags of an example line that the program does not have."""
    words = shlex.split(re.split(r" [|&>]|; ", line)[0], comments=True)[1:]
    flags = [word.partition("=")[0] for word in words if word.startswith("--")]
    names = iter(word for word in words if not word.startswith("--"))
    command = command_tree.root()
    while hasattr(command, "commands") and (name := next(names, None)):
        command = command.get_command(None, name)
        if command is None:
            return [name]
    known = {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
    return [flag for flag in flags if flag not in known | FLAGS_OF_EVERY_COMMAND]


def test_every_link_to_a_heading_leads_to_one():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
            if anchor not in anchors(page.parent / path if path else page):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_every_example_uses_commands_and_flags_that_exist():
    blocks = [block for page in PAGES for block in CODE_BLOCK.findall(page.read_text(encoding="utf-8"))]
    lines = re.findall(r"^ *(?:\$ )?(agent-bridge .*[^\\\n])$", "\n".join(blocks), re.MULTILINE)
    assert len(lines) > 100
    assert [(line, unknown) for line in lines if (unknown := unknown_words(line))] == []


@pytest.mark.parametrize(("line", "unknown"), [("task wiat ID", "wiat"), ("task wait ID --forever", "--forever")])
def test_a_mistake_in_an_example_is_found(line, unknown):
    assert unknown_words(f"agent-bridge {line}") == [unknown]
