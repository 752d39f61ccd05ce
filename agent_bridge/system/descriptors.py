"""The limit on a process's open files and sockets."""

import sys
from contextlib import suppress

# macOS reports no hard limit on open files, and yet refuses more than this.
_SAFE_OPEN_FILES = 10_240


def allow_many_connections(most: int = _SAFE_OPEN_FILES) -> None:
    """Raise the limit on open files. macOS starts a process with 256, fewer than a hundred calls at once need."""
    if sys.platform != "win32":
        import resource  # Windows has no such module.

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _SAFE_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, most)
        if 0 <= soft < wanted:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
