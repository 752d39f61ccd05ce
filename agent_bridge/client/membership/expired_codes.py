"""Revoking the pairing codes that have expired. The host's relay process does it too, without loading a mailbox."""

from agent_bridge.protocol import entries
from agent_bridge.protocol.keys import Identity
from agent_bridge.protocol.roster import Roster
from agent_bridge.system import clock

# This many locators fit in one entry, with room to spare.
_REVOKED_AT_ONCE = 200


def revocation(roster: Roster, host: Identity) -> bytes | None:
    """Return the entry that revokes expired codes, if any. A relay is trusted to enforce an expiry only until then."""
    now = clock.now_ms()
    open_invites = [invite for invite in roster.invites.values() if invite.state == "open"]
    expired = [invite.locator for invite in open_invites if invite.expires_at < now]
    if not expired:
        return None
    return entries.write(roster, host, "revoked", now, locators=expired[:_REVOKED_AT_ONCE])
