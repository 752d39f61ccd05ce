"""The arguments and the lines that the commands on agents' runs, conversations and memory share."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, Option

from agent_bridge.agents.records import Run, RunStatus
from agent_bridge.presentation import wording

Id = Annotated[str, Argument(metavar="ID", help="Its id, or any start of it that is unique.")]
AgentOption = Annotated[str | None, Option(help="The agent's name.")]
AgentArgument = Annotated[str | None, Argument(metavar="[AGENT]", help="The same as --agent.")]
Most = Annotated[int, Option("--n", "-n", min=1, help="How many at most.")]


def exchange_lines(run: Run) -> list[str]:
    """Return a run's prompt, and its answer. One that has none shows the output that there is, and its error."""
    lines = [f"> {wording.quote(run.prompt)}"]
    if run.output and run.status != RunStatus.DONE:
        lines.append(f"unfinished: {wording.quote(run.output)}")
    if run.status != RunStatus.RUNNING:
        lines.append(outcome_line(run))
    if run.worktree:
        state = "" if run.worktree.exists() else " (deleted)"
        lines.append(f"worktree: {wording.escape(str(run.worktree))}{state}")
    lines += [f"branch: {run.branch}"] if run.branch else []
    lines += [f"file: {wording.escape(str(path))}" for path in run.files]
    return lines


def outcome_line(run: Run) -> str:
    """Return the answer or the error of a run that has ended."""
    if run.error:
        return f"{run.error}: {wording.quote(run.detail or '')}"
    return wording.quote(run.answer or "")


def figure_lines(figures: Mapping[str, Any]) -> list[str]:
    """Return a line for each statistic that has a value."""
    return [f"{name.replace('_', ' ')}: {_figure(value)}" for name, value in figures.items() if value not in (None, {})]


def _figure(value: float | dict[str, int]) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {count}" for name, count in value.items())
    return str(value) if isinstance(value, int) else f"{value:g}"
