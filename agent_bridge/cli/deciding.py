"""Where the user decides: dashboard, approval request, wait, resolve and list, and thread resume."""

from typing import Annotated

from typer import Argument, Exit, Option, Typer

from agent_bridge.api import courier_of
from agent_bridge.client import approvals, payload, wording
from agent_bridge.client.guards import consent
from agent_bridge.integrations import agent
from agent_bridge.protocol.errors import BridgeError

from . import output
from .shared import Timeout, at_most_one, home_of, open_bridge, refuse_in_sandbox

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
    if stop or port or not home.dashboard.pid() or home.dashboard.is_outdated():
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
    file: Annotated[list[str] | None, Option(help="A file that is to be sent. May be repeated.")] = None,
    body: Annotated[str | None, Option(help="A body that is to be sent, if it is in no file.")] = None,
    to: Annotated[list[str] | None, Option(help="Who is to get those. By default, as for a reply to --for.")] = None,
    everyone: Annotated[bool, Option("--everyone", help="Every peer, later ones too, as for a task.")] = False,
    redact: Annotated[bool, Option("--redact", help="Cover the files, and none of the secrets in them.")] = False,
) -> None:
    """Record a question for your user. With --file or --body, a yes lets just that go to just those peers."""
    at_most_one({"--to": to, "--everyone": everyone or None})
    courier = courier_of(open_bridge())
    home = courier.home
    named = payload.read(home, body or "", file or ())
    made = consent.request_approval(
        courier, title, details, asked_for, named, to or (), redact=redact, everyone=everyone
    )
    dashboard = approvals.dashboard_is_running(home)
    approve = wording.escape(approvals.approve_line(home, made))
    if dashboard:
        line = home.command(f"approval wait {made.id}")
        step = f"It is on the dashboard. Ask in the chat too, and run in the background: {line}"
    else:
        step = f"No dashboard is running. Ask in the chat, then: {approve} (or --decline)"
    lines = [f"{made.id} is pending. {step}"]
    if made.covers and dashboard:
        lines.append(f"For a yes in the chat: {approve}")
    output.show({**made.public_fields(), "dashboard": dashboard, "resolve": approve}, lines)


@approval.command()
def wait(approval_id: Id, timeout: Timeout = None) -> None:
    """Block until it is decided. Exit 0 is approved, and 6 declined."""
    patience = agent.default_timeout() if timeout is None else timeout
    decided = approvals.wait(home_of(open_bridge()), approval_id, patience, agent.Lifeline().check)
    output.show(decided.public_fields(), [_line(decided)])
    if decided.decision == "declined":
        raise Exit(_DECLINED)


@approval.command()
def resolve(
    approval_id: Id,
    approve: Annotated[bool, Option("--approve", help="Your user said yes.")] = False,
    decline: Annotated[bool, Option("--decline", help="Your user said no.")] = False,
    covers: Annotated[
        str | None, Option(help="What it covers, as `request` printed it, so that your user sees that too.")
    ] = None,
) -> None:
    """Record the answer that your user gave in the chat. The first decision stands."""
    if approve == decline:
        raise BridgeError("usage", "The decision is missing or double.", "Give --approve or --decline.")
    home = home_of(open_bridge())
    if approve:
        approvals.require_shown(home, approvals.find(home, approval_id), covers)
    decided = approvals.resolve(home, approval_id, "approved" if approve else "declined", "chat")
    output.show(decided.public_fields(), [_line(decided)])


@approval.command("list")
def list_all() -> None:
    """Show every approval."""
    found = approvals.everything(home_of(open_bridge()))
    output.show({"approvals": [one.public_fields() for one in found]}, [*map(_line, found)] or ["No approvals."])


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
    state = f"{one.decision} via {one.via}" if one.decision else "pending"
    covers = f" It covers: {one.covers.text}" if one.covers else ""
    return f"{one.id} {state}: {wording.quote(one.title)}{covers}"
