"""Finding the ngrok program, setting it up, and putting its failures into words."""

import re
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TextIO

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

from . import cloudflared, programs
from .provider import Provider, Session, Target, TunnelName

PATH_VARIABLE = "PYNGROK_NGROK_PATH"
# This is the first version with the endpoints API, which pyngrok uses.
_OLDEST = (3, 30)
_SETUP = "Have your user run, in their own terminal: agent-bridge tunnel setup"
_TOO_OLD_NUMBERS = ("120", "121")
_BAD_DOMAIN_NUMBERS = ("313", "320", "15013")
_OTHER_AGENT = (
    "Stop the other ngrok or `agent-bridge host` (https://dashboard.ngrok.com/agents lists them),"
    " or give this project `--lan` or a team's `--relay URL`."
)
# Our error code, cause and fix, by ngrok's error numbers.
_FAILURES = {
    ("4018",): ("ngrok_no_token", "ngrok has no authtoken", _SETUP),
    ("105", "107"): ("ngrok_bad_token", "ngrok refuses its authtoken", _SETUP),
    ("334",): (
        "ngrok_address_in_use",
        "This ngrok address is already online. A free account has only one, so it serves one project at a time",
        _OTHER_AGENT,
    ),
    ("108",): ("ngrok_session_limit", "This ngrok account is at its limit of running agents", _OTHER_AGENT),
    ("9009",): (
        "ngrok_proxy",
        "ngrok's free plan does not work through the proxy in http_proxy",
        "Unset http_proxy and run `agent-bridge host` again.",
    ),
}
# These codes mean that another tunnel of the same account is in the way.
COLLISIONS = ("ngrok_address_in_use", "ngrok_session_limit")
# The real program is tens of megabytes, so only a smaller file can be pyngrok's wrapper.
_WRAPPER_BYTES = 1_000_000


def offering_cloudflared(code: str, cause: str, fix: str) -> BridgeError:
    """Return a failure of ngrok's that the other provider would get round."""
    return BridgeError(code, cause, f"{fix.rstrip('.')}. Or, with no account: {cloudflared.PROVIDER.command}")


def failure(report: str, program: Path, context: Context) -> BridgeError:
    """Return the error for what ngrok reported. Only its number is kept, as ngrok's text can quote the authtoken."""
    found = re.search(r"ERR_NGROK_([0-9]+)", report)
    if not found:
        fix = "Check the internet connection; `ngrok diagnose` says more."
        return offering_cloudflared("ngrok_failed", "ngrok stopped or could not reach its service.", fix)
    label, number = found[0], found[1]
    if number in _TOO_OLD_NUMBERS:
        return _too_old(f"ngrok is too old for its service ({label}).", program, context)
    if number in _BAD_DOMAIN_NUMBERS:
        # The user wants a fixed address, which a quick tunnel does not have.
        fix = 'Give one from https://dashboard.ngrok.com/domains with --domain, or forget it with --domain "".'
        return BridgeError("ngrok_bad_domain", f"This ngrok account may not use that domain ({label}).", fix)
    for numbers, (code, cause, fix) in _FAILURES.items():
        if number in numbers:
            return offering_cloudflared(code, f"{cause} ({label}).", fix)
    fix = f"https://ngrok.com/docs/errors/{label.lower()} says why."
    return offering_cloudflared("ngrok_failed", f"ngrok failed ({label}).", fix)


def find(context: Context) -> Path | None:
    """Return the ngrok program, if there is one.

    pyngrok looks only in its own place. The user's PATH comes first here, as it may have a copy that is set up already.
    """
    if named := context.env.get(PATH_VARIABLE):
        path = context.absolute(named)
        return path if path.is_file() else None
    downloaded = context.absolute(download_path(context))
    candidates = (*programs.on_path(TunnelName.NGROK, context), downloaded)
    return next((path for path in candidates if programs.is_program(path) and not _is_wrapper(path)), None)


