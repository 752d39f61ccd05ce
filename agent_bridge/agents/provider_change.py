"""Keeping a change of `memory.provider` from hiding what an agent remembers. Only `memory move` takes that along."""

from agent_bridge.protocol.errors import BridgeError

from .profile import Profile
from .store import Store


def refusal(profile: Profile, provider: str) -> BridgeError | None:
    """Return why an agent cannot simply be given this provider, or None if it has it already or remembers nothing."""
    if not profile.file.exists():
        return None
    try:
        before = profile.settings().memory.provider
    except BridgeError:
        return None
    if before == provider:
        return None
    fix = f"Move them: agent-bridge memory move --agent {profile.name} --to {provider}"
    try:
        if not Store(profile).memory.newest(1, None):
            return None
    except BridgeError as error:
        cause = f"{profile.name} may have memories in {before}, so it keeps that provider. {error.message}"
        return BridgeError("memory_not_moved", cause, f"{fix}. To do without them, change it in {profile.file}")
    return BridgeError("memory_not_moved", f"{profile.name} has memories in {before}, so it keeps that provider.", fix)
