"""Keys, rosters and envelopes made in memory, from seeds."""

import hashlib

from agent_bridge.protocol import entries, envelope
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.keys import SECRET_BYTES, Identity
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Roster

NOW = 1_800_000_000_000


def seeded(seed, size):
    return hashlib.shake_128(seed.encode()).digest(size)


def identity(seed):
    return Identity(seeded(seed, SECRET_BYTES))


def code(seed):
    return Code.generate(seeded(seed, 13))


class Cast:
    """A roster that grows as a test goes on. `raws` holds its entries."""

    def __init__(self, *roles, host="backend", observer=True):
        self.people = {host: identity(host)}
        self.host = self.people[host]
        self.roster, self.raws = Roster(), []
        self.add(entries.created(self.host, NOW, host, host, observer=observer))
        for role in roles:
            self.join(role)

    def __getitem__(self, role):
        return self.people[role]

    def add(self, raw):
        self.roster = self.roster.extend(raw)
        self.raws.append(raw)
        return raw

    def write(self, author, kind, **fields):
        return entries.write(self.roster, self[author], kind, NOW, **fields)

    def invite(self, seed, **options):
        self.add(entries.invited(self.roster, self.host, NOW, code(seed), **options))
        return code(seed)

    def join(self, role, **options):
        invite = self.invite(role, **options)
        self.people[role] = identity(role)
        return self.add(entries.joined(self.roster, self[role], NOW, invite, role, role))

    def mail(self, sender, *to, body="hello", plaintext=None):
        """Returns the id, the envelope and the wraps."""
        plaintext = plaintext or Content("question", body, NOW).encode()
        sealed = envelope.seal(self.roster.bridge_id, self[sender].peer_id, plaintext, seeded(body, 32))
        return sealed.id, *envelope.address(sealed, self[sender], self.roster, [self[role].peer_id for role in to])
