"""What is deliberately not pinned, each with its reason."""

# Methods of public classes that the release's docs never mention, and that only the program's own code can use.
INTERNAL_METHODS = {
    "Agents.admit": "takes a profile and a relay client, and returns a peer's folder: all internal types",
    "Agents.launch": "takes the name of an internal module to start, with that module's arguments",
    "Agents.owner_online": "returns the internal relay client",
    "Hub.attempt": "takes an internal request",
    "Hub.request": "returns an internal request",
}

# Commands of which no successful `--json` output is pinned.
COMMANDS_WITHOUT_PINNED_JSON = {
    **dict.fromkeys(("adopt", "agent export", "memory index", "memory move", "completion"), "no release has it yet"),
    **dict.fromkeys(
        ("up", "down", "ps", "brief", "pause", "unpause", "notify", "fetch", "prune", "grant"), "no release has it yet"
    ),
    "hook": "prints no JSON: Claude Code reads its stderr and its exit code, which is pinned",
    "ring": "prints no JSON: it runs until it is stopped",
    "tunnel setup": "needs a terminal and downloads ngrok, so only its refusal is pinned",
}

# Variables that must stay in the docs, but whose effect is not observed here.
VARIABLES_WITHOUT_PINNED_EFFECT = {
    "AGENT_BRIDGE_DEBUG": "has an effect only when the program has a bug",
    "NGROK_AUTHTOKEN": "is read by ngrok",
    "PYNGROK_NGROK_PATH": "has an effect only when a tunnel is opened",
    "DEEPSEEK_BASE_URL": "if it were ignored, a test would send a request to the real provider",
    "OPENAI_BASE_URL": "if it were ignored, a test would send a request to the real provider",
}
