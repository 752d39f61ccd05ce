"""What an MCP tool is, and the parts of its schema. The dispatcher checks arguments against `Tool.schema`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from agent_bridge.presentation import plain

from .call import Call

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
TEXTS: Schema = {"type": "array", "items": TEXT}
COUNT: Schema = {"type": "integer", "minimum": 1}
SECONDS: Schema = {"type": "number", "minimum": 0, "description": "seconds"}
# The default timeout of a tool that waits, in seconds. Many clients give up on a call after a minute.
WAIT_SECONDS = 50


def about(schema: Schema, description: str) -> Schema:
    """Return the schema with a description for the model."""
    return schema | {"description": description}


def one_of(choices: str) -> Schema:
    """Return the schema of a string that is one of these words, which are separated by spaces."""
    return {"type": "string", "enum": choices.split()}


class Tool(NamedTuple):
    """A tool that the server offers: what a client is told about it, and the function that runs it."""

    name: str
    description: str
    run: Callable[[Call], object]
    """Returns text, or else a value that is shown as JSON."""
    properties: dict[str, Schema]
    required: tuple[str, ...] = ()

    @property
    def schema(self) -> Schema:
        """The JSON Schema of the tool's arguments."""
        schema: Schema = {"type": "object", "properties": self.properties}
        if self.required:
            schema["required"] = list(self.required)
        return schema


def brief(record: object, names: str) -> dict[str, Any]:
    """Return those of a record's named fields that hold something. The names are separated by spaces."""
    fields = {name: getattr(record, name) for name in names.split()}
    return {name: value for name, value in fields.items() if value not in (None, "", ())}


def brief_marked(record: object, names: str) -> dict[str, Any]:
    """Like `brief`, with a warning on any role that could pass for the user."""
    fields = brief(record, names)
    return {name: plain.marked(value) if name.endswith(("role", "winner")) else value for name, value in fields.items()}
