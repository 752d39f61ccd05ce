"""From what the caller typed to peer ids."""

from collections.abc import Sequence

from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Member, Roster

from . import threads
from .folder import Home
from .plain import label
from .records import Message


def recipients(home: Home, to: Sequence[str], thread: str | None, parent: Message | None) -> list[str]:
    """Empty only for a host that nobody has joined yet."""
    roster = home.roster()
    others = [member for member in roster.present if member.id != home.peer_id]
    people = [member for member in others if not member.service]
    if not to and parent and parent.origin == "peer":
        to = parent.to if parent.direction == "out" else [str(parent.sender.peer_id)]
        to = [peer for peer in to if roster.is_present(peer)] or to
    if to:
        chosen = [m for wanted in to for m in (people if wanted == "*" else find(home, roster, wanted))]
        if chosen:
            return list(dict.fromkeys(member.id for member in chosen))
    elif len(people) == 1:
        return [people[0].id]
    elif people:
        in_thread = threads.participants(home.journal, thread) if thread else []
        if len(involved := [member.id for member in people if member.id in in_thread]) == 1:
            return involved
        choices = _choices(roster, others)
        raise BridgeError("which_recipient", "There are several peers.", f"Add --to with one of: {choices}, '*'")
    elif all(member.service for member in roster.members.values() if member.id != home.peer_id):
        return []
    raise BridgeError("no_peers", "No other peer is in this bridge.", _invite(home))


def find(home: Home, roster: Roster, wanted: str) -> list[Member]:
    """Every other peer with this role, or the one whose id starts this way."""
    is_id = wanted.lower().startswith("peer_")
    key = wanted.lower() if is_id else names.slug(wanted, "role")
    ever = [m for m in roster.members.values() if (m.id.startswith(key) if is_id else m.role == key)]
    others = [member for member in roster.present if member.id != home.peer_id]
    found = [member for member in ever if member in others]
    if is_id and len(found) > 1:
        raise BridgeError("ambiguous_peer", "Several peer ids start that way.", "Give more of it.")
    if found:
        return found
    fix = f"The peers are: {_choices(roster, others)}" if others else _invite(home)
    if any(member.id == home.peer_id for member in ever):
        raise BridgeError("unknown_recipient", f"{home.role} is this peer itself.", fix)
    if ever:
        raise BridgeError("recipient_gone", f"{ever[-1].role} is no longer in the bridge.", fix)
    if is_id:
        raise BridgeError("unknown_recipient", "No peer has that id.", fix)
    from difflib import get_close_matches

    for close in get_close_matches(key, [member.role for member in others], n=1):
        fix = f"Did you mean {close}? {fix}"
    raise BridgeError("unknown_recipient", f"No peer has the role {key}.", fix)


def _choices(roster: Roster, members: Sequence[Member]) -> str:
    return ", ".join(label(roster, member.id) for member in members)


def _invite(home: Home) -> str:
    return f"Invite one: {home.command('code')}" if home.is_host else "Ask the host to invite one."
