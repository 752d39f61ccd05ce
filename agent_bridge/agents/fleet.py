"""`Agents`: creating, starting and stopping this user's persistent agents."""

import builtins
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from agent_bridge.client import membership, services
from agent_bridge.client.caller import OWN_NAME
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Folder, Home
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, locks, processes

from . import profile as profiles
from .access import Access
from .archive import Archive
from .hub import DEFAULT_TIMEOUT, Hub, failure
from .profile import Profile
from .records import AgentInfo, Answer
from .requests import CALL, Options, Request
from .runners import RUN_ID
from .store import Store
from .work import recover

_MODULE = "agent_bridge.agents.daemon"
# The role of a folder that has a bridge only for its agents.
_OWNER_ROLE = "owner"
# Time to end a runner and tell its caller.
_GRACE_SECONDS = 8
_AT_ONCE = 4


class Agents(Archive):
    """`folder` and `peer` are as for `Bridge.open`, and name the owner. The folder need not have a bridge yet."""

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, peer: str | None = None) -> None:
        self._folder, self._peer = Folder.find(folder), peer
        self._follow_move()

    def create(
        self, name: str, runner: str, *, prompt: str = "", code: str | None = None, **settings: Any
    ) -> AgentInfo:
        """`settings` are the keys of its `agent.toml`. On the host, or with a `code`, it joins the bridge at once."""
        profile = Profile(names.role(name))
        self._refuse_a_runner()
        if profile.file.exists():
            fix = f"Change it with `agent-bridge agent update {profile.name}`, or pick another name."
            raise BridgeError("agent_exists", f"There is an agent called {profile.name} already.", fix)
        is_new = not profile.path.exists()
        self.configure(profile, {"runner": runner, **settings}, prompt)
        try:
            profile.process.update(folder=str(self._folder.path))
            if (owner := self._owner()) and (code or owner.is_host):
                with closing(Courier(owner)) as courier:
                    # With the relay down it joins when it is started.
                    if code or courier.try_sync():
                        self._pair(profile, courier, code)
            elif code:
                self._folder.pick(self._peer).require_membership()
        except BaseException:
            shutil.rmtree(profile.path) if is_new else profile.file.unlink()
            raise
        return self.get(name)

    def update(
        self, name: str, *, prompt: str | None = None, add_allow: str | Iterable[str] = (), **settings: Any
    ) -> AgentInfo:
        """Change an agent, from its next request on. A setting that is None stays.

        `allow` replaces the list, and `add_allow` adds to it. A role in either means the peers that have it now.
        """
        self._refuse_a_runner()
        profile = profiles.find(name)
        self.configure(profile, settings, prompt, profiles.listed(add_allow))
        if home := _home_of(profile):
            home.journal.set("description", profile.settings().description)
        return self.get(name)

    def configure(
        self,
        profile: Profile,
        settings: Mapping[str, Any],
        prompt: str | None,
        added: Sequence[str] = (),
        *,
        chooses_again: bool = True,
    ) -> None:
        """For this package's own use. Write a profile, and record who holds the roles that it is given.

        Without `chooses_again`, a role that was allowed already keeps the holders that it had.
        """
        chosen = [*profiles.listed(settings.get("allow") or ()), *added]
        existed = profile.file.exists()
        if existed:
            Access(profile).adopt(_home_of(profile))
        owners = self._owners(profile)
        is_unsettled = existed and Access(profile).is_unsettled()
        for owner in owners if is_unsettled or set(chosen) - {"*"} else ():
            with closing(Courier(owner)) as courier:
                courier.try_sync()
        if is_unsettled and owners:
            Access(profile).settle(owners[0])
        profile.write(settings, prompt, added)
        access = Access(profile)
        access.adopt(None)
        access.choose(chosen, [owner.roster() for owner in owners], again=chooses_again)

    def cautions(self, name: str) -> builtins.list[str]:
        """Return a warning for each role in its `allow` that is not served, with the way to serve it."""
        profile = profiles.find(name)
        access = Access(profile)
        access.adopt(_home_of(profile))
        return access.cautions(next(iter(self._owners(profile)), None))

    def delete(self, name: str) -> None:
        """It leaves its bridge, and its memory, conversations and workspace are deleted."""
        self.stop(name)
        profile = profiles.find(name)
        if (home := _home_of(profile)) and not home.ended:
            with closing(Courier(home)) as courier, suppress(BridgeError):
                membership.leave(courier, force=True)
        shutil.rmtree(profile.path)

    def get(self, name: str) -> AgentInfo:
        return _info(profiles.find(name))

    def list(self, *, everywhere: bool = False) -> builtins.list[AgentInfo]:
        """Those of this project, or all of this user's."""
        return [_info(one) for one in profiles.everyone() if everywhere or self._is_here(one)]

    def prompt(self, name: str) -> str:
        return profiles.find(name).prompt()

    def start(self, *names: str, code: str | None = None, restart: bool = False) -> builtins.list[AgentInfo]:
        """One that cannot start stops no other, and the first such failure is raised at the end."""
        return self.launch(names, code, restart, _MODULE, [])

    def launch(
        self,
        names: Iterable[str],
        code: str | None,
        restart: bool,
        module: str,
        extra: builtins.list[str],
        *,
        keep: bool = True,
    ) -> builtins.list[AgentInfo]:
        """For this package's own use: `start`, with another module as the process."""
        chosen, failures, homes = list(map(profiles.find, names)), list[BridgeError](), dict[str, Home]()
        self._refuse_a_runner()
        # All join before any runs, or each join would wake all the earlier ones.
        with closing(self.owner_online()) as courier:
            for profile in chosen:
                try:
                    is_running = bool(profile.process.pid())
                    is_embedded = (
                        profile.process.read().get("embedded") if is_running else profile.settings().runner == "none"
                    )
                    if is_embedded and (restart or not is_running):
                        fix = "Run the program that calls its `serve`."
                        raise BridgeError("no_runner", f"{profile.name} lives in a Python program.", fix)
                    homes[profile.name] = self.admit(profile, courier, code)
                except BridgeError as error:
                    failures.append(error)

        def begin(profile: Profile) -> None:
            try:
                with profile.process.alone():
                    if keep and profile.process.read().get("temporary"):
                        profile.process.update(temporary=False)
                    if restart or not profile.process.pid():
                        # A restart keeps the agent's endpoint.
                        before = profile.process.pid() and not extra and profile.process.read().get("launch")
                        chosen_module, *more = before or [module, *extra]
                        profile.process.stop(_GRACE_SECONDS)
                        profile.process.update(launch=[chosen_module, *more])
                        place = [profile.name, str(self._folder.path), homes[profile.name].peer_id]
                        profile.process.start(chosen_module, [*place, *more])
            except BridgeError as error:
                failures.append(error)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(begin, (profile for profile in chosen if profile.name in homes)))
        if failures:
            raise failures[0]
        return list(map(_info, chosen))

    def stop(self, *names: str) -> builtins.list[AgentInfo]:
        """A run that is under way is ended, and reported as interrupted."""
        self._refuse_a_runner()

        def end(profile: Profile) -> AgentInfo:
            with profile.process.alone():
                profile.process.stop(_GRACE_SECONDS)
                recover(Store(profile))
            return _info(profile)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            stopped = list(pool.map(end, list(map(profiles.find, names))))
        processes.kill_marked(RUN_ID, [one.peer_id for one in stopped if one.peer_id and not one.pid])
        return stopped

    def kill(self, name: str) -> int:
        """End what it is running, and leave the agent up. Returns how many runs that was."""
        self._refuse_a_runner()
        profile = profiles.find(name)
        with profile.process.alone():
            if locks.is_held(profile.process.lock):
                return Store(profile).db.run("UPDATE runs SET kill = 1 WHERE status = 'running'")
            return recover(Store(profile))

    def run(
        self,
        name: str,
        prompt: str,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        key: str | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> Answer:
        """Ask it as its owner. One that is stopped runs for just this long. `check` may raise to give up."""
        return self._ask(name, Request(prompt, timeout, options=Options(key=key or "")), check)

    def replay(self, run: str, *, timeout: float = DEFAULT_TIMEOUT) -> Answer:
        """Run the same prompt again, in a conversation of its own. It is still its writer's, with that one's memory."""
        old = self.find_run(run)
        if old.status == "declined":
            raise BridgeError(
                "not_replayable", "That request was declined, so it was not kept.", "Allow its caller instead."
            )
        kind = Store(profiles.find(old.agent)).db.value("SELECT kind FROM runs WHERE id = ?", old.id)
        options = Options(
            key=f"replay of {old.id} at {os.urandom(4).hex()}", read_only=kind == "read_only", replay_of=old.id
        )
        return self._ask(
            old.agent, Request(old.prompt, timeout, CALL if kind == "call" else "question", options=options)
        )

    def owner_online(self) -> Courier:
        """For this package's own use. The owner's courier, after making a loopback bridge if the folder has none."""
        from agent_bridge.client.pairing import Applicant
        from agent_bridge.hosting import host

        if owner := self._owner():
            return Courier(owner)
        return host.host(self._folder, Applicant(_OWNER_ROLE), host.Network(local=True), private=False).courier

    def admit(self, profile: Profile, courier: Courier, code: str | None) -> Home:
        """For this package's own use. Its home in the owner's bridge."""
        profile.settings()
        if profile.process.pid() and not self._is_here(profile):
            elsewhere = Path(profile.process.read()["folder"]).parent
            fix = f"Stop it first: agent-bridge agent stop {profile.name}"
            raise BridgeError("agent_elsewhere", f"{profile.name} is running for {elsewhere}.", fix)
        return self._pair(profile, courier, code)

    def _ask(self, name: str, request: Request, check: Callable[[], None] = lambda: None) -> Answer:
        profile = profiles.find(name)
        with self._running(profile) as (peer_id, is_temporary), closing(self.owner_online()) as courier:
            hub = Hub(courier, check=check)
            hub.request(request.text, request.timeout, key=request.options.key)
            answer = hub.attempt(peer_id, request._replace(expires=is_temporary))
        if not answer.ok:
            error = failure(answer)
            error.fix = "Give it a longer --timeout." if is_temporary and answer.error == "timeout" else error.fix
            raise error
        return answer

    @contextmanager
    def _running(self, profile: Profile) -> Iterator[tuple[str, bool]]:
        """One that was stopped is stopped again by the last of those who needed it. Each of them holds a lock."""
        process, users = profile.process, files.make_folder(profile.path / ".users")
        mine = locks.Lock(users / f"{os.urandom(8).hex()}.lock")
        with process.alone():
            mine.acquire(patience=1)
            is_temporary = not process.pid() or bool(process.read().get("temporary"))
            if is_temporary:
                process.update(temporary=True)
        try:
            yield str(self.launch([profile.name], None, False, _MODULE, [], keep=False)[0].peer_id), is_temporary
        finally:
            with process.alone():
                mine.release()
                mine.path.unlink()
                if process.read().get("temporary") and not any(map(locks.is_held, users.iterdir())):
                    process.stop(_GRACE_SECONDS)

    def _pair(self, profile: Profile, courier: Courier, code: str | None) -> Home:
        Access(profile).adopt(_home_of(profile))
        home = services.pair(courier, profile.name, code)
        home.journal.set("description", profile.settings().description)
        if not profile.process.pid():
            profile.process.update(folder=str(self._folder.path), peer_id=home.peer_id)
        return home

    def _owner(self) -> Home | None:
        if not any(not home.ended for home in self._folder.peers()):
            return None
        (owner := self._folder.pick(self._peer)).require_membership()
        return owner

    def _owners(self, profile: Profile) -> builtins.list[Home]:
        """Return the agent's owner in the bridge that it is in, and this folder's peer if that is another."""
        found = {}
        home = _home_of(profile)
        if home and not home.ended:
            owner_id = home.journal.get(services.OWNER)
            if owner_id in home.folder.peer_ids():
                found[owner_id] = Home(home.folder, owner_id)
        with suppress(BridgeError):
            if owner := self._owner():
                found[owner.peer_id] = owner
        return list(found.values())

    def _is_here(self, profile: Profile) -> bool:
        return profile.process.read().get("folder") == str(self._folder.path)

    def _follow_move(self) -> None:
        """Point this project's agents at its state folder, if that has moved since they last ran."""
        for role in self._folder.service_roles():
            with suppress(BridgeError):
                profile = profiles.find(role)
                card = profile.process.read()
                before = Path(str(card.get("folder")))
                is_same_folder = files.exists(before) and before.samefile(self._folder.path)
                if not is_same_folder and card.get("peer_id") in self._folder.peer_ids(services=True):
                    profile.process.stop(_GRACE_SECONDS)
                    profile.process.update(folder=str(self._folder.path))

    def _refuse_a_runner(self) -> None:
        if os.environ.get(OWN_NAME):
            raise BridgeError("not_allowed", "An agent's runner cannot manage agents.", "That is for its user.")


def _home_of(profile: Profile) -> Home | None:
    card = profile.process.read()
    folder, peer = Path(str(card.get("folder"))), str(card.get("peer_id"))
    return Home(Folder(folder), peer) if (folder / "peers" / peer / "journal.db").exists() else None


def _info(profile: Profile) -> AgentInfo:
    card, pid, settings, problem = profile.process.read(), profile.process.pid(), None, None
    try:
        settings = profile.settings()
    except BridgeError as error:
        problem = str(error)
    folder = Path(card["folder"]) if isinstance(card.get("folder"), str) else None
    is_busy = folder and locks.is_held(folder / "peers" / str(card.get("peer_id")) / "busy.lock")
    return AgentInfo(
        name=profile.name,
        runner=settings.runner if settings else "",
        model=settings.model if settings else "",
        description=settings.description if settings else "",
        allow=settings.allow if settings else (),
        read_only=settings.read_only if settings else True,
        path=profile.path,
        project=folder and folder.parent,
        peer_id=card.get("peer_id"),
        state="stopped" if not pid else "busy" if is_busy else "idle",
        pid=pid,
        port=card.get("port") if pid else None,
        breaker=card.get("breaker", "closed") if pid else "closed",
        problem=problem,
    )
