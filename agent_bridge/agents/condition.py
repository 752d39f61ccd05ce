"""Deciding the state of a persistent agent, from the evidence on its own machine. Every front end shows this answer."""

from collections.abc import Iterable
from contextlib import suppress

from agent_bridge.client.mailbox.status import with_agent
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.presentation import shell
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import AgentCondition, Peer
from agent_bridge.system import clock, daemon_report, files, locks, process_states
from agent_bridge.system.process_states import Absence

from .profile import ProcessStatus, Profile
from .records import AgentState, BreakerState

FAILING = "Its runs kept failing, and one that succeeds ends this. See why with: agent-bridge runs list"
_RESTARTING = "Its process has ended, and the daemon is about to start it again."
# The agent's process keeps here what it has found to keep it from working.
_OWN_FINDING = "fitness.json"


def of(profile: Profile) -> AgentCondition:
    """Return an agent's state, with what keeps it from answering."""
    # The pid is read first, so that the status of an agent which is starting is not older than its pid.
    pid = profile.process.pid()
    status = profile.status()
    breaker = _breaker(status) if pid else BreakerState.CLOSED
    state, problem = _while_running(profile, status, pid) if pid else _while_absent(profile, status)
    if problem is None and breaker is not BreakerState.CLOSED:
        problem = FAILING
    return AgentCondition(state=state.value, breaker=breaker.value, pid=pid, problem=problem)


def note_problem(profile: Profile, problem: str | None) -> None:
    """Record, from the agent's own process, what keeps it from working, or that nothing does."""
    path = profile.path / _OWN_FINDING
    if files.read_json(path).get("problem") != problem:
        files.write_json(path, {"problem": problem}, durable=False)


def in_folder(state_dir: StateDir) -> dict[str, AgentCondition]:
    """Return the condition of each agent that runs from a state folder, by its peer id."""
    found = {}
    for role in set(state_dir.service_roles()):
        # The coordinator has no profile, and a sandbox may hide the others'. Their presence is then all that is known.
        with suppress(BridgeError, OSError):
            profile = Profile(state_dir.context, role)
            status = profile.status()
            if status.peer_id and status.state_folder == state_dir.path and profile.file.exists():
                found[status.peer_id] = of(profile)
    return found


def added_to(peers: Iterable[Peer], state_dir: StateDir) -> tuple[Peer, ...]:
    """Return these peers, with the condition of each that is one of a state folder's agents."""
    conditions = in_folder(state_dir)
    return tuple(with_agent(peer, conditions.get(peer.peer_id)) for peer in peers)


def idle_or_busy(status: ProcessStatus) -> AgentState:
    """Return whether an agent that runs has a request."""
    if status.state_folder and locks.is_held(status.state_folder / "peers" / str(status.peer_id) / "busy.lock"):
        return AgentState.BUSY
    return AgentState.IDLE


def _breaker(status: ProcessStatus) -> BreakerState:
    """The agent notices that its rest is over only with the next call, which it then lets through."""
    has_rested = status.rests_until is not None and clock.now_ms() >= status.rests_until
    return BreakerState.HALF_OPEN if status.breaker is BreakerState.OPEN and has_rested else status.breaker


def _while_running(profile: Profile, status: ProcessStatus, pid: int) -> tuple[AgentState, str | None]:
    from agent_bridge.system import processes  # psutil is slow to load, and most folders run no agent.

    if processes.is_suspended(pid):
        return AgentState.SUSPENDED, shell.how_to_resume(pid)
    try:
        profile.settings()
    except BridgeError as error:
        return AgentState.BROKEN, str(error)
    problem = files.read_json(profile.path / _OWN_FINDING).get("problem")
    return idle_or_busy(status), problem if isinstance(problem, str) else None


def _while_absent(profile: Profile, status: ProcessStatus) -> tuple[AgentState, str | None]:
    record = process_records.find(profile.context, status.peer_id, Kind.AGENT) if status.peer_id else None
    peer_dir = None
    # A state folder that cannot be opened wants no agent, and must not keep the user from listing the others.
    with suppress(BridgeError):
        peer_dir = profile.peer_dir() if record else None
    if record is None or peer_dir is None or peer_dir.ended:
        return AgentState.STOPPED, None
    state_dir = peer_dir.state_dir
    trouble = daemon_report.read(state_dir.path).troubles.get(record.key)
    absence = Absence(
        is_crash_loop=trouble is not None and trouble.is_crash_loop,
        is_down=record.is_down,
        is_starting=locks.is_held(profile.process.lock) or profile.process.is_being_changed(),
        is_embedded=bool(record.options.get("embedded")),
        has_daemon=state_dir.daemon.pid() is not None,
    )
    state = AgentState(process_states.of_absent(absence))
    if trouble and (trouble.is_crash_loop or trouble.problem):
        return state, trouble.warning()
    if state is AgentState.RESTARTING:
        return state, _RESTARTING
    if state is not AgentState.DEAD:
        return state, None
    fix = "Run the program that calls its `serve`." if absence.is_embedded else "Run: agent-bridge up"
    return state, f"Its process has ended, and nothing will start it again. {fix}"
