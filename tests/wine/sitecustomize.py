"""Fills Wine's own gaps, in every Python that `.ci/wine` starts. Nothing here would be needed on Windows."""

import sys
from importlib.machinery import PathFinder


def _program_of(pid):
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
    """Mends psutil when it is imported, so that a command which does without it still does."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name != "psutil._pswindows":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_mend(module):
            execute(module)
            module.Process.exe = module.wrap_exceptions(lambda process: _program_of(process.pid))

        spec.loader.exec_module = execute_and_mend
        return spec


sys.meta_path.insert(0, _MendPsutil)
# The checkout's own __pycache__ folders belong to Linux.
sys.pycache_prefix = r"C:\pycache"
