"""Every command with its flags and arguments, as `--help` shows them in a pipe."""

import os
import re
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import entry_points

from tests.public_api.surface import Surface

ROOT = "agent-bridge"
_STDOUT = 1
# The first page lists its commands in groups.
_COMMANDS = r"(?:Commands|[\w ]+ commands)"


def observe(program):
    return program.describe_in_python(__name__)


def describe():
    # There are about a hundred pages, so one process calls the installed command's entry point for all of them.
    main = entry_points(group="console_scripts")[ROOT].load()
    surface = Surface()
    pending = [ROOT]
    while pending:
        command = pending.pop()
        page = _read_page(main, command)
        describe_page(surface, command, page)
        pending += [f"{command} {example.split()[0]}" for example, _ in _rows(page, _COMMANDS)]
    return surface


def _read_page(main, command):
    """Return a command's help. It is caught at the descriptor, so that it does not matter how the program prints."""
    sys.argv = [*command.split(), "--help"]
    original = os.dup(_STDOUT)
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        os.dup2(output.fileno(), _STDOUT)
        with suppress(SystemExit):
            main()
        sys.stdout.flush()
        os.dup2(original, _STDOUT)
        os.close(original)
        output.seek(0)
        page = output.read()
    assert f"Usage: {command}" in page, f"`{command} --help` printed {page!r}"
    return page


def describe_page(surface, command, page):
    """Add a command to the surface, with a subject for each of its flags and arguments."""
    surface[command].offers.add("is a group" if _rows(page, _COMMANDS) else "is a command")
    for term, text in _rows(page, "Options"):
        flags = re.findall(r"(?<!\S)--?[a-z][\w-]*", term)
        value = term.rpartition(flags[-1])[2].strip()
        for flag in flags:
            entry = surface[f"{command} {flag}"]
            entry.offers.add("takes a value" if value else "takes no value")
            _describe_value(entry, value, text)
        if "required" in _notes(text):
            surface[command].requires.add(max(flags, key=len))
    for position, (term, text) in enumerate(_rows(page, "Arguments"), 1):
        entry = surface[f"{command} <argument {position}>"]
        name = re.sub(r"[^a-z_ ]", "", term.partition(":")[0].lower())
        entry.offers.add(f"is the {name}")
        if term.endswith("..."):
            entry.offers.add("may be repeated")
        _describe_value(entry, term, text)
        if "required" in _notes(text):
            surface[command].requires.add(f"argument {position}")


def _describe_value(entry, placeholder, text):
    choices = re.search(r"<(\w+(?:\|\w+)+)>", placeholder)
    if choices:
        entry.requires.add("one of its choices")
        entry.offers.update(f"may be {choice}" for choice in choices[1].split("|"))
    if placeholder.startswith("<int"):
        entry.requires.add("a whole number")
    for note in _notes(text):
        if note.startswith("default: "):
            entry.offers.add(note.removesuffix(".0"))
        elif re.search(r"x[<>]|[<=]x", note):
            entry.requires.add(note)


def _notes(text):
    """Return the items in the brackets that end a row, such as `[default: 3099; 0<=x<=65535]`."""
    brackets = re.search(r"\[([^][]*)\]$", text)
    return brackets[1].split("; ") if brackets else []


def _rows(page, heading):
    """Return the term and the unwrapped text of each row under a heading."""
    rows = []
    for block in re.findall(rf"^{heading}:\n((?:  .*\n?)+)", page, re.MULTILINE):
        for row in re.split(r"\n  (?=\S)", block.strip()):
            term, *text = re.split(r"\s{2,}", row)
            rows.append((term, " ".join(text)))
    return rows
