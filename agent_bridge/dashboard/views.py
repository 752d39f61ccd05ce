"""The JSON that the page gets."""

import json
from typing import Any

from agent_bridge.system import clock

# One JSON object. Its keys are read by the scripts in `static`, and by nothing in Python.
View = dict[str, Any]


def dumps(view: View) -> str:
    """Return compact JSON, with times in milliseconds."""
    return json.dumps(view, default=clock.to_ms, separators=(",", ":"))
