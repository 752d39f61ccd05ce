"""Starting another program so that it gets its arguments exactly, also on Windows.

There, npm installs each program as a batch file. cmd.exe runs those, and reads their arguments as commands: it stops at
a line break, expands `%NAME%`, and acts on `&` and `|`.
"""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

_IS_WINDOWS = sys.platform == "win32"
_BATCH_SUFFIXES = (".bat", ".cmd")
_SUFFIXES = (".com", ".exe", *_BATCH_SUFFIXES)
# cmd.exe takes 8,191 characters, and a batch file's own line has to hold the arguments too.
_LONGEST_BATCH_LINE = 7500
_LONGEST_SHIM_BYTES = 2000
_NPM_SHIM = re.compile(
    r"@ECHO off\nGOTO start\n:find_dp0\nSET dp0=%~dp0\nEXIT /b\n:start\nSETLOCAL\nCALL :find_dp0\n"
    r'(?:\nIF EXIST "%dp0%\\node\.exe" \([^()]*\) ELSE \([^()]*\)\n\n'
    r'endLocal &[^"\n]*"%_prog%"(?P<node_options>(?: +--[\w=-]+)*) +)?'
    r'"%dp0%\\(?P<target>[^"%\n]+)" +%\*\s*'
)


def find(typed: str, env: Mapping[str, str]) -> str | None:
    """Return the path of a program. A bare name is looked for on PATH, and never in the working folder."""
    if not _IS_WINDOWS:
        return shutil.which(typed, path=env.get("PATH"))
    # `shutil.which` looks in the working folder first, and may return npm's script for sh, which has no suffix.
    names = [typed] if typed.lower().endswith(_SUFFIXES) else [typed + suffix for suffix in _SUFFIXES]
    has_folder = Path(typed).name != typed
    folders = [""] if has_folder else [folder.strip('"') for folder in os.get_exec_path(env) if folder]
    candidates = (str(Path(folder, name)) for folder in folders for name in names)
    return next(filter(os.path.isfile, candidates), None)


def prepare(command: Sequence[str], env: Mapping[str, str]) -> list[str] | str:
    """Return what to start for a command whose first word is a path: words, or else a line for `shell=True`.

    Raises `ValueError` if the program is a batch file that could not be given these arguments whole.
    """
    program, *arguments = command
    if not (_IS_WINDOWS and program.lower().endswith(_BATCH_SUFFIXES)):
        return list(command)
    if direct := behind_npm_shim(Path(program), env):
        return [*direct, *arguments]
    return batch_line(command)


def behind_npm_shim(shim: Path, env: Mapping[str, str]) -> list[str] | None:
    """Return the command that a batch file runs, if it is just as npm writes them."""
    with shim.open(encoding="utf-8", errors="replace") as file:
        found = _NPM_SHIM.fullmatch(file.read(_LONGEST_SHIM_BYTES))
    if found is None:
        return None
    target = shim.parent.joinpath(*found["target"].split("\\"))
    if found["node_options"] is None:
        return [str(target)] if target.suffix.lower() == ".exe" else None
    beside = shim.with_name("node.exe")
    node = str(beside) if beside.is_file() else find("node.exe", env)
    return [node, *found["node_options"].split(), str(target)] if node else None


def batch_line(command: Sequence[str]) -> str:
    """Return the line with which cmd.exe passes a batch file these words. Raises `ValueError` if there is none."""
    line = " ".join(map(_quoted_for_batch, command))
    if re.search(r"[\r\n%]", line) or len(line) > _LONGEST_BATCH_LINE:
        raise ValueError(
            "it is a batch file, and cmd.exe would change an argument that is long or has a line break or a % in it."
            " Put the program that it starts on PATH before it"
        )
    return line


def _quoted_for_batch(word: str) -> str:
    if re.fullmatch(r"[\w./:\\-]+", word):
        return word
    # A quote is doubled and not escaped, so that cmd.exe still takes what follows it to be quoted.
    with_backslashes_doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word)
    return '"' + with_backslashes_doubled.replace('"', '""') + '"'
