"""A health report as lines of output."""

from agent_bridge.presentation import plain, presence_text, wording
from agent_bridge.tasks.records import Finding, Health, PeerHealth

from .output import styled

_FINDING_CHARACTERS = 500


def report_lines(report: Health) -> list[str]:
    verdict = "OK" if report.ok else "NOT OK"
    peers = ", ".join(map(_peer, report.peers))
    heading = f"{verdict}: {peers}; coordinator {report.coordinator or 'none'}"
    return [styled(heading, "green" if report.ok else "bold red"), *map(finding_line, report.findings)]


def finding_line(finding: Finding) -> str:
    # The text is cut and quoted because the coordinator that wrote it may be another team's.
    text = wording.quote(wording.cut(finding.text, _FINDING_CHARACTERS))
    if finding.alert:
        return styled(f"alert {finding.condition}{' (dismissed)' if finding.dismissed else ''}: {text}", "red")
    return f"info {finding.condition}: {text}"


def _peer(peer: PeerHealth) -> str:
    open_tasks = f"; {peer.open_tasks} open" if peer.open_tasks else ""
    return f"{plain.marked(peer.role)} {peer.state} ({presence_text.of_record(peer)}{open_tasks})"
