"""Claude Code, Codex and other coding agents: installing the skill, and waking each in its own way."""
