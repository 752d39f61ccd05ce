"""coordinator and health."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from agent_bridge.api import courier_of
from agent_bridge.client import plain, wording
from agent_bridge.client.folder import Folder
from agent_bridge.client.json_text import fields_of
from agent_bridge.protocol import names
from agent_bridge.system import files
from agent_bridge.tasks import appointment
from agent_bridge.tasks.coordinator import bulletins, control
from agent_bridge.tasks.records import Finding, Health

from . import output
from .shared import home_of, open_bridge, refuse_in_sandbox

coordinator = Typer(name="coordinator", help="Run an observer that routes tasks and watches the peers.")

RulesFile = Annotated[Path | None, Option("--rules", help="By default .agent-bridge/coordinator.toml.")]


@coordinator.command()
def init(rules: RulesFile = None) -> None:
    """Write a commented rules file."""
    path = control.init(Folder.find(), rules)
    output.show({"path": path}, [wording.escape(files.shown(path))])


@coordinator.command()
def start(
    rules: RulesFile = None,
    code: Annotated[str | None, Option(help="From `code --observer --role coordinator`. The host needs none.")] = None,
) -> None:
    """Start it in the background. --rules is remembered."""
    refuse_in_sandbox(even_with_network=True)
    bridge = open_bridge()
    started = control.start(courier_of(bridge), rules, code)
    home, warnings = home_of(bridge), []
    if not control.rules_path(home.folder).exists():
        warnings.append("It uses the example rules. To change them: agent-bridge coordinator init")
    line = f"The coordinator ({names.short(started.peer_id)}) is {'already ' * started.was_running}running."
    output.show(started._asdict() | {"warnings": warnings}, [line], warnings)


@coordinator.command()
def stop() -> None:
    """Stop this folder's. It stays a peer, and catches up when it starts again."""
    refuse_in_sandbox(even_with_network=True)
    stopped = control.stop(home_of(open_bridge()))
    output.show({"stopped": stopped}, ["Stopped." if stopped else "No coordinator was running here."])


@coordinator.command()
def status() -> None:
    """Show whether one is at work, and what it has found."""
    bridge = open_bridge()
    state, home = bridge.status().coordinator, home_of(bridge)
    own, found = control.here(home), bulletins.findings(home) if state else []
    pid = control.process_of(own).pid() if own else None
    line = f"coordinator: {state or 'none'}" + (f", running here (pid {pid})" if pid else "")
    fields = {"state": state, "running": pid is not None, "pid": pid, "peer_id": own and own.peer_id, "findings": found}
    warnings = appointment.warnings(home)
    output.show(fields | {"warnings": warnings}, [line, *map(_finding, found)], warnings)


@coordinator.command()
def check(rules: RulesFile = None) -> None:
    """Check the rules file. In a bridge, also route, probe and report now."""
    folder = Folder.find()
    loaded, path = control.load_rules(folder, rules), rules or control.rules_path(folder)
    name = wording.escape(files.shown(path)) if path.exists() else "The example rules"
    lines = [f"{name}: valid, {len(loaded.rules)} rules."]
    fields: dict[str, object] = {"rules": path.absolute() if path.exists() else None, "ok": True}
    if any(not home.ended for home in folder.peers()):
        report = open_bridge().health()
        fields, lines = fields | fields_of(report), lines + _report(report)
    output.show(fields, lines)


@coordinator.command()
def explain(text: Annotated[str, Argument(help="A task's title and body.")], rules: RulesFile = None) -> None:
    """Show who would get such a task now, and why."""
    bridge = open_bridge()
    decision, roster = control.explain(courier_of(bridge), text, rules), home_of(bridge).roster()
    lines = [f"{t.because}: {t.target} {t.passed_over or 'can take it'}" for t in decision.trials]
    lines.append(f"It goes to {plain.label(roster, decision.to)}." if decision.to else "It stays open.")
    lines[:0] = [] if decision.trials else [f"{decision.reason.capitalize()}."]
    role = decision.to and roster.members[decision.to].role
    fields = {
        "to": decision.to,
        "role": role,
        "reason": decision.reason,
        "trials": [t._asdict() for t in decision.trials],
    }
    output.show(fields, list(map(wording.escape, lines)))


def health() -> None:
    """Probe the peers and report what is wrong. It needs no coordinator, and wakes no agent but for an alert."""
    report = open_bridge().health()
    output.show(fields_of(report), _report(report))


def _report(report: Health) -> list[str]:
    peers = (
        f"{plain.marked(peer.role)} {peer.state}" + (f" ({peer.open_tasks} open)" if peer.open_tasks else "")
        for peer in report.peers
    )
    head = f"{'OK' if report.ok else 'NOT OK'}: {', '.join(peers)}; coordinator {report.coordinator or 'none'}"
    return [output.styled(head, "green" if report.ok else "bold red"), *map(_finding, report.findings)]


def _finding(finding: Finding) -> str:
    # The coordinator may be another team's.
    text = (
        f"{'alert' if finding.alert else 'info'} {finding.condition}: {wording.quote(wording.cut(finding.text, 500))}"
    )
    return output.styled(text, "red" if finding.alert else "")
