"""Persistent agents: peers with nobody at the keyboard."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeAlias

from typer import Argument, Option

from agent_bridge.agents.records import AgentInfo, AgentState, Answer, BreakerState
from agent_bridge.api.agents import LocalAgents, is_embedded, open_log, runner_choices, runner_help
from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.cli.bodies import given_body
from agent_bridge.cli.hub_arguments import Key, Prompt, Seconds, read_prompt
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.live_answer import OnOutput, ask_and_show
from agent_bridge.cli.output import command_line, next_step, styled
from agent_bridge.config import input_files
from agent_bridge.presentation import wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol.errors import BridgeError

Runner: TypeAlias = Literal[runner_choices()]  # type: ignore[valid-type]
Name = Annotated[str, Argument(metavar="NAME", help="The agent's name.")]
Names = Annotated[list[str] | None, Argument(metavar="[NAME]...", help="The agents' names, unless --all is given.")]
All = Annotated[bool, Option("--all", help="Every agent of this project.")]
Code = Annotated[str | None, Option(help="A pairing code for it. The host needs none.")]
SystemPrompt = Annotated[str | None, Option(help="Its standing instructions.")]
PromptFile = Annotated[str | None, Option(help="Read those from a file; - is stdin.")]
Model = Annotated[str | None, Option(help="The model's name.")]
Description = Annotated[str | None, Option(help="What `discover` shows.")]
Allow = Annotated[list[str] | None, Option(metavar="PEER", help="Whom else it serves, or '*'. May be repeated.")]
AddAllow = Annotated[list[str] | None, Option(metavar="PEER", help="Serve this peer too. May be repeated.")]
Command = Annotated[str | None, Option(help=runner_help("command", "'PROGRAM ARGS', run with no shell."))]
Plain = Annotated[bool | None, Option("--plain/--no-plain", help="The command gets the request alone.")]
BaseUrl = Annotated[str | None, Option(help=runner_help("base_url", "the endpoint, ending in /v1."))]
KeyName = Annotated[str | None, Option(help=runner_help("api_key_env", "the variable that holds its key."))]
Write = Annotated[bool | None, Option("--write/--read-only", help="Let its runner change things.")]
RunLimit = Annotated[str | None, Option("--timeout", help="For each run: seconds, or such as 15m.")]


def create(
    call: Invocation,
    name: Name,
    runner: Annotated[Runner, Option(help="What does its thinking.")],
    prompt: SystemPrompt = None,
    prompt_file: PromptFile = None,
    model: Model = None,
    description: Description = None,
    allow: Allow = None,
    command: Command = None,
    plain: Plain = None,
    base_url: BaseUrl = None,
    api_key_env: KeyName = None,
    write: Write = None,
    timeout: RunLimit = None,
    code: Code = None,
) -> None:
    """Create an agent's profile."""
    agents = call.project.agents()
    settings = _given(
        prompt=_system_prompt(call, prompt, prompt_file),
        model=model,
        description=description,
        allow=allow,
        read_only=None if write is None else not write,
        timeout=_with_unit(timeout),
        command=command,
        plain=plain,
        base_url=base_url,
        api_key_env=api_key_env,
    )
    created = agents.create(name, runner, code=code, **settings)
    lines = [
        f"Created {created.name} in {wording.escape(str(created.path))}",
        next_step(f"agent-bridge agent start {created.name}"),
    ]
    warnings = agents.cautions(name)
    call.output.show(fields_of(created) | {"warnings": warnings}, lines, warnings)


def update(
    call: Invocation,
    name: Name,
    runner: Annotated[Runner | None, Option(help="What does its thinking.")] = None,
    prompt: SystemPrompt = None,
    prompt_file: PromptFile = None,
    model: Model = None,
    description: Description = None,
    allow: Allow = None,
    add_allow: AddAllow = None,
    command: Command = None,
    plain: Plain = None,
    base_url: BaseUrl = None,
    api_key_env: KeyName = None,
    write: Write = None,
    timeout: RunLimit = None,
) -> None:
    """Change an agent, from its next request on. --allow replaces the list, and --add-allow adds to it."""
    changes = _given(
        prompt=_system_prompt(call, prompt, prompt_file),
        runner=runner,
        model=model,
        description=description,
        allow=allow,
        read_only=None if write is None else not write,
        timeout=_with_unit(timeout),
        command=command,
        plain=plain,
        base_url=base_url,
        api_key_env=api_key_env,
    )
    if not (changes or add_allow):
        raise BridgeError("usage", "There is nothing to change.", "See: agent-bridge agent update --help")
    agents = call.project.agents()
    changed = agents.update(name, add_allow=add_allow or (), **changes)
    warnings = agents.cautions(name)
    call.output.show(fields_of(changed) | {"warnings": warnings}, _details(changed), warnings)


