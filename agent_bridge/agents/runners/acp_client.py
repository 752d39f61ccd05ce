"""The process that holds one turn's conversation with an ACP program.

It is apart from the agent because the protocol's package takes 36 MB, which an idle agent would keep. It reads an
`AcpRequest` on stdin and writes events as lines of JSON. The program shares its stderr and its process group.
"""

import asyncio
import json
import sys
from collections.abc import Sequence
from typing import Any, cast

import acp
from acp import schema
from acp.connection import StreamEvent
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES, ClientSideConnection

from . import loose_json
from .acp_permissions import is_granted
from .acp_request import AcpRequest

_POLL_SECONDS = 0.02
# A program is given this long to save its session and exit, and its last words this long to arrive.
_GRACE_SECONDS = 2
_AUTHENTICATION_REQUIRED = -32000

_Session = schema.NewSessionResponse | schema.LoadSessionResponse | schema.ResumeSessionResponse


class _Failure(Exception):
    """The turn cannot go on. The argument says why."""


def _report(kind: str, **fields: object) -> None:
    sys.stdout.write(json.dumps({"type": kind, **fields}) + "\n")
    sys.stdout.flush()


class _Editor:
    """The side of the protocol that the program calls. It has no methods for files or terminals."""

    def __init__(self, request: AcpRequest) -> None:
        self.prompted: str | None = None
        """The session, once it has been prompted. What comes before that is its history."""
        self._request = request
        self._message_id: str | None = None
        self._tools: dict[str, dict[str, Any]] = {}

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        if session_id != self.prompted:
            return
        if isinstance(update, schema.AgentMessageChunk) and isinstance(update.content, schema.TextContentBlock):
            if update.message_id != self._message_id:
                _report("message_end")
            self._message_id = update.message_id
            _report("text", text=update.content.text)
        elif isinstance(update, schema.ToolCall | schema.ToolCallUpdate):
            self._known_of(update)
        elif isinstance(update, schema.UsageUpdate):
            if update.cost and update.cost.currency == "USD":
                _report("cost", usd=update.cost.amount)
            # The totals of a resumed session have earlier turns in them.
            if update.cumulative_usage and not self._request.session:
                _report_tokens(update.cumulative_usage.model_dump(by_alias=True))

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: Sequence[schema.PermissionOption], **_: object
    ) -> schema.RequestPermissionResponse:
        tool = self._known_of(tool_call)
        paths = [part["path"] for part in (*tool.get("locations", ()), *tool.get("content", ())) if "path" in part]
        # Nothing is allowed or rejected for good, which the program would save in the user's settings.
        choices = {option.kind: option.option_id for option in options}
        choice = choices.get("allow_once") if is_granted(self._request, tool.get("kind"), paths) else None
        if choice is None:
            _report("refused", title=tool.get("title", "a tool"))
            choice = choices.get("reject_once")
        if choice is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=choice))

    def _known_of(self, update: schema.ToolCall | schema.ToolCallUpdate) -> dict[str, Any]:
        """Return what is known of a tool call. Each update has only the fields that have changed."""
        if update.tool_call_id not in self._tools:
            _report("message_end")
        tool = self._tools.setdefault(update.tool_call_id, {})
        tool |= update.model_dump(include={"kind", "title", "locations", "content"}, exclude_none=True)
        return tool


def _report_tokens(usage: dict[str, Any]) -> None:
    output = loose_json.count(usage, "outputTokens")
    total = loose_json.count(usage, "totalTokens")
    _report("tokens", input=max(total - output, loose_json.count(usage, "inputTokens")), output=output)


def _observe(event: StreamEvent) -> None:
    """Report the tokens in the response to a prompt. Programs send them there, but the package's schema drops them."""
    if usage := loose_json.nested(loose_json.nested(event.message, "result"), "usage"):
        _report_tokens(usage)


