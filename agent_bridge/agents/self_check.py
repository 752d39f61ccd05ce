"""The short run with which an agent whose model has been failing finds out that it works again.

Routing passes such an agent over, so without this its alert would stand until someone happened to ask it.
"""

from agent_bridge.client.storage.peer_dir import PeerDir

from .authorship import Passage, Writer
from .fitness import NOT_MODELS, Fitness
from .job import Job

_PROMPT = "This is an automatic check that you can answer. Reply with the one word OK, and do nothing else."
# A read-only answer of one word shows nothing about an agent that runs out of time, or cannot make its worktrees.
_NOT_SHOWN = ("run_timeout", "bad_cwd")
# A check can end in a way that says nothing about the runner, and so starts no rest.
_LEAST_GAP_MS = 5000


def is_due(fitness: Fitness, checked_at: int, now: int) -> bool:
    # A program of the user's own does whatever it does, so it is never run unasked.
    if fitness.settings is None or fitness.settings.runner in NOT_MODELS or abs(now - checked_at) < _LEAST_GAP_MS:
        return False
    # The check is read-only, which leaves out a writing agent's `args`, and those may be what is wrong.
    if fitness.settings.args and not fitness.settings.read_only:
        return False
    return fitness.wants_trial(now) and fitness.last_error not in _NOT_SHOWN


def job(peer_dir: PeerDir, request: str) -> Job:
    """Return the check, as a read-only request of the agent's own, with a memory and a conversation apart."""
    return Job(
        request=request,
        caller=peer_dir.peer_id,
        caller_role=peer_dir.role,
        prompt=_PROMPT,
        passages=[Passage(_PROMPT)],
        writer=Writer(peer_dir.peer_id, peer_dir.role),
        key="self-check",
        read_only=True,
    )
