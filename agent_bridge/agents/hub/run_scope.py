"""The run from which a request is made, if it is made from one: whom that works for, and when it has to end."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_bridge.config import env
from agent_bridge.protocol import limits
from agent_bridge.system.context import Context

_CALLERS = "AGENT_BRIDGE_CALLERS"
_DEADLINE = "AGENT_BRIDGE_DEADLINE"
# A runner needs some of its time to make an answer of what its own requests have brought.
_RESERVED_SHARE = 0.25
_MOST_RESERVED_SECONDS = 120


class RunScope(NamedTuple):
    callers: Sequence[str] = ()
    """The ids of the peers that are waiting for the run, directly or through other agents."""
    deadline: int | None = None
    """When the run is ended, in milliseconds."""

    @classmethod
    def inherited(cls, context: Context) -> "RunScope":
        """Return the scope of the runner that started this process. Any other process has an empty one."""
        deadline = env.number(context, _DEADLINE, 0, most=limits.LATEST_MS)
        return cls(context.env.get(_CALLERS, "").split(), int(deadline) or None)

    def variables(self) -> dict[str, str]:
        """Return the variables by which a runner's commands inherit this scope."""
        return {_CALLERS: " ".join(self.callers), _DEADLINE: str(self.deadline or 0)}

    def longest_wait(self, now: int) -> float | None:
        """Return for how many seconds a request may be awaited, or None outside a run."""
        if self.deadline is None:
            return None
        left = max(0, self.deadline - now) / 1000
        return left - min(left * _RESERVED_SHARE, _MOST_RESERVED_SECONDS)
