"""Starting and stopping agents' background processes."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, locks, processes

from . import profile as profiles
from . import profile_folders, program, runners, self_report, team_entry
from .owner import Owner
from .profile import Profile
from .recovery import recover
from .store import Store

_DEFAULT_LAUNCH = ("agent_bridge.agents.daemon",)
# An agent gets this long to end its runner and tell its caller.
_GRACE_SECONDS = 8
_CANCELLATION_SECONDS = 5
_AT_ONCE = 4


def start(
    owner: Owner, chosen: Sequence[Profile], code: str | None, *, restart: bool, launch: Sequence[str] = ()
) -> None:
    """Start agents in the owner's bridge. One that cannot start stops no other, and the first failure is raised.

    `launch` is another module to be the process, and then that module's own arguments.
    """
    failures = start_each(owner, dict.fromkeys(chosen, launch), code, restart=restart)
    if failures:
        raise next(iter(failures.values()))


def start_each(
    owner: Owner, launches: Mapping[Profile, Sequence[str]], code: str | None = None, *, restart: bool = False
) -> dict[str, BridgeError]:
    """Start agents, each with its own `launch`, and return the failures by the agents' names."""
    failures = {}
    admitted = []
    # All join before any runs, or each join would wake all the earlier ones.
    with closing(owner.open_mailbox()) as mailbox:
        for profile in launches:
            try:
                admitted.append((profile, _admit(owner, profile, mailbox, code, restart=restart)))
            except BridgeError as error:
                failures[profile.name] = error

    def start_to_stay(profile: Profile, peer_dir: PeerDir) -> None:
        try:
            with profile.process.alone():
                if profile.status().is_temporary:
                    profile.process.update(temporary=False)
                if restart or not profile.process.pid():
                    start_process(profile, peer_dir, launches[profile] or _last_launch(profile, peer_dir))
                _remember(profile, peer_dir)
        except BridgeError as error:
            failures[profile.name] = error

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for started in [pool.submit(start_to_stay, profile, peer_dir) for profile, peer_dir in admitted]:
            started.result()
    return failures


def needs_its_program(profile: Profile) -> bool:
    """Tell whether only the user can start an agent. Started here, it would lack its program's methods."""
    if team_entry.has_program(profile):
        return False
    with suppress(BridgeError):
        if runners.is_embedded(profile.settings().runner):
            return True
    return profile.status().is_embedded


def lives_in_a_program(profile: Profile) -> BridgeError:
    fix = "Run the program that calls its `serve`, or name that as its `program` in agent-bridge.toml."
    with suppress(BridgeError):
        runner = profile.settings().runner
        if not runners.is_embedded(runner):
            fix += f" To do without its methods: agent-bridge agent update {profile.name} --runner {runner}"
    return BridgeError("no_runner", f"{profile.name} lives in a Python program.", fix)


def leave_program(profile: Profile) -> None:
    """Let an agent that last ran in a Python program be started as any other, unless it runs there now."""
    with profile.process.alone():
        status = profile.status()
        if status.is_embedded and not profile.process.pid() and not team_entry.has_program(profile):
            process_records.forget(profile.context, str(status.peer_id), Kind.AGENT)
            profile.process.update(embedded=False)


@contextmanager
def running(owner: Owner, profile: Profile, mailbox: Mailbox) -> Iterator[bool]:
    """Have an agent run for the length of the block, and yield whether it runs only for such blocks.

    Each block holds a lock in the profile's `.users` folder. If the agent was stopped, the last to end stops it again.
    """
    process = profile.process
    users = files.make_folder(profile.path / ".users")
    own_lock = locks.Lock(users / f"{os.urandom(8).hex()}.lock")
    with process.alone():
        own_lock.acquire(timeout=1)
        is_temporary = not process.pid() or profile.status().is_temporary
        if is_temporary:
            process.update(temporary=True)
    try:
        peer_dir = _admit(owner, profile, mailbox, None, restart=False)
        with process.alone():
            if not process.pid():
                start_process(profile, peer_dir)
        try:
            yield is_temporary
        except BridgeError as error:
            if is_temporary and error.code == "cancelled":
                _await_cancellation(profile)
            raise
    finally:
        with process.alone():
            own_lock.release()
            files.remove(own_lock.path)
            if profile.status().is_temporary and not any(map(locks.is_held, users.iterdir())):
                process.stop(_GRACE_SECONDS)


