"""Where a stranger can install this program from. It is on no package index, so only this installation can say."""

import json
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import git
from agent_bridge.system.context import Context

VARIABLE = "AGENT_BRIDGE_INSTALL_SOURCE"
_GIT_SECONDS = 5
# Between double quotes, no shell acts on these. There is no `?`, since a query often holds a token.
_QUOTABLE = r"[\w/][\w.:/@+~=#-]*(?:%20[\w.:/@+~=#-]*)?"
_SHORT_SSH = r"git@(?P<host>[\w.-]+):/?(?P<path>.+)"


def install_command(context: Context) -> str | None:
    """Return the line that installs this program, or None if no source is known. Raises if the variable is unusable."""
    named = context.env.get(VARIABLE, "").strip()
    source = _named_source(named) if named else _recorded_source(context)
    if source is None:
        return None
    return f'uv tool install "{source}"' if re.search(r"[#~%]", source) else f"uv tool install {source}"


def _named_source(named: str) -> str:
    """Return the source in the variable. A bare name is refused, since an index would give a stranger's package."""
    is_archive = named.partition("#")[0].endswith((".whl", ".tar.gz", ".zip"))
    if re.match(r"/|[A-Za-z]:[/\\]", named):
        path = named.replace("\\", "/")
        source = path if re.fullmatch(_QUOTABLE, path) else None
    else:
        source = _shareable(named) if is_archive else _git_source(named.removeprefix("git+"))
    if source is None:
        fix = "Set it to a git URL, or to the URL or absolute path of a wheel, with no query or space."
        raise BridgeError("bad_setting", f"{VARIABLE} is not a place to install from.", fix)
    return source


def _recorded_source(context: Context) -> str | None:
    """Return the source that the installer recorded, as PEP 610 has it. For a local clone, it is the clone's remote."""
    with suppress(metadata.PackageNotFoundError, OSError, ValueError):
        record = json.loads(metadata.distribution("agent-bridge").read_text("direct_url.json") or "{}")
        match record:
            case {"url": str(url)} if url.startswith("file:"):
                return _remote_of(Path(url2pathname(urlsplit(url).path)), context)
            case {"url": str(url), "vcs_info": {"vcs": "git"} as vcs}:
                revision = f"@{vcs['requested_revision']}" if vcs.get("requested_revision") else ""
                part = f"#subdirectory={record['subdirectory']}" if record.get("subdirectory") else ""
                return _git_source(url + revision + part)
            case {"url": str(url), "archive_info": dict()} if not record.get("subdirectory"):
                return _shareable(url)
    return None


def _remote_of(clone: Path, context: Context) -> str | None:
    # A copy of the source inside some other repository would give that one's remote.
    if git.root_of(clone) != clone:
        return None
    with suppress(git.GitError):
        # With this flag, git contacts nothing.
        return _git_source(git.run(clone, context.env, "ls-remote", "--get-url", timeout=_GIT_SECONDS).strip())
    return None


def _git_source(url: str) -> str | None:
    if short := re.fullmatch(_SHORT_SSH, url):
        url = f"ssh://git@{short['host']}/{short['path']}"
    shareable = _shareable(url)
    return shareable and f"git+{shareable}"


def _shareable(url: str) -> str | None:
    """Return a URL without its credentials, or None if it is of no use on another machine."""
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        port = f":{parts.port}" if parts.port else ""
    except ValueError:
        return None
    # For ssh, a name with no dot is usually an alias in this user's own settings.
    if parts.scheme not in ("https", "http", "ssh", "git") or not host or (parts.scheme == "ssh" and "." not in host):
        return None
    # A shell would act on the brackets of an IPv6 address.
    if ":" in host:
        return None
    # Everyone logs in to a forge as `git`. Any other name is this user's own, or a token.
    user = "git@" if parts.scheme == "ssh" and parts.username == "git" else ""
    cleaned = parts._replace(netloc=f"{user}{host}{port}").geturl()
    return cleaned if re.fullmatch(_QUOTABLE, cleaned) else None
