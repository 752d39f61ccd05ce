"""The coordinator from the outside: pairing, starting and stopping it, and asking it for a pass."""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.mailbox.mailbox import Mailbox, Mailboxes
from agent_bridge.client.membership import changes, services
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.protocol.errors import TimedOut
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock
from agent_bridge.system.background import Background
from agent_bridge.tasks import appointment
from agent_bridge.tasks.board import Tasks
from agent_bridge.tasks.lifecycle import COORDINATOR, TaskState
from agent_bridge.tasks.records import Task
from agent_bridge.tasks.store import Store

from . import announcements, meaning, routing, rules_location
from .health_checks import HealthCheck
from .rules import Rules

MODULE = "agent_bridge.tasks.coordinator.daemon"
# The types of the hidden message that asks for a pass, and of its reply.
CHECK = "check"
CHECKED = "checked"
# The longest that a report waits for the peers to answer its probe.
REPORT_SECONDS = 12
_REPLY_SECONDS = REPORT_SECONDS + 8
# A coordinator that is told to stop has this long to announce that it is going offline.
GRACE_SECONDS = 8


class Started(NamedTuple):
    peer_id: str
    pid: int
    was_running: bool


def process_of(peer_dir: PeerDir) -> Background:
    return Background(peer_dir.path, COORDINATOR, peer_dir.context)


def in_same_folder(peer_dir: PeerDir) -> PeerDir | None:
    """Return the coordinator of this peer's bridge that lives in its state folder, if there is one."""
    return next(iter(changes.services_of(peer_dir, COORDINATOR)), None)


def start(mailbox: Mailbox, rules_path: Path | None, code: str | None) -> Started:
    """Start the folder's coordinator, which joins the bridge first if it has not yet. One that runs is kept."""
    folder = mailbox.peer_dir.state_dir
    # Bad rules are refused before a code is spent.
    rules_location.load(folder, rules_path)
    peer_dir = services.pair(mailbox, COORDINATOR, code, observer=True)
    rules_location.remember(folder, rules_path)
    for other in folder.services(COORDINATOR):
        if other.ended:
            process_of(other).stop(GRACE_SECONDS)
    process = process_of(peer_dir)
    with process.alone():
        was_running = bool(process.pid()) and not process.is_outdated()
        if not was_running:
            process.start(MODULE, [str(folder.path), peer_dir.peer_id])
        process_records.remember(peer_dir, Kind.COORDINATOR, process.read()["pid"])
        return Started(peer_dir.peer_id, process.read()["pid"], was_running)


def stop(peer_dir: PeerDir) -> bool:
    """Stop every coordinator in this peer's folder, and return whether one ran."""
    stopped = False
    for coordinator in peer_dir.state_dir.services(COORDINATOR):
        process = process_of(coordinator)
        with process.alone():
            process_records.forget(peer_dir.context, coordinator.peer_id, Kind.COORDINATOR)
            stopped |= process.stop(GRACE_SECONDS)
    return stopped


def retire(mailboxes: Mailboxes, peer_dir: PeerDir) -> None:
    """Stop this folder's coordinator, and tell the peers that none of its schedules is due any more."""
    stop(peer_dir)
    coordinator = in_same_folder(peer_dir)
    if coordinator and not coordinator.ended:
        with closing(mailboxes.open(coordinator)) as mailbox:
            announcements.post(
                mailbox.outbox, announcements.Kind.OFFLINE, "Offline, with no schedules.", clock.now_ms(), []
            )
            mailbox.engine.try_sync()


def explain(mailbox: Mailbox, text: str, rules_path: Path | None = None) -> routing.Decision:
    """Return what the folder's rules would do now with a task of this peer's."""
    return _explain(mailbox, routing.Work(text, writers=(mailbox.peer_dir.peer_id,)), rules_path)


def _explain(mailbox: Mailbox, work: routing.Work, rules_path: Path | None = None) -> routing.Decision:
    rules = rules_location.load(mailbox.peer_dir.state_dir, rules_path)
    coordinator = in_same_folder(mailbox.peer_dir)
    if coordinator is None:
        return _decide(mailbox, work, rules)
    # Only the coordinator's journal knows who has failed a probe.
    with closing(mailbox.for_peer(coordinator)) as its_mailbox:
        return _decide(its_mailbox, work, rules)


def request_pass(mailbox: Mailbox) -> bool:
    """Have the coordinator route, probe and report now, and return whether one did. Presence has to be fresh."""
    others = [
        member.id for member in appointment.coordinators(mailbox.peer_dir) if member.id != mailbox.peer_dir.peer_id
    ]
    leader = next(filter(mailbox.presence.is_listening, others), None)
    if leader is None:
        return False
    with mailbox.claim() as claim, suppress(TimedOut):
        mailbox.deliver(program_message(Content(CHECK, "", clock.now_ms(), hidden=True), [leader], claim.token))
        return bool(claim.replies(_REPLY_SECONDS))
    return False


def dispatch(mailbox: Mailbox) -> list[Task]:
    """Route now, and return the tasks that had no assignee. Without a coordinator, this peer assigns its own."""
    tasks = Tasks(mailbox)
    mailbox.engine.sync(presence=True)
    unassigned = tasks.list(state=TaskState.INITIATED, n=None)
    if not request_pass(mailbox):
        ready = [task for task in unassigned if task.source == mailbox.peer_dir.peer_id and not task.waiting_for]
        store = Store(mailbox.peer_dir)
        for task in filter(None, (store.get(task.id) for task in ready)):
            decision = _explain(mailbox, routing.work_of(task, store.events(task.id)))
            if decision.to:
                tasks.assign(task.id, decision.to)
    return [tasks.get(task.id) for task in unassigned]


def _decide(mailbox: Mailbox, work: routing.Work, rules: Rules) -> routing.Decision:
    mailbox.engine.sync(presence=True)
    candidates = HealthCheck(mailbox, rules.health, clock.now_ms()).candidates
    return routing.decide(work, rules, candidates, partial(meaning.compare_now, mailbox.peer_dir.context))
