"""agent: create, change, start and stop persistent agents."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from agent_bridge.agents import profile as profiles
from agent_bridge.agents.fleet import Agents
from agent_bridge.agents.hub import DEFAULT_TIMEOUT
from agent_bridge.agents.records import AgentInfo
from agent_bridge.client import inputs, wording
from agent_bridge.client.folder import Folder
from agent_bridge.client.json_text import fields_of
from agent_bridge.protocol.errors import BridgeError

from . import output
from .asking import Key, Prompt, Seconds, show_answer, text_of
from .shared import given_body, refuse_in_sandbox

agent = Typer(name="agent", help="Persistent agents: peers with nobody at the keyboard.")

Runner = Literal["claude", "codex", "hermes", "openai", "command"]
Name = Annotated[str, Argument(metavar="NAME")]
Names = Annotated[list[str] | None, Argument(metavar="[NAME]...")]
All = Annotated[bool, Option("--all", help="Every agent of this project.")]
Code = Annotated[str | None, Option(help="A pairing code for it. The host needs none.")]
SystemPrompt = Annotated[str | None, Option(help="Its standing instructions.")]
PromptFile = Annotated[str | None, Option(help="Read those from a file; - is stdin.")]
Model = Annotated[str | None, Option(help="The model's name.")]
Description = Annotated[str | None, Option(help="What `discover` shows.")]
Allow = Annotated[list[str] | None, Option(metavar="PEER", help="Whom else it serves, or '*'. May be repeated.")]
AddAllow = Annotated[list[str] | None, Option(metavar="PEER", help="Serve this peer too. May be repeated.")]
Command = Annotated[str | None, Option(help="For the command runner: 'PROGRAM ARGS', run with no shell.")]
Plain = Annotated[bool | None, Option("--plain/--no-plain", help="The command gets the request alone.")]
BaseUrl = Annotated[str | None, Option(help="For the openai runner: the endpoint, ending in /v1.")]
KeyName = Annotated[str | None, Option(help="For the openai runner: the variable that holds its key.")]
Write = Annotated[bool | None, Option("--write/--read-only", help="Let its runner change things.")]
RunLimit = Annotated[str | None, Option("--timeout", help="For each run: seconds, or such as 15m.")]

_FOLLOW_SECONDS = 0.2


def agents() -> Agents:
    return Agents(peer=output.invocation.peer)


@agent.command()
def create(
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
    made = agents().create(name, code=code, **_changes(locals()))
    lines = [
        f"Created {made.name} in {wording.escape(str(made.path))}",
        output.command(f"next: agent-bridge agent start {made.name}"),
    ]
    warnings = agents().cautions(name)
    output.show(fields_of(made) | {"warnings": warnings}, lines, warnings)


@agent.command()
def update(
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
    changes = _changes(locals())
    if not (changes or add_allow):
        raise BridgeError("usage", "There is nothing to change.", "See: agent-bridge agent update --help")
    changed = agents().update(name, add_allow=add_allow or (), **changes)
    warnings = agents().cautions(name)
    output.show(fields_of(changed) | {"warnings": warnings}, _details(changed), warnings)


@agent.command("list")
def list_agents() -> None:
    """List all of your agents."""
    _show(agents().list(everywhere=True))


@agent.command()
def show(name: Name) -> None:
    """Show an agent's settings and prompt."""
    found, prompt = agents().get(name), agents().prompt(name)
    warnings = agents().cautions(name)
    output.show(
        fields_of(found) | {"prompt": prompt, "warnings": warnings},
        [*_details(found), *([f"prompt {wording.quote(prompt)}"] if prompt else [])],
        warnings,
    )


@agent.command()
def delete(name: Name) -> None:
    """Stop an agent, and delete its profile, memory and workspace."""
    agents().delete(name)
    output.show({"deleted": profiles.Profile(name).name}, ["Deleted."])


@agent.command()
def start(
    names: Names = None,
    all_: All = False,
    code: Code = None,
    restart: Annotated[bool, Option("--restart", help="Even if it is running, to give it this environment.")] = False,
    port: Annotated[int | None, Option(min=0, max=65535, help="Give one agent a JSON-RPC endpoint of its own.")] = None,
) -> None:
    """Start agents in the background. A folder with no bridge gets one on loopback."""
    refuse_in_sandbox(even_with_network=True)
    chosen = [name for name in _chosen(names, all_) if names or agents().get(name).runner != "none"]
    if port is not None:
        _start_with_endpoint(chosen, code, restart, port)
        return
    with output.working(f"Starting {len(chosen)}"):
        started = agents().start(*chosen, code=code, restart=restart) if chosen else []
    _show(started, [warning for one in started if one.allow for warning in agents().cautions(one.name)])


@agent.command()
def stop(names: Names = None, all_: All = False) -> None:
    """Stop agents. They stay peers, and keep their conversations."""
    refuse_in_sandbox(even_with_network=True)
    _show(agents().stop(*_chosen(names, all_)))


