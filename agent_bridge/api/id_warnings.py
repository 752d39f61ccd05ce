"""The warnings about a sent message that need the whole test cycle."""

from agent_bridge.cautions import Caution, CautionKind
from agent_bridge.client.mailbox.sending import Outcome
from agent_bridge.client.storage.peer_dir import PeerDir

_TYPES_THAT_CITE = ("test_progress", "bug_report", "fix_ready", "proposal", "accepted")


def added_to(peer_dir: PeerDir, outcome: Outcome) -> Outcome:
    message = peer_dir.journal.messages.get(outcome.sent.id)
    if message is None or message.type not in _TYPES_THAT_CITE:
        return outcome
    from agent_bridge.report import unknown_ids  # The fold is slow to load, and most sends do not need it.

    cautions = [Caution(CautionKind.BODY, text) for text in unknown_ids.warnings(peer_dir, message.id)]
    return outcome._replace(cautions=(*outcome.cautions, *cautions))
