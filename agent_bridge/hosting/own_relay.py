"""What the host's own relay does beyond a team's, so that a restored folder does not fork the roster.

It keeps the roster's copy up to date while the host runs no command. And a relay that finds a bridge in its storage at
its start cannot know whether the peers have a longer roster. So the host's invitations to that bridge are *held*: they
wait in files, and one enters the roster only when its code is used. Until then the roster stays a prefix of what any
peer has, and peers mend it as they do any restored relay's. No entry is ever taken back.
"""

import json
from functools import partial

from agent_bridge.client.membership import expired_codes
from agent_bridge.client.storage import roster_copy
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol import crypto, entries
from agent_bridge.protocol.request import Credentials
from agent_bridge.protocol.roster import Entry, Roster, code_refusal
from agent_bridge.protocol.wire import Call, Update
from agent_bridge.relay.service import Relay
from agent_bridge.relay.store import Store
from agent_bridge.system.context import Context

from .control import Control
from .held_invitations import HeldInvitation, HeldInvitations

_INVITATION_FIELDS = ("locator", "key", "mac", "expires_at", "observer", "role")


class OwnRelay(Relay):
    """The host's relay. It owns the roster's copy and the held invitations while it runs.

    Only the event loop's thread may call it.
    """

    def __init__(self, store: Store, control: Control, context: Context) -> None:
        super().__init__(store, control.token())
        self._context = context
        self._state_folder = control.path.parent
        self._held = HeldInvitations(control)
        self._held.accept_for(list(store.bridges()))

    def roster_grew(self, roster: Roster) -> None:
        roster_copy.save(self._context, roster, partial(self._store.entries, roster.bridge_id))

    def bridge_for(self, operation: str, call: Call) -> str:
        if operation == "lookup" and call.locator and self._store.bridge_of(call.locator) is None:
            held = self._held.find(call.locator)
            if held:
                self._release(held)
        return super().bridge_for(operation, call)

    def append(self, who: Credentials, call: Call) -> Update:
        before = self._rosters.get(who.bridge, who.peer)
        update = super().append(who, call)
        added = (Entry(raw) for _, raw in self._store.entries(who.bridge, len(before)))
        # The host's kick revokes every code, held ones too. One that a peer brings back is older than they are.
        if who.peer == before.host and any(entry.kind == "kicked" for entry in added):
            self._held.revoke_all(who.bridge)
        return update

    def _release(self, held: HeldInvitation) -> None:
        """Write a held invitation at the roster's head."""
        bridge = held.bridge
        invitation = held.entry
        roster = self._rosters.get(bridge)
        if invitation.kind != "invited" or invitation.previous not in roster.numbers:
            raise code_refusal("code_wrong")
        crypto.verify(roster.members[roster.host].keys.sign, invitation.signatures[0], "entry", invitation.payload)
        if self.now() > invitation.fields.integer("expires_at"):
            raise code_refusal("code_expired")
        if roster.closed or held.is_revoked(Entry(raw) for _, raw in self._store.entries(bridge, invitation.n)):
            raise code_refusal("code_revoked")
        host = PeerDir(StateDir(self._state_folder, self._context), roster.host).identity
        signed = json.loads(invitation.payload)
        fields = {name: signed.get(name) for name in _INVITATION_FIELDS}
        self.write_entry(bridge, lambda latest: expired_codes.revocation(latest, host))
        # The entry keeps its time, which tells a long code from an ordinary one.
        made_at = invitation.fields.integer("at")
        self.write_entry(bridge, lambda latest: entries.write(latest, host, "invited", made_at, **fields))