def list_agents(call: Invocation) -> None:
    """List all of your agents."""
    _show(call, call.project.agents().list(everywhere=True))


def show(call: Invocation, name: Name) -> None:
    """Show an agent's settings and prompt."""
    agents = call.project.agents()
    agent = agents.get(name)
    prompt = agents.prompt(name)
    warnings = agents.cautions(name)
    lines = _details(agent)
    if prompt:
        lines.append(f"prompt {wording.quote(prompt)}")
    call.output.show(fields_of(agent) | {"prompt": prompt, "warnings": warnings}, lines, warnings)


def delete(call: Invocation, name: Name) -> None:
    """Stop an agent, and delete its profile, memory and workspace."""
    agents = call.project.agents()
    agents.delete(name)
    call.output.show({"deleted": agents.stored_name(name)}, ["Deleted."])


def start(
    call: Invocation,
    names: Names = None,
    all_: All = False,
    code: Code = None,
    restart: Annotated[bool, Option("--restart", help="Even if it is running, to give it this environment.")] = False,
    port: Annotated[int | None, Option(min=0, max=65535, help="Give one agent a JSON-RPC endpoint of its own.")] = None,
) -> None:
    """Start agents in the background. A folder with no bridge gets one on loopback."""
    call.refuse_in_sandbox(even_with_network=True)
    agents = call.project.agents()
    chosen = _chosen(agents, names, is_all=all_)
    if all_:
        chosen = [name for name in chosen if not is_embedded(agents.get(name).runner)]
    if port is not None:
        _start_with_endpoint(call, agents, chosen, port, code=code, restart=restart)
        return
    with call.output.spinner(f"Starting {len(chosen)}"):
        try:
            started = agents.start(*chosen, code=code, restart=restart) if chosen else []
        finally:
            # One agent's failure leaves the others running, and they need supervising.
            if any(agent.pid for agent in agents.list()):
                call.daemon.start()
    warnings = [warning for agent in started if agent.allow for warning in agents.cautions(agent.name)]
    _show(call, started, warnings)


def stop(call: Invocation, names: Names = None, all_: All = False) -> None:
    """Stop agents. They stay peers, and keep their conversations."""
    call.refuse_in_sandbox(even_with_network=True)
    agents = call.project.agents()
    _show(call, agents.stop(*_chosen(agents, names, is_all=all_)))


def status(call: Invocation, names: Names = None, all_: All = False) -> None:
    """Show whether agents are idle, busy or stopped. By default, all of this project's."""
    agents = call.project.agents()
    chosen = _chosen(agents, names, is_all=all_ or not names)
    _show(call, [agents.get(name) for name in chosen])


def logs(
    call: Invocation,
    name: Name,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on as it writes more.")] = False,
    n: Annotated[int, Option("--n", "-n", min=1, help="How many of the last lines.")] = 50,
) -> None:
    """Show an agent's log."""
    if follow and call.output.is_json:
        raise BridgeError("usage", "--follow never ends, so it cannot print one JSON object.", "Give one of them.")
    log = open_log(call.context, name)
    _show_log(call, log.tail(n))
    if follow:
        for lines in log.follow():
            _show_log(call, lines)


def run(call: Invocation, name: Name, prompt: Prompt, key: Key = None, timeout: Seconds = DEFAULT_TIMEOUT) -> None:
    """Ask one of your own agents. If it is stopped, it runs for just this."""
    call.refuse_in_sandbox(even_with_network=True)
    agents = call.project.agents()
    text = read_prompt(call, prompt)

    def asking(on_output: OnOutput) -> Answer:
        return agents.run(name, text, timeout=timeout, key=key, on_output=on_output)

    ask_and_show(call.output, f"Asking {name}", asking)


