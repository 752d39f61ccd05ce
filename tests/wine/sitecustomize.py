"""Fills Wine's own gaps, in every Python that `.ci/wine` starts. Nothing here would be needed on Windows."""

import _winapi
import os
import sys

import packed_imports


def _program_of(pid, *_):
    """Stands in for psutil's `proc_exe`, whose system call Wine 8 lacks, with the documented call for the same."""
    import ctypes

    kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    kernel.OpenProcess.restype = ctypes.c_void_p
    query_limited_information = 0x1000
    handle = ctypes.c_void_p(kernel.OpenProcess(query_limited_information, False, pid))
    if not handle:
        raise ProcessLookupError(pid)
    path = ctypes.create_unicode_buffer(1024)
    is_known = kernel.QueryFullProcessImageNameW(handle, 0, path, ctypes.byref(ctypes.c_ulong(len(path))))
    kernel.CloseHandle(handle)
    if not is_known:
        raise ProcessLookupError(pid)
    return path.value


class _MendPsutil:
    """Mends psutil as it is imported, so that a command which does without it still does."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name == "psutil._pswindows":
            from psutil import _psutil_windows

            _psutil_windows.proc_exe = _program_of


# Wine 8 aborts at this call, and `shutil` has another way.
del _winapi.CopyFile2
# The checkout's own __pycache__ folders belong to Linux.
sys.pycache_prefix = r"C:\pycache"
if os.path.exists(packed_imports.PACK):  # noqa: PTH110
    sys.meta_path.insert(0, packed_imports.Finder())
sys.meta_path.insert(0, _MendPsutil)
