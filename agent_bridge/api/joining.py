"""The two ways into a bridge."""

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.membership import pairing
from agent_bridge.client.membership.pairing import Applicant
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.hosting import host as hosting
from agent_bridge.hosting.host import Network
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.codes import Code
from agent_bridge.records import Setup
from agent_bridge.tasks.handler import MAILBOXES

__all__ = ["Network", "connect", "host"]


def host(
    folder: StateDir, role: str | None, name: str | None, network: Network, *, private: bool
) -> tuple[Mailbox, Setup]:
    hosted = hosting.host(MAILBOXES, folder, Applicant(role, name), network, private=private)
    setup = Setup(
        role_inferred=hosted.role_inferred,
        moved=hosted.moved,
        relay_pid=hosted.relay_pid,
        warnings=tuple(hosted.warnings),
    )
    return hosted.mailbox, setup


def connect(folder: StateDir, address: str, code: str, role: str | None, name: str | None) -> tuple[Mailbox, Setup]:
    joined = pairing.connect(MAILBOXES, folder, parse_address(address), Code.parse(code), Applicant(role, name))
    warnings = pairing.leftovers(joined.mailbox.peer_dir)
    return joined.mailbox, Setup(role_inferred=joined.is_role_inferred, moved=False, relay_pid=None, warnings=warnings)
