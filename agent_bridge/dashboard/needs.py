"""All that waits for the person besides approvals: one row for each, with where it leads and what can be done."""

from collections.abc import Iterator

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import names
from agent_bridge.records import OpenRequest
from agent_bridge.states import Direction
from agent_bridge.tasks.records import Health

from . import references
from .views import View

_MOST_OF_A_KIND = 20


def listed(peer: LocalPeer, health: Health | None) -> list[View]:
    """Return the rows. A row's `key` stays the same for as long as its cause does."""
    if peer.ended:
        return []
    rows = [*_own_agent(peer), *_paused_threads(peer), *_unanswered(peer), *_overdue_tasks(peer), *_alerts(health)]
    return [row | {"references": references.named_in(peer, row["text"])} for row in rows]


def _own_agent(peer: LocalPeer) -> Iterator[View]:
    for key, text in peer.waking.needs_of_agent().items():
        yield {"key": f"agent {key}", "kind": "Your agent", "text": text}


def _paused_threads(peer: LocalPeer) -> Iterator[View]:
    for thread in peer.conversation.paused_threads():
        name = f"#{thread}" if thread else "Unthreaded mail"
        yield {
            "key": f"thread {thread}",
            "kind": "Paused thread",
            "text": f"{name} went back and forth too often, so it is paused. Its mail is kept.",
            "action": ["Resume", "resume", {"thread": thread}],
        }


def _unanswered(peer: LocalPeer) -> Iterator[View]:
    for direction in (Direction.IN, Direction.OUT):
        overdue = [request for request in peer.conversation.open_requests(direction) if request.overdue]
        for request in overdue[:_MOST_OF_A_KIND]:
            text = _unanswered_words(peer, request, direction)
            yield {"key": f"request {request.id} {request.peer_id}", "kind": "Unanswered", "text": text}
        yield from _rest(len(overdue), f"requests {direction}", "Unanswered", "`agent-bridge status` lists")


def _unanswered_words(peer: LocalPeer, request: OpenRequest, direction: Direction) -> str:
    other = plain.label(peer.roster(), request.peer_id)
    what = f"{request.type.replace('_', ' ')} {names.short(request.id)}"
    if direction is Direction.IN:
        return f"Your agent has not answered {other}'s {what}."
    return f"{other} has not answered your agent's {what}."


def _overdue_tasks(peer: LocalPeer) -> Iterator[View]:
    overdue = peer.board.overdue()
    for task in overdue[:_MOST_OF_A_KIND]:
        holder = f"It is with {task.assignee_role}." if task.assignee_role else "Nobody has it."
        yield {
            "key": f"task {task.id}",
            "kind": "Overdue task",
            "text": f"{names.short(task.id)}: {task.overdue}. {holder}",
        }
    yield from _rest(len(overdue), "tasks", "Overdue task", "the board has")


def _alerts(health: Health | None) -> Iterator[View]:
    for finding in health.findings if health else ():
        if finding.alert and not finding.dismissed:
            yield {
                "key": f"alert {finding.key}",
                "kind": "Alert",
                "text": wording.escape(wording.cut(finding.text, 500)),
                "action": ["Dismiss", "dismiss", {"key": finding.key}],
            }


def _rest(count: int, key: str, kind: str, where: str) -> Iterator[View]:
    if count > _MOST_OF_A_KIND:
        yield {"key": f"more {key}", "kind": kind, "text": f"And {count - _MOST_OF_A_KIND:,} more, which {where}."}
