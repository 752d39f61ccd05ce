"""Every peer ends with the same board. The journals and the real relay service are in memory, with no socket."""

import os
from contextlib import suppress

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from agent_bridge import BridgeError
from agent_bridge.client.membership import changes, pairing
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.address import parse_address
from agent_bridge.system.context import Context
from agent_bridge.tasks import moves
from agent_bridge.tasks.board import Tasks
from agent_bridge.tasks.handler import MAILBOXES
from agent_bridge.tasks.lifecycle import OPEN
from tests.simulation.clock import ProcessClock, Time
from tests.simulation.network import TOKEN, Network
from tests.simulation.storage import MemoryStore, in_memory

ADDRESS = parse_address("http://127.0.0.1:1")
VERBS = "ack ack ack start start start complete complete close assign route hand_off breach block unblock link unlink"
# A move is its verb, which of three tasks it is on, and a number that picks its other fields.
MOVES = st.tuples(
    st.sampled_from([*VERBS.split(), "cancel", "comment", "update"]), st.integers(0, 2), st.integers(0, 3)
)
SCRIPTS = st.lists(st.tuples(st.integers(0, 4), MOVES | st.sampled_from(["flush", "sync", "crash"])), min_size=150)


class MemoryBridge:
    """A relay, and the mailboxes of its peers. The first is the host's."""

    def __init__(self, root):
        self._root = root
        self._context = Context(root, {"PATH": os.defpath, "AGENT_BRIDGE_DATA": str(root / "data")})
        time = Time()
        network = Network(MemoryStore(root / "relay.db"), time, chance=lambda _: False)
        self._mailboxes = MAILBOXES._replace(connect=network.connect, clock=ProcessClock(time, None))
        self.peers = []
        host = pairing.create_bridge(self._folder("backend"), ADDRESS, "backend", None, observer=True)
        pairing.register(host, network.connect(ADDRESS, None), TOKEN)
        self._add(host)

    def join(self, role):
        is_coordinator = role == "coordinator"
        code, _ = changes.invite(self.peers[0], role, observer=is_coordinator)
        applicant = pairing.Applicant(role, service=is_coordinator, observer=is_coordinator)
        self._add(pairing.connect(self._mailboxes, self._folder(role), ADDRESS, code, applicant).mailbox.peer_dir)

    def crash(self, number):
        """Restart a peer. It forgets the acknowledgements that it owed, and what had gone goes again."""
        mailbox = self.peers[number]
        mailbox.engine.catch_up()
        mailbox.journal.outbox.make_relayed_due()
        self.peers[number] = self._mailboxes.open(mailbox.peer_dir)

    def _add(self, peer_dir):
        copy, _ = in_memory(peer_dir)
        self.peers.append(self._mailboxes.open(copy))

    def _folder(self, role):
        return StateDir(self._root / role, self._context)


@settings(max_examples=4, phases=[Phase.generate])
@given(SCRIPTS)
def test_whatever_the_interleaving_repeats_and_restarts_peers_converge(tmp_path_factory, script):
    """Moves are made on stale boards and sent late. Processes restart, and a peer joins midway."""
    bridge = MemoryBridge(tmp_path_factory.mktemp("bridge"))
    for role in ("a", "b", "coordinator"):
        bridge.join(role)
    people = bridge.peers[:3]
    peer_ids = [mailbox.peer_dir.peer_id for mailbox in people]
    assignees = ("a", "backend", None)
    task_ids = [Tasks(mailbox).create("x", to=to).id for mailbox, to in zip(people, assignees, strict=True)]
    for step, (drawn, action) in enumerate(script):
        if step == 30:
            bridge.join("late")
        number = drawn % len(bridge.peers)
        mailbox = bridge.peers[number]
        if action == "crash":
            bridge.crash(number)
        elif isinstance(action, str):
            getattr(mailbox.engine, action)()
        else:
            verb, task, other = action
            fields = {"to": peer_ids[other % 3], "after": [task_ids[other % 3]], "round": other, "text": str(step)}
            with suppress(BridgeError):
                moves.record(mailbox.outbox, verb, task_ids[task], 0, **fields)
    for _ in range(3):
        *boards, late = [Tasks(mailbox).list() for mailbox in bridge.peers]
    assert len(boards[0]) == 3 and all(board == boards[0] for board in boards)
    assert [task for task in boards[0] if task in late or task.state in OPEN] == late
