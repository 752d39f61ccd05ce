"""A project and its `agent-bridge.toml`: what `up` would change, changing it, and writing the file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from agent_bridge.agents import launcher, team_entry
from agent_bridge.agents import profile as profiles
from agent_bridge.agents.owner import Owner
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.config.caller import own_agent
from agent_bridge.daemon import restore
from agent_bridge.daemon.folder import Folder
from agent_bridge.daemon.restore import Outcome
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import network
from agent_bridge.system.context import Context
from agent_bridge.tasks.coordinator import rules_location
from agent_bridge.tasks.coordinator.rules import unknown_targets

from . import export, file, location
from .agent_part import AgentPart, RemovedAgentPart
from .coordinator_part import CoordinatorPart
from .export import Exported
from .file import SERVICE_KEYS, Team
from .location import FILE_NAME
from .part import Change, Part
from .service_part import ServicePart


class Plan(NamedTuple):
    """What applying the file changes."""

    changes: list[Change]
    warnings: list[str]
    to_start: list[str]
    """The processes that are in the file and that the daemon would not start."""


class _Parts(NamedTuple):
    removed: list[RemovedAgentPart]
    agents: list[AgentPart]
    coordinator: CoordinatorPart
    services: list[ServicePart]

    def all(self) -> list[Part]:
        return [*self.removed, *self.agents, self.coordinator, *self.services]

    def plan(self) -> Plan:
        parts = self.all()
        return Plan(
            [change for part in parts for change in part.changes],
            list(self.coordinator.warnings),
            [part.name for part in parts if part.is_to_be_started()],
        )


class TeamProject:
    """The project that a command is run in. It holds nothing open, and `apply` takes the lock of `up` and `down`."""

    def __init__(self, context: Context, peer: str | None) -> None:
        if own_agent(context):
            raise BridgeError("not_allowed", "An agent's runner cannot manage agents.", "That is for its user.")
        state_folder, root = location.find(context)
        # The file's paths are from its own folder, wherever in the project the command is run.
        self._context = Context(root, context.child_env())
        self._state_dir = StateDir.find(self._context, state_folder)
        self._owner = Owner(self._state_dir, peer)
        self.path: Path = root / FILE_NAME

    def plan(self) -> Plan:
        """Check the whole file, and return what `apply` would change. It changes nothing."""
        return self._checked_parts(file.read(self._context)).plan()

    def apply(self, then: Callable[[], list[Outcome]]) -> tuple[Plan, list[Outcome]]:
        """Make the project run what its file says, and all else that it was running. Nothing changes if that is wrong.

        A process that cannot be started stops no other. `then` is called before another `up` or `down` is let in.
        """
        team = file.read(self._context)
        if not self._state_dir.path.is_dir():
            # The lock is in the state folder, and a refusal should not leave one behind.
            self._checked_parts(team)
            self._state_dir.create()
        with Folder(self._context, str(self._state_dir.path)).alone():
            launcher.follow_move(self._state_dir)
            parts = self._checked_parts(team)
            plan = parts.plan()
            outcomes = restore.restore_all(self._state_dir, [Kind.RELAY])
            mailbox = self._owner.open_mailbox()
            mailbox.close()
            outcomes += self._carry_out(parts, mailbox.peer_dir)
            for part in parts.agents:
                if part.profile.file.exists():
                    plan.warnings.extend(self._cautions(part))
            if team.coordinator:
                roles = {*team.agents, *(member.role for member in mailbox.peer_dir.roster().present)}
                plan.warnings.extend(unknown_targets(rules_location.load(self._state_dir), roles))
            return plan, outcomes + then()

    def export(self, *, force: bool, writes: bool) -> Exported:
        """Return the file that describes what the project runs now, and with `writes`, write it."""
        launcher.follow_move(self._state_dir)
        return export.export(self._owner, force=force, writes=writes)

    def _cautions(self, part: AgentPart) -> list[str]:
        try:
            return self._owner.cautions(part.profile)
        except BridgeError as error:
            return [f"{part.name}: {error}"]

    def _checked_parts(self, team: Team) -> _Parts:
        peer_dir = self._owner.find()
        own = [profile for profile in profiles.of_user(self._state_dir.context) if self._owner.has(profile)]
        entries = {profile: team_entry.current(profile) for profile in own if profile.name not in team.agents}
        services = [ServicePart(self._state_dir, peer_dir, kind, team.services.get(kind)) for kind in SERVICE_KEYS]
        parts = _Parts(
            [RemovedAgentPart(profile, entry) for profile, entry in entries.items() if entry],
            [AgentPart(self._owner, spec) for spec in team.agents.values()],
            CoordinatorPart(self._state_dir, peer_dir, team.coordinator),
            services,
        )
        for part in parts.all():
            part.check()
        _require_free_ports(team, parts.all())
        return parts

    def _carry_out(self, parts: _Parts, peer_dir: PeerDir) -> list[Outcome]:
        failures: dict[str, BridgeError] = {}
        for part in parts.all():
            try:
                part.settle(peer_dir)
            except BridgeError as error:
                failures[part.name] = error
        # What has a record comes back as it was, and so is known to lack a key that it had.
        outcomes = restore.restore_all(self._state_dir, [kind for kind in Kind if kind is not Kind.RELAY])
        agents = [part for part in parts.agents if part.name not in failures and part.is_to_be_started()]
        failed = launcher.start_each(self._owner, {part.profile: part.launch for part in agents}) if agents else {}
        failures |= {part.name: failed[part.profile.name] for part in agents if part.profile.name in failed}
        started = [part.name for part in agents]
        # These come last, since a webhook's agent has to be in the bridge, and tasks should find their agents running.
        others: list[CoordinatorPart | ServicePart] = [parts.coordinator, *parts.services]
        for other in others:
            if other.name not in failures and other.is_to_be_started():
                started.append(other.name)
                try:
                    other.start(peer_dir)
                except BridgeError as error:
                    failures[other.name] = error
        outcomes += [Outcome(name, was_started=True) for name in started if name not in failures]
        return outcomes + [Outcome(name, problem=_problem(name, error)) for name, error in failures.items()]


def _require_free_ports(team: Team, parts: Sequence[Part]) -> None:
    """Raise if a port is taken, before a process that works is stopped in order to get it."""
    to_take = {part.port_to_take for part in parts} - {part.port_to_free for part in parts}
    for key, port in file.ports(team).items():
        if port in to_take:
            try:
                network.listen_on_first([port]).close()
            except BridgeError as error:
                cause = f"In {FILE_NAME}, {key}: {error.message}"
                raise BridgeError(
                    error.code, cause, "Free it, or give another. With 0, any free one is taken."
                ) from None


def _problem(name: str, error: BridgeError) -> str:
    """Return why a part does not run, with advice that suits `up`, which has neither `--code` nor `--port`."""
    if error.code == "needs_code":
        command = "coordinator start" if name == "coordinator" else f"agent start {name.removeprefix('agent ')}"
        return f"{str(error).removesuffix('.')} to: agent-bridge {command}"
    if error.code == "port_taken":
        return f"{error.message} Free it or change it in {FILE_NAME}, and run: agent-bridge up"
    return str(error)
