"""Every section, by the name of its snapshot. Each takes a `Program` and returns a `Surface`."""

from . import (
    environment,
    help_pages,
    http_routes,
    json_agents,
    json_mail,
    json_tasks,
    mcp_tools,
    python_names,
    python_results,
    rpc_methods,
)

JSON_SECTIONS = {
    "json_agents": json_agents.observe,
    "json_mail": json_mail.observe,
    "json_tasks": json_tasks.observe,
}
QUICK_SECTIONS = {
    "python_names": python_names.observe,
    "documented_variables": environment.observe_docs,
    "help_pages": help_pages.observe,
}
SECTIONS = {
    **QUICK_SECTIONS,
    **JSON_SECTIONS,
    "environment": environment.observe,
    "http_routes": http_routes.observe,
    "mcp_tools": mcp_tools.observe,
    "python_results": python_results.observe,
    "rpc_methods": rpc_methods.observe,
}
