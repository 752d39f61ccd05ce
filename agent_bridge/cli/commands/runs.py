"""What agents have run."""

from typing import Annotated

from typer import Argument, Option

from agent_bridge.agents.records import Run, RunStatus
from agent_bridge.api.agents import LocalAgents
from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.cli.answer_text import show_answer
from agent_bridge.cli.history_text import (
    AgentArgument,
    AgentOption,
    Id,
    Most,
    exchange_lines,
    figure_lines,
    outcome_line,
)
from agent_bridge.cli.hub_arguments import Seconds
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import Output
from agent_bridge.presentation import plain, wording
from agent_bridge.presentation.json_text import fields_of

_PROMPT_CHARACTERS = 60


def list_runs(
    call: Invocation,
    named: AgentArgument = None,
    agent: AgentOption = None,
    status: Annotated[str | None, Option(help="Such as done, failed or timeout.")] = None,
    n: Most = 20,
) -> None:
    """List the latest runs."""
    runs = call.project.agents().runs(agent or named, status=status, n=n)
    lines = [f"{_line(run)} · {wording.quote(wording.cut(run.prompt, _PROMPT_CHARACTERS))}" for run in runs]
    call.output.show({"runs": runs}, lines or ["No runs."])


def show(
    call: Invocation,
    run_id: Annotated[str, Argument(metavar="ID", help="Its id or a unique start of it, or a task's id.")],
    follow: Annotated[bool, Option("--follow", "-f", help="Show its output as it is made, until it ends.")] = False,
) -> None:
    """Show a run with its prompt, and its answer or the output that there is."""
    agents = call.project.agents()
    run = agents.find_run(run_id)
    if follow and run.status == RunStatus.RUNNING:
        _follow(call.output, agents, run)
    else:
        call.output.show(fields_of(run), [_line(run), *exchange_lines(run)])


def _follow(output: Output, agents: LocalAgents, run: Run) -> None:
    """Show a run until it ends. JSON is one object, so with that, only the end is shown."""
    if not output.is_json:
        output.show({}, [_line(run), f"> {wording.quote(run.prompt)}"])
    shown = ""
    for piece in agents.follow(run.id):
        shown += piece
        if output.is_terminal:
            output.write_piece(wording.readable(piece))
        elif not output.is_json:
            output.write_piece(f"{wording.quote(piece)}\n")
    if output.is_terminal and shown and not shown.endswith("\n"):
        output.write_piece("\n")
    ended = agents.find_run(run.id)
    is_answer_shown = ended.answer is not None and shown.rstrip().endswith(ended.answer.strip())
    output.show(fields_of(ended), [_line(ended)] if is_answer_shown else [outcome_line(ended), _line(ended)])


def replay(call: Invocation, run_id: Id, timeout: Seconds = DEFAULT_TIMEOUT) -> None:
    """Run the same prompt again, in a conversation of its own."""
    call.refuse_in_sandbox(even_with_network=True)
    with call.output.spinner("Running it again"):
        answer = call.project.agents().replay(run_id, timeout=timeout)
    show_answer(call.output, answer)


def stats(call: Invocation, named: AgentArgument = None, agent: AgentOption = None) -> None:
    """Count the runs, their time, their tokens and their cost."""
    figures = call.project.agents().run_stats(agent or named)
    call.output.show(figures, figure_lines(figures))


def _line(run: Run) -> str:
    parts = [f"{run.id} {run.status}", f"{run.agent} for {plain.marked(run.caller_role)}"]
    if run.seconds is not None:
        parts.append(wording.span(run.seconds * 1000))
    if run.input_tokens is not None:
        parts.append(f"{run.input_tokens:,} tokens in, {run.output_tokens or 0:,} out")
    if run.cost_usd is not None:
        parts.append(f"${run.cost_usd:.4f}")
    return " · ".join(parts)


SUBCOMMANDS = {"list": list_runs, "show": show, "replay": replay, "stats": stats}
