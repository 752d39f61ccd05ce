"""Messages and a cycle as the page draws them. What a peer wrote leaves here as bounded, visible text."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from agent_bridge.client import plain, wording
from agent_bridge.client.folder import Home
from agent_bridge.client.outbox import Outbox
from agent_bridge.client.records import Message
from agent_bridge.protocol.roster import Roster
from agent_bridge.report import bodies
from agent_bridge.report.cycle import VERIFIED, Cycle, gist
from agent_bridge.system import clock

View = dict[str, Any]

# Of one message. The page offers the whole body on request.
_CARD_CHARACTERS = 12_000
_CARD_VALUES = 1500
_SUMMARY_ROWS = 100


def dumps(view: object) -> str:
    return json.dumps(view, default=clock.to_ms, separators=(",", ":"))


class _Budget:
    """Turns records into plain lists, objects and readable text, for as long as it lasts."""

    def __init__(self) -> None:
        self._characters, self._values, self.was_cut = _CARD_CHARACTERS, _CARD_VALUES, False

    def spend(self, value: Any) -> Any:
        self._values -= 1
        if hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, dict):
            return {key: self.spend(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(self._items(value))
        if not isinstance(value, str):
            return value
        # Short fields, such as a status, still come through after a long one.
        kept = wording.cut(value, max(self._characters, 80))
        self._characters, self.was_cut = self._characters - len(kept), self.was_cut or kept != value
        return wording.readable(kept)

    def _items(self, items: Sequence[Any]) -> Iterator[Any]:
        for number, item in enumerate(items):
            # A name and its value stay together.
            if number >= 2 and min(self._characters, self._values) <= 0:
                self.was_cut = True
                return
            yield self.spend(item)


def card(roster: Roster, message: Message, *, derived: bool) -> View:
    """All that never changes."""
    budget, sender = _Budget(), message.sender
    form, content = ("task", bodies.words(message)) if derived and message.is_json else _content(message)
    return {
        "id": message.id,
        "type": message.type,
        "origin": message.origin,
        "direction": message.direction,
        "from": plain.label(roster, sender.peer_id) if sender.peer_id else sender.role,
        "peer": sender.peer_id,
        "thread": message.thread,
        "replyTo": message.reply_to,
        "at": message.sent_at,
        "noAuthority": message.origin == "peer" and plain.claims_authority(message.type),
        "form": form,
        "content": budget.spend(content),
        "cut": budget.was_cut,
        "json": message.is_json and message.origin == "peer" and not derived,
        "derived": derived,
    }


def marks(home: Home, roster: Roster, message: Message) -> View:
    outbox, expires_at = Outbox(home), message.expires_at
    deliveries = outbox.deliveries(message.id) if message.direction == "out" else []
    flags = {
        "retracted": message.retracted,
        "withheld": message.state == "withheld",
        "crossed": message.crossed,
        "expired": expires_at is not None and clock.to_ms(expires_at) <= clock.now_ms(),
    }
    return {
        "state": message.state,
        "to": [plain.label(roster, peer) for peer in message.to if peer in roster.members],
        "each": [[plain.label(roster, one.peer), one.state] for one in deliveries],
        "failures": [outbox.explain(one) for one in deliveries if one.state == "failed"],
        "flags": [flag for flag, holds in flags.items() if holds],
    }


def preview(roster: Roster, message: Message) -> View:
    return {
        "from": plain.label(roster, message.sender.peer_id) if message.sender.peer_id else "",
        "type": message.type,
        "text": wording.escape(gist(message, 120)),
    }


def summary(cycle: Cycle) -> View:
    """What needs attention comes first, if not everything fits."""
    scenarios, bugs = cycle.scenarios, cycle.bugs
    if len(scenarios) > _SUMMARY_ROWS:
        scenarios = sorted(scenarios, key=lambda one: one.status == "pass")[:_SUMMARY_ROWS]
    if len(bugs) > _SUMMARY_ROWS:
        bugs = sorted(bugs, key=lambda one: one.status == VERIFIED)[:_SUMMARY_ROWS]
    return {
        "counts": _counts(cycle.counts()),
        "scenarioCount": len(cycle.scenarios),
        "bugCount": len(cycle.bugs),
        "verified": sum(bug.status == VERIFIED for bug in cycle.bugs),
        "scenarios": [
            _row(one.written.id, one.written.title, one.status, one.latest.message if one.latest else one.message)
            for one in scenarios
        ],
        "bugs": [_row(one.written.id, one.written.title, one.status, one.steps[0].message) for one in bugs],
    }


def _row(name: str, title: str, status: str, message: str) -> View:
    texts = {"id": wording.cut(name, 24), "title": wording.cut(title, 160), "status": wording.cut(status, 24)}
    return {key: wording.escape(text) for key, text in texts.items()} | {"message": message}


def _counts(by_status: dict[str, int]) -> dict[str, int]:
    known = {status: by_status.get(status, 0) for status in ("pass", "fail", "blocked", "skipped", "not run")}
    return known | {"other": sum(by_status.values()) - sum(known.values())}


def _content(message: Message) -> tuple[str, object]:
    match message.type if message.origin == "peer" else "":
        case "test_scenarios" if message.is_json:
            scenarios, other = bodies.scenarios(message)
            return "scenarios", {"rows": scenarios, "other": other}
        case "test_progress" if message.is_json:
            results, other = bodies.results(message)
            counts = _counts(Counter(result.status for result in results))
            return "progress", {"counts": counts, "rows": results, "other": other}
        case "bug_report":
            return "bug", bodies.bug(message)
        case "fix_ready":
            return "fix", bodies.fix(message)
        case "data_request" | "data_ready":
            return "data", bodies.data(message)
        case "final_report":
            return "final", bodies.final(message)
    return "words", bodies.words(message)
