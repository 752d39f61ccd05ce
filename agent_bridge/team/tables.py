"""What `agent-bridge.toml` may hold. The coordinator's table is checked as its rules file is."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from agent_bridge.agents import profile as profiles
from agent_bridge.agents.runners import is_embedded
from agent_bridge.agents.settings_file import DEFAULTS, AgentToml
from agent_bridge.agents.urls import is_http_url
from agent_bridge.config import toml_file
from agent_bridge.config.toml_file import BadValue, Role, Table, Texts
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError

Port = Annotated[int, toml_file.between(0, 65_535)]
_NO_RUNNER = "none"


def _agent_name(typed: str) -> str:
    try:
        name = profiles.checked_name(names.role(typed))
    except BridgeError as error:
        raise BadValue("is not a name that an agent may have", f"{error.message} {error.fix}") from None
    if name != typed:
        raise BadValue("is not spelled as an agent's name is", f"Write it as {name}.")
    return name


def _webhook_name(typed: str) -> str:
    try:
        return names.slug(typed, "name")
    except BridgeError as error:
        raise BadValue("is not a name that a webhook may have", error.fix) from None


def with_agent_defaults(table: object) -> object:
    """Return an agent's table with the keys of `agent.toml` that it leaves out. A program needs no runner."""
    if not isinstance(table, Mapping):
        return table
    return toml_file.with_defaults(table, DEFAULTS | ({"runner": _NO_RUNNER} if table.get("program") else {}))


class AgentTable(AgentToml):
    """`[agents.NAME]`: the keys of `agent.toml`, and what else makes an agent."""

    prompt: str | None = None
    prompt_file: str | None = None
    skills: Texts = Field(default=[])
    port: Port | None = None
    program: Texts = Field(default=[])

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.prompt is not None and self.prompt_file is not None:
            raise BadValue("cannot go with prompt", "Keep one of them.", key="prompt_file")
        if is_embedded(self.runner) and not self.program:
            fix = 'Name the Python program that serves it, such as ["python", "worker.py"].'
            raise BadValue("is needed by an agent with no runner", fix, key="program")
        return self

    def how_to_set(self, key: str) -> str:
        return "Add it."


class RpcTable(Table):
    port: Port = 3100
    lan: bool = False
    webhooks: dict[Annotated[str, AfterValidator(_webhook_name)], Role] = Field(default={})
    public_url: str = ""

    @field_validator("public_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if url and ("@" in url or not is_http_url(url)):
            raise BadValue(
                "must be a URL with no password in it", "Give the one that the sender posts to, with no path."
            )
        return url


def _check_tool_sets(chosen: list[str]) -> list[str]:
    if not set(chosen) <= {"agents", "kanban"}:
        raise BadValue("may hold agents and kanban")
    return sorted(set(chosen))


class McpTable(Table):
    port: Port = 3099
    with_: Annotated[Texts, AfterValidator(_check_tool_sets)] = Field(default=[], alias="with")

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, value: object) -> object:
        # `with` cannot be a field's name in Python, and `Table` goes by those.
        for key in value if isinstance(value, dict) else ():
            if key not in ("port", "with"):
                raise BadValue("is not a known key", "The keys here are: port, with.", key=key)
        return value


class DashboardTable(Table):
    port: Port = 0


class GatewaysTable(Table):
    rpc: RpcTable | None = None
    mcp: McpTable | None = None


class TeamToml(Table):
    agents: dict[
        Annotated[str, AfterValidator(_agent_name)], Annotated[AgentTable, BeforeValidator(with_agent_defaults)]
    ] = Field(default={})
    gateways: GatewaysTable = GatewaysTable()
    dashboard: DashboardTable | None = None
    coordinator: dict[str, Any] | None = None
