"""Guessing a peer's role from the files of its project."""

import re
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Roster
from agent_bridge.system import text

_MANIFEST_BYTES = 200_000
# Where monorepos keep their parts, one level further down.
_WORKSPACES = ("apps", "packages", "services")
_NOT_PARTS = ("node_modules", "vendor", "venv", "docs", "examples", "tests", "test", "build", "dist", "target")

_PYTHON_SERVERS = r"\b(django|flask|fastapi|starlette|aiohttp|litestar|sanic|tornado|falcon)\b"
_GRADLE = "build.gradle build.gradle.kts settings.gradle settings.gradle.kts gradle/libs.versions.toml"
# A role, the files that may show it, and what they must hold.
_SIGNS = (
    ("mobile", "pubspec.yaml", r"\bflutter\b"),
    ("mobile", "package.json", r'"(react-native|expo|@capacitor/core|@nativescript/core)"\s*:'),
    ("mobile", _GRADLE, r"com\.android\.|android\.application"),
    ("mobile", "AndroidManifest.xml app/src/main/AndroidManifest.xml Podfile *.xcodeproj *.xcworkspace", ""),
    ("mobile", "Package.swift", r"\.iOS\("),
    ("backend", "package.json", r'"(express|fastify|koa|hono|@nestjs/core|@hapi/hapi|@adonisjs/core)"\s*:'),
    ("backend", "pyproject.toml requirements*.txt Pipfile setup.py", _PYTHON_SERVERS),
    ("backend", f"pom.xml {_GRADLE}", r"spring|ktor-server|quarkus|micronaut"),
    ("backend", "go.mod", r"gin-gonic|labstack/echo|gofiber|go-chi|gorilla/mux|grpc"),
    ("backend", "main.go cmd/*/main.go", r"ListenAndServe"),
    ("backend", "Cargo.toml", r"\b(axum|actix-web|rocket|warp)\b"),
    ("backend", "Gemfile", r"\b(rails|sinatra)\b"),
    ("backend", "composer.json", r"laravel/|symfony/|slim/"),
    ("backend", "mix.exs", r":phoenix\b"),
    ("backend", "*.csproj", r"Sdk\.Web"),
    ("backend", "Package.swift", r"\bvapor\b"),
    ("backend", "manage.py", ""),
    ("frontend", "package.json", r'"(react-dom|react|vue|svelte|@angular/core|solid-js|preact|next|nuxt|astro)"\s*:'),
    ("frontend", "index.html", ""),
)
_SERVER_ROUTES = "pages/api src/pages/api app/api src/app/api server/api src/routes/api"


def infer(project: Path, *, default: str | None = None) -> str:
    """Return the one role that a project's files show. Raises if they show several, or none and there is no default."""
    found = _roles(project)
    if not found:
        found = {role for part in _parts(project) for role in _roles(part)}
    if len(found) == 1:
        return found.pop()
    if default and not found:
        return default
    listed = " and ".join(sorted(found))
    cause = f"This project looks like both {listed}." if found else "This project's role is unclear."
    raise BridgeError("which_role", cause, "Run the same command with --role backend, mobile, frontend or another.")


def free_guest_role(roster: Roster) -> str:
    """Return `guest`, or if a peer has that, the first of `guest-2`, `guest-3` and so on that none has."""
    taken = {member.role for member in roster.present}
    numbered = (f"guest-{number}" for number in count(2))
    return next(role for role in chain(["guest"], numbered) if role not in taken)


def _roles(folder: Path) -> set[str]:
    found = {role for role, patterns, sign in _SIGNS if _shows(folder, patterns, sign)}
    if "mobile" in found:
        # React Native and Capacitor apps are built from the same parts as web apps.
        found.discard("frontend")
    if "frontend" in found and _shows(folder, _SERVER_ROUTES, ""):
        found.add("backend")
    return found


def _parts(project: Path) -> Iterator[Path]:
    """Yield the folders that may be the parts of a monorepo."""
    for pattern in ("*/", *(f"{workspace}/*/" for workspace in _WORKSPACES)):
        for part in project.glob(pattern):
            if not part.name.startswith(".") and part.name not in _NOT_PARTS:
                yield part


def _shows(folder: Path, patterns: str, sign: str) -> bool:
    """Tell whether a path that matches one of the patterns holds the sign. With no sign, it only has to exist."""
    for pattern in patterns.split():
        try:
            for path in folder.glob(pattern):
                if not sign or (path.is_file() and re.search(sign, _read(path), re.IGNORECASE)):
                    return True
        except OSError:
            continue
    return False


def _read(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MANIFEST_BYTES)
    return text.decode(data, errors="replace")
