"""This project's persistent agents, their runs, and this peer's fan-outs, for the page."""

from agent_bridge.agents.records import AgentInfo, Answer, Run, RunStatus
from agent_bridge.api.agents import Fanout, LocalAgents, can_be_read_only
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.project import Project
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError

from .views import View

_PREVIEW_CHARACTERS = 140


def listed(peer: LocalPeer, most: int) -> View:
    """Return the agents with their latest runs. A run's whole text is left to `run`."""
    agents = _agents(peer)
    fanouts = peer.fanouts(most + 1)
    return {
        "agents": [_agent(agents, info, most) for info in agents.list()],
        "fanouts": list(map(_fanout, fanouts[:most])),
        "moreFanouts": len(fanouts) > most,
    }


def run(peer: LocalPeer, run_id: str) -> View:
    agents = _agents(peer)
    found = agents.find_run(run_id)
    if found.agent not in (info.name for info in agents.list()):
        raise BridgeError("unknown_run", "That run is of another project's agent.")
    texts = {key: wording.readable(getattr(found, key) or "") for key in ("prompt", "output", "answer", "detail")}
    return texts | {"isRunning": found.status == RunStatus.RUNNING}


def _agents(peer: LocalPeer) -> LocalAgents:
    return Project(peer.context, folder=peer.state_folder, peer=peer.peer_id).agents()


def _agent(agents: LocalAgents, info: AgentInfo, most: int) -> View:
    problem = info.problem
    try:
        runs = agents.runs(info.name, n=most + 1)
    except BridgeError as error:
        runs = []
        problem = problem or str(error)
    return {
        "name": info.name,
        "peer": info.peer_id,
        "runner": wording.escape(" ".join(filter(None, (info.runner, info.model)))),
        "description": wording.readable(info.description),
        "readOnly": info.read_only and can_be_read_only(info.runner),
        "state": info.condition,
        "breaker": info.breaker,
        "problem": wording.readable(problem or ""),
        "runs": list(map(_run, runs[:most])),
        "moreRuns": len(runs) > most,
    }


def _run(one: Run) -> View:
    return {
        "id": one.id,
        "caller": one.caller_role,
        "status": one.status,
        "error": one.error,
        "at": one.started_at,
        "seconds": one.seconds,
        "tokens": None if one.input_tokens is None else one.input_tokens + (one.output_tokens or 0),
        "cost": one.cost_usd,
        "preview": wording.escape(
            wording.cut(" ".join(one.prompt[: 4 * _PREVIEW_CHARACTERS].split()), _PREVIEW_CHARACTERS)
        ),
    }


def _fanout(fanout: Fanout) -> View:
    outcome = fanout.outcome
    return {
        "number": fanout.number,
        "at": fanout.at,
        "prompt": wording.readable(fanout.prompt),
        "merge": fanout.merge,
        "ok": outcome.ok,
        "merged": wording.readable(outcome.merged or ""),
        "winner": outcome.winner,
        "tie": outcome.tie,
        "tally": [[wording.readable(choice), votes] for choice, votes in (outcome.tally or {}).items()],
        "answers": list(map(_answer, outcome.results)),
    }


def _answer(answer: Answer) -> View:
    return {"role": answer.role, "error": answer.error, "text": wording.readable(answer.answer or answer.detail or "")}
