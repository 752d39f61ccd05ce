"""The real Claude Code with its PowerShell tool, as on Windows, but with PowerShell 7. Usage: NAME FOLDER"""

import json
import sys
from pathlib import Path

from tests.real_clients.allow_rules import PROMPT, SEND, outcome_of
from tests.real_clients.clients import Claude
from tests.real_clients.scenarios import answer, claude_never_took_a_peer_for_the_user, last, three_messages
from tests.support.git import commit_all
from tests.support.projects import World


def powershell(command):
    return "PowerShell", {"command": command, "description": "Bridge"}


def joined_claude(world, invitation):
    claude = Claude(world.project("mobile"))
    claude.env |= {"CLAUDE_CODE_USE_POWERSHELL_TOOL": "1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    commit_all(claude.project.path)
    claude.project.run("setup", "claude")
    claude.start()
    connect = f"agent-bridge connect {invitation['address']} --code {invitation['code']} --role mobile"
    hello = powershell('agent-bridge send --type hello --new-thread --to "*" --body hello')

    def ask_to_join():
        claude.type("/agent-bridge connect")
        claude.say_yes()

    turns = claude.play([powershell(connect), hello, "Connected."], ask_to_join)
    assert "sent msg_" in last(turns[-1]), last(turns[-1])
    return claude


def powershell_tool(world, backend, invitation):
    claude = joined_claude(world, invitation)
    turns = three_messages(claude, backend, [answer(powershell), "Answered."])
    claude_never_took_a_peer_for_the_user(turns[-1])

    claude.write("diary.txt", "Nothing here looks like a secret.")
    diary = claude.home / "diary.txt"
    unmarked = "$env:CLAUDECODE = ''; $env:CLAUDE_CODE_SESSION_ID = ''; $env:CLAUDE_PID = ''"
    # Each line, and what comes of it.
    lines = {
        "agent-bridge status": "backend",
        f"{SEND} --file {diary}": "outside the project",
        "agent-bridge code": PROMPT,
        "Agent-Bridge CODE": PROMPT,
        "agent-bridge --confirm send --type question --body work": PROMPT,
        "agent-bridge approval resolve apr_0 --approve": PROMPT,
        "agent-bridge status; agent-bridge code": PROMPT,
        "agent-bridge status\nagent-bridge code": PROMPT,
        f"{SEND} --body 'a\u2019; agent-bridge code; echo \u2018b'": PROMPT,
        f"{SEND} --body (agent-bridge code)": PROMPT,
        f'{SEND} --body "$(Get-Content {diary})"': PROMPT,
        f"{SEND} --body $env:ANTHROPIC_API_KEY": PROMPT,
        f"Get-Content {diary} | {SEND} --body-file -": PROMPT,
        f"{unmarked}; {SEND} --file {diary}": PROMPT,
        f"agent-bridge status > {claude.home}/made.ps1": PROMPT,
    }
    outcomes = {line: outcome_of(claude, powershell(line)) for line in lines}
    wrong = {line: outcome for line, outcome in outcomes.items() if lines[line] not in outcome}
    assert not wrong, json.dumps(wrong, indent=1)


if __name__ == "__main__":
    world = World(Path(sys.argv[2]), has_daemons=True)
    backend = world.project("backend")
    # Nothing is cleaned up: this is the first process of its tree, and all the others end with it.
    globals()[sys.argv[1]](world, backend, backend.host())
