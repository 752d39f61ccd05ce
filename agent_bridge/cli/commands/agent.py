"""Persistent agents: peers with nobody at the keyboard."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeAlias

from typer import Argument, Option

from agent_bridge.agents.records import AgentInfo, AgentState, Answer, BreakerState
from agent_bridge.api.agents import LocalAgents, Settings, can_be_read_only, open_log, runner_choices, runner_help
from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.cli.bodies import given_body
from agent_bridge.cli.hub_arguments import Files, Key, Prompt, Redact, Seconds, read_prompt
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.live_answer import OnOutput, ask_and_show
from agent_bridge.cli.output import command_line, next_step, styled
from agent_bridge.cli.restoring import bring_back, whats_missing
from agent_bridge.config import input_files
from agent_bridge.presentation import wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol.errors import BridgeError

_IN_A_PROGRAM = "It lives in a Python program. Run the program that calls its `serve`."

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
Command = Annotated[str | None, Option(help=runner_help("command", '"PROGRAM ARGS", run with no shell.'))]
Plain = Annotated[bool | None, Option("--plain/--no-plain", help="The command gets the request alone.")]
BaseUrl = Annotated[str | None, Option(help=runner_help("base_url", "the endpoint, ending in /v1."))]
KeyName = Annotated[str | None, Option(help=runner_help("api_key_env", "the variable that holds its key."))]
Write = Annotated[bool | None, Option("--write/--read-only", help="Let its runner change things.")]
RunLimit = Annotated[str | None, Option("--timeout", help="For each run: seconds, or such as 15m.")]
Cwd = Annotated[str | None, Option(metavar="FOLDER", help="Where it works, such as a repository. '' is its workspace.")]
Concurrency = Annotated[int | None, Option(help="How many conversations it takes at once.")]
DailyUsd = Annotated[float | None, Option(help="The most that it spends in a day. 0 is no limit.")]
DailyTokens = Annotated[int | None, Option(help="The most tokens that it uses in a day. 0 is no limit.")]
Methods = Annotated[
    list[str] | None, Option(metavar="PEER:METHOD", help="A method that its model may call, or ''. May be repeated.")
]
Provider = Annotated[Literal["sqlite", "postgres"] | None, Option(help="Where its memory is kept.")]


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
    cwd: Cwd = None,
    concurrency: Concurrency = None,
    daily_usd: DailyUsd = None,
    daily_tokens: DailyTokens = None,
    method: Methods = None,
    memory_provider: Provider = None,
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
        cwd=cwd,
        concurrency=concurrency,
        daily_usd=daily_usd,
        daily_tokens=daily_tokens,
        methods=method,
        memory={"provider": memory_provider} if memory_provider else None,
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
    cwd: Cwd = None,
    concurrency: Concurrency = None,
    daily_usd: DailyUsd = None,
    daily_tokens: DailyTokens = None,
    method: Methods = None,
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
        cwd=cwd,
        concurrency=concurrency,
        daily_usd=daily_usd,
        daily_tokens=daily_tokens,
        methods=method,
    )
    if not (changes or add_allow):
        raise BridgeError("usage", "There is nothing to change.", "See: agent-bridge agent update --help")
    agents = call.project.agents()
    changed = agents.update(name, add_allow=add_allow or (), **changes)
    warnings = agents.cautions(name)
    if agents.is_in_team(name):
        warnings.append(f"{changed.name} is in agent-bridge.toml. Make the change there too, or `up` may undo it.")
    settings = _settings(agents, changed)
    fields = fields_of(changed) | _more_fields(settings) | {"warnings": warnings}
    call.output.show(fields, _details(changed, settings), warnings)


def list_agents(call: Invocation) -> None:
    """List all of your agents."""
    _show(call, call.project.agents().list(everywhere=True))


def show(call: Invocation, name: Name) -> None:
    """Show an agent's settings and prompt."""
    agents = call.project.agents()
    agent = agents.get(name)
    prompt = agents.prompt(name)
    warnings = agents.cautions(name)
    settings = _settings(agents, agent)
    lines = _details(agent, settings)
    if prompt:
        lines.append(f"prompt {wording.quote(prompt)}")
    fields = fields_of(agent) | _more_fields(settings) | {"prompt": prompt, "warnings": warnings}
    call.output.show(fields, lines, warnings)


