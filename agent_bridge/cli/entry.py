"""The program's entry point. It offers the command to the daemon before anything heavy has been imported."""

import os
import sys

from .thin import ThinCommand

INTERRUPTED = 130


def main() -> None:
    command = ThinCommand(sys.argv[1:], os.environ)
    try:
        code = command.hand_over()
    except KeyboardInterrupt:
        code = INTERRUPTED
    if code is not None:
        # Nothing is buffered, and shutting the interpreter down would add a tenth to the command's time.
        os._exit(code)
    from agent_bridge.system import descriptors

    from .main import main as run_here

    descriptors.allow_many_connections()
    run_here(command)
