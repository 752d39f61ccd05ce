"""All that a command prints. Rich on a terminal; in a pipe, plain UTF-8 whatever the locale."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from agent_bridge.client import json_text, wording
from agent_bridge.protocol.errors import BridgeError, ListenerRunning, SavedForLater, TimedOut


class Invocation:
    """The options that every command shares."""

    def __init__(self, arguments: Sequence[str] = ()) -> None:
        self.arguments = arguments
        self.json_in_argv = "--json" in arguments
        """Enough for an error, which may come before the parser is done. It could be another flag's value."""
        self.json_flags = 0
        self.peer: str | None = None
        self.command = ""
        """Such as `task create`."""
        self.is_confirmed = False
        """`--confirm` came before the command, so no allow rule has let it through."""
        self.warnings: list[str] = []
        """About the command line itself. They are shown with the command's own."""

    @property
    def json(self) -> bool:
        return self.json_flags > 0


invocation = Invocation()


class Styled(str):
    """A line with the style that it has on a terminal. `json` stands for syntax colours."""

    style = ""


def styled(text: str, style: str) -> Styled:
    line = Styled(text)
    line.style = style
    return line


def command(text: str) -> Styled:
    return styled(text, "bold green")


def on_terminal() -> bool:
    return not invocation.json and sys.stdout is not None and sys.stdout.isatty()


def is_discarded() -> bool:
    if sys.stdout is None or sys.platform == "win32":
        return False
    return os.path.samestat(os.fstat(sys.stdout.fileno()), os.stat(os.devnull))  # noqa: PTH116


def show(
    fields: Mapping[str, object], lines: Sequence[Any], warnings: Iterable[str] = (), note: str | None = None
) -> None:
    """Returns once the output is flushed. On a terminal, `lines` may hold rich's own objects too."""
    if invocation.warnings:
        warnings = [*invocation.warnings, *warnings]
        fields = {**fields, "warnings": warnings}
    if invocation.json:
        _write(sys.stdout, [json_text.dumps({**fields, "note": note} if note else fields)])
        return
    asides = [styled(f"warning: {wording.escape(warning)}", "yellow") for warning in warnings]
    # First, so that the next step stays the last line where the two streams are read as one.
    if asides := asides + ([styled(f"note: {note}", "dim")] if note else []):
        _write(sys.stderr, asides, essential=False)
    _write(sys.stdout, lines)


def progress(line: str) -> None:
    """From a command that runs until it is stopped."""
    _write(sys.stderr if invocation.json else sys.stdout, [wording.escape(line)], essential=False)


@contextmanager
def working(doing: str) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, and nothing elsewhere. It yields a function that changes its words."""
    if invocation.json or sys.stderr is None or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(wording.escape(doing))) as status:
        yield lambda words: status.update(Text(wording.escape(words)))


def tell_claude(lines: list[str]) -> None:
    """A hook's stderr is what the model gets."""
    _write(sys.stderr, lines)


def show_error(error: BridgeError) -> None:
    if invocation.json or (error.code == "usage" and invocation.json_in_argv):
        fields = {"code": error.code, "message": error.message, "fix": error.fix}
        if isinstance(error, SavedForLater):
            fields["id"] = error.id
        _write(sys.stdout, [json_text.dumps({"error": fields})])
        return
    # An agent's harness calls these exits failures, and they are not.
    prefix, style = ("", "yellow") if isinstance(error, TimedOut | ListenerRunning) else ("error: ", "bold red")
    lines = [styled(prefix + wording.escape(error.message), style), wording.escape(error.fix)]
    _write(sys.stderr, [line for line in lines if line])


def _write(stream: TextIO | None, lines: Sequence[Any], *, essential: bool = True) -> None:
    try:
        if stream is None:
            raise OSError(0, "it is closed")
        if stream.isatty() and not invocation.json:
            _write_rich(stream, lines)
            return
        # Straight to the descriptor: what cannot be written is not left in a buffer to fail again at exit.
        stream.flush()
        data = memoryview("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
        while data:
            data = data[_write_some(stream.fileno(), data) :]
    except OSError as error:
        if essential:
            text = f"Cannot write the output: {error.strerror}."
            raise BridgeError("cannot_print", text, "Run it again with its output open.") from error


def _write_some(descriptor: int, data: memoryview) -> int:
    try:
        return os.write(descriptor, data)
    except BlockingIOError:
        # Some parents hand down a pipe that does not block.
        import select

        select.select([], [descriptor], [])
        return 0


def _write_rich(stream: TextIO, lines: Sequence[Any]) -> None:
    from rich.console import Console
    from rich.highlighter import JSONHighlighter
    from rich.text import Text

    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    # Never markup or emoji codes: `[red]` in a peer's text is text.
    console = Console(file=stream, markup=False, emoji=False, highlight=False)
    for line in lines:
        style = getattr(line, "style", "")
        if isinstance(line, str):
            # The terminal does the wrapping, so that a copied command stays one line.
            console.print(JSONHighlighter()(line) if style == "json" else Text(line, style), soft_wrap=True)
        else:
            console.print(line)
    stream.flush()
