"""Showing one agent's output on a terminal as it is made, and after a failure, what there was of it."""

from collections.abc import Callable
from contextlib import ExitStack

from typer import Exit

from agent_bridge.agents.records import Answer
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError, TimedOut

from .answer_text import show_answer
from .output import Output

OnOutput = Callable[[str], None] | None


def ask_and_show(output: Output, doing: str, ask: Callable[[OnOutput], Answer]) -> None:
    """Show a spinner until the first piece of output, then the pieces, then the answer unless it was among them."""
    spinner = ExitStack()
    pieces: list[str] = []

    def show_piece(piece: str) -> None:
        spinner.close()
        pieces.append(piece)
        output.write_piece(wording.readable(piece))

    try:
        with spinner:
            spinner.enter_context(output.spinner(doing))
            try:
                answer = ask(show_piece if output.is_terminal else None)
            finally:
                if pieces and not pieces[-1].endswith("\n"):
                    output.write_piece("\n")
    except BridgeError as error:
        _show_partial_output(output, error, "".join(pieces))
        raise
    is_shown = bool(pieces) and "".join(pieces).rstrip().endswith((answer.answer or "").strip())
    show_answer(output, answer, with_text=not is_shown)


def _show_partial_output(output: Output, error: BridgeError, shown: str) -> None:
    failed: Answer | None = getattr(error, "answer", None)
    if failed is None or not failed.output:
        return
    if output.is_json:
        fields = {"code": error.code, "message": error.message, "fix": error.fix}
        output.show({"error": fields, "output": failed.output, "run": failed.run}, [])
        raise Exit(2 if isinstance(error, TimedOut) else 1)
    if not output.is_terminal:
        output.show({}, [f"unfinished: {wording.quote(failed.output)}"])
    elif not shown:
        output.show({}, [wording.readable(failed.output)])
