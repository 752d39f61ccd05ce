"""Where in an agent's profile the files of its runs are, and for how long.

| In `files/` | Holds | Until |
|---|---|---|
| `SESSION/in`, `SESSION/out` | What a conversation was given, and what its runner is returning | It expires |
| `TASK/in`, `TASK/out` | The same for a task | It is done, or 30 days later |
| `RUN/`, `RUN.json` | What a run returned, as the guards cleared it, and the digests of that | 30 days later |
| `RUN.unsent/` | What the guards refused, or a run that failed left in `out` | 30 days later |
"""

import shutil
from contextlib import suppress
from pathlib import Path

from agent_bridge.agents.profile import Profile
from agent_bridge.agents.store import Store
from agent_bridge.protocol import limits
from agent_bridge.system import files

KEPT_MS = 30 * 24 * 60 * limits.MINUTE_MS


def root(profile: Profile) -> Path:
    return profile.path / "files"


def sweep(profile: Profile, store: Store, now: int) -> None:
    """Delete the files of conversations that have ended, and of old runs."""
    # The folders are listed first, since a conversation is stored before its folder is made.
    conversations = list(root(profile).glob("ses_*"))
    current = store.sessions.ids() if conversations else set()
    unwanted = [folder for folder in conversations if folder.name not in current]
    for folder in unwanted:
        # A run that failed may have made files, which it has not returned.
        with suppress(OSError):
            if any(folder.glob("out/*")):
                (folder / "out").rename(folder.with_name(f"run_of_{folder.name}.unsent"))
    for folder in [*root(profile).glob("run_*"), *root(profile).glob("task_*")]:
        with suppress(OSError):
            if now - folder.stat().st_mtime * 1000 > KEPT_MS:
                unwanted.append(folder)
    for folder in unwanted:
        shutil.rmtree(folder, ignore_errors=True)
        files.remove(folder)
