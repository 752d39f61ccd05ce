"""An agent's process. Status files record this module's name, so it must keep it."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.system.context import PROCESS, Context

from . import program, team_entry
from .profile import Profile
from .records import BreakerState

if TYPE_CHECKING:
    from .mail_requests import Methods
    from .server import AgentServer

# An endpoint serves HTTP beside the agent for as long as it is entered, and yields its port.
Endpoint = Callable[["AgentServer"], AbstractContextManager[int | None]]


def serve(
    profile: Profile, peer_dir: PeerDir, endpoint: Endpoint | None = None, methods: "Methods | None" = None
) -> None:
    """Be the agent until it stops. `methods` is given only by an agent that lives in the user's own program."""
    from .server import AgentServer  # It loads httpx, which `run` has to prepare for first.

    with profile.process.held():
        profile.process.update(pid=0)
        server = AgentServer(profile, peer_dir, methods or {})
        http = endpoint(server) if endpoint else nullcontext()
        with server.online() as subscription, http as port:
            profile.process.ready(port=port, breaker=BreakerState.CLOSED, embedded=methods is not None)
            if methods is not None:
                _remember_program(profile, peer_dir)
            server.serve(subscription)
            # It was shut down through its endpoint, or has lost its purpose. A signal or a crash does not come here.
            process_records.forget(profile.context, peer_dir.peer_id, Kind.AGENT)


def _remember_program(profile: Profile, peer_dir: PeerDir) -> None:
    """Record a program that its user has started. One that was started for them is recorded by whoever did that."""
    if program.started_as(profile.context):
        program.log_to_output()
    elif team_entry.has_program(profile):
        process_records.remember(peer_dir, Kind.AGENT, os.getpid())
    else:
        process_records.remember(peer_dir, Kind.AGENT, os.getpid(), embedded=True)


def run(context: Context, name: str, state_folder: str, peer_id: str, endpoint: Endpoint | None = None) -> None:
    """Make this process the agent's background process, with its log and its handling of signals."""
    # httpx would load its own command line, and with it rich and pygments, in each of a hundred processes.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    profile = Profile(context.for_state_folder(Path(state_folder)), name)
    profile.process.run(lambda: serve(profile, PeerDir(StateDir(state_folder, context), peer_id), endpoint))


def main() -> None:
    name, state_folder, peer_id = sys.argv[1:4]
    run(PROCESS, name, state_folder, peer_id)


if __name__ == "__main__":
    main()
