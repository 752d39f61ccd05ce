"""The ids of runs and conversations."""

import os
import re

from agent_bridge.protocol.encoding import base32


def new_id(kind: str) -> str:
    """Return a random id, such as `run_4k2m9x7b1c`."""
    return f"{kind}_{base32(os.urandom(7), 10)}"


def id_prefix(typed: str, kind: str) -> str | None:
    """Return the start of an id as it is stored, or None if no id could start that way."""
    prefix = f"{kind}_{typed.strip().lower().removeprefix(kind + '_')}"
    return prefix if re.fullmatch(rf"{kind}_[0-9a-z]+", prefix) else None
