"""The hub verbs: discover, ask, call, delegate, pipeline, fanout, query and broadcast."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from agent_bridge.agents import hub as verbs
from agent_bridge.agents.hub import Hub
from agent_bridge.agents.records import Answer, Merged
from agent_bridge.client import plain, wording
from agent_bridge.client.folder import Folder
from agent_bridge.client.guards import consent
from agent_bridge.client.json_text import fields_of
from agent_bridge.client.payload import Redirected
from agent_bridge.protocol import body, names
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.system import files

from . import output
from .shared import home_of, open_bridge, outgoing_body, seconds, warn_if_mangled

Peer = Annotated[str, Argument(metavar="PEER", help="A role or a peer id.")]
Prompt = Annotated[str, Argument(metavar="PROMPT", help="The text, or - for stdin.")]
Peers = Annotated[list[str], Option("--to", help="A role, a peer id or '*'. May be repeated.")]
Seconds = Annotated[float, Option(min=0, callback=seconds, help="Seconds until exit 2.")]
Key = Annotated[str | None, Option(help="Names the conversation, in place of a thread.")]


def discover(timeout: Seconds = verbs.DISCOVER_TIMEOUT) -> None:
    """List the peers that can be asked, and whether each is idle, busy or offline."""
    with _asking("Looking") as hub:
        found = hub.discover(timeout)
    lines = [
        f"{plain.marked(one.role)} {one.state}" + (f" {wording.quote(one.description)}" if one.description else "")
        for one in found
    ]
    output.show({"peers": found}, lines or ["No other peers."])


def ask(
    peer: Peer,
    prompt: Prompt,
    thread: Annotated[str | None, Option(help="Each thread is a conversation of its own.")] = None,
    key: Key = None,
    timeout: Seconds = verbs.DEFAULT_TIMEOUT,
) -> None:
    """Ask one peer, and wait for its answer."""
    with _asking(f"Asking {peer}") as hub:
        answer = hub.ask(peer, text_of(prompt), timeout=timeout, thread=thread, key=key)
    show_answer(answer)


def call(
    peer: Peer,
    method: Annotated[str, Argument(metavar="METHOD")],
    params: Annotated[str, Argument(metavar="[PARAMS]", help="A JSON object or array, or - for stdin.")] = "{}",
    timeout: Seconds = verbs.DEFAULT_TIMEOUT,
) -> None:
    """Call a method that an agent has registered from Python."""
    from agent_bridge.client import json_text

    if not body.is_json(text := text_of(params)):
        cause = f"PARAMS is not a JSON object or array ({body.syntax_error(text) or 'it is a plain value'})."
        raise BridgeError("usage", cause, """Give it like '{"amount": 5}'.""")
    with _asking(f"Calling {peer}") as hub:
        result = hub.call(peer, method, body.value(text), timeout=timeout)
    output.show({"result": result}, [output.styled(json_text.dumps(result), "json")])


def delegate(
    peer: Peer,
    prompt: Prompt,
    callback: Annotated[str | None, Option(metavar="URL", help="This machine posts the outcome there.")] = None,
    priority: Annotated[str, Option(help="urgent, high, medium or low.")] = "medium",
    timeout: Annotated[
        float | None, Option(min=0, callback=seconds, help="Wait this long for the peer to take it up, or exit 2.")
    ] = None,
) -> None:
    """Hand a peer a task, and print its id without waiting for the result."""
    from agent_bridge.agents import callbacks

    bridge = open_bridge()
    task = bridge.hub.delegate(peer, text_of(prompt), callback=callback, priority=priority)
    if timeout is not None:
        with output.working(f"Waiting for {peer}"):
            task = bridge.tasks.wait(task.id, timeout, until_taken=True)
    secret = callbacks.secret_path(home_of(bridge)) if callback else None
    note = f"The callback is signed with the secret in {wording.escape(files.shown(secret))}" if secret else None
    warnings = bridge.tasks.cautions(task)
    fields = fields_of(task) | {"callback_secret_file": secret, "warnings": warnings}
    output.show(fields, [names.short(task.id)], warnings, note)


def pipeline(
    prompt: Prompt,
    step: Annotated[list[str], Option(metavar="PEER[:PREFIX]", help="May be repeated.")],
    accumulate: Annotated[bool, Option("--accumulate", help="Pass on the prompt and all earlier outputs.")] = False,
    timeout: Seconds = verbs.DEFAULT_TIMEOUT,
) -> None:
    """Feed each peer's output to the next. It stops at the first failure."""
    with _asking(f"{len(step)} steps") as hub:
        piped = hub.pipeline(text_of(prompt), step, accumulate=accumulate, timeout=timeout)
    shown = piped.steps[-1:] if piped.ok else piped.steps[:-1]
    _finish(fields_of(piped), _lines(shown), None if piped.ok else verbs.failure(piped.steps[-1]))


