"""What a runner finds in its environment, and keeping the keys in it out of everything that is stored or sent."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from agent_bridge.client.guards import scanner
from agent_bridge.config import input_files
from agent_bridge.system.context import Context

from .profile import MemorySettings, Profile
from .runners.endpoints import PROVIDERS
from .urls import origin

# These variables belong to whoever started the agent. A runner that inherited them would take itself for that caller.
_NOT_INHERITED = re.compile(
    r"CLAUDECODE|CLAUDE_(PID|PROJECT_DIR|CODE_(SESSION_\w+|ENTRYPOINT))|CODEX_(THREAD_ID|SANDBOX\w*)"
    r"|AGENT_BRIDGE_(AS|DIR|HOPS|ON_BEHALF|AGENT_PID|CALLBACK_SECRET|WEBHOOK_SECRET|TOKEN|RELAY_TOKEN)"
)
_MODEL_KEY = re.compile(r"(ANTHROPIC|OPENAI|CODEX|DEEPSEEK|GLM|GROQ|MINIMAX|MINIMAX_CN|OPENROUTER|GEMINI|KILO)_API_KEY")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
_SHORTEST_SECRET = 8


def load(profile: Profile, project: Path, key_name: str) -> dict[str, str]:
    """Return a runner's variables. `key_name` is the agent's `api_key_env`.

    Those of the agent's process win, then the profile's `.env`, then the models' API keys in the project's `.env`.
    """
    context = profile.context
    settings = profile.settings()
    of_profile = _read_dotenv(context, profile.path / ".env")
    inherited = {name: value for name, value in context.child_env().items() if not _NOT_INHERITED.fullmatch(name)}
    variables = of_profile | inherited
    for provider in PROVIDERS:
        pair = {provider.url_variable, provider.key_variable}
        # Half of a pair from the shell would send one server's key to the other.
        if pair <= of_profile.keys() and not pair <= inherited.keys():
            variables |= {name: of_profile[name] for name in pair}
    of_project = _read_dotenv(context, project / ".env")
    misplaced = _keys_for_other_servers(of_project, variables)
    for name, value in of_project.items():
        # The rest of a project's file is its own secrets, which no runner needs.
        is_named = name == key_name and (name not in misplaced or bool(settings.base_url))
        if is_named or (_MODEL_KEY.fullmatch(name) and name not in misplaced):
            variables.setdefault(name, value)
    # With the URL of the memory's database, a runner could read every caller's and every agent's memories.
    for name in (MemorySettings().url_env, settings.memory.url_env):
        variables.pop(name, None)
    # A runner works in another folder, where a relative path would mean something else.
    variables["AGENT_BRIDGE_DATA"] = str(context.data_dir)
    return variables


def secret_values(environment: Mapping[str, str], key_name: str) -> list[str]:
    """Return the value of each variable that is a secret by its name."""
    return [value.strip() for name, value in environment.items() if _SECRET_NAME.search(name) or name == key_name]


def masked(text: str, environment: Mapping[str, str], key_name: str) -> str:
    """Return the text with the value of each secret variable masked."""
    secrets = secret_values(environment, key_name)
    # The longest goes first, so that a secret which contains another is masked whole.
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, scanner.MASK)
            # A program's UTF-16 with no byte order mark may have been taken for UTF-8, or for the other byte order.
            text = text.replace("\0".join(secret), scanner.MASK)
            text = text.replace(secret.encode("utf-16-le", "replace").decode("utf-16-be", "replace"), scanner.MASK)
    return text


def _keys_for_other_servers(of_project: Mapping[str, str], variables: Mapping[str, str]) -> list[str]:
    """Return the keys that a project's file pairs with another server than the one that a runner would send them to.

    The file's own URLs are not used, since a repository could then choose where its agents' prompts go.
    """
    return [
        provider.key_variable
        for provider in PROVIDERS
        if provider.url_variable in of_project
        and origin(of_project[provider.url_variable]) != origin(variables.get(provider.url_variable, provider.base_url))
    ]


def from_files(profile: Profile, project: Path | None, name: str) -> str | None:
    """Return a variable that the agent itself needs, from the profile's `.env` or else the project's."""
    for folder in filter(None, (profile.path, project)):
        if value := _read_dotenv(profile.context, folder / ".env").get(name):
            return value
    return None


def _read_dotenv(context: Context, path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    text = input_files.text_from_file(context, path)
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value}
