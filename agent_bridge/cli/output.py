"""All that a command prints: rich text on a terminal, and in a pipe plain UTF-8, whatever the locale."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from agent_bridge.presentation import json_text, wording
from agent_bridge.protocol.errors import BridgeError, ListenerRunning, SavedForLater, TimedOut

from .thin import is_null_device, write_all

if TYPE_CHECKING:
    from rich.console import Console

_PROGRESS_SECONDS = 0.25


class Streams(NamedTuple):
    """A command's standard streams. Each has a file descriptor, or is None if it was closed."""

    stdin: TextIO | None
    stdout: TextIO | None
    stderr: TextIO | None


class Styled(str):
    """A line with the style that it has on a terminal. `json` stands for syntax colours."""

    style = ""


def styled(text: str, style: str) -> Styled:
    line = Styled(text)
    line.style = style
    return line


def command_line(text: str) -> Styled:
    """Return a line that the reader is meant to run or pass on."""
    return styled(text, "bold green")


def next_step(line: str) -> Styled:
    return command_line(f"next: {line}")


def _cannot_print(error: OSError) -> BridgeError:
    cause = f"Cannot write the output: {error.strerror}."
    return BridgeError("cannot_print", cause, "Run it again with its output open.")


class Output:
    """Owns one command's stdout and stderr. Every method returns once what it wrote is flushed."""

    def __init__(self, streams: Streams) -> None:
        self._stdout = streams.stdout
        self._stderr = streams.stderr
        self.is_json = False
        self.warnings: list[str] = []
        """Warnings about the command line itself. They are shown with the command's own."""

    @property
    def is_terminal(self) -> bool:
        """Whether a person is reading, and so gets tables and colours."""
        return self._is_terminal(self._stdout)

    def is_discarded(self) -> bool:
        """Tell whether stdout is the null device."""
        return self._stdout is not None and is_null_device(self._stdout.fileno())

    def show(
        self, fields: Mapping[str, object], lines: Sequence[Any], warnings: Iterable[str] = (), note: str | None = None
    ) -> None:
        """Print a result: `fields` with `--json`, and else `lines`, which on a terminal may hold rich's objects."""
        if self.warnings:
            warnings = [*self.warnings, *warnings]
            fields = {**fields, "warnings": warnings}
        if self.is_json:
            self._write(self._stdout, [json_text.dumps({**fields, "note": note} if note else fields)])
            return
        asides = [styled(f"warning: {wording.escape(warning)}", "yellow") for warning in warnings]
        if note:
            asides.append(styled(f"note: {note}", "dim"))
        # The asides go first, so that the next step stays the last line where the two streams are read as one.
        with suppress(BridgeError):
            self._write(self._stderr, asides)
        self._write(self._stdout, lines)

    def show_error(self, error: BridgeError) -> None:
        if self.is_json:
            fields = {"code": error.code, "message": error.message, "fix": error.fix}
            if isinstance(error, SavedForLater):
                fields["id"] = error.id
            self._write(self._stdout, [json_text.dumps({"error": fields})])
            return
        # An agent's harness calls these exits failures, and they are not.
        if isinstance(error, TimedOut | ListenerRunning):
            cause = styled(wording.escape(error.message), "yellow")
        else:
            cause = styled(f"error: {wording.escape(error.message)}", "bold red")
        self._write(self._stderr, [line for line in (cause, wording.escape(error.fix)) if line])

    def progress(self, line: str) -> None:
        """Print a line from a command that runs until it is stopped. It goes on if nobody reads it."""
        with suppress(BridgeError):
            self._write(self._stderr if self.is_json else self._stdout, [wording.escape(line)])

    def write_piece(self, text: str) -> None:
        """Print text that has been escaped already, with no line break after it."""
        if self._stdout is None:
            return
        try:
            self._write_bytes(self._stdout, text.encode(errors="backslashreplace"))
        except OSError as error:
            raise _cannot_print(error) from error

    def to_stderr(self, lines: Sequence[str]) -> None:
        """Print a result that is read from stderr, as a hook's is."""
        self._write(self._stderr, lines)

    def to_stderr_now(self, line: str) -> None:
        """Print a line for a program that reads it while this command goes on."""
        self._write_progress(f"{line}\n".encode())

    @contextmanager
    def spinner(self, doing: str) -> Iterator[Callable[[str], None]]:
        """Show a spinner on a terminal, and nothing elsewhere. It yields a function that changes its words."""
        if not self._is_terminal(self._stderr):
            yield lambda _: None
            return
        from rich.console import Console
        from rich.text import Text

        with Console(file=self._stderr).status(Text(wording.escape(doing))) as status:
            yield lambda words: status.update(Text(wording.escape(words)))

    @contextmanager
    def following(self, progress: Callable[[], str]) -> Iterator[None]:
        """On a terminal, keep one line showing what `progress` returns, and clear it at the end of the block."""
        if not self._is_terminal(self._stderr):
            yield
            return
        finished = threading.Event()
        follower = threading.Thread(target=self._follow, args=(progress, finished), daemon=True)
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()

    def _follow(self, progress: Callable[[], str], finished: threading.Event) -> None:
        shown = ""
        with suppress(OSError):
            while not finished.wait(_PROGRESS_SECONDS):
                line = progress()
                if line != shown:
                    self._write_progress(f"\r{line.ljust(len(shown))}\r".encode())
                    shown = line
            if shown:
                self._write_progress(f"\r{' ' * len(shown)}\r".encode())

    def _is_terminal(self, stream: TextIO | None) -> bool:
        return not self.is_json and stream is not None and stream.isatty()

    def _write(self, stream: TextIO | None, lines: Sequence[Any]) -> None:
        try:
            if stream is None:
                raise OSError(0, "it is closed")
            if self._is_terminal(stream):
                self._write_rich(stream, lines)
            else:
                self._write_bytes(stream, "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
        except OSError as error:
            raise _cannot_print(error) from error

    def _write_rich(self, stream: TextIO, lines: Sequence[Any]) -> None:
        from rich.highlighter import JSONHighlighter
        from rich.text import Text

        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
        console = self._console(stream)
        for line in lines:
            if not isinstance(line, str):
                console.print(line)
                continue
            style = getattr(line, "style", "")
            # The terminal does the wrapping, so that a copied command stays one line.
            console.print(JSONHighlighter()(line) if style == "json" else Text(line, style), soft_wrap=True)
        stream.flush()

    # The daemon replaces these three, for a command whose streams are another process's.

    def _write_bytes(self, stream: TextIO, data: bytes) -> None:
        stream.flush()
        write_all(stream.fileno(), data)

    def _write_progress(self, data: bytes) -> None:
        if self._stderr:
            self._write_bytes(self._stderr, data)

    def _console(self, stream: TextIO, **settings: Any) -> "Console":
        from rich.console import Console

        # Markup and emoji codes are off, so that `[red]` in a peer's text is text.
        return Console(file=stream, markup=False, emoji=False, highlight=False, **settings)
