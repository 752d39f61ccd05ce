"""Showing the answers of peers: while they come in, and once they all have."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from typer import Exit

from agent_bridge.agents.records import Answer, Merged, Piped
from agent_bridge.api.hub import Hub, failure
from agent_bridge.presentation import plain, wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.records import Attachment
from agent_bridge.states import FileState

from .invocation import Invocation
from .output import Output, styled

_LATEST_SHOWN = 3
_VOTE_CHARACTERS = 60
_SEE_DISCOVER = "See who can be asked: agent-bridge discover"


@contextmanager
def hub_with_spinner(call: Invocation, doing: str) -> Iterator[Hub]:
    """Yield the peer's hub. Meanwhile a terminal shows what is being done, and who has answered."""
    hub = call.open_peer().hub
    hub.on_warning = call.output.warnings.append
    outcomes: list[str] = []
    with call.output.spinner(doing) as set_words:

        def note(answer: Answer) -> None:
            outcomes.append(f"{answer.role} {answer.error or 'answered'}")
            set_words(f"{doing}: {len(outcomes)} in. {', '.join(outcomes[-_LATEST_SHOWN:])}")

        hub.on_answer = note
        yield hub


def show_answer(output: Output, answer: Answer, *, with_text: bool = True) -> None:
    text = [_words(output, answer.answer)] if with_text else []
    output.show(fields_of(answer), [*text, *_file_lines(answer)])


def show_piped(output: Output, piped: Piped) -> None:
    """Show a pipeline's last output. If a step failed, show the outputs before it, and raise."""
    if piped.ok:
        earlier_files = [line for step in piped.steps[:-1] for line in _file_lines(step, names_writer=True)]
        output.show(fields_of(piped), [*_lines(output, piped.steps[-1:]), *earlier_files])
    else:
        _show_and_fail(output, fields_of(piped), _lines(output, piped.steps[:-1]), failure(piped.steps[-1]))


def show_merged(output: Output, merged: Merged) -> None:
    """Show what was made of several answers, and who failed. Raises if nothing could be made of them."""
    lines = _merged_lines(output, merged)
    if merged.ok:
        output.show(fields_of(merged), lines)
    else:
        _show_and_fail(output, fields_of(merged), lines, _why_not_merged(merged))


def _merged_lines(output: Output, merged: Merged) -> list[str]:
    failed = [answer for answer in merged.results if not answer.ok and answer.error != "outrun"]
    text = _words(output, merged.merged)
    files = [line for answer in merged.results for line in _file_lines(answer, names_writer=True)]
    if merged.tally:
        return [text, _tally_line(merged.tally, is_tie=merged.tie), *files, *_lines(output, failed)]
    if merged.winner:
        return [f"{plain.marked(merged.winner)}: {text}", *files, *_lines(output, failed)]
    return _lines(output, merged.results)


def _tally_line(tally: Mapping[str, int], *, is_tie: bool) -> str:
    votes = [f"{wording.quote(wording.cut(text, _VOTE_CHARACTERS))} {count}" for text, count in tally.items()]
    return f"{'TIE' if is_tie else 'votes'}: {', '.join(votes)}"


def _why_not_merged(merged: Merged) -> BridgeError:
    if merged.verdict and merged.verdict.ok:
        fix = "Pick one yourself, or another judge."
        return BridgeError("bad_verdict", "The judge named none of the answers.", fix)
    if merged.verdict:
        return failure(merged.verdict)
    if any(answer.error == "timeout" for answer in merged.results):
        return TimedOut("timeout", "No peer answered in time.", _SEE_DISCOVER)
    return BridgeError("no_answer", "No peer gave an answer.", _SEE_DISCOVER)


def _show_and_fail(output: Output, fields: Mapping[str, object], lines: Sequence[str], error: BridgeError) -> None:
    """Show what did come in beside an error. With `--json`, the two are one object."""
    if not output.is_json:
        output.show(fields, lines)
        raise error
    output.show({**fields, "error": {"code": error.code, "message": error.message, "fix": error.fix}}, [])
    raise Exit(2 if isinstance(error, TimedOut) else 1)


def _lines(output: Output, answers: Sequence[Answer]) -> list[str]:
    return [line for answer in answers for line in (_line(output, answer), *_file_lines(answer))]


def _file_lines(answer: Answer, *, names_writer: bool = False) -> list[str]:
    """Return a line for each of an answer's files. Away from the answer's own line, it has to name their writer."""
    writer = f" from {plain.marked(answer.role)}" if names_writer else ""
    return [f"  file{writer} {wording.escape(str(file.path))} {_file_facts(file)}" for file in answer.files]


def _file_facts(file: Attachment) -> str:
    facts = [wording.size(file.size)]
    if file.executable:
        facts.append("untrusted: never run it")
    if absence := plain.FILE_STATE_WORDS.get(FileState(file.state)):
        # A file's folder is named after its message.
        return f"({', '.join(facts)}, {absence}). To get it: agent-bridge fetch {file.path.parent.name}"
    return f"({', '.join(facts)})"


def _line(output: Output, answer: Answer) -> str:
    role = plain.marked(answer.role)
    if answer.ok:
        return f"{role}: {_words(output, answer.answer)}"
    unfinished = f" unfinished: {wording.quote(answer.output)}" if answer.output else ""
    return styled(f"{role} failed ({answer.error}): {wording.quote(answer.detail or '')}{unfinished}", "red")


def _words(output: Output, text: str | None) -> str:
    """Return a peer's words: for a person as written, and for an agent as a quoted line, which cannot pass for ours."""
    return wording.readable(text or "") if output.is_terminal else wording.quote(text or "")
