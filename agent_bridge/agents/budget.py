"""An agent's daily budget. A day ends at midnight on the agent's machine."""

from datetime import datetime

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock

from .profile import Settings
from .store import Store

SPENT = "budget_spent"


def refusal(store: Store, settings: Settings) -> BridgeError | None:
    """Return why the agent may spend no more today, or None if it may."""
    if not (settings.daily_usd or settings.daily_tokens):
        return None
    spent = store.runs.spent_since(_start_of_day())
    if settings.daily_usd and spent.usd >= settings.daily_usd:
        amount = f"${spent.usd:,.2f} of its ${settings.daily_usd:,.2f}"
        key = "daily_usd"
    elif settings.daily_tokens and spent.tokens >= settings.daily_tokens:
        amount = f"{spent.tokens:,} of its {settings.daily_tokens:,} tokens"
        key = "daily_tokens"
    else:
        return None
    fix = f"Wait until midnight on its machine, or have its owner raise {key}."
    return BridgeError(SPENT, f"{store.agent} has spent {amount} for today.", fix)


def _start_of_day() -> int:
    now = datetime.fromtimestamp(clock.now_ms() / 1000)
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    return round(midnight.timestamp() * 1000)
