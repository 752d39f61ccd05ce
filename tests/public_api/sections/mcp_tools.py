"""The MCP tools that each flag adds, with their input schemas."""

import asyncio

from mcp import Client, StdioServerParameters

from tests.public_api.surface import Surface
from tests.support.projects import PROGRAM

_COMMANDS = ("mcp", "mcp --with agents --with kanban", "mcp --with kanban")
# Every other keyword of JSON Schema narrows what a caller may send.
_NOT_A_CONSTRAINT = ("default", "description", "enum", "examples", "items", "properties", "required", "title", "type")


def observe(program):
    surface = Surface()
    project = program.project("empty")
    for command in _COMMANDS:
        for tool in asyncio.run(_list_tools(project, command)):
            surface[command].offers.add(f"has {tool.name}")
            describe_schema(surface, tool.name, tool.input_schema)
    return surface


async def _list_tools(project, command):
    executable, *arguments = [*project.prefix, PROGRAM, *command.split()]
    server = StdioServerParameters(command=executable, args=arguments, cwd=project.path, env=project.world.env)
    async with Client(server) as client:
        listed = await client.list_tools()
    return listed.tools


def describe_schema(surface, subject, schema):
    """Add a schema to the surface, with a subject for each property within it."""
    entry = surface[subject]
    types = schema.get("type", [])
    entry.offers.update(f"may be of type {name}" for name in ([types] if isinstance(types, str) else types))
    entry.requires.update(schema.get("required", ()))
    if "enum" in schema:
        entry.requires.add("one of its choices")
        entry.offers.update(f"may be {choice}" for choice in schema["enum"])
    for keyword, value in schema.items():
        if keyword not in _NOT_A_CONSTRAINT:
            entry.requires.add(f"{keyword} {value}")
    for name, member in schema.get("properties", {}).items():
        describe_schema(surface, f"{subject}.{name}", member)
    if "items" in schema:
        describe_schema(surface, f"{subject}[]", schema["items"])
