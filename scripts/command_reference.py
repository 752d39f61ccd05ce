"""Write docs/reference.md from the program's own parser. With --check, fail if the page is out of date."""

import sys
from pathlib import Path

from agent_bridge.cli.command_table import ROWS
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import Streams
from agent_bridge.cli.program import NAME, Program
from agent_bridge.system.context import PROCESS

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
_INTRODUCTION = """# Command reference

This page is generated from the program by `scripts/command_reference.py`. [Commands](commands.md) has the exit codes,
the JSON keys and the environment variables.

These options go with every command. `--confirm` has to stand before it, and the others may stand before or after.
"""


def page():
    program = Program(Invocation([], PROCESS, Streams(None, None, None)))
    shared = {parameter.opts[0] for parameter in program.params}
    sections = [_INTRODUCTION, _table(program.params), *_sections(program, [], shared)]
    return "\n".join(sections)


def _sections(group, path, shared):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        words = [*path, name]
        yield f"{'#' * (len(words) + 1)} {' '.join(words)}\n\n{_text(command.help)}\n"
        if not path:
            yield f"Example: `{NAME} {ROWS[name].example}`\n"
        if hasattr(command, "commands"):
            yield from _sections(command, words, shared)
            continue
        own = [parameter for parameter in command.params if parameter.opts[0] not in shared and not parameter.hidden]
        if own:
            yield f"`{' '.join([NAME, *words, *_synopsis(own)])}`\n\n{_table(own)}"


def _synopsis(parameters):
    for parameter in parameters:
        if parameter.required:
            yield _spelling(parameter)
        elif _is_argument(parameter):
            yield f"[{_spelling(parameter)}]"
    if any(not parameter.required and not _is_argument(parameter) for parameter in parameters):
        yield "[OPTIONS]"


def _table(parameters):
    rows = [_row(f"`{_spelling(parameter)}`", _meaning(parameter)) for parameter in parameters]
    return "\n".join([_row("Argument", "Meaning"), "|---|---|", *rows, ""])


def _row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _is_argument(parameter):
    return parameter.param_type_name == "argument"


def _spelling(parameter):
    choices = "|".join(map(str, getattr(parameter.type, "choices", ())))
    repeats = "…" if parameter.multiple or parameter.nargs == -1 else ""
    if _is_argument(parameter):
        name = choices or parameter.metavar or parameter.name.upper()
        # A name of several words, such as `[AGENT] ID`, spells out its own optional parts.
        return name if " " in name else name.strip("[].") + repeats
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag:
        return flags
    return f"{flags} {choices or parameter.metavar or parameter.type.name.split()[0].upper()}{repeats}"


def _meaning(parameter):
    has_default = type(parameter.default) in (int, float, str) and parameter.default != ""
    default = f" The default is `{parameter.default}`." if has_default else ""
    return f"{_text(parameter.help or '')}{default}".strip()


def _text(text):
    """Return help as Markdown, in which a star or an angle bracket outside backticks is only itself."""
    pieces = " ".join(text.split()).split("`")
    pieces[::2] = [piece.replace("*", "\\*").replace("<", "\\<") for piece in pieces[::2]]
    return "`".join(pieces)


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE.write_text(page(), encoding="utf-8", newline="\n")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit(f"{PAGE} is out of date. Run: python scripts/command_reference.py")
