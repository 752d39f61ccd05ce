"""The built-in methods. Their names and shapes are those that Overmind's users send; what they do is the hub's."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from agent_bridge.agents import hub as verbs
from agent_bridge.agents.fleet import Agents
from agent_bridge.agents.hub import Hub
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.records import Answer, Merged, Run, Session
from agent_bridge.api import Bridge, courier_of
from agent_bridge.client import json_text
from agent_bridge.client.folder import Folder
from agent_bridge.protocol import names
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import BridgeError, malformed
from agent_bridge.system import clock

from . import webhooks
from .protocol import Method

if TYPE_CHECKING:
    from agent_bridge.agents.serving import Server

View = dict[str, Any]

_FAILED = ("failed", "interrupted", "cancelled", "declined")
_TASK_STATUSES = {"complete": "done", "closed": "done", "blocked": "failed", "cancelled": "failed"}
_MOST_ROWS = 1000
_LONGEST_MS = 7 * 86_400_000


class Params(Fields):
    def __init__(self, value: Any) -> None:
        if value == []:
            value = {}
        if not isinstance(value, dict):
            raise malformed("this method takes its params by name")
        super().__init__(value)
        self.raw: dict[str, Any] = value

    def seconds(self, key: str, default: float) -> float:
        return self.integer(key, _LONGEST_MS) / 1000 if key in self else default


class Methods:
    def __init__(
        self,
        folder: Folder,
        peer: str | None,
        hooks: webhooks.Hooks,
        check: Callable[[], None],
        own: "Server | None" = None,
    ) -> None:
        """`own` is the agent whose endpoint this is. It is reached without the relay."""
        self._folder, self._peer, self._hooks, self._own = folder, peer, hooks, own
        self._check = check
        self._agents = Agents(folder.path, peer=peer)

    def table(self) -> dict[str, Method]:
        found: dict[str, Callable[[Params], View]] = {
            "agent.run": lambda params: self._run(params, self._target(params, "agentName")),
            "agent.a2a": self._a2a,
            "agent.broadcast": self._broadcast,
            "agent.pipeline": self._pipeline,
            "agent.fanout": self._fanout,
            "agent.delegate": self._delegate,
            "agent.query": self._query,
            "agent.status": self._status,
            "agent.kill": self._kill,
            "agent.list": self._list,
            "message.history": self._history,
            "message.get": self._get_message,
            "message.replay": self._replay,
            "message.stats": self._message_stats,
            "session.list": lambda _: {
                "sessions": (found := list(map(_session, self._sessions()))),
                "count": len(found),
            },
            "session.stats": lambda _: {
                "total": len(s := self._sessions()),
                "byAgent": Counter(one.agent for one in s),
            },
            "session.get": self._get_session,
            "session.delete": self._delete_session,
            "webhook.sms": self._sms,
            "health.ping": lambda _: {"pong": True, "ts": clock.now_ms()},
        }
        return {name: _with_params(method) for name, method in found.items()}

    def peer_count(self) -> int:
        try:
            return len(self._folder.pick(self._peer).roster().present) - 1
        except BridgeError:
            return 0

    @contextmanager
    def bridge(self) -> Iterator[Bridge]:
        """Anew for each call, since the folder may have hosted again."""
        with Bridge.open(self._folder.path, peer=self._peer) as bridge:
            bridge.hub.check = self._check
            yield bridge

    def _run(self, params: Params, agent: str) -> View:
        # The caller's own name for the conversation is its id, so it works for an agent on any machine.
        key = params.optional_text("externalKey") or params.optional_text("sessionId") or f"rpc-{os.urandom(8).hex()}"
        metadata = params.raw.get("metadata")
        if not isinstance(metadata, dict | None):
            raise malformed("`metadata` is not an object")
        timeout, model = params.seconds("timeoutMs", verbs.DEFAULT_TIMEOUT), params.optional_text("model") or ""
        with self.bridge() as bridge:
            request = bridge.hub.request(params.text("prompt"), timeout, key=key, model=model, metadata=metadata)
            if self._own and agent == self._own.profile.name:
                answer = self._own.ask_here(request)
            else:
                answer = bridge.hub.attempt(agent, request)
        if answer.error == "offline":
            raise verbs.failure(answer)
        return {"messageId": answer.run, "sessionId": key, "content": _content(answer), "isError": not answer.ok}

    def _a2a(self, params: Params) -> View:
        return self._run(params, to := self._target(params, "toAgent")) | {"from": self._role(), "to": to}

    def _broadcast(self, params: Params) -> View:
        race = params.flag("race")
        merged = self._spread(params, "first_success" if race else "concat", params.texts("targets") or ("*",))
        results = [{"agentName": one.role, "success": one.ok, "content": _content(one)} for one in merged.results]
        counts = {"total": len(results), "successCount": sum(one.ok for one in merged.results)}
        return {
            "from": self._role(),
            "targets": [one.role for one in merged.results],
            **counts,
            "race": race,
            "results": results,
        }

    def _fanout(self, params: Params) -> View:
        merged = self._spread(params, params.optional_text("mergeStrategy") or "concat", params.texts("targets"))
        counts = {"totalResults": len(merged.results), "successCount": sum(one.ok for one in merged.results)}
        return {
            "winner": merged.winner,
            "merged": merged.merged,
            **counts,
            "results": _texts(merged),
            "tally": merged.tally,
        }

    def _spread(self, params: Params, merge: str, targets: tuple[str, ...]) -> Merged:
        # Their scripts name no judge, so the first target is one.
        judge = (params.optional_text("judge") or next(iter(targets), None)) if merge == "best" else None
        timeout = params.seconds("agentTimeoutMs", verbs.DEFAULT_TIMEOUT)
        return self._online(
            lambda hub: hub.fanout(params.text("prompt"), targets, merge=merge, judge=judge, timeout=timeout)
        )

    def _query(self, params: Params) -> View:
        timeout = params.seconds("agentTimeoutMs", verbs.QUERY_TIMEOUT)
        merged = self._online(lambda hub: hub.query(params.text("prompt"), params.texts("targets"), timeout=timeout))
        counts = {"totalQueried": len(merged.results), "successCount": sum(one.ok for one in merged.results)}
        return counts | {"results": _texts(merged)}

    def _online(self, ask: Callable[[Hub], Merged]) -> Merged:
        with self.bridge() as bridge:
            merged = ask(bridge.hub)
        if all(one.error == "offline" for one in merged.results):
            raise BridgeError(
                "offline", "None of those agents is running.", "Start them: agent-bridge agent start --all"
            )
        return merged

    def _pipeline(self, params: Params) -> View:
        steps = [(step.text("agentName"), step.optional_text("promptPrefix") or "") for step in params.objects("steps")]
        accumulate, timeout = params.flag("accumulateContext"), params.seconds("totalTimeoutMs", verbs.DEFAULT_TIMEOUT)
        with self.bridge() as bridge:
            piped = bridge.hub.pipeline(params.text("prompt"), steps, accumulate=accumulate, timeout=timeout)
        outputs = [{"agentName": one.role, "output": _text(one), "success": one.ok} for one in piped.steps]
        counts = {"totalSteps": len(steps), "executedSteps": len(outputs)}
        return counts | {"allSuccess": piped.ok, "outputs": outputs, "finalOutput": piped.final}

    def _delegate(self, params: Params) -> View:
        with self.bridge() as bridge:
            to, callback = self._target(params, "toAgent"), params.optional_text("callbackUrl")
            task = bridge.hub.delegate(to, params.text("prompt"), callback=callback)
        return {"taskId": task.id, "status": "delegated", "messageId": task.id}

    def _status(self, params: Params) -> View:
        name = names.slug(self._target(params, "agentName"), "role")
        if name in self._names():
            return _agent(name, json.loads(json_text.dumps(self._agents.get(name))))
        with self.bridge() as bridge:
            for one in (one for one in bridge.hub.discover() if name in (one.role, one.peer_id)):
                return _agent(one.role, vars(one))
        raise BridgeError("unknown_agent", "There is no such agent.", "See: agent.list")

    def _kill(self, params: Params) -> View:
        killed = self._agents.kill(self._mine(self._target(params, "agentName")))
        return self._status(params) | {"killed": killed > 0}

    def _list(self, _: Params) -> View:
        found = [_agent(one.name, json.loads(json_text.dumps(one))) for one in self._agents.list()]
        return {"agents": found, "stats": {"total": len(found), **Counter(one["status"] for one in found)}}

    def _history(self, params: Params) -> View:
        limit, offset = params.optional_integer("limit", _MOST_ROWS), params.optional_integer("offset", 10**6) or 0
        status, hours = params.optional_text("status"), params.raw.get("sinceHours")
        if not (hours is None or (type(hours) in (int, float) and 0 <= hours < 10**5)):
            raise malformed("`sinceHours` is not a number of hours")
        since = None if hours is None else clock.to_datetime(clock.now_ms()) - timedelta(hours=hours)
        end = offset + (50 if limit is None else limit)
        # A request is recorded when it starts, so none is ever pending.
        statuses = {"failed": _FAILED, "pending": ()}.get(status or "", (status,))
        runs = [
            run
            for agent in ([self._mine(params.text("toAgent"))] if "toAgent" in params else self._names())
            for one in statuses
            for run in self._agents.runs(
                agent, status=one, caller=params.optional_text("fromAgent"), since=since, n=end
            )
        ]
        page = sorted(runs, key=lambda run: run.started_at, reverse=True)[offset:end]
        return {"messages": list(map(_message, page)), "count": len(page)}

    def _get_message(self, params: Params) -> View:
        try:
            return _message(self._run_named(params))
        except BridgeError:
            if not params.text("id").startswith("task_"):
                raise
        # It is still queued, or its agent is on another machine.
        with self.bridge() as bridge:
            task = bridge.tasks.get(params.text("id"))
        status = _TASK_STATUSES.get(task.state, "pending")
        parties = {"fromAgent": task.source_role, "toAgent": task.assignee_role}
        return {"id": task.id, **parties, "prompt": task.body, "status": status, "response": task.result or None}

    def _run_named(self, params: Params) -> Run:
        self._mine((run := self._agents.find_run(params.text("id"))).agent)
        return run

    def _replay(self, params: Params) -> View:
        old = self._run_named(params)
        try:
            again = self._agents.replay(old.id).run
        except verbs.Unanswered as failure:
            if not (again := failure.answer.run):
                raise
        return _message(self._agents.find_run(again or ""))

    def _message_stats(self, _: Params) -> View:
        counts = dict.fromkeys(("pending", "running", "done", "failed", "timeout"), 0)
        for agent in self._names():
            for status, count in self._agents.run_stats(agent)["statuses"].items():
                counts["failed" if status in _FAILED else status] += count
        return {"total": sum(counts.values()), **counts}

    def _sessions(self) -> list[Session]:
        """The token's own. Other callers' conversations are not for it."""
        me = self._folder.pick(self._peer).peer_id
        return [one for agent in self._names() for one in self._agents.sessions(agent) if one.caller == me]

    def _session_named(self, params: Params) -> Session:
        wanted = self._mine(self._target(params, "agentName")), params.text("externalKey")
        for one in (one for one in self._sessions() if (one.agent, one.key) == wanted):
            return one
        raise BridgeError("unknown_session", "There is no such conversation, or it has expired.", "See: session.list")

    def _get_session(self, params: Params) -> View:
        session, runs = self._agents.find_session(self._session_named(params).id)
        return _session(session) | {"messages": list(map(_message, runs))}

    def _delete_session(self, params: Params) -> View:
        return _session(self._agents.delete_session(self._session_named(params).id)) | {"deleted": True}

    def _sms(self, params: Params) -> View:
        payload = params.raw.get("payload")
        incoming = webhooks.normalised(payload if isinstance(payload, dict) else params.raw)
        result: View = {
            "text": incoming.text,
            "from": incoming.sender,
            "externalKey": incoming.sender,
            "dispatched": False,
        }
        if params.flag("autoDispatch"):
            own = self._own.profile.name if self._own else None
            if not (agent := params.optional_text("agentName") or self._hooks.agents.get("sms") or own):
                raise BridgeError(
                    "disabled", "No agent takes SMS.", "Give agentName, or serve with --webhook sms=AGENT."
                )
            with self.bridge() as bridge:
                result["dispatched"] = webhooks.hand_over(courier_of(bridge), "sms", agent, incoming)
        return result

    def _target(self, params: Params, key: str) -> str:
        return self._own.profile.name if self._own and key not in params else params.text(key)

    def _role(self) -> str:
        return self._folder.pick(self._peer).role

    def _names(self) -> list[str]:
        return [one.name for one in self._agents.list()]

    def _mine(self, typed: str) -> str:
        if (name := Profile(typed).name) not in self._names():
            raise BridgeError("unknown_agent", "This project has no such agent.", "See: agent.list")
        return name


def _with_params(method: Callable[[Params], View]) -> Method:
    return lambda value: method(Params(value))


def _text(answer: Answer) -> str:
    return (answer.answer if answer.ok else f"{answer.error}: {answer.detail}") or ""


def _content(answer: Answer) -> list[View]:
    return [{"type": "text", "text": _text(answer)}]


def _texts(merged: Merged) -> list[View]:
    return [{"agentName": one.role, "success": one.ok, "text": _text(one)} for one in merged.results]


def _agent(name: str, fields: View) -> View:
    return fields | {
        "name": name,
        "agentName": name,
        "status": "offline" if fields["state"] == "stopped" else fields["state"],
    }


def _message(run: Run) -> View:
    return {
        "id": run.id,
        "fromAgent": run.caller_role,
        "toAgent": run.agent,
        "prompt": run.prompt,
        "status": "failed" if run.status in _FAILED else run.status,
        "response": run.answer,
        "error": run.error and f"{run.error}: {run.detail}",
        "createdAt": clock.to_ms(run.started_at),
        "durationMs": None if run.seconds is None else round(run.seconds * 1000),
        "costUsd": run.cost_usd,
        "metadata": (run.metadata or {}) | ({"replayOf": run.replay_of} if run.replay_of else {}),
    }


def _session(session: Session) -> View:
    times = {"createdAt": clock.to_ms(session.created_at), "lastActivityAt": clock.to_ms(session.used_at)}
    return {
        "externalKey": session.key,
        "sessionId": session.key,
        "agentName": session.agent,
        "turns": session.turns,
    } | times
