"""An agent's daily budget. A day ends at midnight on the agent's machine."""

from datetime import datetime

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock

from .profile import Settings
from .records import RunStatus
from .runners import RUNNERS
from .store import Store

SPENT = "budget_spent"
_RUNS_READ = 5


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


def warnings(store: Store, settings: Settings) -> list[str]:
    """Return a warning for each limit that has no effect, since the runner reports no figure to count."""
    never_reported = RUNNERS[settings.runner].never_reports
    latest = store.runs.latest(_RUNS_READ, status=RunStatus.DONE, caller=None, since_ms=0)
    # A run with no session is a method's, and spends nothing.
    prompts = [run for run in latest if run.session]
    limits = (
        ("daily_usd", settings.daily_usd, "cost", [run.cost_usd for run in prompts]),
        ("daily_tokens", settings.daily_tokens, "tokens", [run.input_tokens for run in prompts]),
    )
    return [
        f"{store.agent}'s {key} limits nothing, since its runner reports no {figure}."
        for key, limit, figure, reported in limits
        if limit and (figure in never_reported or set(reported) == {None})
    ]


def _start_of_day() -> int:
    now = datetime.fromtimestamp(clock.now_ms() / 1000)
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    return round(midnight.timestamp() * 1000)
