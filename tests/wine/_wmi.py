"""Stands in for Python's own `_wmi`, whose queries crash Wine 8. Without it, `platform` starts a cmd.exe to ask."""

import sys


def exec_query(query):
    if "Win32_OperatingSystem" not in query:
        raise OSError("not supported")
    version = ".".join(map(str, sys.getwindowsversion()[:3]))
    fields = {"Version": version, "ProductType": 1, "BuildType": "Multiprocessor Free"}
    fields |= {"ServicePackMajorVersion": 0, "ServicePackMinorVersion": 0}
    return "\0".join(f"{name}={value}" for name, value in fields.items())