def _await_cancellation(profile: Profile) -> None:
    """Give an agent time to hear that its request was taken back. Stopped first, it would record an interruption."""
    deadline = time.monotonic() + _CANCELLATION_SECONDS
    runs = Store(profile).runs
    while runs.running() and time.monotonic() < deadline:
        time.sleep(0.05)


def stop(chosen: Sequence[Profile]) -> None:
    """Stop agents, and end every process that their runners have left behind."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for stopped in [pool.submit(_stop_one, profile) for profile in chosen]:
            stopped.result()
    # Another command may have started one of them again, and its runners must be left alone.
    peer_ids = [profile.status().peer_id for profile in chosen if not profile.process.pid()]
    processes.kill_marked(runners.RUN_ID, [peer_id for peer_id in peer_ids if peer_id])


def kill_runs(profile: Profile) -> int:
    """End an agent's runs and leave the agent as it is. Return how many runs that was."""
    with profile.process.alone():
        if locks.is_held(profile.process.lock):
            return Store(profile).runs.request_kill()
        return recover(Store(profile))


def follow_move(state_dir: StateDir) -> None:
    """Point a project's agents at its state folder, if that has moved since they last ran."""
    for role in state_dir.service_roles():
        with suppress(BridgeError):
            profile = profiles.find(state_dir.context, role)
            if profile_folders.has_moved(profile.path, state_dir.path):
                profile.process.stop(_GRACE_SECONDS)
                profile.process.update(folder=str(state_dir.path))


def _admit(owner: Owner, profile: Profile, mailbox: Mailbox, code: str | None, *, restart: bool) -> PeerDir:
    """Bring an agent into the bridge. Raises if it needs starting, and only the user's own program can do that."""
    if (restart or not profile.process.pid()) and needs_its_program(profile):
        raise lives_in_a_program(profile)
    return owner.admit(profile, mailbox, code)


def start_process(profile: Profile, peer_dir: PeerDir, launch: Sequence[str] = ()) -> None:
    """Start an agent's process in place of any that runs. The caller must be inside `process.alone()`."""
    module, *arguments = launch or _DEFAULT_LAUNCH
    profile.process.stop(_GRACE_SECONDS)
    entry = team_entry.current(profile)
    if entry and entry.program:
        profile.process.update(launch=[])
        program.start(profile, peer_dir, entry)
        return
    profile.process.update(launch=[module, *arguments])
    profile.process.start(module, [profile.name, str(peer_dir.state_dir.path), peer_dir.peer_id, *arguments])


def stop_process(profile: Profile) -> bool:
    """Stop an agent and what its runners have left, and return whether it ran. Call it inside `process.alone()`."""
    was_running = profile.process.stop(_GRACE_SECONDS)
    recover(Store(profile))
    if peer_id := profile.status().peer_id:
        processes.kill_marked(runners.RUN_ID, [peer_id])
    return was_running


def _last_launch(profile: Profile, peer_dir: PeerDir) -> Sequence[str]:
    """Return how the agent runs, or ran until something other than `agent stop` ended it. It keeps its endpoint."""
    if profile.process.pid():
        return profile.status().same_launch()
    record = process_records.find(profile.context, peer_dir.peer_id, Kind.AGENT)
    return record.options.get("launch", ()) if record else ()


def _remember(profile: Profile, peer_dir: PeerDir) -> None:
    status = profile.status()
    pid = profile.process.pid()
    if pid and not needs_its_program(profile):
        process_records.remember(peer_dir, Kind.AGENT, pid, profile.settings().api_key_env, launch=status.same_launch())


def _stop_one(profile: Profile) -> None:
    with profile.process.alone():
        if peer_id := profile.status().peer_id:
            process_records.forget(profile.context, peer_id, Kind.AGENT)
        profile.process.stop(_GRACE_SECONDS)
        # A damaged database must not keep the other processes from being stopped. The next start reports it.
        with suppress(BridgeError):
            recover(Store(profile))
        self_report.tell_of_stop(profile)
