"""One message as the page draws it. What a peer wrote leaves here as bounded, visible text.

A message's *card* is all of it that never changes. Its *marks* are the rest, such as how far it has got.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from agent_bridge.api.history import Entry, bodies
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol.roster import Roster
from agent_bridge.records import Message
from agent_bridge.states import MessageState, Origin
from agent_bridge.system import clock

from .summaries import status_counts
from .views import View

# One card holds at most this much. The page offers the whole body on request.
_CARD_CHARACTERS = 12_000
_CARD_VALUES = 1500
# A field this short, such as a status, still comes through after a long one has used up the characters.
_SHORT_FIELD_CHARACTERS = 80


def card(roster: Roster, entry: Entry) -> View:
    """Return a message's card, apart from its attachments."""
    message = entry.message
    sender = message.sender
    is_from_peer = message.origin == Origin.PEER
    form, content = _content(entry)
    budget = _Budget()
    shown = budget.spend(content)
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
        "noAuthority": is_from_peer and plain.claims_authority(message.type),
        "form": form,
        "content": shown,
        "cut": budget.has_cut,
        "json": message.is_json and is_from_peer and not entry.is_derived,
        "derived": entry.is_derived,
    }


def marks(roster: Roster, entry: Entry) -> View:
    """Return a message's marks."""
    message = entry.message
    return {
        "state": message.state,
        "to": [plain.label(roster, peer) for peer in message.to if peer in roster.members],
        "each": [[plain.label(roster, delivery.peer_id), delivery.state] for delivery in entry.deliveries],
        "failures": [delivery.failure for delivery in entry.deliveries if delivery.failure],
        "flags": _flags(message),
    }


def _flags(message: Message) -> list[str]:
    flags = {
        "retracted": message.retracted,
        "withheld": message.state == MessageState.WITHHELD,
        "crossed": message.crossed,
        "expired": message.expires_at is not None and clock.to_ms(message.expires_at) <= clock.now_ms(),
    }
    return [flag for flag, holds in flags.items() if holds]


def _content(entry: Entry) -> tuple[str, object]:
    """Return the name of the form in which `cards.js` draws a message, and the records that fill it."""
    message = entry.message
    if entry.is_derived and message.is_json:
        return "task", bodies.words(message)
    if message.origin != Origin.PEER:
        return "words", bodies.words(message)
    match message.type:
        case "test_scenarios" if message.is_json:
            scenarios, other = bodies.scenarios(message)
            return "scenarios", {"rows": scenarios, "other": other}
        case "test_progress" if message.is_json:
            progress = bodies.progress(message)
            counts = status_counts(Counter(result.status for result in progress.results))
            about = {key: value for key, value in progress._asdict().items() if key != "results"}
            return "progress", {"counts": counts, **about, "rows": progress.results}
        case "bug_report":
            bugs, other = bodies.bugs(message)
            return "bug", {"rows": bugs, "other": other}
        case "proposal":
            return "proposal", bodies.proposal(message)
        case "fix_ready":
            return "fix", bodies.fix(message)
        case "data_request" | "data_ready":
            return "data", bodies.data(message)
        case "final_report":
            return "final", bodies.final(message)
    return "words", bodies.words(message)


class _Budget:
    """What one card may still hold."""

    def __init__(self) -> None:
        self._characters = _CARD_CHARACTERS
        self._values = _CARD_VALUES
        self.has_cut = False

    def spend(self, value: Any) -> Any:
        """Return a record as plain lists, objects and readable text, cut where the budget runs out."""
        self._values -= 1
        if hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, dict):
            return {key: self.spend(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(self._items(value))
        return self._text(value) if isinstance(value, str) else value

    def _text(self, text: str) -> str:
        kept = wording.cut(text, max(self._characters, _SHORT_FIELD_CHARACTERS))
        self._characters -= len(kept)
        if kept != text:
            self.has_cut = True
        return wording.readable(kept)

    def _items(self, items: Sequence[Any]) -> Iterator[Any]:
        for number, item in enumerate(items):
            is_spent = self._characters <= 0 or self._values <= 0
            # The first two items always go, so that a field's name is never parted from its value.
            if is_spent and number >= 2:
                self.has_cut = True
                return
            yield self.spend(item)
