"""One bridge, paired once, that every run starts from."""

import os
from contextlib import closing

from agent_bridge.client.mailbox.mailbox import Mailboxes
from agent_bridge.client.membership import changes, pairing
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.address import parse_address
from agent_bridge.system.context import Context

from .clock import ProcessClock, Time
from .network import TOKEN, Network
from .storage import MemoryStore, in_memory

ROLES = ("ann", "bob", "cy")
_ADDRESS = parse_address("http://127.0.0.1:1")


class PairedBridge:
    """Three peers whose journals are in memory, and their relay's store. The host only pairs them."""

    def __init__(self, root):
        context = Context(root, {"PATH": os.defpath, "AGENT_BRIDGE_DATA": str(root / "data")})
        self.store = MemoryStore(root / "relay.db")
        time = Time()
        network = Network(self.store, time, chance=lambda _: False)
        mailboxes = Mailboxes(connect=network.connect, clock=ProcessClock(time, None))
        host = pairing.create_bridge(StateDir(root / "host", context), _ADDRESS, "host", None, observer=False)
        pairing.register(host, network.connect(_ADDRESS, None), TOKEN)
        joined = {}
        for role in ROLES:
            code, _ = changes.invite(mailboxes.open(host), role, observer=False)
            folder = StateDir(root / role, context)
            joined[role] = pairing.connect(mailboxes, folder, _ADDRESS, code, pairing.Applicant(role, None)).mailbox
        self.peers = {}
        self.databases = {}
        for role, mailbox in joined.items():
            with closing(mailbox):
                mailbox.engine.sync()
            mailbox.journal.inbox.mark_read(mailbox.journal.inbox.ids())
            self.peers[role], self.databases[role] = in_memory(mailbox.peer_dir)
        self._start = {database: database.backup() for database in (self.store.database, *self.databases.values())}

    def reset_hooks(self):
        for database in self._start:
            database.before_commit = lambda: None

    def reset(self):
        self.reset_hooks()
        for database, backup in self._start.items():
            database.restore(backup)