def usable(context: Context) -> Path:
    """Return the ngrok program, or raise if it is missing, broken or too old."""
    path = find(context)
    if path is None:
        raise offering_cloudflared("ngrok_missing", "ngrok is not installed.", _SETUP)
    version = _version_of(path, context)
    if version is None:
        raise offering_cloudflared("ngrok_failed", f"{path} does not answer like ngrok.", f"Remove it. {_SETUP}")
    if version < _OLDEST:
        raise _too_old("ngrok {}.{} is too old; {}.{} or later is needed.".format(*version, *_OLDEST), path, context)
    return path


def download_path(context: Context) -> Path:
    """Return where pyngrok keeps the copy that it downloads. pyngrok itself can say that only for this process."""
    if sys.platform == "win32":
        return context.home / "AppData" / "Local" / "ngrok" / "ngrok.exe"
    if sys.platform == "darwin":
        return context.home / "Library" / "Application Support" / "ngrok" / "ngrok"
    config_folder = context.env.get("XDG_CONFIG_HOME") or context.home / ".config"
    return Path(config_folder, "ngrok", "ngrok")


def install(context: Context, progress: TextIO | None) -> Path:
    """Download ngrok, unless it is here already, and return the program. pyngrok prints to `progress` meanwhile."""
    # pyngrok is slow to load, and most commands need none of it.
    from pyngrok import installer
    from pyngrok.exception import PyngrokError

    if find(context) is None:
        destination = context.absolute(context.env.get(PATH_VARIABLE) or download_path(context))
        try:
            with redirect_stdout(progress):
                installer.install_ngrok(str(destination))
        except (PyngrokError, OSError) as error:
            fix = "Check the internet connection, or install it from https://ngrok.com/download"
            raise offering_cloudflared("ngrok_download", "ngrok could not be downloaded.", fix) from error
    return usable(context)


def save_token(program: Path, typed: str) -> None:
    """Have ngrok write an authtoken to its own configuration, wherever this copy keeps that."""
    # pyngrok is slow to load, and most commands need none of it.
    from pyngrok import conf, process
    from pyngrok.exception import PyngrokError

    # The dashboard's copy button gives the whole `ngrok config add-authtoken …` line.
    words = typed.split()
    token = words[-1] if words else ""
    refused = BridgeError(
        "ngrok_bad_token",
        "That is not an ngrok authtoken.",
        "Copy it from https://dashboard.ngrok.com/get-started/your-authtoken and run this again.",
    )
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{15,}", token, re.ASCII):
        raise refused
    try:
        process.set_auth_token(conf.PyngrokConfig(ngrok_path=str(program)), token)
    except (PyngrokError, OSError, subprocess.CalledProcessError):
        raise refused from None


def _is_wrapper(path: Path) -> bool:
    """Return whether this is pyngrok's script called `ngrok`, which would download the real one without asking."""
    try:
        return path.stat().st_size < _WRAPPER_BYTES and b"pyngrok.ngrok" in path.read_bytes()
    except OSError:
        return True


def _version_of(program: Path, context: Context) -> tuple[int, int] | None:
    """Return the major and minor version that a program reports, if it answers like ngrok."""
    found = re.search(r"version ([0-9]+)\.([0-9]+)", programs.version_text(program, context))
    return (int(found[1]), int(found[2])) if found else None


def _too_old(cause: str, program: Path, context: Context) -> BridgeError:
    return offering_cloudflared("ngrok_too_old", cause, programs.update_advice(TunnelName.NGROK, program, context))


def _new_session(target: Target, context: Context) -> Session:
    # pyngrok is slow to load, and most commands need none of it.
    from .ngrok_session import NgrokSession

    return NgrokSession(target, context)


PROVIDER = Provider(
    TunnelName.NGROK,
    keeps_address=True,
    variables=(
        *("NGROK_AUTHTOKEN", PATH_VARIABLE, "XDG_CONFIG_HOME"),
        *("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"),
    ),
    find=find,
    usable=usable,
    new_session=_new_session,
)
