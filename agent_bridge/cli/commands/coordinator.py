"""Run an observer that routes tasks and watches the peers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent_bridge.cli.health_text import finding_line, report_lines
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import plain, wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol import names

RulesPath = Annotated[Path | None, Option("--rules", help="By default .agent-bridge/coordinator.toml.")]


def init(call: Invocation, rules: RulesPath = None) -> None:
    """Write a commented rules file."""
    path = call.project.coordinator_rules().create(rules)
    call.output.show({"path": path}, [wording.escape(call.context.shown(path))])


def start(
    call: Invocation,
    rules: RulesPath = None,
    code: Annotated[str | None, Option(help="From `code --observer --role coordinator`. The host needs none.")] = None,
) -> None:
    """Start it in the background. --rules is remembered."""
    call.refuse_in_sandbox(even_with_network=True)
    started = call.open_peer().coordinator.start(rules, code)
    call.daemon.start()
    warnings = []
    if call.project.coordinator_rules().path() is None:
        warnings.append("It uses the example rules. To change them: agent-bridge coordinator init")
    state = "already running" if started.was_running else "running"
    line = f"The coordinator ({names.short(started.peer_id)}) is {state}."
    call.output.show({**started._asdict(), "warnings": warnings}, [line], warnings)


def stop(call: Invocation) -> None:
    """Stop this folder's. It stays a peer, and catches up when it starts again."""
    call.refuse_in_sandbox(even_with_network=True)
    stopped = call.open_peer().coordinator.stop()
    call.output.show({"stopped": stopped}, ["Stopped." if stopped else "No coordinator was running here."])


def status(call: Invocation) -> None:
    """Show whether one is at work, and what it has found."""
    peer = call.open_peer()
    state = peer.status().coordinator
    findings = peer.coordinator.findings() if state else ()
    local = peer.coordinator.local()
    pid = local.pid if local else None
    warnings = peer.coordinator_warnings()
    line = f"coordinator: {state or 'none'}"
    if pid:
        line += f", running here (pid {pid})"
    fields = {
        "state": state,
        "running": pid is not None,
        "pid": pid,
        "peer_id": local.peer_id if local else None,
        "findings": findings,
        "warnings": warnings,
    }
    call.output.show(fields, [line, *map(finding_line, findings)], warnings)


def check(call: Invocation, rules: RulesPath = None) -> None:
    """Check the rules file. In a bridge, also route, probe and report now."""
    rules_file = call.project.coordinator_rules()
    count = rules_file.check(rules)
    path = rules_file.path(rules)
    name = wording.escape(call.context.shown(path)) if path else "The example rules"
    lines = [f"{name}: valid, {count} rules."]
    schedules = rules_file.schedules(rules)
    for schedule in schedules:
        due = f"{schedule.next_due:%Y-%m-%d %H:%M:%S} UTC" if schedule.next_due else "never"
        lines.append(f"schedule {schedule.name}: for {plain.marked(schedule.to)}, next at {due}")
    fields: dict[str, object] = {"rules": path, "ok": True, "schedules": [one._asdict() for one in schedules]}
    if any(not peer.ended for peer in call.project.peers()):
        report = call.open_peer().health()
        fields |= fields_of(report)
        lines += report_lines(report)
        roles = {member.role for member in call.open_peer().roster().present}
        call.output.warnings += rules_file.unknown_targets(roles, rules) if path else []
    call.output.show(fields, lines)


def explain(
    call: Invocation, text: Annotated[str, Argument(help="A task's title and body.")], rules: RulesPath = None
) -> None:
    """Show who would get such a task now, and why."""
    peer = call.open_peer()
    decision = peer.coordinator.explain(text, rules)
    roster = peer.roster()
    is_elsewhere = peer.coordinator.local() is None and any(map(peer.coordinator.is_appointed, roster.present))
    if is_elsewhere and not rules:
        source = "this folder's rules" if call.project.coordinator_rules().path() else "the example rules"
        call.output.warnings.append(f"This goes by {source}. The coordinator's own are elsewhere: run this there.")
    lines = []
    if decision.scores:
        scores = ", ".join(f"{plain.marked(role)} {score:.2f}" for role, score in decision.scores)
        lines.append(f"No keyword matches. By meaning, with {decision.threshold:.2f} needed: {scores}")
    elif decision.meaning_problem:
        lines.append(f"No keyword matches, and it cannot go by meaning. {decision.meaning_problem}")
    lines += [f"{trial.because}: {trial.target} {trial.passed_over or 'can take it'}" for trial in decision.trials]
    if not decision.trials:
        lines.append(f"{decision.reason.capitalize()}.")
    lines.append(f"It goes to {plain.label(roster, decision.to)}." if decision.to else "It stays open.")
    fields = {
        "to": decision.to,
        "role": roster.members[decision.to].role if decision.to else None,
        "reason": decision.reason,
        "trials": [trial._asdict() for trial in decision.trials],
        "scores": [score._asdict() for score in decision.scores],
        "threshold": decision.threshold,
        "meaning_problem": decision.meaning_problem,
    }
    call.output.show(fields, [wording.escape(line) for line in lines])


SUBCOMMANDS = {"init": init, "start": start, "stop": stop, "status": status, "check": check, "explain": explain}
