"""Messages for the fold, made with no bridge."""

import itertools
import json

from agent_bridge import Author, Message
from agent_bridge.protocol import body
from agent_bridge.system import clock

_numbers = itertools.count()
EVERYONE = ("backend", "mobile", "frontend")


def message(kind, value, sender="mobile", to="backend", *, reply_to=None, thread=None, files=()):
    text = value if isinstance(value, str) else json.dumps(value)
    return Message(
        **dict.fromkeys(("seq", "expires_at")),
        **dict.fromkeys(("crossed", "retracted"), False),
        id=f"msg_{next(_numbers)}",
        type=kind,
        origin="peer",
        direction="in",
        sender=Author(peer_id=sender, role=sender, name=sender),
        to=tuple(peer for peer in EVERYONE if peer != sender) if to == "*" else (to,),
        thread=thread,
        reply_to=reply_to and reply_to.id,
        sent_at=clock.to_datetime(0),
        state="read",
        text=text,
        is_json=body.is_json(text),
        attachments=files,
    )


def ran(status, sender="mobile", scenario="S1", *, thread=None, **fields):
    results = [{"scenario": scenario, "status": status}]
    return message("test_progress", {"results": results, **fields}, sender, thread=thread)


def says(sender="mobile", **fields):
    return message("test_progress", fields, sender)


def fix(to="*", **fields):
    return message("fix_ready", {"bugs": ["B1"]} | fields, "backend", to)


def scenarios(*titles, sender="backend", thread=None):
    written = [{"id": f"S{number}", "title": title} for number, title in enumerate(titles, 1)]
    return message("test_scenarios", written, sender, "*", thread=thread)
