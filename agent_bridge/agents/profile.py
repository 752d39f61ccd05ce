"""An agent's folder in the user's data directory: its settings, prompt, workspace and skills. It holds no key."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from agent_bridge.client import inputs, wording
from agent_bridge.client.guards import scanner
from agent_bridge.client.settings import Table, read_toml
from agent_bridge.protocol import body, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.background import Background
from agent_bridge.tasks.lifecycle import COORDINATOR

RUNNERS = ("claude", "codex", "hermes", "openai", "command", "none")

# It is a folder's name, a role, and perhaps a Hermes profile's.
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]*")
_SKILL_CHARACTERS = 40_000
_TEMPLATE = """\
# It is read again for each request. Keep API keys out of it: they come from the environment or a .env file.

# claude, codex, hermes, openai or command; or none, for an agent that has only methods.
runner = ""
model = ""
# What `discover` shows.
description = ""
# Roles or peer ids that it serves besides the peer that brought it in, or "*" for every peer.
# A role means the peers that have it when you add it, and any that join with a code that names it.
allow = []
# With false, claude, codex and hermes may change things. A command can always do whatever it does.
read_only = true
timeout = "15m"
# A conversation that has been idle this long starts afresh.
session_idle = "4h"

# For command: the program and its arguments. With plain, it gets the request alone: no instructions, memory or history.
command = []
plain = false
# For claude, codex and hermes: more arguments.
args = []
# For openai, where the model's name does not pick the right ones.
base_url = ""
api_key_env = ""
"""


class Settings(NamedTuple):
    runner: str
    model: str
    description: str
    allow: tuple[str, ...]
    read_only: bool
    timeout: int
    session_idle: int
    command: tuple[str, ...]
    plain: bool
    args: tuple[str, ...]
    base_url: str
    api_key_env: str


def root() -> Path:
    return files.data_folder() / "agents"


def everyone() -> list["Profile"]:
    found = sorted(path.parent.name for path in root().glob("*/agent.toml"))
    return [Profile(name) for name in found if _NAME.fullmatch(name)]


def find(typed: str) -> "Profile":
    profile = Profile(typed)
    if not profile.file.exists():
        close = get_close_matches(profile.name, [one.name for one in everyone()], n=1)
        fix = f"Did you mean {close[0]}?" if close else "See: agent-bridge agent list"
        raise BridgeError("unknown_agent", f"There is no agent called {profile.name}.", fix)
    return profile


class Profile:
    def __init__(self, typed: str) -> None:
        self.name = names.existing_role(typed)
        if not _NAME.fullmatch(self.name) or self.name == COORDINATOR:
            cause = f"An agent cannot be called {self.name}."
            raise BridgeError("bad_name", cause, "Use letters, digits, - and _, such as reviewer.")
        self.path = root() / self.name
        self.file, self.workspace = self.path / "agent.toml", self.path / "workspace"
        self.process = Background(self.path, "agent")

    def settings(self) -> Settings:
        import tomllib

        return _checked(read_toml(self.file, "bad_profile", tomllib.loads(_TEMPLATE)))

    def prompt(self) -> str:
        path = self.path / "prompt.md"
        return inputs.text_from_file(path).strip() if path.exists() else ""

    def skills(self) -> dict[str, str]:
        """Each `skills/NAME.md` and `skills/NAME/SKILL.md`."""
        paths = sorted([*self.path.glob("skills/*.md"), *self.path.glob("skills/*/SKILL.md")])
        found = {(p.parent.name if p.name == "SKILL.md" else p.stem): inputs.text_from_file(p).strip() for p in paths}
        if sum(map(len, found.values())) > _SKILL_CHARACTERS:
            cause = f"The skills of {self.name} are over the limit of {_SKILL_CHARACTERS:,} characters."
            raise BridgeError("bad_profile", cause, "Move the bulk into its workspace.")
        return found

    def write(self, changes: Mapping[str, Any], prompt: str | None, add_allow: Sequence[str] = ()) -> None:
        """Change the settings and the prompt, unless the result is unsound. Comments that the user added stay."""
        import tomlkit

        given = {key: _stored(key, value) for key, value in changes.items() if value is not None}
        for text in filter(None, (prompt, json.dumps(given, ensure_ascii=False, default=str), *add_allow)):
            body.check(text)
            for finding in scanner.scan(text, "", (), scanner.OwnSecrets()).findings:
                fix = "Put it in the environment or a .env file."
                raise BridgeError("secret", f"A profile holds no secrets, and this has {finding.kind}.", fix)
        exists = self.file.exists()
        try:
            document = tomlkit.parse(inputs.text_from_file(self.file) if exists else _TEMPLATE)
        except tomlkit.exceptions.TOMLKitError as error:
            raise BridgeError("bad_profile", f"{self.file} is not valid TOML: {error}.", "Correct it.") from None
        document.update(given)
        # A value of another type is reported below.
        if add_allow and isinstance(allowed := document.setdefault("allow", []), list):
            for one in add_allow:
                if one not in allowed:
                    allowed.append(one)
        _checked(
            Table("the agent's settings", "bad_profile", "", tomlkit.parse(_TEMPLATE).unwrap() | document.unwrap())
        )
        for folder in (self.workspace, self.path / "skills"):
            files.make_folder(folder, parents=True)
        if prompt is not None or not exists:
            files.write(self.path / "prompt.md", (prompt or "").encode())
        files.write(self.file, tomlkit.dumps(document).encode())


def check_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False


def listed(peers: str | Iterable[str]) -> list[str]:
    """Return one peer or several as a list, without empty ones."""
    return [one for one in ([peers] if isinstance(peers, str) else peers) if one]


def _stored(key: str, value: Any) -> Any:
    if key not in ("command", "args", "allow"):
        return value
    if key == "allow":
        return listed(value)
    try:
        words = shlex.split(value, posix=sys.platform != "win32") if isinstance(value, str) else list(value)
    except ValueError as error:
        raise BridgeError(
            "bad_profile", f"The {key} cannot be split into words: {error}.", "Check its quotes."
        ) from None
    words = [word.strip('"') for word in words] if sys.platform == "win32" else words
    # It will run in its workspace, and a file that is named from here has to be found from there.
    return [str(Path(word).absolute()) if _is_file_here(word, n) else word for n, word in enumerate(words)]


def _is_file_here(word: str, position: int) -> bool:
    return ("/" in word or (position > 0 and "." in word)) and os.path.isfile(word)  # noqa: PTH113


def _checked(table: Table) -> Settings:
    table.only(*Settings._fields)
    settings = Settings(
        runner=table.text("runner"),
        model=table.text("model"),
        description=wording.cut(" ".join(table.text("description").split()), 300),
        allow=tuple(one if one == "*" else table.as_slug("allow", one) for one in table.texts("allow")),
        read_only=table.flag("read_only"),
        timeout=table.span("timeout"),
        session_idle=table.span("session_idle"),
        command=table.texts("command"),
        plain=table.flag("plain"),
        args=table.texts("args"),
        base_url=table.text("base_url"),
        api_key_env=table.text("api_key_env"),
    )
    if settings.runner not in RUNNERS:
        raise table.wrong("runner", f"must be one of {', '.join(RUNNERS)}")
    if settings.runner == "command" and not settings.command:
        raise table.wrong("command", "is needed by that runner", "Give --command 'PROGRAM ARGS'.")
    if settings.runner == "openai" and not settings.model:
        raise table.wrong("model", "is needed by that runner", "Give --model.")
    if settings.base_url and (not check_url(settings.base_url) or "@" in settings.base_url):
        raise table.wrong("base_url", "must be a URL with no password in it, such as http://127.0.0.1:8080/v1")
    if settings.api_key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", settings.api_key_env):
        raise table.wrong("api_key_env", "must be the name of a variable, not the key")
    # A few characters of an id would let in whoever makes keys until they match.
    if any(one.startswith("peer_") and len(one) < len(names.short("peer_" + "0" * 26)) for one in settings.allow):
        raise table.wrong("allow", "must give a peer id as `status` shows it, or longer")
    return settings
