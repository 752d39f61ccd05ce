"""An agent's process."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from agent_bridge.client.folder import Folder, Home

from .profile import Profile

if TYPE_CHECKING:
    from .serving import Methods, Server

# What else it offers while it runs. It yields what goes on its card.
Extra = Callable[["Server"], AbstractContextManager[dict[str, object]]]


def serve(profile: Profile, home: Home, extra: Extra | None = None, methods: "Methods | None" = None) -> None:
    from .serving import Server

    with profile.process.held():
        profile.process.update(pid=0)
        server = Server(profile, home, methods)
        with server.online(), extra(server) if extra else nullcontext({}) as more:
            profile.process.ready(**{"port": None, "breaker": "closed", "embedded": methods is not None} | more)
            server.serve()


def main(name: str, state_folder: str, peer_id: str, extra: Extra | None = None) -> None:
    # httpx would load its own command line, and with it rich and pygments, in each of a hundred processes.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    profile = Profile(name)
    profile.process.run(lambda: serve(profile, Home(Folder(Path(state_folder)), peer_id), extra))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3])
