"""The coding agents that use a bridge: installing the skill for each, and waking it."""
