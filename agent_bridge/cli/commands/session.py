"""The conversations that agents keep with their callers."""

from agent_bridge.agents.records import Session
from agent_bridge.cli.history_text import AgentArgument, AgentOption, Id, exchange_lines, figure_lines
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import plain, wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.system import clock


def list_sessions(call: Invocation, named: AgentArgument = None, agent: AgentOption = None) -> None:
    """List the conversations that have not expired."""
    sessions = call.project.agents().sessions(agent or named)
    lines = [_line(session) for session in sessions]
    call.output.show({"sessions": sessions}, lines or ["No conversations."])


def show(call: Invocation, session_id: Id) -> None:
    """Show a conversation."""
    session, runs = call.project.agents().find_session(session_id)
    lines = [_line(session)]
    for run in runs:
        lines += exchange_lines(run)
    call.output.show(fields_of(session) | {"runs": runs}, lines)


def delete(call: Invocation, session_id: Id) -> None:
    """End a conversation, so that its caller starts afresh."""
    deleted = call.project.agents().delete_session(session_id)
    call.output.show({"deleted": deleted.id}, ["Deleted."])


def stats(call: Invocation, named: AgentArgument = None, agent: AgentOption = None) -> None:
    """Count the conversations."""
    figures = call.project.agents().session_stats(agent or named)
    call.output.show(figures, figure_lines(figures))


def _line(session: Session) -> str:
    parts = [f"{session.id} {session.agent} with {plain.marked(session.caller_role)}"]
    if session.key:
        parts.append(f"key {wording.quote(session.key)}")
    elif session.thread:
        parts.append(f"#{session.thread}")
    parts.append(f"turns {session.turns}")
    parts.append(wording.ago(clock.now_ms() - clock.to_ms(session.used_at)))
    return " · ".join(parts)


SUBCOMMANDS = {"list": list_sessions, "show": show, "delete": delete, "stats": stats}
