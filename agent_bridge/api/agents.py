"""Persistent agents as this program's own front ends use them."""

from collections.abc import Sequence

from agent_bridge.agents import launcher, team_entry
from agent_bridge.agents import profile as profiles
from agent_bridge.agents.hub.outcomes import Fanout
from agent_bridge.agents.log import AgentLog
from agent_bridge.agents.manager import AgentManager
from agent_bridge.agents.profile import Settings
from agent_bridge.agents.records import AgentInfo, Memory
from agent_bridge.agents.runners import can_be_read_only, is_embedded
from agent_bridge.agents.runners import choices as runner_choices
from agent_bridge.agents.runners import help_for as runner_help
from agent_bridge.client.guards import scanner
from agent_bridge.client.guards.scanner import OwnSecrets
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

__all__ = [
    "AgentLog",
    "Fanout",
    "LocalAgents",
    "Settings",
    "can_be_read_only",
    "is_embedded",
    "open_log",
    "runner_choices",
    "runner_help",
    "secret_cautions",
]


def open_log(context: Context, name: str) -> AgentLog:
    """Return a reader of an agent's log. It needs no state folder, since a broken one is a reason to read the log."""
    return AgentLog(profiles.find(context, name).process.log)


def secret_cautions(memory: Memory) -> list[str]:
    """Return a warning if a memory seems to hold a secret. It names the kind, and never the value."""
    kinds = dict.fromkeys(finding.kind for finding in scanner.scan(memory.text, "", (), OwnSecrets(), ()).findings)
    if not kinds:
        return []
    return [
        f"It seems to hold a secret ({', '.join(kinds)}). A memory goes unmasked to the model's server when it is"
        f" recalled. To delete it: agent-bridge memory forget --agent {memory.agent} {memory.id}"
    ]


class LocalAgents(AgentManager):
    """All the methods of `Agents`, and those that only a front end needs. Get one from `Project.agents`.

    It holds nothing open, so any thread may call it.
    """

    def names(self) -> list[str]:
        """Return the names of all the agents that can be named here, without reading their settings."""
        return [profile.name for profile in profiles.everyone(self._context)]

    def stored_name(self, typed: str) -> str:
        """Return an agent's name as it is stored. Raises if no agent could be called that."""
        return profiles.checked_name(typed)

    def settings(self, name: str) -> Settings:
        """Return all of an agent's settings. Raises if its `agent.toml` is wrong."""
        return self._find(name).settings()

    def has_memory_url(self, name: str | None) -> bool:
        """Tell whether an agent is known to have its PostgreSQL's URL, whatever this process's environment holds."""
        return self._store_for_memory(name).memory.location.has_own_url()

    def needs_its_program(self, name: str) -> bool:
        """Tell whether an agent lives in a Python program that only its user can start."""
        return launcher.needs_its_program(self._find(name))

    def is_in_team(self, name: str) -> bool:
        """Tell whether `up` has taken an agent from `agent-bridge.toml`, and so will undo a change to it."""
        return team_entry.current(self._find(name)) is not None

    def start_as(
        self, name: str, module: str, arguments: Sequence[str], *, code: str | None, restart: bool
    ) -> AgentInfo:
        """Start an agent with another module as its process, such as one that also serves HTTP.

        The module is given the agent's name, its state folder and its peer id, and then `arguments`.
        """
        profile = self._find(name)
        self._refuse_a_runner()
        if team_entry.has_program(profile):
            fix = f"Set agents.{profile.name}.port in agent-bridge.toml, and run: agent-bridge up"
            raise BridgeError("usage", f"{profile.name} lives in a Python program, which opens its port.", fix)
        launcher.start(self._owner, [profile], code, restart=restart, launch=[module, *arguments])
        return self.get(name)