@agent.command()
def status(names: Names = None, all_: All = False) -> None:
    """Show whether agents are idle, busy or stopped. By default, all of this project's."""
    _show([agents().get(name) for name in _chosen(names, all_ or not names)])


@agent.command()
def logs(
    name: Name,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on as it writes more.")] = False,
    n: Annotated[int, Option("--n", "-n", min=1, help="How many of the last lines.")] = 50,
) -> None:
    """Show an agent's log."""
    if follow and output.invocation.json:
        raise BridgeError("usage", "--follow never ends, so it cannot print one JSON object.", "Give one of them.")
    path, lines = profiles.find(name).process.log, list[str]()
    for part in (path.with_name(f"{path.name}.1"), path):
        data = part.read_bytes() if part.exists() else b""
        lines += data.decode(errors="replace").splitlines()
    output.show({"lines": lines[-n:]}, list(map(wording.escape, lines[-n:])))
    at = len(data)
    while follow and path.parent.exists():
        time.sleep(_FOLLOW_SECONDS)
        with suppress(FileNotFoundError), path.open("rb") as file:
            # A shorter file is a new one, after a rotation.
            file.seek(at := at if path.stat().st_size >= at else 0)
            whole = b"".join(file.read().rpartition(b"\n")[:2])
            at += len(whole)
            output.show({}, list(map(wording.escape, whole.decode(errors="replace").splitlines())))


@agent.command()
def run(name: Name, prompt: Prompt, key: Key = None, timeout: Seconds = DEFAULT_TIMEOUT) -> None:
    """Ask one of your own agents. If it is stopped, it runs for just this."""
    refuse_in_sandbox(even_with_network=True)
    with output.working(f"Asking {name}"):
        answer = agents().run(name, text_of(prompt), timeout=timeout, key=key)
    show_answer(answer)


@agent.command()
def kill(name: Name) -> None:
    """End what an agent is running now. The agent stays up."""
    killed = agents().kill(name)
    output.show({"killed": killed}, ["Killed." if killed else "It was running nothing."])


def _start_with_endpoint(chosen: Sequence[str], code: str | None, restart: bool, port: int) -> None:
    from agent_bridge.gateways import door
    from agent_bridge.gateways.rpc.serving import MODULE

    if len(chosen) != 1:
        raise BridgeError("usage", "--port is for one agent.", "Start each with its own.")
    token, current = door.token_of(Folder.find()), agents().get(chosen[0]).port
    if port and port != current:
        # Before a running agent is stopped for it.
        door.listen(port)[0].close()
    (started,) = agents().launch(chosen, code, restart or not current or port not in (0, current), MODULE, [str(port)])
    url = f"http://127.0.0.1:{started.port}"
    fields = fields_of(started) | {"agents": [started], "url": url, "token": token}
    output.show(fields, [_line(started), output.command(url), f"Authorization: Bearer {token}"])


def _changes(given: dict[str, Any]) -> dict[str, Any]:
    """From a command's arguments, the keys of a profile."""
    prompt, limit = given_body(given["prompt"], given["prompt_file"], "--prompt"), given["timeout"]
    changes = {key: given[key] for key in profiles.Settings._fields if key in given}
    changes["prompt"] = None if prompt is None else inputs.body_text(prompt)
    changes["read_only"] = None if given["write"] is None else not given["write"]
    changes["timeout"] = f"{limit}s" if limit and limit[-1].isdigit() else limit
    return {key: value for key, value in changes.items() if value is not None}


def _chosen(names: Sequence[str] | None, every: bool) -> Sequence[str]:
    if bool(names) == every:
        raise BridgeError("usage", "Name the agents, or give --all.", "See them: agent-bridge agent list")
    return names or [one.name for one in agents().list()]


def _line(one: AgentInfo) -> str:
    parts = [
        f"{one.name} {one.state}",
        one.runner,
        one.port and f"port {one.port}",
        one.description and wording.quote(one.description),
    ]
    parts += [
        None if one.breaker == "closed" else f"breaker {one.breaker}",
        one.problem and wording.escape(one.problem),
    ]
    return output.styled(" · ".join(str(part) for part in parts if part), "dim" if one.state == "stopped" else "")


def _details(one: AgentInfo) -> list[str]:
    facts = [
        one.model and f"model {one.model}",
        "read-only" if one.read_only else "may write",
        f"serves {', '.join(('its owner', *one.allow))}",
    ]
    return [_line(one), wording.escape(" · ".join(filter(None, facts))), wording.escape(str(one.path))]


def _show(found: Sequence[AgentInfo], warnings: Sequence[str] = ()) -> None:
    """One agent's keys are at the top too."""
    output.show(
        (fields_of(found[0]) if len(found) == 1 else {}) | {"agents": found, "warnings": warnings},
        [*map(_line, found)] or ["No agents."],
        warnings,
    )
