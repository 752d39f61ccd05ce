"""What a command has to have in common with the daemon, for the daemon to run it just as its own process would.

Python and its libraries read these from the process's own environment, so the daemon cannot take a command's.
"""

import hashlib
import sys
from collections.abc import Mapping

from agent_bridge.system.context import Context

_LOCAL = ("HOME", "USERPROFILE", "XDG_DATA_HOME", "AGENT_BRIDGE_DATA", "TZ", "PYTHONPATH")
_FOR_HTTPS = (
    *("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy"),
    *("HTTP_PROXY", "http_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR"),
)
_FILE_ENCODING = "the encoding of file names"


def digests(context: Context, file_encoding: str = sys.getfilesystemencoding()) -> dict[str, str]:
    """Return each setting's digest, by name. A proxy's address may hold a password, and these go into a file."""
    env = context.child_env()
    values = {name: env.get(name) for name in (*_LOCAL, *_FOR_HTTPS)} | {_FILE_ENCODING: file_encoding}
    return {name: hashlib.sha256(ascii(value).encode()).hexdigest() for name, value in values.items()}


def differing(ours: Mapping[str, str], theirs: Mapping[str, str], *, uses_https: bool = True) -> list[str]:
    """Return the names of the settings that differ and matter."""
    names = (name for name in ours if uses_https or name not in _FOR_HTTPS)
    return [name for name in names if ours[name] != theirs.get(name)]
