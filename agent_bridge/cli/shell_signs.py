"""Signs that a shell has changed a text on its way from the command line. The text is never repaired."""

import os
import re

from agent_bridge.system.context import Context

_WINDOWS_PATH = r"(?:\b[A-Za-z]:|\\|\.|%\w+%)\\\S*"
# Each pattern, and what it shows.
_SIGNS = (
    (r"\A'[^']*'\Z", "is wrapped in single quotes, which cmd.exe does not remove"),
    (r'\A\s*[\[{]+\s*\\"', "has backslashes before its quotes"),
    (r"\A\$\(.*\)\Z|\A\$\{?[A-Za-z_]\w*\}?\Z|\A%[A-Za-z_]\w*%\Z", "is a variable or command that was not expanded"),
    (r"\ASystem\.[\w.]+(?:\[\])?\Z|\A\[object Object\]\Z", "is the name of an object, not its content"),
    (r"\A-\Z", "is just a dash, which does not read stdin here"),
    ("\ufffd", "has characters that were lost in a change of encoding"),
    (r"/bin/(?:ba|z)?sh(?:\.[0-9]{2}|[0-9]+)\b", "has a shell's name where `$0` may have stood"),
    (r"\A[A-Z]:/(?:Program Files/Git|msys64)/", "starts with a path that Git Bash puts before a leading slash"),
)


def mangling(context: Context, text: str) -> str | None:
    """Return what the text looks like, if it seems not to be what its writer meant."""
    for pattern, sign in _SIGNS:
        if re.search(pattern, text):
            return sign
    if "\n" not in text and not text.lstrip().startswith(("{", '["', "[{")):
        if "\\n" in re.sub(_WINDOWS_PATH, "", text):
            return "has a literal \\n and no line break"
        if re.search(r"`r`n|`n`n", text) or (text.count("`n") == text.count("`") > 0):
            return "has PowerShell's `n and no line break"
    if re.fullmatch(r"@?[\w./\\-]+\.(?:json|txt|md)", text) and _is_file(context, text.removeprefix("@")):
        return "is the name of a file, not its content"
    return None


def _is_file(context: Context, name: str) -> bool:
    # `Path.is_file` raises on a name that is too long.
    return os.path.isfile(context.absolute(name))  # noqa: PTH113
