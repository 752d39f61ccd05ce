"""The runner for any program that speaks the Agent Client Protocol, and what its presets share."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import extras, processes, programs

from . import child, coding_cli, loose_json, private_paths
from .acp_request import AcpRequest
from .speech import Speech
from .token_totals import TokenTotals
from .turn import Reply, SessionLost, Turn

_UNFINISHED = {
    "max_tokens": "Its answer was cut off at the model's limit on tokens.",
    "max_turn_requests": "It reached its limit on requests to the model.",
    "refusal": "The model refused to go on.",
    "cancelled": "It cancelled the turn.",
}


class Launch(NamedTuple):
    """How to start an ACP program, and set up its session."""

    command: Sequence[str]
    variables: Mapping[str, str] = {}
    model: str = ""
    mode: str = ""
    has_instructions: bool = False
    """The command or the variables give it `Turn.instructions`. Otherwise they open its first prompt."""


def run(turn: Turn) -> Reply:
    """Run the agent's `command`."""
    return converse(turn, Launch(turn.settings.command, model=turn.settings.model))


def converse(turn: Turn, launch: Launch) -> Reply:
    """Start a program, give it one prompt in the conversation's session, and end it."""
    extras.require("acp")
    name = os.path.basename(launch.command[0])  # noqa: PTH119
    try:
        command = programs.prepare([child.find_program(turn, launch.command[0]), *launch.command[1:]], turn.environment)
    except (OSError, ValueError) as error:
        raise child.cannot_run(name, error) from None
    request = AcpRequest(
        command=command,
        prompt=turn.as_one_text(instructions=not (turn.session or launch.has_instructions)),
        session=turn.session,
        workspace=str(turn.workspace),
        folders=[str(folder) for folder in turn.folders],
        private_paths=[str(path) for path in private_paths.of(turn)],
        read_only=turn.settings.read_only,
        model=launch.model,
        mode=launch.mode,
    )
    events = _Events(turn)
    client = processes.module_command(f"{__package__}.acp_client", [])
    with_variables = turn._replace(environment={**turn.environment, **launch.variables})
    finished = coding_cli.run(with_variables, client, json.dumps(request._asdict()), events.take)
    return events.reply(finished._replace(program=name))


class _Events:
    """Follows what `acp_client.py` reports of one turn."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._speech = Speech(turn.emit)
        self._tokens = TokenTotals(turn.count_tokens)
        self._latest: dict[str, dict[str, Any]] = {}

    def take(self, event: dict[str, Any]) -> None:
        kind = event["type"]
        self._latest[kind] = event
        if kind == "text":
            self._speech.add(event["text"])
        elif kind in ("message_end", "done"):
            self._speech.end_message()
        elif kind == "cost" and (cost := loose_json.dollars(event, "usd")) is not None:
            self._turn.count_cost(cost, True)
        elif kind == "tokens":
            self._tokens.report_sum(loose_json.count(event, "input"), loose_json.count(event, "output"))

    def reply(self, finished: child.Finished) -> Reply:
        """Return the program's last message, or raise why there is none."""
        done = self._latest.get("done")
        if done is None:
            raise self._failure(finished)
        if done["stop_reason"] in _UNFINISHED:
            raise finished.failure(_UNFINISHED[done["stop_reason"]])
        answer = self._speech.last_message.strip()
        if not answer:
            refused = self._latest.get("refused")
            after = f", after it was refused permission for: {refused['title']}" if refused else "."
            raise finished.failure(f"It ended its turn with no answer{after}")
        return Reply(answer, done["session"])

    def _failure(self, finished: child.Finished) -> BridgeError:
        failed = self._latest.get("failed", {})
        if reason := failed.get("reason"):
            error = finished.failure(reason)
        else:
            finished = finished._replace(exit_code=failed.get("exit_code") or finished.exit_code)
            error = finished.failure(f"It ended before it had answered over ACP. {finished.stderr}")
        return SessionLost(*error.args) if "session_lost" in self._latest else error
