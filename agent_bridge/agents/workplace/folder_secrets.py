"""The secrets that lie in the folder where an agent works, so that they can be masked in whatever it returns.

The secret guard knows most secrets by their form or by the name before them. A model that gives a value by itself
leaves it neither.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dotenv import dotenv_values

from agent_bridge.client.guards import secrets
from agent_bridge.client.storage import layout
from agent_bridge.protocol import limits
from agent_bridge.system import git, text

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL|SALT|DSN", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_TEMPLATE_ENDINGS = (".example", ".sample", ".template", ".dist")
# A shorter value may be an everyday word, and masking that would garble answers.
_SHORTEST = 8


def private_paths(cwd: Path) -> list[Path]:
    """Return the `.env` files and state folders in a folder, at the top of its repository, and just below either."""
    found: list[Path] = []
    for folder in dict.fromkeys((cwd, git.root_of(cwd) or cwd)):
        for depth in ("", "*/"):
            found += folder.glob(depth + layout.FOLDER_NAME)
            found += filter(_is_dotenv, folder.glob(f"{depth}.env*"))
    return found


def in_folder(cwd: Path) -> list[str]:
    """Return the secrets that a folder's `private_paths` hold."""
    found: set[str] = set()
    for path in private_paths(cwd):
        if path.name == layout.FOLDER_NAME:
            found.update(key for key, _ in secrets.keys_in(path))
        else:
            found.update(_in_dotenv(path))
    return [value for value in found if len(value) >= _SHORTEST]


def _is_dotenv(path: Path) -> bool:
    # Unlike Path.is_file, isfile does not raise in a folder that cannot be read.
    return os.path.isfile(path) and not path.name.endswith(_TEMPLATE_ENDINGS)  # noqa: PTH113


def _in_dotenv(path: Path) -> Iterator[str]:
    content = ""
    with suppress(OSError), path.open("rb") as file:
        content = text.decode(file.read(limits.MIB), errors="replace")
    for name, value in dotenv_values(stream=io.StringIO(content), interpolate=False).items():
        if value and _SECRET_NAME.search(name):
            yield value.strip()
        yield from _URL_PASSWORD.findall(value or "")
