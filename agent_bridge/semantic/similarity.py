"""How near in meaning a few texts are to another."""

from collections.abc import Sequence

from agent_bridge.system.context import Context

from . import client


def scores(context: Context, text: str, candidates: Sequence[str]) -> list[float]:
    """Return the cosine of each candidate with the text: about 0 if they are unrelated, and 1 if they are the same.

    This raises a `BridgeError` if the extra is missing, or the model is off, unusable or still downloading. It waits
    some seconds for the model to load, and never for a download.
    """
    with client.model(context) as model:
        return model.compare(text, candidates)
