"""A task's moves and missed deadlines, as a person would say them."""

MISSED = {"ack": "not acknowledged in time", "start": "not started in time", "complete": "not completed in time"}
PAST_DUE = "past its due time"
_VERBS = {
    "create": "Created",
    "route": "Routed",
    "assign": "Assigned",
    "hand_off": "Handed on",
    "hold": "Held back",
    "ack": "Acknowledged",
    "start": "Started",
    "complete": "Completed",
    "close": "Closed",
    "block": "Blocked",
    "unblock": "Unblocked",
    "cancel": "Cancelled",
    "update": "Changed",
    "link": "Made to wait for another task",
    "unlink": "Freed from another task",
    "archive": "Archived",
    "comment": "Comment",
}
_GIVE_IT_TO_SOMEONE = ("create", "route", "assign", "hand_off")


def of_step(verb: str, by: str, assignee: str | None, text: str) -> tuple[str, str]:
    """Return a step in words, and what is left to show of its text."""
    if verb == "breach":
        return f"Overdue: {MISSED.get(text, 'a deadline was missed')}, says {by}", ""
    to = f" {'for' if verb == 'create' else 'to'} {assignee}" if assignee and verb in _GIVE_IT_TO_SOMEONE else ""
    return f"{_VERBS.get(verb, verb)}{to} by {by}", text
