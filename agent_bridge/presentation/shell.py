"""Command lines as people type them. A line that we print has to mean the same in sh, PowerShell 5.1 and cmd.exe."""

import re
import shlex
import sys
from collections.abc import Iterable

_IS_WINDOWS = sys.platform == "win32"
# PowerShell cuts a word in two at its dot or colon if it starts with a single dash.
_PLAIN = re.compile(r"(?!-[^-].*[.:])[\w+=:./-]+")
# One of the shells acts on each of these between double quotes. PowerShell takes typographic quotes for plain ones.
_SPECIAL_IN_DOUBLE_QUOTES = re.compile(r'["$`%!\u201c-\u201e\x00-\x1f]|\\\\|\\\Z')
_POWERSHELL_SINGLE_QUOTE = re.compile(r"['\u2018-\u201b]")
# An apostrophe in the middle of a word, as in a folder's name, opens no quotation.
_WINDOWS_PIECE = re.compile(
    r"""
    "(?P<double>(?:[^"]|"")*)"
    | (?<![^\s="'])'(?P<single>[^']*)'
    | (?P<unclosed>"|(?<![^\s="'])')
    | (?P<space>\s+)
    | (?P<plain>.)
    """,
    re.VERBOSE,
)


def quote(word: str, *, is_windows: bool = _IS_WINDOWS) -> str:
    """Return a text as one word of a command line.

    No spelling of a word with a character such as `$` suits all three shells. It is then PowerShell's on Windows, and
    sh's elsewhere.
    """
    if _PLAIN.fullmatch(word):
        return word
    if not _SPECIAL_IN_DOUBLE_QUOTES.search(word):
        return f'"{word}"'
    if is_windows:
        return "'" + _POWERSHELL_SINGLE_QUOTE.sub(r"\g<0>\g<0>", word) + "'"
    return shlex.quote(word)


def join(words: Iterable[str]) -> str:
    """Return the line that runs a command."""
    return " ".join(map(quote, words))


def program(path: str, *, is_windows: bool = _IS_WINDOWS) -> str:
    """Return a program's path as the start of a line. PowerShell needs `&` before one in quotes."""
    word = quote(path, is_windows=is_windows)
    return f"& {word}" if is_windows and word != path else word


def terminal_for(line: str, *, is_windows: bool = _IS_WINDOWS) -> str:
    """Return where a user is to run a line. cmd.exe would act on an `&` between single quotes."""
    return "PowerShell" if is_windows and "'" in line else "their own terminal"


def split(line: str, *, is_windows: bool = _IS_WINDOWS) -> list[str]:
    """Return the words of a line that the user typed. Raises `ValueError` if a quotation is not closed.

    On Windows a backslash is part of a path and escapes nothing. There, `""` between double quotes is one quote.
    """
    if not is_windows:
        return shlex.split(line)
    words: list[list[str]] = [[]]
    for piece in _WINDOWS_PIECE.finditer(line):
        match piece.lastgroup:
            case "unclosed":
                raise ValueError("No closing quotation")
            case "space":
                words.append([])
            case "double":
                words[-1].append(piece["double"].replace('""', '"'))
            case _:
                words[-1].append(piece["plain"] or piece["single"])
    return ["".join(pieces) for pieces in words if pieces]


def how_to_resume(pid: int) -> str:
    """Return what to tell the user of a process that is suspended."""
    if _IS_WINDOWS:
        return f"It is suspended. Resume process {pid} in Resource Monitor."
    return f"A signal has stopped it. To resume it: kill -CONT {pid}"
