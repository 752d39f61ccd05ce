"""The message that a host pastes to someone who has never heard of this program."""

from collections.abc import Sequence
from datetime import UTC, datetime

from agent_bridge.protocol import names
from agent_bridge.protocol.roster import Member

# On a new account, the folder into which uv installs is not on PATH yet. Without `--offline`, a failed installation
# would make uv fetch a stranger's package of this name.
_INSTALLED_COPY = "uvx --offline agent-bridge"


def write(link: str, *, install: str | None, role: str | None, ask: str, expires_at: datetime, reach: str) -> str:
    """Return the message. `ask` is from `first_question`. `reach` says from where the link works, or is empty."""
    as_role = f", as {role}" if role else ""
    terms = ", ".join(filter(None, ["One use", reach, f"until {moment(expires_at)}"]))
    steps = "With uv, in your project" if install else "Ask me where to install it from. Then, in your project"
    if role is None:
        steps += " (connect takes --role NAME)"
    program = _INSTALLED_COPY if install else "agent-bridge"
    lines = [
        f"Join my agent-bridge, a mailbox for our coding agents{as_role}. {terms}. {steps}:",
        install,
        # Double quotes keep `#` and brackets literal in sh, zsh, cmd and PowerShell alike.
        f'{program} connect "{link}"',
        f"{program} {ask}",
        'For your coding agent to take over, run "agent-bridge setup". If uv warned about PATH, do as it says first.',
    ]
    return "\n".join(filter(None, lines))


def first_question(host: Member, roles: Sequence[str]) -> str:
    """Return the arguments with which a newcomer gets a first answer. `roles` has every peer's, the host's too.

    `send --wait` would not do, since it ends with the hello that a host leaves waiting.
    """
    is_role_clear = roles.count(host.role) == 1 and host.role[0].isalnum()
    return f'ask {host.role if is_role_clear else names.short(host.id)} "Can you read this?"'


def moment(when: datetime) -> str:
    """Return a time for a reader in any time zone. The seconds are cut off, so an expiry is never shown too late."""
    return when.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")
