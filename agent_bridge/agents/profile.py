"""An agent's folder in the user's data directory: its settings, prompt, workspace and skills. It holds no key."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from agent_bridge.client.guards import scanner
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.config import input_files
from agent_bridge.presentation import shell
from agent_bridge.protocol import body, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.background import Background
from agent_bridge.system.context import Context
from agent_bridge.tasks.lifecycle import COORDINATOR

from . import profile_folders, settings_cache
from .profile_folders import SETTINGS_FILE
from .records import BreakerState

# An agent's name is also a folder's name, a role, and perhaps the name of a Hermes profile.
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]*")
SKILL_CHARACTERS = 40_000


class MemorySettings(NamedTuple):
    """The table `memory` of `agent.toml`."""

    provider: str = "sqlite"
    url_env: str = "AGENT_BRIDGE_MEMORY_URL"
    """The variable that holds PostgreSQL's URL, which may have a password in it."""


class Settings(NamedTuple):
    """The checked contents of `agent.toml`, which `settings_file.py` explains. Times are in milliseconds."""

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
    cwd: str = ""
    concurrency: int = 1
    daily_usd: float = 0
    daily_tokens: int = 0
    methods: tuple[str, ...] = ()
    memory: MemorySettings = MemorySettings()


class ProcessStatus(NamedTuple):
    """What `agent.json` says of an agent's latest start. Only `Profile.process` knows whether it still runs."""

    state_folder: Path | None
    """The folder of the project that last created or started it."""
    peer_id: str | None
    port: int | None
    breaker: BreakerState
    rests_until: int | None
    """When an open breaker lets a call through again, in milliseconds. Version 0.1.0 does not say."""
    is_embedded: bool
    """It runs inside the user's own Python program."""
    is_temporary: bool
    """It was started only for `agent run`, and is stopped again afterwards."""
    launch: tuple[str, ...]
    """The module that is its process, and then that module's own arguments."""

    def same_launch(self) -> list[str]:
        """Return how to start it again as it runs now. Its endpoint keeps its port, also if any port was asked for."""
        return [self.launch[0], str(self.port)] if self.launch and self.port else list(self.launch)


def of_user(context: Context) -> list["Profile"]:
    """Return every profile of this user, in order of name. Several projects may each have one of a name."""
    folders = sorted(path.parent for path in profile_folders.root(context).glob(f"*/{SETTINGS_FILE}"))
    named = sorted((profile_folders.name_of(folder), folder) for folder in folders)
    return [Profile(context, name, folder) for name, folder in named if _NAME.fullmatch(name)]


def everyone(context: Context) -> list["Profile"]:
    """Return every profile that a name means in this project: its own, and each that is the only one of its name."""
    profiles = of_user(context)
    counts = Counter(profile.name for profile in profiles)
    return [one for one in profiles if counts[one.name] == 1 or one.path == profile_folders.meant(context, one.name)]


def find(context: Context, typed: str) -> "Profile":
    """Return the profile that this name means in this project, which must exist."""
    profile = Profile(context, typed)
    if profile.file.exists():
        return profile
    if others := profile_folders.existing(context, profile.name):
        owners = filter(None, map(profile_folders.owner_of, others))
        projects = ", ".join(str(state_folder.parent) for state_folder in owners)
        cause = f"This project has no agent called {profile.name}, and several others have one."
        raise BridgeError("which_agent", cause, f"Run this in the one that you mean: {projects}")
    close = get_close_matches(profile.name, [one.name for one in everyone(context)], n=1)
    fix = f"Did you mean {close[0]}?" if close else "See: agent-bridge agent list"
    raise BridgeError("unknown_agent", f"There is no agent called {profile.name}.", fix)


def own(context: Context, typed: str) -> "Profile":
    """Return this project's own profile with this name, which need not exist. It is never another project's."""
    return Profile(context, typed, profile_folders.own(context, checked_name(typed)))


def checked_name(typed: str) -> str:
    """Return an agent's name as it is stored. Raises if no agent could be called that."""
    name = names.existing_role(typed)
    if not _NAME.fullmatch(name) or name == COORDINATOR:
        cause = f"An agent cannot be called {name}."
        raise BridgeError("bad_name", cause, "Use letters, digits, - and _, such as reviewer.")
    return name