async def _converse(request: AcpRequest, program: ClientSideConnection, editor: _Editor) -> None:
    hello = await program.initialize(protocol_version=acp.PROTOCOL_VERSION)
    if hello.protocol_version != acp.PROTOCOL_VERSION:
        raise _Failure(f"It speaks version {hello.protocol_version} of ACP, not {acp.PROTOCOL_VERSION}.")
    abilities = hello.agent_capabilities or schema.AgentCapabilities()
    on_sessions = abilities.session_capabilities or schema.SessionCapabilities()
    can_resume = bool(abilities.load_session or on_sessions.resume)
    place: dict[str, Any] = {"cwd": request.workspace, "mcp_servers": []}
    if request.folders and on_sessions.additional_directories:
        place["additional_directories"] = list(request.folders)
    session: _Session
    if request.session is None:
        session = await program.new_session(**place)
        session_id = session.session_id
    else:
        session_id = request.session
        reopen = program.resume_session if on_sessions.resume else program.load_session
        try:
            session = await reopen(session_id=session_id, **place)
        except acp.RequestError:
            _report("session_lost")
            raise
    if request.mode:
        await program.set_session_mode(session_id=session_id, mode_id=request.mode)
    if request.model:
        await program.set_config_option(config_id=_model_option(session), session_id=session_id, value=request.model)
    editor.prompted = session_id
    prompt = schema.TextContentBlock(type="text", text=request.prompt)
    outcome = await program.prompt(session_id=session_id, prompt=[prompt])
    _report("done", stop_reason=outcome.stop_reason, session=session_id if can_resume else None)


def _model_option(session: _Session) -> str:
    for option in session.config_options or ():
        if option.category == "model":
            return option.id
    raise _Failure("It offers no choice of model. Leave the agent's model empty, and name one in its command.")


async def _exit_of(process: asyncio.subprocess.Process) -> None:
    # Process.wait also waits for the pipes, which a process that was left behind may hold open.
    while process.returncode is None:
        await asyncio.sleep(_POLL_SECONDS)


def _reason(error: Exception) -> str:
    if isinstance(error, _Failure):
        return str(error)
    if isinstance(error, acp.RequestError):
        advice = " Run the program yourself and sign in." if error.code == _AUTHENTICATION_REQUIRED else ""
        details = f" {json.dumps(error.data, ensure_ascii=False)}" if error.data else ""
        return f"{error}{details}{advice}"
    # The program's own last words on stderr say more than a closed pipe does.
    return "" if isinstance(error, ConnectionError) else f"Its reply was not understood: {error!r}"


async def _start(command: Sequence[str] | str) -> asyncio.subprocess.Process:
    pipe = asyncio.subprocess.PIPE
    limit = DEFAULT_STDIO_BUFFER_LIMIT_BYTES
    if isinstance(command, str):
        return await asyncio.create_subprocess_shell(command, stdin=pipe, stdout=pipe, limit=limit)
    return await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=limit)


async def _run(request: AcpRequest) -> None:
    try:
        process = await _start(request.command)
    except (OSError, ValueError) as error:
        _report("failed", reason=f"It cannot be run: {getattr(error, 'strerror', error)}.")
        return
    assert process.stdin
    editor = _Editor(request)
    program = acp.connect_to_agent(cast("acp.Client", editor), process.stdin, process.stdout, observers=[_observe])
    conversation = asyncio.create_task(_converse(request, program, editor))
    exited = asyncio.create_task(_exit_of(process))
    await asyncio.wait([conversation, exited], return_when=asyncio.FIRST_COMPLETED)
    process.stdin.close()
    await asyncio.wait([conversation, exited], timeout=_GRACE_SECONDS)
    if process.returncode is None:
        process.kill()
    failure = conversation.exception() if conversation.done() else ConnectionError()
    if isinstance(failure, Exception):
        _report("failed", reason=_reason(failure), exit_code=process.returncode)


if __name__ == "__main__":
    asyncio.run(_run(AcpRequest(**json.load(sys.stdin))))