def fanout(
    prompt: Prompt,
    to: Peers,
    merge: Annotated[Literal["concat", "vote", "best", "first_success"], Option(help="How to merge.")] = "concat",
    judge: Annotated[str | None, Option(metavar="PEER", help="Who picks the best.")] = None,
    timeout: Seconds = verbs.DEFAULT_TIMEOUT,
) -> None:
    """Ask several peers at once, and merge their answers."""
    with _asking("Asking") as hub:
        merged = hub.fanout(text_of(prompt), to, merge=merge, judge=judge, timeout=timeout)
    _show_merged(merged)


def query(prompt: Prompt, to: Peers, timeout: Seconds = verbs.QUERY_TIMEOUT) -> None:
    """Ask several peers read-only, and take what comes in time."""
    with _asking("Asking") as hub:
        merged = hub.query(text_of(prompt), to, timeout=timeout)
    _show_merged(merged)


def broadcast(
    prompt: Prompt,
    race: Annotated[bool, Option("--race", help="Return with the first success, and cancel the rest.")] = False,
    timeout: Seconds = verbs.DEFAULT_TIMEOUT,
) -> None:
    """Ask every other peer."""
    with _asking("Asking everyone") as hub:
        merged = hub.broadcast(text_of(prompt), race=race, timeout=timeout)
    _show_merged(merged)


def text_of(prompt: str) -> str:
    if prompt != "-":
        warn_if_mangled(prompt, "Give - and pipe it in for exact text.")
        return prompt
    given = outgoing_body(None, "-", "PROMPT")
    if isinstance(given, Redirected) and Folder.find().peers():
        return consent.text_for_everyone(home_of(open_bridge()), given)
    # With no bridge yet, `agent run` reaches only the user's own agent.
    return given.text if isinstance(given, Redirected) else str(given)


def show_answer(answer: Answer) -> None:
    output.show(fields_of(answer), [_said(answer.answer or "")])


@contextmanager
def _asking(doing: str) -> Iterator[Hub]:
    hub, ended = open_bridge().hub, list[str]()
    with output.working(doing) as update:

        def note(answer: Answer) -> None:
            ended.append(f"{answer.role} {answer.error or 'answered'}")
            update(f"{doing}: {len(ended)} in. {', '.join(ended[-3:])}")

        hub.on_answer = note
        yield hub


def _said(text: str) -> str:
    """A person reads it as it was written. For an agent it is one quoted line, which cannot pass for ours."""
    return wording.readable(text) if output.on_terminal() else wording.quote(text)


def _lines(answers: Sequence[Answer]) -> list[str]:
    return [
        f"{plain.marked(one.role)}: {_said(one.answer or '')}"
        if one.ok
        else output.styled(f"{plain.marked(one.role)} failed ({one.error}): {wording.quote(one.detail or '')}", "red")
        for one in answers
    ]


def _show_merged(merged: Merged) -> None:
    failed, error = [one for one in merged.results if not one.ok and one.error != "outrun"], None
    lines = _lines(merged.results)
    if merged.tally:
        tally = ", ".join(f"{wording.quote(wording.cut(text, 60))} {count}" for text, count in merged.tally.items())
        lines = [_said(merged.merged or ""), f"{'TIE' if merged.tie else 'votes'}: {tally}", *_lines(failed)]
    elif merged.winner:
        lines = [f"{plain.marked(merged.winner)}: {_said(merged.merged or '')}", *_lines(failed)]
    elif merged.verdict:
        unclear = BridgeError(
            "bad_verdict", "The judge named none of the answers.", "Pick one yourself, or another judge."
        )
        error = unclear if merged.verdict.ok else verbs.failure(merged.verdict)
    elif not merged.ok and any(one.error == "timeout" for one in failed):
        error = TimedOut("timeout", "No peer answered in time.", "See who can be asked: agent-bridge discover")
    elif not merged.ok:
        error = BridgeError("no_answer", "No peer gave an answer.", "See who can be asked: agent-bridge discover")
    _finish(fields_of(merged), lines, error)


def _finish(fields: dict[str, object], lines: list[str], error: BridgeError | None) -> None:
    """What did come in is shown beside a failure."""
    if error and output.invocation.json:
        output.show(fields | {"error": {"code": error.code, "message": error.message, "fix": error.fix}}, [])
        raise Exit(2 if isinstance(error, TimedOut) else 1)
    output.show(fields, lines)
    if error:
        raise error
