"""What a runner finds in its environment, and keeping the keys in it out of everything that is stored or sent."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from agent_bridge.client import inputs
from agent_bridge.client.guards import scanner

from .profile import Profile

# They describe the coding agent that happened to start this process, and would make a runner take itself for that one.
_OF_THE_STARTER = re.compile(
    r"CLAUDECODE|CLAUDE_(PID|PROJECT_DIR|CODE_(SESSION_\w+|ENTRYPOINT))|CODEX_(THREAD_ID|SANDBOX\w*)"
    r"|AGENT_BRIDGE_(AS|DIR|HOPS|ON_BEHALF|AGENT_PID|CALLBACK_SECRET|WEBHOOK_SECRET|TOKEN|RELAY_TOKEN)"
)
_MODEL_KEY = re.compile(r"(ANTHROPIC|OPENAI|CODEX|DEEPSEEK|GLM|MINIMAX|MINIMAX_CN|OPENROUTER|GEMINI|KILO)_API_KEY")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
_SHORTEST_SECRET = 8


def load(profile: Profile, project: Path, key_name: str) -> dict[str, str]:
    """The process's own comes first, then the profile's `.env`, then the models' API keys in the project's."""
    # The rest of a project's file is its own secrets, which no runner needs.
    keys = {
        name: value for name, value in _read(project / ".env").items() if _MODEL_KEY.fullmatch(name) or name == key_name
    }
    inherited = {name: value for name, value in os.environ.items() if not _OF_THE_STARTER.fullmatch(name)}
    return keys | _read(profile.path / ".env") | inherited


def masked(text: str, environment: Mapping[str, str], key_name: str) -> str:
    secrets = (value.strip() for name, value in environment.items() if _SECRET_NAME.search(name) or name == key_name)
    for value in sorted((one for one in secrets if len(one) >= _SHORTEST_SECRET), key=len, reverse=True):
        text = text.replace(value, scanner.MASK)
    return text


def _read(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(inputs.text_from_file(path)), interpolate=False)
    return {name: value for name, value in values.items() if value}
