"""The runner for Hermes Agent. Each agent uses the Hermes profile that has its name."""

import re

from . import child, coding_cli
from .speech import without_thinking
from .turn import Reply, Turn

_SESSION_LINE = re.compile(r"^session_id: (\S+)", re.MULTILINE)
# Even when it is told to be quiet, Hermes prints its own warnings before the answer.
_LEADING_WARNINGS = re.compile(r"\A(?:\s*⚠[^\n]*\r\n)+")
# Hermes has no tools that only read files, so a read-only agent gets a harmless set in place of its profile's.
_READ_ONLY_TOOLSETS = "todo"
# Asking takes Hermes a second or more, so an agent's process asks once for each path.
_has_query_file: dict[str, bool] = {}


def run(turn: Turn) -> Reply:
    """Run `hermes chat`, in the conversation's session if it has one."""
    if not turn.session:
        _ensure_profile(turn)
    query = turn.as_one_text(instructions=not turn.session)
    if _reads_query_from_stdin(turn):
        finished = child.run(turn, [*_command_line(turn), "--query-file", "-"], query)
    else:
        finished = child.run(turn, [*_command_line(turn), "-q", query])
    if finished.exit_code or not finished.stdout.strip():
        raise coding_cli.failure(turn, finished, f"{finished.stdout}\n{finished.stderr}")
    answer = without_thinking(_LEADING_WARNINGS.sub("", finished.stdout)).strip()
    # Hermes prints nothing of its answer until it has all of it.
    turn.emit(answer)
    sessions = _SESSION_LINE.findall(finished.stderr)
    return Reply(answer, coding_cli.session_id(sessions[-1]) if sessions else None)


def _ensure_profile(turn: Turn) -> None:
    shown = child.run(turn, ["hermes", "profile", "show", turn.agent])
    if not shown.exit_code:
        return
    # The profile is created empty, because --clone would copy the user's keys.
    created = child.run(turn, ["hermes", "profile", "create", turn.agent, "--no-alias"])
    if created.exit_code:
        raise created.failure()


def _reads_query_from_stdin(turn: Turn) -> bool:
    """Tell whether this Hermes has `--query-file`. Version 0.19 takes a query only on its command line."""
    program = child.find_program(turn, "hermes")
    if program not in _has_query_file:
        usage = child.run(turn, ["hermes", "chat", "--help"])
        if usage.exit_code:
            return False
        _has_query_file[program] = "--query-file" in usage.stdout
    return _has_query_file[program]


def _command_line(turn: Turn) -> list[str]:
    settings = turn.settings
    toolsets = _READ_ONLY_TOOLSETS if settings.read_only else None
    flags = coding_cli.flags(model=settings.model, resume=turn.session, toolsets=toolsets)
    return ["hermes", "-p", turn.agent, "chat", "-Q", *flags, *settings.args]
