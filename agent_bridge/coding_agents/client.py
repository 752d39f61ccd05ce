"""What the program has to know of one coding agent."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from agent_bridge.system.context import Context

if TYPE_CHECKING:
    from agent_bridge.api.local_peer import LocalPeer
    from agent_bridge.api.waking import Waker

PROGRAM = "agent-bridge"
# Some clients tell a command nothing of its conversation. The next hook from the same process then names it.
UNNAMED = "?"


class Scope(NamedTuple):
    """Where `setup` installs: in one project, or for all of a user's."""

    context: Context
    project: Path
    is_user: bool

    @property
    def root(self) -> Path:
        """The home folder for all of a user's projects, and otherwise the project."""
        return self.context.home if self.is_user else self.project


class Change(NamedTuple):
    path: Path
    what: str


class McpFile(NamedTuple):
    """The JSON or TOML file in which a client lists its MCP servers."""

    in_project: str
    in_home: str | Callable[[Context], Path]
    """Its path from the home folder, or a function that returns its path, where a variable can move it."""
    table: str = "mcpServers"
    entry: Mapping[str, object] = {"command": PROGRAM, "args": ["mcp"]}
    has_comments: bool = False
    """It is JSON, and its client allows comments in it."""


class OwnSettings(Protocol):
    """A client's settings beyond the skill and the MCP server, such as hooks. Making one raises if they are damaged."""

    def install(self, *, mcp: bool) -> list[Change]: ...

    def uninstall(self) -> list[Change]: ...

    def warnings(self) -> list[str]: ...

    def is_installed(self) -> bool:
        """Tell whether any version has put its hooks there."""

    def is_current(self) -> bool:
        """Tell whether `install` would change nothing."""


class Conversation(NamedTuple):
    """One conversation of a coding agent."""

    client: str
    session: str
    """The client's id for it, or `UNNAMED`."""
    pid: int
    """The process in which its user sees it, or zero if that is not known."""


def shared_skills_folder(scope: Scope) -> Path:
    """Return the folder that most clients read skills from."""
    return scope.root / ".agents" / "skills"


class Client(NamedTuple):
    """One row of the table of coding agents."""

    name: str
    """What `setup` and `ring` call it."""
    program: str
    settings_folder: str
    """If this is in the home folder or the project, or the program is on PATH, `setup` takes it to be installed."""
    variables: tuple[str, ...]
    """It sets one or more of these for its commands. The guards then treat a command as an agent's, not a person's."""
    hint: str
    """What `setup` tells the user to do next."""
    mcp_file: McpFile
    user_folder: Callable[[Context], Path] | None = None
    """This returns the user's own settings folder, where a variable can move it out of the home folder."""
    skills_folder: Callable[[Scope], Path] = shared_skills_folder
    own_settings: Callable[[Scope], OwnSettings] | None = None
    waker: Callable[["LocalPeer", str | None], "Waker"] | None = None
    """This makes what `ring NAME` wakes it with, given `--thread`."""
    conversation: Callable[[Context], Conversation | None] | None = None
    """This returns the conversation that is running a command, if it is this client's and a person is at it.

    A client that has this also has a module `NAME_hook`, with the functions `handle` and `observe`.
    """
    has_waking_hook: Callable[[Context, Path], bool] | None = None
    """This tells whether a project has a hook that would wake the client, so that it needs no background `wait`."""
