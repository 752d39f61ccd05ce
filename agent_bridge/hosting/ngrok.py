"""Finding the ngrok program, setting it up, and putting its failures into words."""

import os
import re
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

from agent_bridge.protocol.errors import BridgeError

# The first with the endpoints API, which pyngrok uses.
_OLDEST = (3, 30)
_SETUP = "Have your user run, in their own terminal: agent-bridge tunnel setup"
_UPDATE = "Run: ngrok update"
_OTHER_AGENT = "Stop the other ngrok or `agent-bridge host` (https://dashboard.ngrok.com/agents lists them)."
_FAILURES = {
    ("4018",): ("ngrok_no_token", "ngrok has no authtoken", _SETUP),
    ("105", "107"): ("ngrok_bad_token", "ngrok refuses its authtoken", _SETUP),
    ("120", "121"): ("ngrok_too_old", "ngrok is too old for its service", _UPDATE),
    ("334",): ("ngrok_address_in_use", "This ngrok address is already online", _OTHER_AGENT),
    ("108",): ("ngrok_session_limit", "This ngrok account is at its limit of running agents", _OTHER_AGENT),
    ("313", "320", "15013"): (
        "ngrok_bad_domain",
        "This ngrok account may not use that domain",
        'Give one from https://dashboard.ngrok.com/domains with --domain, or forget it with --domain "".',
    ),
    ("9009",): (
        "ngrok_proxy",
        "ngrok's free plan does not work through the proxy in http_proxy",
        "Unset http_proxy and run `agent-bridge host` again.",
    ),
}
# The real program is tens of megabytes.
_WRAPPER_BYTES = 1_000_000


def failure(report: str) -> BridgeError:
    """Only the error's number is kept: ngrok's own text can quote the authtoken."""
    found = re.search(r"ERR_NGROK_([0-9]+)", report)
    if not found:
        return BridgeError(
            "ngrok_failed",
            "ngrok stopped or could not reach its service.",
            "Check the internet connection; `ngrok diagnose` says more.",
        )
    for numbers, (code, cause, fix) in _FAILURES.items():
        if found[1] in numbers:
            return BridgeError(code, f"{cause} ({found[0]}).", fix)
    return BridgeError(
        "ngrok_failed", f"ngrok failed ({found[0]}).", f"See https://ngrok.com/docs/errors/{found[0].lower()}"
    )


def find() -> Path | None:
    """pyngrok looks only in its own place, and the user's PATH may have a copy that is set up already."""
    from pyngrok import conf

    if named := os.environ.get("PYNGROK_NGROK_PATH"):
        return Path(named).absolute() if Path(named).is_file() else None
    name = Path(conf.DEFAULT_NGROK_PATH).name
    for path in (*(Path(folder, name) for folder in os.get_exec_path() if folder), Path(conf.DEFAULT_NGROK_PATH)):
        if os.access(path, os.X_OK) and path.is_file() and not _is_wrapper(path):
            return path.absolute()
    return None


def usable() -> Path:
    path = find()
    if path is None:
        raise BridgeError("ngrok_missing", "ngrok is not installed.", _SETUP)
    try:
        output = subprocess.run([path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        output = b""
    found = re.search(rb"version ([0-9]+)\.([0-9]+)", output)
    if not found:
        raise BridgeError("ngrok_failed", f"{path} does not answer like ngrok.", f"Remove it. {_SETUP}")
    if (version := (int(found[1]), int(found[2]))) < _OLDEST:
        text = "ngrok {}.{} is too old; {}.{} or later is needed.".format(*version, *_OLDEST)
        raise BridgeError("ngrok_too_old", text, f"Run: {path} update" if _is_private_copy(path) else _UPDATE)
    return path


def install() -> Path:
    """Download ngrok, unless it is here already."""
    from pyngrok import conf, installer
    from pyngrok.exception import PyngrokError

    if find() is None:
        try:
            with redirect_stdout(sys.stderr):
                installer.install_ngrok(conf.PyngrokConfig().ngrok_path)
        except (PyngrokError, OSError) as error:
            fix = "Check the internet connection, or install it from https://ngrok.com/download"
            raise BridgeError("ngrok_download", "ngrok could not be downloaded.", fix) from error
    return usable()


def save_token(program: Path, typed: str) -> None:
    """ngrok writes it to its own configuration, wherever this copy keeps that."""
    from pyngrok import conf, process
    from pyngrok.exception import PyngrokError

    # The dashboard's copy button gives the whole `ngrok config add-authtoken …` line.
    token = (typed.split() or [""])[-1]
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
    """pyngrok installs a script called `ngrok`, which would download the real one without asking."""
    try:
        return path.stat().st_size < _WRAPPER_BYTES and b"pyngrok.ngrok" in path.read_bytes()
    except OSError:
        return True


def _is_private_copy(path: Path) -> bool:
    return str(path.parent) not in os.get_exec_path()
