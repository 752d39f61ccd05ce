"""session, runs and memory: what persistent agents have kept."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, Option, Typer

from agent_bridge.agents import profile as profiles
from agent_bridge.agents.hub import DEFAULT_TIMEOUT
from agent_bridge.agents.records import Memory, Run, Session
from agent_bridge.client import plain, wording
from agent_bridge.client.json_text import fields_of
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock

from . import output
from .asking import Seconds, show_answer, text_of
from .fleet import agents
from .shared import refuse_in_sandbox

session = Typer(name="session", help="The conversations that agents keep with their callers.")
runs = Typer(name="runs", help="What agents have run.")
memory = Typer(name="memory", help="An agent's private memory.")

Id = Annotated[str, Argument(metavar="ID")]
Agent = Annotated[str | None, Option(help="The agent's name.")]
Named = Annotated[str | None, Argument(metavar="[AGENT]", help="The same as --agent.")]
Words = Annotated[list[str], Argument(metavar="[AGENT] TEXT", help="The agent's name may come first.")]
Most = Annotated[int, Option("--n", "-n", min=1, help="How many at most.")]


@session.command("list")
def list_sessions(named: Named = None, agent: Agent = None) -> None:
    """List the conversations that have not expired."""
    found = agents().sessions(agent or named)
    output.show({"sessions": found}, [*map(_session, found)] or ["No conversations."])


@session.command("show")
def show_session(session_id: Id) -> None:
    """Show a conversation."""
    found, turns = agents().find_session(session_id)
    output.show(
        fields_of(found) | {"runs": turns}, [_session(found), *(line for run in turns for line in _exchange(run))]
    )


@session.command("delete")
def delete_session(session_id: Id) -> None:
    """End a conversation, so that its caller starts afresh."""
    output.show({"deleted": agents().delete_session(session_id).id}, ["Deleted."])


@session.command("stats")
def session_stats(named: Named = None, agent: Agent = None) -> None:
    """Count the conversations."""
    _show_figures(agents().session_stats(agent or named))


@runs.command("list")
def list_runs(
    named: Named = None,
    agent: Agent = None,
    status: Annotated[str | None, Option(help="Such as done, failed or timeout.")] = None,
    n: Most = 20,
) -> None:
    """List the latest runs."""
    found = agents().runs(agent or named, status=status, n=n)
    output.show(
        {"runs": found},
        [f"{_run(run)} · {wording.quote(wording.cut(run.prompt, 60))}" for run in found] or ["No runs."],
    )


@runs.command("show")
def show_run(run_id: Id) -> None:
    """Show a run with its prompt and answer."""
    output.show(fields_of(found := agents().find_run(run_id)), [_run(found), *_exchange(found)])


@runs.command()
def replay(run_id: Id, timeout: Seconds = DEFAULT_TIMEOUT) -> None:
    """Run the same prompt again, in a conversation of its own."""
    refuse_in_sandbox(even_with_network=True)
    with output.working("Running it again"):
        answer = agents().replay(run_id, timeout=timeout)
    show_answer(answer)


@runs.command("stats")
def run_stats(named: Named = None, agent: Agent = None) -> None:
    """Count the runs, their time and their cost."""
    _show_figures(agents().run_stats(agent or named))


@memory.command()
def store(words: Words, agent: Agent = None) -> None:
    """Store one fact."""
    owner, text = _split(words, agent)
    output.show(fields_of(stored := agents().remember(owner, text_of(text))), [f"stored {stored.id}"])


@memory.command()
def search(words: Words, agent: Agent = None, n: Most = 10) -> None:
    """Find the facts that best match any of the words."""
    _show_memories(agents().recall(*_split(words, agent), n=n))


@memory.command("list")
def list_memories(named: Named = None, agent: Agent = None, n: Most = 20) -> None:
    """List the newest facts."""
    _show_memories(agents().recall(agent or named or output.invocation.peer, n=n))


@memory.command()
def forget(words: Annotated[list[str], Argument(metavar="[AGENT] ID")], agent: Agent = None) -> None:
    """Delete one fact."""
    owner, number = _split(words, agent)
    if not (number.isascii() and number.isdigit() and len(number) < 19):
        raise BridgeError("usage", "A memory's id is a number.", "See the ids: agent-bridge memory list")
    agents().forget(owner, int(number))
    output.show({"forgotten": int(number)}, ["Forgotten."])


def _split(words: list[str], agent: str | None) -> tuple[str | None, str]:
    if not agent and len(words) > 1 and words[0] in [one.name for one in profiles.everyone()]:
        return words[0], " ".join(words[1:])
    return agent or output.invocation.peer, " ".join(words)


def _show_memories(found: list[Memory]) -> None:
    lines = [f"{one.id} {wording.quote(one.text)} · from {plain.marked(one.writer_role)}" for one in found]
    output.show({"memories": found}, lines or ["Nothing."])


def _show_figures(figures: Mapping[str, Any]) -> None:
    def text(value: Any) -> str:
        return (
            ", ".join(f"{name} {count}" for name, count in value.items()) if isinstance(value, dict) else f"{value:g}"
        )

    output.show(
        figures,
        [f"{name.replace('_', ' ')}: {text(value)}" for name, value in figures.items() if value not in (None, {})],
    )


def _session(one: Session) -> str:
    where = f" · key {wording.quote(one.key)}" if one.key else f" · #{one.thread}" if one.thread else ""
    age = wording.ago(clock.now_ms() - clock.to_ms(one.used_at))
    return f"{one.id} {one.agent} with {plain.marked(one.caller_role)}{where} · turns {one.turns} · {age}"


def _run(one: Run) -> str:
    figures = [
        one.seconds is not None and wording.span(one.seconds * 1000),
        one.cost_usd is not None and f"${one.cost_usd:.4f}",
    ]
    return " · ".join(
        [f"{one.id} {one.status}", f"{one.agent} for {plain.marked(one.caller_role)}", *(str(f) for f in figures if f)]
    )


def _exchange(one: Run) -> list[str]:
    outcome = f"{one.error}: {wording.quote(one.detail or '')}" if one.error else wording.quote(one.answer or "")
    return [f"> {wording.quote(one.prompt)}", *([outcome] if one.status != "running" else [])]
