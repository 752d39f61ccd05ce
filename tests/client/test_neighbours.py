"""Two peers in one state folder, whose connections the daemon shares among its commands."""

from concurrent.futures import ThreadPoolExecutor

from agent_bridge import Bridge
from agent_bridge.client.storage.peer_dir import PeerDir


def test_a_line_of_advice_does_not_wait_for_a_neighbours_transaction(backend):
    state_dir = backend.mailbox.peer_dir.state_dir
    with backend.api() as hosting:
        invitation = hosting.invite()
    Bridge.connect(invitation.address, invitation.code, "qa", folder=backend.state).disconnect()
    state_dir.open_peers = {peer_dir.peer_id: peer_dir for peer_dir in state_dir.peers()}
    host, neighbour = (PeerDir(state_dir, peer_id) for peer_id in state_dir.open_peers)
    with ThreadPoolExecutor() as threads, neighbour.journal.transaction():
        assert threads.submit(host.command, "status").result(timeout=30) == "agent-bridge status --as backend"
