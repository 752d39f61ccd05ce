"""How the user is called when they are needed: on the desktop, by a command of their own, or not at all.

The choice is in the user's data folder, where neither a repository nor a sandboxed agent can put a command.
"""

import shutil
import subprocess
import sys
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.context import Context

_TITLE = "agent-bridge"
_TEXT_VARIABLE = "AGENT_BRIDGE_LINE"
_COMMAND_SECONDS = 30
_APPLE_SCRIPT = f'on run argv\ndisplay notification (item 1 of argv) with title "{_TITLE}"\nend run'
_POWERSHELL_SCRIPT = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; $icon = New-Object System.Windows.Forms.NotifyIcon;"
    " $icon.Icon = [System.Drawing.SystemIcons]::Information; $icon.Visible = $true;"
    f" $icon.ShowBalloonTip(10000, '{_TITLE}', $env:{_TEXT_VARIABLE}, 'Info'); Start-Sleep 10; $icon.Dispose()"
)


class Way(StrEnum):
    DESKTOP = "desktop"
    COMMAND = "command"
    OFF = "off"


class Notifier(NamedTuple):
    way: Way = Way.DESKTOP
    command: str | None = None

    def is_available(self, context: Context) -> bool:
        """Tell whether there is anything to run."""
        if self.way is Way.DESKTOP:
            return shutil.which(_desktop_command("")[0], path=context.env.get("PATH")) is not None
        return self.way is Way.COMMAND

    def call(self, context: Context, text: str) -> None:
        """Show the user one line, or raise. A failure is kept for `last_failure` until a call works."""
        try:
            self._run(context, text)
        except BridgeError as error:
            files.make_folder(context.data_dir, parents=True)
            files.write_json(_failure_path(context), {"cause": error.message}, durable=False)
            raise
        _failure_path(context).unlink(missing_ok=True)

    def _run(self, context: Context, text: str) -> None:
        try:
            result = subprocess.run(
                self.command or _desktop_command(text),
                shell=self.command is not None,
                input=f"{text}\n".encode(errors="replace"),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=context.home,
                env={**context.env, _TEXT_VARIABLE: text},
                timeout=_COMMAND_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise self._failed(f"did not end in {_COMMAND_SECONDS} s") from None
        except OSError as error:
            raise self._failed(f"could not be started ({error.strerror})") from None
        if result.returncode:
            raise self._failed(f"exited {result.returncode}")

    def _failed(self, how: str) -> BridgeError:
        what = "The command" if self.command else _desktop_command("")[0]
        return BridgeError("notify_failed", f"{what} {how}.", "Set one that works: agent-bridge notify --exec CMD")


def load(context: Context) -> Notifier:
    match files.read_json(_path(context)):
        case {"way": Way.COMMAND, "command": str(command)}:
            return Notifier(Way.COMMAND, command)
        case {"way": Way.OFF}:
            return Notifier(Way.OFF)
    return Notifier()


def save(context: Context, notifier: Notifier) -> None:
    files.make_folder(context.data_dir, parents=True)
    files.write_json(_path(context), notifier._asdict())
    _failure_path(context).unlink(missing_ok=True)


def last_failure(context: Context) -> str | None:
    """Return why the last call did not reach the user, if it did not."""
    return files.read_json(_failure_path(context)).get("cause")


def _failure_path(context: Context) -> Path:
    return context.data_dir / "notify-failure.json"


def _path(context: Context) -> Path:
    return context.data_dir / "notify.json"


def _desktop_command(text: str) -> list[str]:
    """Return the system's own way to show a notification. The text is never part of a script."""
    commands = {
        "darwin": ["osascript", "-e", _APPLE_SCRIPT, text],
        "win32": ["powershell", "-NoProfile", "-Command", _POWERSHELL_SCRIPT],
    }
    return commands.get(sys.platform, ["notify-send", "--", _TITLE, text])
