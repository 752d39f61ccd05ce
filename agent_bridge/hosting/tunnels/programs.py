"""Finding a provider's program, asking for its version, and saying how to update it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from agent_bridge.presentation import shell
from agent_bridge.system.context import Context

_VERSION_SECONDS = 5
_DPKG_LISTS = Path("/var/lib/dpkg/info")
_BY_USER = "Have your user run"
# A package manager's copy is known by a folder in its path, once links are followed.
_UPDATES_BY_FOLDER = {
    "caskroom": "Run: brew upgrade {name}",
    "cellar": "Run: brew upgrade {name}",
    "snap": f"{_BY_USER}: sudo snap refresh {{name}}",
    "winget": "Run: winget upgrade {name}",
    "windowsapps": "Have your user update {name} in the Microsoft Store.",
    "scoop": "Run: scoop update {name}",
    "chocolatey": f"{_BY_USER}, as administrator: choco upgrade {{name}}",
}


def on_path(name: str, context: Context) -> Iterator[Path]:
    """Yield the programs of this name on PATH, in its order.

    A relative entry is passed over. The relay runs in the state folder, and would find there what anyone has put there.
    """
    file_name = f"{name}.exe" if sys.platform == "win32" else name
    for folder in os.get_exec_path(context.env):
        path = Path(folder, file_name)
        if path.is_absolute() and is_program(path):
            yield path


def is_program(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_file()


def version_text(program: Path, context: Context) -> str:
    """Return what a program prints for `--version`, which is nothing if it cannot be run."""
    try:
        result = subprocess.run(
            [program, "--version"],
            env=context.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_VERSION_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return result.stdout.decode(errors="replace")


def update_advice(name: str, program: Path, context: Context, dpkg_lists: Path = _DPKG_LISTS) -> str:
    """Return how to update a program, by whatever installed it. Its own `update` is only for a plain download."""
    real = program.resolve()
    if advice := package_manager_advice(name, real):
        return advice
    with suppress(OSError):
        owned = (dpkg_lists / f"{name}.list").read_text(errors="replace").splitlines()
        if str(real) in owned:
            return f"{_BY_USER}: sudo apt update && sudo apt install --only-upgrade {name}"
    if program == next(on_path(name, context), None):
        return f"Run: {name} update"
    return f"Run: {shell.program(str(program))} update"


def package_manager_advice(name: str, real_path: PurePath) -> str | None:
    """Return how to update the program at this path, if the path shows which package manager put it there."""
    for part in reversed(real_path.parts):
        if advice := _UPDATES_BY_FOLDER.get(part.lower()):
            return advice.format(name=name)
    return None
