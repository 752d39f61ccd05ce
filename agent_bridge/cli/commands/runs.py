"""What agents have run."""

from typing import Annotated

from typer import Option

from agent_bridge.agents.records import Run
from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.cli.answer_text import show_answer
from agent_bridge.cli.history_text import AgentArgument, AgentOption, Id, Most, exchange_lines, figure_lines
from agent_bridge.cli.hub_arguments import Seconds
from agent_bridge.cli.invocation import Invocation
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


def show(call: Invocation, run_id: Id) -> None:
    """Show a run with its prompt and answer."""
    run = call.project.agents().find_run(run_id)
    call.output.show(fields_of(run), [_line(run), *exchange_lines(run)])


def replay(call: Invocation, run_id: Id, timeout: Seconds = DEFAULT_TIMEOUT) -> None:
    """Run the same prompt again, in a conversation of its own."""
    call.refuse_in_sandbox(even_with_network=True)
    with call.output.spinner("Running it again"):
        answer = call.project.agents().replay(run_id, timeout=timeout)
    show_answer(call.output, answer)


def stats(call: Invocation, named: AgentArgument = None, agent: AgentOption = None) -> None:
    """Count the runs, their time and their cost."""
    figures = call.project.agents().run_stats(agent or named)
    call.output.show(figures, figure_lines(figures))


def _line(run: Run) -> str:
    parts = [f"{run.id} {run.status}", f"{run.agent} for {plain.marked(run.caller_role)}"]
    if run.seconds is not None:
        parts.append(wording.span(run.seconds * 1000))
    if run.cost_usd is not None:
        parts.append(f"${run.cost_usd:.4f}")
    return " · ".join(parts)


SUBCOMMANDS = {"list": list_runs, "show": show, "replay": replay, "stats": stats}
