"""The daemon's process, which runs this package's commands for their thin callers."""

import sys
from importlib import import_module

from agent_bridge.system.context import PROCESS

from . import thin


def main(state_folder: str, *flags: str) -> None:
    # httpx would load its own command line, and with it rich and pygments, for as long as the daemon lives.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    from agent_bridge.daemon.folder import FOREGROUND, Folder

    from . import remote

    # The first command should not wait for these.
    for command in thin.COMMANDS:
        import_module(f"{__package__}.commands.{command}")
    folder = Folder(PROCESS, state_folder)
    if FOREGROUND in flags:
        folder.run_in_foreground(remote.execute, lambda: None, takes_over=False)
    else:
        folder.run_in_background(remote.execute)


if __name__ == "__main__":
    main(*sys.argv[1:])
