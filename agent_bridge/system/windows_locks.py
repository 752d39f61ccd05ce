"""A shared lock on Windows, which neither `filelock` nor `msvcrt` offers."""

import sys

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    _FAIL_IMMEDIATELY = 1
    _LOCK_VIOLATION = 33
    # An OVERLAPPED structure of zeros says that the locked range starts at the file's first byte, as `filelock`'s does.
    _OVERLAPPED_BYTES = 32
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)

    def can_share(descriptor: int) -> bool:
        """Take a shared lock on a file and let go of it, and return whether that worked."""
        handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
        start = ctypes.create_string_buffer(_OVERLAPPED_BYTES)
        if _kernel.LockFileEx(handle, _FAIL_IMMEDIATELY, 0, 1, 0, start):
            # Closing the file would free the lock only when the system gets round to it.
            _kernel.UnlockFileEx(handle, 0, 1, 0, start)
            return True
        if ctypes.get_last_error() != _LOCK_VIOLATION:
            raise ctypes.WinError(ctypes.get_last_error())
        return False
