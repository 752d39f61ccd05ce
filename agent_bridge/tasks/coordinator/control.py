"""The coordinator from the outside: its rules file, pairing it, starting it, and asking it."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client import membership, services
from agent_bridge.client.claims import Claim
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Folder, Home
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock, files
from agent_bridge.system.background import Background
from agent_bridge.tasks.appointment import is_appointed
from agent_bridge.tasks.board import Tasks
from agent_bridge.tasks.lifecycle import COORDINATOR
from agent_bridge.tasks.records import Task

from . import routing, rules
from .survey import Survey

CHECK = "check"
# The longest that a report waits for the peers to answer its probe.
REPORT_SECONDS = 12
_REPLY_SECONDS = REPORT_SECONDS + 8
# Time to say that it is going offline.
_GRACE_SECONDS = 8


class Started(NamedTuple):
    peer_id: str
    pid: int
    was_running: bool


def process_of(home: Home) -> Background:
    return Background(home.path, COORDINATOR)


def rules_path(folder: Folder) -> Path:
    named = files.read_json(folder.path / "coordinator.json").get("rules")
    return Path(named) if isinstance(named, str) else folder.path / "coordinator.toml"


def load_rules(folder: Folder, named: Path | None = None) -> rules.Rules:
    """The folder's own file may be absent, and then the example applies."""
    path = named or rules_path(folder)
    return rules.load(None if not named and path.parent == folder.path and not path.exists() else path)


def init(folder: Folder, named: Path | None) -> Path:
    path = (named or rules_path(folder)).absolute()
    if path.exists():
        raise BridgeError("rules_exist", f"{files.shown(path)} exists already.", "Edit it, or delete it first.")
    folder.create()
    files.write_shared(path, rules.EXAMPLE.read_bytes())
    _remember(folder, named)
    return path


def here(home: Home) -> Home | None:
    """The coordinator of this peer's bridge that lives in the same folder."""
    return next(iter(membership.services_of(home, COORDINATOR)), None)


def start(courier: Courier, named: Path | None, code: str | None) -> Started:
    folder = courier.home.folder
    load_rules(folder, named)
    home = services.pair(courier, COORDINATOR, code, observer=True)
    _remember(folder, named)
    for other in folder.services(COORDINATOR):
        if other.ended:
            process_of(other).stop(_GRACE_SECONDS)
    process = process_of(home)
    with process.alone():
        was_running = bool(process.pid()) and not process.is_outdated()
        if not was_running:
            process.start("agent_bridge.tasks.coordinator.daemon", [str(folder.path), home.peer_id])
        return Started(home.peer_id, process.read()["pid"], was_running)


def stop(home: Home) -> bool:
    stopped = False
    for process in map(process_of, home.folder.services(COORDINATOR)):
        with process.alone():
            stopped = process.stop(_GRACE_SECONDS) or stopped
    return stopped


def explain(courier: Courier, text: str, named: Path | None = None) -> routing.Decision:
    """What the rules in this folder would do with a task now."""
    loaded = load_rules(courier.home.folder, named)
    # The coordinator's journal knows who has failed a probe.
    courier = Courier(own) if (own := here(courier.home)) else courier
    courier.sync(presence=True)
    return routing.decide(text, loaded, Survey(courier, loaded.health, clock.now_ms(), None).candidates)


def ask_for_a_pass(courier: Courier) -> bool:
    """Have the coordinator route, probe and report now. Returns whether one did. Presence has to be fresh."""
    home, presence = courier.home, courier.presence
    others = (m.id for m in home.roster().present if is_appointed(home, m) and m.id != home.peer_id)
    lead = next((peer for peer in others if peer in presence and presence[peer].listening), None)
    if lead:
        with Claim(courier) as claim, suppress(TimedOut):
            courier.flush(
                until=courier.outbox.add(Content(CHECK, "", clock.now_ms(), hidden=True), [lead], claim.token)
            )
            return bool(claim.replies(_REPLY_SECONDS))
    return False


def dispatch(courier: Courier) -> list[Task]:
    """Route now, and return the tasks that had no assignee. Without a coordinator, this peer assigns its own."""
    home, tasks = courier.home, Tasks(courier)
    courier.sync(presence=True)
    waiting = tasks.list(state="initiated", n=None)
    if not ask_for_a_pass(courier):
        for task in (task for task in waiting if task.source == home.peer_id and not task.waiting_for):
            if to := explain(courier, " ".join((task.title, task.body, *task.tags))).to:
                tasks.assign(task.id, to)
    return [tasks.get(task.id) for task in waiting]


def _remember(folder: Folder, named: Path | None) -> None:
    if named:
        folder.create()
        files.write_json(folder.path / "coordinator.json", {"rules": str(named.absolute())})
