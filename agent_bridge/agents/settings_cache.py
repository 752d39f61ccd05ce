"""The result of checking `agent.toml`, kept beside it for as long as neither the file nor the program changes.

Checking loads pydantic, which is a sixth of an idle agent's memory. The command that starts an agent has checked its
settings already, so the agent itself does so only if they are edited by hand while it runs.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import build, files

_NAME = "agent.checked.json"


def key_of(file: Path) -> str | None:
    """Return what changes with the file's content and with the installation, or None if the file cannot be read."""
    try:
        content = file.read_bytes() if file.is_file() else None
    except OSError:
        return None
    return None if content is None else hashlib.sha256(repr(build.CURRENT).encode() + content).hexdigest()


def load(file: Path, key: str | None) -> dict[str, Any]:
    """Return the fields that were saved under this key, or none."""
    saved = files.read_json(file.with_name(_NAME))
    fields = saved.get("fields")
    if key is None or saved.get("key") != key or not isinstance(fields, dict):
        return {}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def save(file: Path, key: str | None, fields: dict[str, Any]) -> None:
    """Keep the fields that were read under a key, unless the file has changed since that key was taken."""
    if key is not None and key == key_of(file):
        with suppress(BridgeError, OSError):
            files.write_json(file.with_name(_NAME), {"key": key, "fields": fields}, durable=False)
