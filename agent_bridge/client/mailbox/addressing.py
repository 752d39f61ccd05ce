"""From what the caller typed to peer ids."""

from collections.abc import Sequence
from difflib import get_close_matches
from itertools import takewhile

from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation.plain import label
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Member, Roster
from agent_bridge.records import Message
from agent_bridge.states import Direction, Origin

_ANSWERS_TO_A_PROPOSAL = ("accepted", "declined", "proposal")


def recipients(
    peer_dir: PeerDir, to: Sequence[str], thread: str | None, parent: Message | None, kind: str | None = None
) -> list[str]:
    """Return the ids of the recipients of a message, whose type is `kind`.

    The list is empty only for a host that nobody has joined yet. Its message is held for the first peer that does.
    """
    roster = peer_dir.roster()
    people = [member for member in _others(peer_dir, roster) if not member.service]
    wanted = to or _answered(peer_dir, roster, parent, kind)
    is_alone = all(member.service for member in roster.members.values() if member.id != peer_dir.peer_id)
    if is_alone and all(name == "*" for name in wanted):
        return []
    if wanted:
        chosen = [member for name in wanted for member in (people if name == "*" else find(peer_dir, roster, name))]
        if chosen:
            return list(dict.fromkeys(member.id for member in chosen))
    elif people:
        return [_obvious_recipient(peer_dir, people, thread)]
    raise BridgeError("no_peers", "No other peer is in this bridge.", _invite(peer_dir))


def find(peer_dir: PeerDir, roster: Roster, wanted: str) -> list[Member]:
    """Return every other peer with this role, or the one whose id starts this way."""
    is_id = wanted.lower().startswith("peer_")
    if is_id:
        key = wanted.lower()
        ever = [member for member in roster.members.values() if member.id.startswith(key)]
    else:
        key = names.slug(wanted, "role")
        ever = [member for member in roster.members.values() if member.role == key]
    others = _others(peer_dir, roster)
    found = [member for member in ever if member in others]
    if is_id and len(found) > 1:
        raise BridgeError("ambiguous_peer", "Several peer ids start that way.", "Give more of it.")
    if found:
        return found
    fix = f"The peers are: {_choices(roster, others)}" if others else _invite(peer_dir)
    if any(member.id == peer_dir.peer_id for member in ever):
        raise BridgeError("unknown_recipient", f"{peer_dir.role} is this peer itself.", fix)
    if ever:
        raise BridgeError("recipient_gone", f"{ever[-1].role} is no longer in the bridge.", fix)
    if is_id:
        raise BridgeError("unknown_recipient", "No peer has that id.", fix)
    for close in get_close_matches(key, [member.role for member in others], n=1):
        fix = f"Did you mean {close}? {fix}"
    raise BridgeError("unknown_recipient", f"No peer has the role {key}.", fix)


def _others(peer_dir: PeerDir, roster: Roster) -> list[Member]:
    return [member for member in roster.present if member.id != peer_dir.peer_id]


def _answered(peer_dir: PeerDir, roster: Roster, parent: Message | None, kind: str | None) -> Sequence[str]:
    """Return whom a reply is for. Those who have gone are left out, unless all have, which is then the error."""
    if parent is None or parent.origin != Origin.PEER:
        return ()
    everyone: Sequence[str]
    if parent.type == "proposal" and kind in _ANSWERS_TO_A_PROPOSAL:
        everyone = [peer for peer in _parties(peer_dir, roster, parent) if peer != peer_dir.peer_id]
    else:
        everyone = parent.to if parent.direction == Direction.OUT else [str(parent.sender.peer_id)]
    return [peer for peer in everyone if roster.is_present(peer)] or everyone


def _parties(peer_dir: PeerDir, roster: Roster, proposal: Message) -> list[str]:
    """Return the ids of the peers that wrote or were sent this version of a proposal, or one that it amends."""
    stored = takewhile(lambda one: one.id != proposal.id, peer_dir.journal.history.of_type("proposal"))
    earlier = [history.to_message(peer_dir, roster, one) for one in stored if not one.retracted]
    versions = [proposal]
    for candidate in reversed(earlier):
        if any(_amends(version, candidate) for version in versions):
            versions.append(candidate)
    return list(dict.fromkeys(peer for one in versions for peer in (str(one.sender.peer_id), *one.to)))


def _amends(later: Message, earlier: Message) -> bool:
    """Tell whether two proposals are versions of one, by the rule that the report follows."""
    name = _proposal_id(later)
    if later.reply_to == earlier.id:
        return name in ("", _proposal_id(earlier))
    is_same_writer = later.sender.peer_id == earlier.sender.peer_id
    return is_same_writer and later.thread == earlier.thread and name == _proposal_id(earlier) != ""


def _proposal_id(proposal: Message) -> str:
    written = proposal.body.get("id") if isinstance(proposal.body, dict) else None
    return "" if written is None else str(written).strip().casefold()


def _obvious_recipient(peer_dir: PeerDir, people: Sequence[Member], thread: str | None) -> str:
    if len(people) == 1:
        return people[0].id
    in_thread = peer_dir.journal.threads.participants(thread) if thread else []
    involved = [member.id for member in people if member.id in in_thread]
    if len(involved) == 1:
        return involved[0]
    roster = peer_dir.roster()
    fix = f'Add --to with one of: {_choices(roster, _others(peer_dir, roster))}, "*"'
    raise BridgeError("which_recipient", "There are several peers.", fix)


def _choices(roster: Roster, members: Sequence[Member]) -> str:
    return ", ".join(label(roster, member.id) for member in members)


def _invite(peer_dir: PeerDir) -> str:
    return f"Invite one: {peer_dir.command('code')}" if peer_dir.is_host else "Ask the host to invite one."
