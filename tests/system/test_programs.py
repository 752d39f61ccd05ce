"""Starting another program with exactly its arguments, also where it is a batch file."""

import json
import os
import subprocess
import sys

import pytest

from agent_bridge.system import programs
from tests.support import stand_ins

# These are as npm writes them.
START = "@ECHO off\nGOTO start\n:find_dp0\nSET dp0=%~dp0\nEXIT /b\n:start\nSETLOCAL\nCALL :find_dp0\n"
FOR_A_PROGRAM = START + '"%dp0%\\node_modules\\@a\\b\\claude.exe"   %*\n'
FOR_A_SCRIPT = START + (
    '\nIF EXIST "%dp0%\\node.exe" (\n  SET "_prog=%dp0%\\node.exe"\n) ELSE (\n  SET "_prog=node"\n'
    "  SET PATHEXT=%PATHEXT:;.JS;=;%\n)\n\n"
    'endLocal & goto #_undefined_# 2>NUL || title %COMSPEC% & "%_prog%" --no-warnings=DEP0040'
    ' "%dp0%\\node_modules\\codex.js" %*\n'
)
WORDS = ["a b", "", 'x="a & b"', "a&b|c>d^e", "C:\\a b\\", 'back\\"slash', "é,=;(x)!", "--sandbox=read-only"]
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"
only_on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows has batch files")


def shim(folder, text):
    (folder / "tool.cmd").write_text(text, newline="\r\n")
    return folder / "tool.cmd"


def received(program, words):
    prepared = programs.prepare([str(program), *words], os.environ)
    return json.loads(subprocess.check_output(prepared, shell=isinstance(prepared, str), stdin=subprocess.DEVNULL))


def test_the_program_behind_npms_batch_file_is_found(tmp_path):
    assert programs.behind_npm_shim(shim(tmp_path, FOR_A_PROGRAM), {}) == [
        str(tmp_path / "node_modules/@a/b/claude.exe")
    ]
    (tmp_path / "node.exe").touch()
    command = [str(tmp_path / "node.exe"), "--no-warnings=DEP0040", str(tmp_path / "node_modules/codex.js")]
    assert programs.behind_npm_shim(shim(tmp_path, FOR_A_SCRIPT), {}) == command


def test_a_batch_file_that_someone_has_added_to_is_not_gone_round(tmp_path):
    edited = FOR_A_PROGRAM.replace("SETLOCAL\n", "SETLOCAL\nSET HTTPS_PROXY=proxy\n")
    assert programs.behind_npm_shim(shim(tmp_path, edited), {}) is None


@pytest.mark.parametrize("word", ["two\nlines", "a\rb", "%PATH%", "x" * 8000], ids=lambda word: repr(word[:9]))
def test_what_cmd_would_change_is_refused(word):
    with pytest.raises(ValueError, match="batch file"):
        programs.batch_line(["tool.cmd", word])


def test_a_program_gets_its_arguments_whole(tmp_path):
    stand_ins.program(tmp_path / "my tools" / "tool", ECHO)
    assert received(programs.find("tool", {"PATH": str(tmp_path / "my tools")}), WORDS) == WORDS


@only_on_windows
def test_a_program_behind_npms_batch_file_also_gets_line_breaks_and_percent_signs(tmp_path):
    python = os.path.relpath(sys.executable, tmp_path)
    program = shim(tmp_path, f'{START}"%dp0%\\{python}"   %*\n')
    words = ["two\nlines", "%PATH%", "x" * 9000, *WORDS]
    assert received(program, ["-c", ECHO, *words]) == words


def test_a_program_in_the_working_folder_is_not_found_by_its_name(tmp_path, monkeypatch):
    stand_ins.program(tmp_path / "tool", ECHO)
    monkeypatch.chdir(tmp_path)
    assert programs.find("tool", {"PATH": str(tmp_path / "elsewhere")}) is None
