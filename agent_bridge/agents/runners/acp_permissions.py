"""The answer to an ACP program that asks for permission, since nobody is there to give one."""

from collections.abc import Sequence
from pathlib import Path

from .acp_request import AcpRequest

_KINDS_ON_FILES = ("read", "search", "edit", "delete", "move")
# Whoever may write these can have commands run, by a hook, a plugin or an allow rule.
_SETTINGS = frozenset(
    ".agent-bridge .agents .claude .codex .env .gemini .git .mcp.json .opencode opencode.json opencode.jsonc".split()  # noqa: SIM905
)


def is_granted(request: AcpRequest, kind: str | None, paths: Sequence[str]) -> bool:
    """Return whether a tool may run. Only an agent that may write is granted anything: work on its own files."""
    if request.read_only or kind not in _KINDS_ON_FILES or not paths:
        return False
    return all(_is_own_file(request, path) for path in paths)


def _is_own_file(request: AcpRequest, typed: str) -> bool:
    try:
        path = Path(request.workspace, typed).resolve()
    except (OSError, RuntimeError, ValueError):
        return False
    if typed.startswith("~") or any(path.is_relative_to(private) for private in request.private_paths):
        return False
    roots = [Path(folder).resolve() for folder in (request.workspace, *request.folders)]
    inside = [path.relative_to(root) for root in roots if path.is_relative_to(root)]
    return any(_SETTINGS.isdisjoint(part.lower() for part in relative.parts) for relative in inside)
