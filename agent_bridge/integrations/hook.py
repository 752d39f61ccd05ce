"""Claude Code's Stop hook. It starts after every turn, so the agent cannot forget to listen.

It exits 2, with text on stderr, to wake the conversation. Exit 0 is silent.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

from agent_bridge.client import handover, plain, threads, wording
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Folder, Home
from agent_bridge.client.listener import Listener
from agent_bridge.client.watch import Watch
from agent_bridge.protocol.errors import BridgeError, Ended, ListenerRunning, TimedOut, Unreachable

from . import agent, claude_settings

# Claude Code kills a hook at its timeout without a word, which would leave the agent deaf.
_TIMEOUT_MARGIN_SECONDS = 120
# Claude Code stops waking after eight wakes in a row that each took less than about 1.2 s.
_SHORTEST_LIFE_SECONDS = 1.5
_LISTENS_AGAIN = "Ending your turn listens again."


class _Rest(Exception):
    """There is nothing for this instance to do."""


def will_listen(home: Home) -> bool:
    """Whether a hook will start a listener when the turn that is running this command ends."""
    session = os.environ.get("CLAUDE_CODE_SESSION_ID")
    if not session or home.journal.get(agent.CLAUDE_SESSION) != session:
        return False
    if threads.is_resting(home.journal, home.roster()):
        return False
    # A plugin's hook is in no settings file, so it is known only once it has run.
    return home.journal.get("hook_ran_in") == session or claude_settings.has_hook(home.folder.project)


def run(session: str, places: list[Path], say: Callable[[list[str]], None]) -> bool:
    """Returns whether it said something that should wake the agent."""
    home = _home(session, places)
    if home is None:
        return False
    home.journal.set("hook_ran_in", session)
    was_over = bool(home.journal.get("drained"))
    timeout = min(agent.default_timeout(), claude_settings.HOOK_TIMEOUT - _TIMEOUT_MARGIN_SECONDS)
    try:
        _hand_over(home, session, timeout, say)
    except (_Rest, ListenerRunning):
        return False
    except TimedOut as quiet:
        # Unattended, nobody would ever end a run that renewed itself.
        if agent.is_unattended():
            return False
        say([f"agent-bridge: {quiet.message} Say nothing. {_LISTENS_AGAIN}"])
    except Unreachable as outage:
        if agent.is_unattended() and home.journal.get("hook_outage"):
            return False
        home.journal.set("hook_outage", 1)
        say([f"agent-bridge: {wording.escape(str(outage))}", f"Tell your user once. {_LISTENS_AGAIN}"])
    except Ended as ending:
        home.journal.set(agent.CLAUDE_SESSION, None)
        if was_over:
            return False
        say([f"agent-bridge: {ending.message} Tell your user in one line."])
    return True


def _home(session: str, places: list[Path]) -> Home | None:
    for place in places:
        try:
            folder = Folder.find(start=place)
        except BridgeError as refusal:
            # The hook runs in every conversation, and no conversation is listening through such a folder.
            if refusal.code in ("foreign_folder", "copied_folder", "nested_folder"):
                continue
            raise
        for home in folder.peers():
            if home.journal.get(agent.CLAUDE_SESSION) == session:
                return home
    return None


def _hand_over(home: Home, session: str, timeout: float, say: Callable[[list[str]], None]) -> None:
    born, lifeline, renderer = time.monotonic(), agent.Lifeline(), plain.Renderer(home)
    checked: object = None

    def check(watch: Watch) -> None:
        nonlocal checked
        lifeline.check()
        if watch.revision != checked:
            checked = watch.revision
            if home.journal.get(agent.CLAUDE_SESSION) != session:
                raise _Rest
            # In this order: the final report that ends a cycle is itself mail to hand over.
            if threads.is_resting(home.journal, home.roster()) and watch.is_quiet():
                raise _Rest

    with Listener(Courier(home), expendable=True, check=check) as listener:
        batch = handover.take(home, listener, renderer, timeout, handover.SETTLE_SECONDS)
        time.sleep(max(0, born + _SHORTEST_LIFE_SECONDS - time.monotonic()))
        lifeline.check(now=True)
        lines = ["agent-bridge mail:"]
        lines += (line for n, message in enumerate(batch.messages, 1) for line in renderer.render(message).lines(n))
        lines += [f"note: {batch.note}"] if batch.note else []
        if batch.cycle_ended:
            lines.append(f"next: {home.command('report')}")
        elif home.ended and not batch.more:
            lines.append(f"This peer is no longer in the bridge ({home.ended}).")
        else:
            lines.append((f"{batch.more} more unread. " if batch.more else "") + _LISTENS_AGAIN)
        say(lines)
        handover.confirm(home, listener, batch)
        home.journal.set("hook_outage", None)