def kill(call: Invocation, name: Name) -> None:
    """End what an agent is running now. The agent stays up."""
    killed = call.project.agents().kill(name)
    call.output.show({"killed": killed}, ["Killed." if killed else "It was running nothing."])


def _start_with_endpoint(
    call: Invocation, agents: LocalAgents, chosen: Sequence[str], port: int, *, code: str | None, restart: bool
) -> None:
    # The gateways load starlette and uvicorn, which no other use of this command needs.
    from agent_bridge.gateways import auth, http_server
    from agent_bridge.gateways.rpc.serving import MODULE

    if len(chosen) != 1:
        raise BridgeError("usage", "--port is for one agent.", "Start each with its own.")
    name = chosen[0]
    token = auth.token_of(call.project)
    current_port = agents.get(name).port
    is_other_port = port not in (0, current_port)
    if is_other_port:
        # Find out that the port is taken before a running agent is stopped for it.
        http_server.listen(port).close()
    needs_restart = restart or is_other_port or not current_port
    started = agents.start_as(name, MODULE, [str(port)], code=code, restart=needs_restart)
    call.daemon.start()
    url = f"http://127.0.0.1:{started.port}"
    fields = fields_of(started) | {"agents": [started], "url": url, "token": token}
    call.output.show(fields, [_line(started), command_line(url), f"Authorization: Bearer {token}"])


def _given(**settings: object) -> dict[str, Any]:
    """Return the settings whose flags were given."""
    return {key: value for key, value in settings.items() if value is not None}


def _system_prompt(call: Invocation, text: str | None, file: str | None) -> str | None:
    given = given_body(call, text, file, "--prompt")
    return None if given is None else input_files.body_text(call.context, given)


def _with_unit(span: str | None) -> str | None:
    """Return a span as `agent.toml` holds it. On the command line, a bare number is seconds."""
    return f"{span}s" if span and span[-1].isdigit() else span


def _chosen(agents: LocalAgents, names: Sequence[str] | None, *, is_all: bool) -> Sequence[str]:
    if bool(names) == is_all:
        raise BridgeError("usage", "Name the agents, or give --all.", "See them: agent-bridge agent list")
    return names or [agent.name for agent in agents.list()]


def _show(call: Invocation, agents: Sequence[AgentInfo], warnings: Sequence[str] = ()) -> None:
    """Show a line for each agent. In JSON, a single agent's keys are also at the top."""
    fields = fields_of(agents[0]) if len(agents) == 1 else {}
    lines = [_line(agent) for agent in agents]
    call.output.show(fields | {"agents": agents, "warnings": warnings}, lines or ["No agents."], warnings)


def _show_log(call: Invocation, lines: Sequence[str]) -> None:
    call.output.show({"lines": lines}, [wording.escape(line) for line in lines])


def _line(agent: AgentInfo) -> str:
    parts = [f"{agent.name} {agent.condition.replace('_', ' ')}"]
    if agent.runner:
        parts.append(agent.runner)
    if agent.port:
        parts.append(f"port {agent.port}")
    if agent.description:
        parts.append(wording.quote(agent.description))
    if agent.breaker != BreakerState.CLOSED:
        parts.append(f"breaker {agent.breaker.replace('_', ' ')}")
    if agent.problem:
        parts.append(wording.escape(agent.problem))
    return styled(" · ".join(parts), "dim" if agent.condition == AgentState.STOPPED else "")


def _details(agent: AgentInfo) -> list[str]:
    facts = [f"model {agent.model}"] if agent.model else []
    facts.append("read-only" if agent.read_only else "may write")
    facts.append(f"serves {', '.join(('its owner', *agent.allow))}")
    return [_line(agent), wording.escape(" · ".join(facts)), wording.escape(str(agent.path))]


SUBCOMMANDS = {
    "create": create,
    "update": update,
    "list": list_agents,
    "show": show,
    "delete": delete,
    "start": start,
    "stop": stop,
    "status": status,
    "logs": logs,
    "run": run,
    "kill": kill,
}
