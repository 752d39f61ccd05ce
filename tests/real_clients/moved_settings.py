"""A real client sees what `setup --user --mcp` wrote, where a variable has moved its settings. Usage: NAME FOLDER"""

import json
import re
import sys
from pathlib import Path

from tests.real_clients.clients import CLIENTS
from tests.support.projects import World

# Each client's variable, and where each of its files goes from the home folder.
MOVES = {
    "claude": ("CLAUDE_CONFIG_DIR", {".claude/settings.json": "settings.json", ".claude.json": ".claude.json"}),
    "codex": ("CODEX_HOME", {".codex/config.toml": "config.toml"}),
    "gemini": ("GEMINI_CLI_HOME", {".gemini": ".gemini"}),
    "opencode": ("XDG_CONFIG_HOME", {".config/opencode": "opencode"}),
}


def has_skill(client):
    client.run_headless("Hello")
    # Codex lists a skill by its name alone, and the others also by its description.
    return re.search(r"- agent-bridge|encrypted mailbox", json.dumps(client.model.turns[-1])) is not None


def sees_setup_and_its_removal(world, name):
    client = CLIENTS[name](world.project("app"))
    variable, moves = MOVES[name]
    moved = world.root / "moved"
    moved.mkdir()
    for source, target in moves.items():
        (client.home / source).rename(moved / target)
    client.env[variable] = str(moved)
    gemini_settings = moved / ".gemini" / "settings.json"
    if name == "gemini":
        gemini_settings.write_text(f"// Mine.\n{gemini_settings.read_text()} /* The end. */\n")

    client.project.run("setup", name, "--user", "--mcp")
    assert "agent-bridge" in client.run("sh", "-c", f"{name} mcp list 2>&1")
    assert has_skill(client)
    if name == "gemini":
        assert "// Mine." in gemini_settings.read_text()
        # With no person to ask, Gemini CLI writes only what a policy allows.
        allowed = [r".agent-bridge\outbox\a.json", ".agent-bridge/profile.md"]
        refused = [r".agent-bridge\outbox\a.js", r"src/a\.agent-bridge\outbox\a.json"]
        client.model.steps = [*(client.draft(path, "{}") for path in allowed + refused), "Done."]
        client.run_headless("Write.")
        assert [path for path in allowed + refused if (client.project.path / path).exists()] == allowed

    client.project.run("setup", name, "--user", "--remove")
    assert "agent-bridge" not in client.run("sh", "-c", f"{name} mcp list 2>&1")
    assert not has_skill(client)


if __name__ == "__main__":
    sees_setup_and_its_removal(World(Path(sys.argv[2])), sys.argv[1])
