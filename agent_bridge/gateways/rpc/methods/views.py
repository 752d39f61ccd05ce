"""Our records in the shapes that the JSON-RPC methods return."""

import json
from typing import Any

from agent_bridge.agents.records import AgentInfo, AgentState, Answer, Availability, Listing, Run, RunStatus, Session
from agent_bridge.presentation import json_text
from agent_bridge.system import clock

View = dict[str, Any]

# A run with any of these statuses is shown as `failed`.
FAILED_STATUSES = (RunStatus.FAILED, RunStatus.INTERRUPTED, RunStatus.CANCELLED, RunStatus.DECLINED)
# These are the words of `discover`. An agent in any other state is offline.
_AVAILABILITY = {
    AgentState.IDLE: Availability.IDLE,
    AgentState.BUSY: Availability.BUSY,
    AgentState.SUSPENDED: Availability.BUSY,
}


def text(answer: Answer) -> str:
    """Return an answer's text, or why there is none."""
    if answer.ok:
        return answer.answer or ""
    return f"{answer.error}: {answer.detail}"


def content(answer: Answer) -> list[View]:
    return [{"type": "text", "text": text(answer)}]


def files(answer: Answer) -> list[View]:
    """Return the files that came with an answer, as they are saved on this machine."""
    return [
        {"name": file.name, "path": str(file.path), "size": file.size, "state": file.state} for file in answer.files
    ]


def beside_text(answer: Answer) -> View:
    """Return an answer's files and tokens, and for a failure, what the agent had written until then."""
    return {
        "files": files(answer),
        "inputTokens": answer.input_tokens,
        "outputTokens": answer.output_tokens,
        "partialOutput": answer.output,
    }


def local_agent(info: AgentInfo) -> View:
    """Return one of this project's agents."""
    # The record holds paths, which this turns into text.
    fields: View = json.loads(json_text.dumps(info))
    status = _AVAILABILITY.get(AgentState(info.condition), Availability.OFFLINE).value
    return fields | {"name": info.name, "agentName": info.name, "status": status}


def remote_agent(listing: Listing) -> View:
    """Return a peer that is known only from `discover`."""
    return json_text.fields_of(listing) | {"name": listing.role, "agentName": listing.role, "status": listing.state}


def run_status(status: str) -> str:
    return "failed" if status in FAILED_STATUSES else status


def message(run: Run) -> View:
    """Return a run, which these methods call a message."""
    metadata = dict(run.metadata or {})
    if run.replay_of:
        metadata["replayOf"] = run.replay_of
    return {
        "id": run.id,
        "fromAgent": run.caller_role,
        "toAgent": run.agent,
        "prompt": run.prompt,
        "status": run_status(run.status),
        "response": run.answer,
        "error": run.error and f"{run.error}: {run.detail}",
        "createdAt": clock.to_ms(run.started_at),
        "durationMs": None if run.seconds is None else round(run.seconds * 1000),
        "costUsd": run.cost_usd,
        "inputTokens": run.input_tokens,
        "outputTokens": run.output_tokens,
        "partialOutput": None if run.status == RunStatus.DONE else run.output,
        "files": [{"name": path.name, "path": str(path)} for path in run.files],
        "metadata": metadata,
    }


def session(conversation: Session) -> View:
    return {
        "externalKey": conversation.key,
        "sessionId": conversation.key,
        "agentName": conversation.agent,
        "turns": conversation.turns,
        "createdAt": clock.to_ms(conversation.created_at),
        "lastActivityAt": clock.to_ms(conversation.used_at),
    }
