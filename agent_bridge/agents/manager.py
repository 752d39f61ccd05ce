"""`Agents`: creating, starting, asking and stopping this user's persistent agents."""

import builtins
import os
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import Any

from agent_bridge.client.membership import changes
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.config.caller import Caller, own_agent
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import folders
from agent_bridge.system.context import PROCESS
from agent_bridge.tasks.handler import MAILBOXES

from . import condition, launcher
from . import profile as profiles
from .history import AgentHistory
from .hub import request_files, requests
from .hub.errors import failure
from .hub.hub import DEFAULT_TIMEOUT
from .hub.request_files import FilePaths
from .hub.requester import Requester
from .hub.requests import Options, Request
from .owner import Owner
from .profile import Profile
from .records import AgentInfo, AgentState, Answer, RunStatus
from .store import RunKind, Store, erase_before_deletion
from .workplace import worktrees


class AgentManager(AgentHistory):
    """The methods of `Agents`, for a state folder that has been found already.

    It holds nothing open, so any thread may call it. Locks let one caller at a time start or stop an agent.
    """

    def __init__(self, state_dir: StateDir, peer: str | None, caller: Caller | None = None) -> None:
        super().__init__(state_dir.context)
        self._caller = caller
        self._owner = Owner(state_dir, peer)
        launcher.follow_move(state_dir)

    def create(
        self, name: str, runner: str, *, prompt: str = "", code: str | None = None, **settings: Any
    ) -> AgentInfo:
        """Create an agent. `settings` are the keys of its `agent.toml`.

        On the host, or with a `code`, it joins the bridge at once. If anything fails, nothing is left behind.
        """
        self._refuse_a_runner()
        with self._owner.creating(name) as profile:
            self._owner.configure(profile, {"runner": runner, **settings}, prompt)
            self._owner.take_on(profile, code)
        return _describe(profile)

    def update(
        self, name: str, *, prompt: str | None = None, add_allow: str | Iterable[str] = (), **settings: Any
    ) -> AgentInfo:
        """Change an agent, from its next request on. A setting that is None stays.

        `allow` replaces the list, and `add_allow` adds to it. A role in either means the peers that have it now.
        """
        self._refuse_a_runner()
        profile = self._find(name)
        self._owner.configure(profile, settings, prompt, profiles.listed(add_allow))
        if settings.get("runner"):
            launcher.leave_program(profile)
        if peer_dir := profile.peer_dir():
            peer_dir.state.description = profile.settings().description
        return _describe(profile)

    def cautions(self, name: str) -> builtins.list[str]:
        """Return a warning for each role in an agent's `allow` that is not served, with the way to serve it."""
        return self._owner.cautions(self._find(name))

    def delete(self, name: str) -> None:
        """Stop an agent, take it out of its bridge, and delete its profile, memory, conversations and workspace."""
        profile = self._find(name)
        self._owner.refuse_if_in_another_team(profile)
        self.stop(name)
        # This may refuse, and so comes before anything that would be missed is deleted.
        worktrees.delete_all(profile)
        erase_before_deletion(profile)
        peer_dir = profile.peer_dir()
        if peer_dir and not peer_dir.ended:
            with closing(MAILBOXES.open(peer_dir)) as mailbox, suppress(BridgeError):
                changes.leave(mailbox, force=True)
        folders.delete(profile.path)

    def get(self, name: str) -> AgentInfo:
        """Return an agent's main settings, and what its process is doing."""
        return _describe(self._find(name))

    def list(self, *, everywhere: bool = False) -> builtins.list[AgentInfo]:
        """Return this project's agents, or with `everywhere`, all of this user's."""
        return [_describe(profile) for profile in self._profiles(everywhere=everywhere)]

    def prompt(self, name: str) -> str:
        """Return an agent's system prompt."""
        return self._find(name).prompt()

    def start(self, *names: str, code: str | None = None, restart: bool = False) -> builtins.list[AgentInfo]:
        """Start agents in the background. A folder with no bridge gets one on loopback.

        One that cannot start stops no other, and the first such failure is raised at the end.
        """
        chosen = [self._find(name) for name in names]
        self._refuse_a_runner()
        launcher.start(self._owner, chosen, code, restart=restart)
        return [_describe(profile) for profile in chosen]

    def stop(self, *names: str) -> builtins.list[AgentInfo]:
        """Stop agents. A run that is under way is ended, and reported as interrupted."""
        self._refuse_a_runner()
        chosen = [self._find(name) for name in names]
        launcher.stop(chosen)
        return [_describe(profile) for profile in chosen]

    def kill(self, name: str) -> int:
        """End what an agent is running, and leave the agent up. Returns how many runs that was."""
        self._refuse_a_runner()
        return launcher.kill_runs(self._find(name))

    def run(
        self,
        name: str,
        prompt: str,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        key: str | None = None,
        check: Callable[[], None] = lambda: None,
        on_output: Callable[[str], None] | None = None,
        files: FilePaths = (),
        redact: bool = False,
        on_warning: Callable[[str], None] = lambda _: None,
    ) -> Answer:
        """Ask an agent as its owner. One that is stopped runs for just this long.

        `check` may raise to give up. The rest are as for `Hub` and its `ask`.
        """
        request = Request(prompt, timeout, options=Options(key=key or ""), on_output=on_output)
        request = request._replace(files=request_files.named(files), redact=redact)
        return self._ask(name, request, check, on_warning)

    def replay(self, run: str, *, timeout: float = DEFAULT_TIMEOUT) -> Answer:
        """Run the same prompt again, in a conversation of its own. It is still its writer's, with that one's memory."""
        old = self.find_run(run)
        if old.status == RunStatus.DECLINED:
            cause = "That request was declined, so it was not kept."
            raise BridgeError("not_replayable", cause, "Allow its caller instead.")
        kind = Store(self._find(old.agent)).runs.kind_of(old.id)
        key = f"replay of {old.id} at {os.urandom(4).hex()}"
        options = Options(key=key, read_only=kind is RunKind.READ_ONLY, replay_of=old.id)
        message_type = requests.CALL if kind is RunKind.CALL else requests.QUESTION
        return self._ask(old.agent, Request(old.prompt, timeout, message_type, options=options))

    def _ask(
        self,
        name: str,
        request: Request,
        check: Callable[[], None] = lambda: None,
        on_warning: Callable[[str], None] = lambda _: None,
    ) -> Answer:
        profile = self._find(name)
        self._refuse_a_runner()
        with closing(self._owner.open_mailbox()) as mailbox:
            if request.files and self._caller:
                # The file gate lets a coding agent send less than its user.
                mailbox.peer_dir.caller = self._caller
            requester = Requester(mailbox, check=check, on_warning=on_warning)
            requester.validate(request)
            with launcher.running(self._owner, profile, mailbox) as is_temporary:
                answer = requester.attempt(str(profile.status().peer_id), request._replace(expires=is_temporary))
        if answer.ok:
            return answer
        error = failure(answer)
        if is_temporary and answer.error == "timeout":
            # The agent has been stopped again, so no answer will come later.
            error.fix = "Give it a longer --timeout."
        raise error

    def _find(self, name: str) -> Profile:
        return profiles.find(self._context, name)

    def _profiles(self, *, everywhere: bool) -> builtins.list[Profile]:
        return [profile for profile in profiles.of_user(self._context) if everywhere or self._owner.has(profile)]

    def _refuse_a_runner(self) -> None:
        if own_agent(self._context):
            raise BridgeError("not_allowed", "An agent's runner cannot manage agents.", "That is for its user.")


class Agents(AgentManager):
    """This user's persistent agents: their profiles and processes, and their runs, conversations and memory.

    `folder` and `peer` are as for `Bridge.open`, and name the owner. The folder need not have a bridge yet. Any thread
    may call it.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, peer: str | None = None) -> None:
        super().__init__(StateDir.find(PROCESS, folder), peer)


def _describe(profile: Profile) -> AgentInfo:
    current = condition.of(profile)
    status = profile.status()
    settings = None
    problem = current.problem if current.pid else None
    try:
        settings = profile.settings()
    except BridgeError as error:
        problem = str(error)
    return AgentInfo(
        name=profile.name,
        runner=settings.runner if settings else "",
        model=settings.model if settings else "",
        description=settings.description if settings else "",
        allow=settings.allow if settings else (),
        read_only=settings.read_only if settings else True,
        path=profile.path,
        project=status.state_folder.parent if status.state_folder else None,
        peer_id=status.peer_id,
        state=(condition.idle_or_busy(status) if current.pid else AgentState.STOPPED).value,
        condition=current.state,
        pid=current.pid,
        port=status.port if current.pid else None,
        breaker=current.breaker,
        problem=problem,
    )
