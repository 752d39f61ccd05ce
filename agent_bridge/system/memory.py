"""When glibc gives freed memory back to the system. On any other C library, these do nothing."""

import sys
import threading
from contextlib import suppress

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_SMALL_BYTES = 64 * 1024
_LARGEST_KEPT_BYTES = 16 * 1024 * 1024

_returns_freed_memory = threading.Event()


def return_freed_memory() -> None:
    """Hand large blocks back when they are freed. After one large message, the process would keep them for good."""
    _returns_freed_memory.set()
    _set_thresholds(_SMALL_BYTES, 2 * _SMALL_BYTES)


def keep_freed_memory() -> None:
    """Keep large blocks for the next request. Fresh pages for each would double the time of a large transfer."""
    _set_thresholds(_LARGEST_KEPT_BYTES, 2 * _LARGEST_KEPT_BYTES)


def set_transferring(is_transferring: bool) -> None:
    """Suspend `return_freed_memory`, or end that. A program that only imports the package keeps its own settings."""
    if _returns_freed_memory.is_set() and is_transferring:
        keep_freed_memory()
    elif _returns_freed_memory.is_set():
        return_freed_memory()


def _set_thresholds(mapped_from: int, trimmed_from: int) -> None:
    if sys.platform == "linux":
        import ctypes

        # musl has no such functions, and no need of them.
        with suppress(AttributeError):
            library = ctypes.CDLL(None)
            library.mallopt(_M_MMAP_THRESHOLD, mapped_from)
            library.mallopt(_M_TRIM_THRESHOLD, trimmed_from)
            library.malloc_trim(0)