def export(
    call: Invocation,
    force: Annotated[bool, Option("--force", help="Replace the file that is there.")] = False,
    stdout: Annotated[bool, Option("--stdout", help="Print it, and write nothing.")] = False,
) -> None:
    """Write agent-bridge.toml from what this project runs now."""
    from agent_bridge.team.project import TeamProject  # It loads pydantic, which most of these commands do without.

    exported = TeamProject(call.context, call.peer).export(force=force, writes=not stdout)
    written = [wording.escape(f"Wrote {call.context.shown(path)}") for path in exported.files]
    lines = [wording.escape(line) for line in exported.text.split("\n")[:-1]] if stdout else written
    call.output.show(fields_of(exported), lines, exported.warnings)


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
    in_programs = [name for name in chosen if all_ and agents.needs_its_program(name)]
    chosen = [name for name in chosen if name not in in_programs]
    if port is not None:
        _start_with_endpoint(call, agents, chosen, port, code=code, restart=restart)
        return
    with call.output.spinner(f"Starting {len(chosen)}"):
        problems = bring_back(call) if all_ else {}
        try:
            started = agents.start(*chosen, code=code, restart=restart) if chosen else []
        finally:
            # One agent's failure leaves the others running, and they need supervising.
            if any(agent.pid for agent in agents.list()):
                call.daemon.start()
    doubtful = [agent for agent in started if agent.allow or agent.runner == "command"]
    warnings = [warning for agent in doubtful for warning in agents.cautions(agent.name)]
    if all_:
        warnings += whats_missing(call, problems | {f"agent {name}": _IN_A_PROGRAM for name in in_programs})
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


def run(
    call: Invocation,
    name: Name,
    prompt: Prompt,
    key: Key = None,
    timeout: Seconds = DEFAULT_TIMEOUT,
    file: Files = None,
    redact: Redact = False,
) -> None:
    """Ask one of your own agents. If it is stopped, it runs for just this."""
    call.refuse_in_sandbox(even_with_network=True)
    agents = call.project.agents()
    text = read_prompt(call, prompt)

    def asking(on_output: OnOutput) -> Answer:
        return agents.run(
            name,
            text,
            timeout=timeout,
            key=key,
            on_output=on_output,
            files=file or (),
            redact=redact,
            on_warning=call.output.warnings.append,
        )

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
    counts = Counter(agent.name for agent in agents)
    lines = [_line(agent, with_project=counts[agent.name] > 1) for agent in agents]
    call.output.show(fields | {"agents": agents, "warnings": warnings}, lines or ["No agents."], warnings)


def _show_log(call: Invocation, lines: Sequence[str]) -> None:
    call.output.show({"lines": lines}, [wording.escape(line) for line in lines])


def _line(agent: AgentInfo, *, with_project: bool = False) -> str:
    parts = [f"{agent.name} {agent.condition.replace('_', ' ')}"]
    if with_project and agent.project:
        parts.append(f"of {wording.escape(str(agent.project))}")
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


def _settings(agents: LocalAgents, agent: AgentInfo) -> Settings | None:
    return agents.settings(agent.name) if agent.runner else None


def _more_fields(settings: Settings | None) -> dict[str, object]:
    """Return the settings that `AgentInfo` lacks. There are none for an agent that cannot read its own."""
    if settings is None:
        return {}
    fields = {key: getattr(settings, key) for key in ("cwd", "concurrency", "daily_usd", "daily_tokens", "methods")}
    return fields | {"memory": settings.memory._asdict()}


def _more_facts(settings: Settings) -> list[str]:
    """Return the same settings in words, where they are not the defaults."""
    facts = [f"works in {settings.cwd}"] if settings.cwd else []
    if settings.concurrency > 1:
        facts.append(f"{settings.concurrency} conversations at once")
    if settings.daily_usd:
        facts.append(f"${settings.daily_usd:,g} a day")
    if settings.daily_tokens:
        facts.append(f"{settings.daily_tokens:,} tokens a day")
    if settings.methods:
        facts.append(f"may call {', '.join(settings.methods)}")
    if settings.memory.provider != "sqlite":
        facts.append(f"memory in {settings.memory.provider}")
    return facts


def _details(agent: AgentInfo, settings: Settings | None) -> list[str]:
    facts = [f"model {agent.model}"] if agent.model else []
    if can_be_read_only(agent.runner):
        facts.append("read-only" if agent.read_only else "may write")
    else:
        facts.append("does whatever its program does")
    facts.append(f"serves {', '.join(('its owner', *agent.allow))}")
    facts += _more_facts(settings) if settings else []
    return [_line(agent), wording.escape(" · ".join(facts)), wording.escape(str(agent.path))]


SUBCOMMANDS = {
    "create": create,
    "update": update,
    "list": list_agents,
    "show": show,
    "export": export,
    "delete": delete,
    "start": start,
    "stop": stop,
    "status": status,
    "logs": logs,
    "run": run,
    "kill": kill,
}