class Profile:
    """One agent's folder, which need not exist yet.

    It owns `agent.toml`, `prompt.md` and `skills/`. It caches nothing, so any thread may call it, and an edit applies
    from the next call on. Of two writes at once, the later one wins.
    """

    def __init__(self, context: Context, typed: str, path: Path | None = None) -> None:
        """Without a `path`, it is the agent that the name means in the context's project."""
        self.context = context
        self.name = checked_name(typed)
        self.path = path or profile_folders.meant(context, self.name)
        self.file = self.path / SETTINGS_FILE
        self.workspace = self.path / "workspace"
        self.process = Background(self.path, "agent", context)

    def status(self) -> ProcessStatus:
        """Read the status file. One that is missing or damaged reads as that of an agent which has never run."""
        stored = self.process.read()
        folder = stored.get("folder")
        rests_until = stored.get("rests_until")
        breaker = next((state for state in BreakerState if state == stored.get("breaker")), BreakerState.CLOSED)
        return ProcessStatus(
            state_folder=Path(folder) if isinstance(folder, str) else None,
            peer_id=stored.get("peer_id"),
            port=stored.get("port"),
            breaker=breaker,
            rests_until=rests_until if isinstance(rests_until, int) else None,
            is_embedded=bool(stored.get("embedded")),
            is_temporary=bool(stored.get("temporary")),
            launch=tuple(stored.get("launch") or ()),
        )

    def peer_dir(self) -> PeerDir | None:
        """Open the agent's peer in the bridge that it last joined, if that project still has it."""
        status = self.status()
        if status.state_folder is None or status.peer_id is None:
            return None
        if not (status.state_folder / "peers" / status.peer_id / "journal.db").exists():
            return None
        return PeerDir(StateDir(status.state_folder, self.context), status.peer_id)

    def settings(self) -> Settings:
        """Read and check `agent.toml`."""
        key = settings_cache.key_of(self.file)
        fields = settings_cache.load(self.file, key)
        if tuple(fields) == Settings._fields:
            return Settings(**fields)._replace(memory=MemorySettings(*fields["memory"]))
        # Imported here to keep pydantic out of the commands that read no settings.
        from . import settings_file

        settings = settings_file.read(self.context, self.file)
        settings_cache.save(self.file, key, settings._asdict())
        return settings

    def prompt(self) -> str:
        """Return the agent's system prompt, which may be empty."""
        path = self.path / "prompt.md"
        return input_files.text_from_file(self.context, path).strip() if path.exists() else ""

    def skills(self) -> dict[str, str]:
        """Return the text of each `skills/NAME.md` and `skills/NAME/SKILL.md`, by name."""
        paths = self.skill_files()
        skills = {name: input_files.text_from_file(self.context, path).strip() for name, path in paths.items()}
        if sum(map(len, skills.values())) > SKILL_CHARACTERS:
            cause = f"The skills of {self.name} are over the limit of {SKILL_CHARACTERS:,} characters."
            raise BridgeError("bad_profile", cause, "Move the bulk into its workspace.")
        return skills

    def skill_files(self) -> dict[str, Path]:
        """Return the file of each skill, by name."""
        paths = sorted([*self.path.glob("skills/*.md"), *self.path.glob("skills/*/SKILL.md")])
        return {skill_name(path): path for path in paths}

    def write(self, changes: Mapping[str, Any], prompt: str | None, add_allow: Sequence[str]) -> None:
        """Change the settings and the prompt. Nothing is written if the result is invalid or holds a secret.

        A value or a prompt that is None stays as it is, and so do the other keys of a table. Paths are from the
        working folder.
        """
        # Imported here to keep pydantic out of the commands that read no settings.
        from . import settings_file

        given = {key: value for key, value in changes.items() if value is not None}
        stored = {key: stored_value(key, value, self.context) for key, value in given.items()}
        for text in (prompt, json.dumps(stored, ensure_ascii=False, default=str), *add_allow):
            if text:
                refuse_secrets(text)
        is_new = not self.file.exists()
        settings_text = settings_file.edited(self.context, self.file, stored, add_allow)
        for folder in (self.workspace, self.path / "skills"):
            files.make_folder(folder, parents=True)
        if prompt is not None or is_new:
            write_through_link(self.path / "prompt.md", prompt or "")
        write_through_link(self.file, settings_text)


def skill_name(path: Path) -> str:
    return path.parent.name if path.name == "SKILL.md" else path.stem


def listed(peers: str | Iterable[str]) -> list[str]:
    """Return one peer or several as a list, without empty ones."""
    if isinstance(peers, str):
        peers = [peers]
    return [peer for peer in peers if peer]


def write_through_link(path: Path, text: str) -> None:
    """Replace a file. A link, such as one into a repository of dotfiles, is kept, and what it leads to is replaced."""
    write = files.write_shared if path.is_symlink() else files.write
    write(path, text.encode())


def refuse_secrets(text: str) -> None:
    body.check(text)
    findings = scanner.scan(text, "", (), scanner.OwnSecrets()).findings
    if findings:
        fix = "Put it in the environment or a .env file."
        raise BridgeError("secret", f"A profile holds no secrets, and this has {findings[0].kind}.", fix)


def stored_value(key: str, value: Any, context: Context) -> Any:
    """Return a value that a caller gave as `agent.toml` holds it."""
    if key in ("allow", "methods"):
        return listed(value)
    if key == "cwd" and value and isinstance(value, str | os.PathLike):
        return _existing_folder(value, context)
    if key in ("command", "args"):
        return _with_absolute_paths(_split_words(key, value), context)
    return value


def _existing_folder(typed: str | os.PathLike[str], context: Context) -> str:
    try:
        folder = os.path.normpath(context.absolute(context.expand_home(typed)))
    except RuntimeError:
        # It starts with `~` and a name that no user has.
        folder = os.fspath(typed)
    # Unlike Path.is_dir, isdir does not raise for a name that is too long.
    if not os.path.isdir(folder):  # noqa: PTH112
        raise BridgeError("bad_profile", f"There is no folder {folder} for it to work in.", "Name one that exists.")
    return folder


def _split_words(key: str, value: str | Iterable[str]) -> list[str]:
    try:
        return shell.split(value) if isinstance(value, str) else list(value)
    except ValueError as error:
        cause = f"The {key} cannot be split into words: {error}."
        raise BridgeError("bad_profile", cause, "Check its quotes.") from None


def _with_absolute_paths(words: Sequence[str], context: Context) -> list[str]:
    """Make each word that names a file, or a folder as `./NAME`, absolute, since the runner starts elsewhere."""
    result = []
    for position, word in enumerate(words):
        # A first word with no slash is a program on the PATH, even if it has a dot.
        with_slashes = word.replace(os.sep, "/")
        looks_like_a_path = "/" in with_slashes or (position > 0 and "." in word)
        # Unlike Path.is_file, isfile does not raise for a word that is too long to be a file's name.
        is_file = looks_like_a_path and os.path.isfile(context.absolute(word))  # noqa: PTH113
        if is_file or (with_slashes.startswith("./") and files.exists(context.absolute(word))):
            word = str(context.absolute(word))
        result.append(word)
    return result
