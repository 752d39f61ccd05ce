"""The team file, `agent-bridge.toml`: reading it, applying it to a project, and writing one."""
