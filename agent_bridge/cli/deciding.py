"""Where the user decides: dashboard, approval request, wait, resolve and list, and thread resume."""

from typing import Annotated

from typer import Argument, Exit, Option, Typer

from agent_bridge.client import approvals, wording
from agent_bridge.integrations import agent
from agent_bridge.protocol.errors import BridgeError

from . import output
from .shared import Timeout, home_of, open_bridge, refuse_in_sandbox

_DECLINED = 6

approval = Typer(name="approval", help="Ask your user for a decision, and record it. None of this crosses the relay.")
thread = Typer(name="thread", help="Manage threads.")

Id = Annotated[str, Argument(metavar="ID", help="The approval's id.")]


def dashboard(
    open_: Annotated[bool, Option("--open", help="Open it in the browser too.")] = False,
    port: Annotated[int | None, Option(min=0, max=65535, help="By default its last one, 7879, or a free one.")] = None,
    stop: Annotated[bool, Option("--stop", help="End it.")] = False,
) -> None:
    """Start the page on which you watch the agents and approve, and print its link."""
    from agent_bridge.dashboard import control

    if stop and (open_ or port is not None):
        raise BridgeError("usage", "--stop goes with neither --open nor --port.", "Give it alone.")
    home = home_of(open_bridge())
    if stop or not control.process_of(home).pid() or port:
        refuse_in_sandbox(even_with_network=True)
    if stop:
        stopped = control.stop(home)
        output.show({"url": None, "stopped": stopped}, ["Stopped." if stopped else "No dashboard was running."])
        return
    url = control.start(home, port).url
    warnings = ["There is no browser to open here. Open the link by hand."] * (open_ and not control.open_browser(url))
    output.show({"url": url, "warnings": warnings}, [output.command(url)], warnings)


@approval.command()
def request(
    title: Annotated[str, Option(help="What is to be approved.")],
    details: Annotated[str | None, Option(help="What exactly would happen.")] = None,
    asked_for: Annotated[str | None, Option("--for", help="The peer's message that asked, or text.")] = None,
) -> None:
    """Record a question for your user."""
    home = home_of(open_bridge())
    made, dashboard = approvals.request(home, title, details, asked_for), approvals.dashboard_is_running(home)
    if dashboard:
        line = home.command(f"approval wait {made.id}")
        step = f"It is on the dashboard. Ask in the chat too, and run in the background: {line}"
    else:
        line = home.command(f"approval resolve {made.id} --approve")
        step = f"No dashboard is running. Ask in the chat, then: {line} (or --decline)"
    output.show({**made._asdict(), "dashboard": dashboard}, [f"{made.id} is pending. {step}"])


@approval.command()
def wait(approval_id: Id, timeout: Timeout = None) -> None:
    """Block until it is decided. Exit 0 is approved, and 6 declined."""
    patience = agent.default_timeout() if timeout is None else timeout
    decided = approvals.wait(home_of(open_bridge()), approval_id, patience, agent.Lifeline().check)
    output.show(decided._asdict(), [_line(decided)])
    if decided.decision == "declined":
        raise Exit(_DECLINED)


@approval.command()
def resolve(
    approval_id: Id,
    approve: Annotated[bool, Option("--approve", help="Your user said yes.")] = False,
    decline: Annotated[bool, Option("--decline", help="Your user said no.")] = False,
) -> None:
    """Record the answer that your user gave in the chat. The first decision stands."""
    if approve == decline:
        raise BridgeError("usage", "The decision is missing or double.", "Give --approve or --decline.")
    decided = approvals.resolve(home_of(open_bridge()), approval_id, "approved" if approve else "declined", "chat")
    output.show(decided._asdict(), [_line(decided)])


@approval.command("list")
def list_all() -> None:
    """Show every approval."""
    found = approvals.everything(home_of(open_bridge()))
    output.show({"approvals": [one._asdict() for one in found]}, [*map(_line, found)] or ["No approvals."])


@thread.command()
def resume(
    name: Annotated[str | None, Argument(metavar="[ID]", help="By default every paused thread.")] = None,
) -> None:
    """Let a thread that the loop guard paused wake the agent again."""
    resumed = open_bridge().resume_thread(name)
    output.show(
        {"resumed": resumed}, [f"Resumed {', '.join(f'#{one}' if one else 'unthreaded mail' for one in resumed)}."]
    )


def _line(one: approvals.Approval) -> str:
    return f"{one.id} {f'{one.decision} via {one.via}' if one.decision else 'pending'}: {wording.quote(one.title)}"
