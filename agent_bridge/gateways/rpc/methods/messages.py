"""The methods on the runs of this project's agents, which they call messages."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from agent_bridge.agents.records import Run, RunStatus
from agent_bridge.api.hub import Unanswered
from agent_bridge.gateways.rpc.gateway import Gateway
from agent_bridge.gateways.rpc.params import Params
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.tasks.records import Task

from . import views
from .views import View

_DEFAULT_LIMIT = 50
_MOST_ROWS = 1000
_MOST_OFFSET = 1_000_000
_STATUSES = ("pending", "running", "done", "failed", "timeout")
# A task in any other state is `pending`.
_STATUS_BY_TASK_STATE = {"complete": "done", "closed": "done", "blocked": "failed", "cancelled": "failed"}


def history(gateway: Gateway, params: Params) -> View:
    limit = params.optional_integer("limit", _MOST_ROWS)
    offset = params.optional_integer("offset", _MOST_OFFSET) or 0
    end = offset + (_DEFAULT_LIMIT if limit is None else limit)
    statuses = _run_statuses(params.optional_text("status"))
    hours = params.optional_hours("sinceHours")
    since = None if hours is None else clock.to_datetime(clock.now_ms()) - timedelta(hours=hours)
    agents = [gateway.local_name(params.text("toAgent"))] if "toAgent" in params else gateway.local_names()
    runs = []
    for agent in agents:
        for status in statuses:
            runs += _readable_runs(gateway, agent, params.optional_text("fromAgent"), status, since, end)
    runs.sort(key=lambda run: run.started_at, reverse=True)
    page = [views.message(run) for run in runs[offset:end]]
    return {"messages": page, "count": len(page)}


def get(gateway: Gateway, params: Params) -> View:
    wanted = params.text("id")
    if wanted.startswith("task_"):
        return _task_or_its_run(gateway, wanted)
    return views.message(_local_run(gateway, wanted))


def replay(gateway: Gateway, params: Params) -> View:
    original = _local_run(gateway, params.text("id"))
    gateway.require_control(original.agent)
    try:
        answer = gateway.agents.replay(original.id)
    except Unanswered as failure:
        # A replay that ran and failed is a message like any other.
        answer = failure.answer
        if not answer.run:
            raise
    return views.message(gateway.agents.find_run(answer.run or ""))


def stats(gateway: Gateway, params: Params) -> View:
    counts = dict.fromkeys(_STATUSES, 0)
    for agent in gateway.local_names():
        for status, count in _counts(gateway, agent).items():
            counts[views.run_status(status)] += count
    return {"total": sum(counts.values()), **counts}


def _counts(gateway: Gateway, agent: str) -> Mapping[str, int]:
    """Return how many of an agent's runs that the token's holder may read have each status."""
    if gateway.own_agent is None or gateway.is_own(agent):
        return dict(gateway.agents.run_stats(agent)["statuses"])
    return Counter(run.status for run in _readable_runs(gateway, agent, None, None, None, _MOST_OFFSET))


def _readable_runs(
    gateway: Gateway, agent: str, caller: str | None, status: str | None, since: datetime | None, most: int
) -> list[Run]:
    own = gateway.own_agent
    if own and not gateway.is_own(agent):
        if caller not in (None, own.name, own.peer_id):
            return []
        caller = own.peer_id
    return gateway.agents.runs(agent, status=status, caller=caller, since=since, n=most)


def _run_statuses(wanted: str | None) -> Sequence[str | None]:
    """Return the statuses of the runs that a message's status stands for. None stands for any."""
    if wanted == "failed":
        return views.FAILED_STATUSES
    if wanted == "pending":
        # A run is recorded when it starts, so none is ever pending.
        return ()
    return (wanted,)


def _local_run(gateway: Gateway, wanted: str) -> Run:
    """Return the run with an id. Raises unless its agent is one of this project's."""
    run = gateway.agents.find_run(wanted)
    gateway.local_name(run.agent)
    if not gateway.may_read(run):
        raise BridgeError("unknown_run", "This agent has no run with that id.", "See: message.history")
    return run


def _task_or_its_run(gateway: Gateway, wanted: str) -> View:
    """Return a task's latest run here, unless that has failed and is not the task's last word."""
    try:
        run = _local_run(gateway, wanted)
    except BridgeError:
        # A task has no run here while it is queued, or if its agent is on another machine.
        return _task_as_message(gateway, gateway.peer().tasks.get(wanted))
    if run.status in (RunStatus.RUNNING, RunStatus.DONE):
        return views.message(run)
    try:
        task = gateway.peer().tasks.get(wanted)
    except BridgeError:
        # An agent's runs outlive the bridge whose tasks they were.
        return views.message(run)
    is_done = _STATUS_BY_TASK_STATE.get(task.state) == "done"
    if is_done or gateway.peer().board.has_try_to_come(task.id, run.error):
        return _task_as_message(gateway, task)
    return views.message(run)


def _task_as_message(gateway: Gateway, task: Task) -> View:
    status = _STATUS_BY_TASK_STATE.get(task.state, "pending")
    if status == "failed" and gateway.peer().board.has_try_to_come(task.id):
        status = "pending"
    return {
        "id": task.id,
        "fromAgent": task.source_role,
        "toAgent": task.assignee_role,
        "prompt": task.body,
        "status": status,
        "response": task.result or None,
    }


METHODS = {"message.history": history, "message.get": get, "message.replay": replay, "message.stats": stats}
