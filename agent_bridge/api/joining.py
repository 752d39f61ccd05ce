"""The two ways into a bridge."""

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.membership import pairing, reaching
from agent_bridge.client.membership.pairing import Applicant
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.config import env
from agent_bridge.hosting import host as hosting
from agent_bridge.hosting import open_codes
from agent_bridge.hosting.host import Network
from agent_bridge.protocol import links
from agent_bridge.records import Setup
from agent_bridge.tasks.handler import MAILBOXES

__all__ = ["Network", "connect", "host"]


def host(
    folder: StateDir, role: str | None, name: str | None, network: Network, *, private: bool
) -> tuple[Mailbox, Setup]:
    network = _with_relay_resolved(folder, network)
    hosted = hosting.host(MAILBOXES, folder, Applicant(role, name), network, private=private)
    setup = Setup(
        role_inferred=hosted.role_inferred,
        moved=hosted.moved,
        relay_pid=hosted.relay_pid,
        warnings=(*hosted.warnings, *open_codes.after_hosting(hosted.mailbox.peer_dir, moved=hosted.moved)),
    )
    return hosted.mailbox, setup


def connect(
    folder: StateDir, address: str, code: str | None, role: str | None, name: str | None, *, can_choose: bool = False
) -> tuple[Mailbox, Setup]:
    """Join with a link, or with an address and a code.

    With a link and no sign of a role, the peer is a guest. A caller that `can_choose` a better role is asked instead.
    """
    link = links.read(address, code)
    role = link.role if role is None else role
    applicant = Applicant(role, name, may_be_guest=code is None and not can_choose).checked()
    joined = pairing.connect(MAILBOXES, folder, reaching.resolve(MAILBOXES.connect, link.address), link.code, applicant)
    warnings = pairing.leftovers(joined.mailbox.peer_dir)
    if joined.is_repeat:
        warnings = ("This folder had joined with that code already, and is still the same peer.", *warnings)
    return joined.mailbox, Setup(role_inferred=joined.is_role_inferred, moved=False, relay_pid=None, warnings=warnings)


def _with_relay_resolved(folder: StateDir, network: Network) -> Network:
    """Return the flags with a team relay's bare name made a whole address."""
    if network.relay is None:
        return network
    network.check()
    if not env.relay_token(folder.context) and hosting.current_host(folder) is None:
        # The missing token is what to report, whether or not a relay answers.
        return network
    return network._replace(relay=str(reaching.resolve(MAILBOXES.connect, links.address_in(network.relay))))
