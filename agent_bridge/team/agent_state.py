"""An agent as it is now, and as the file wants it, in one flat form in which the two can be compared."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agent_bridge.agents import team_entry
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.settings_file import AgentToml
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.process_records import Kind, Record
from agent_bridge.config import input_files

from .part import flattened

_DIGEST_CHARACTERS = 16


def compared(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return valid settings by dotted key, such that two ways to write one value are equal, as "60s" and "1m" are."""
    return flattened(AgentToml.model_validate(settings).model_dump())


def digest(text: str) -> str | None:
    """Return what stands for a prompt or a skill, or None for an empty one."""
    tidied = text.replace("\r\n", "\n").strip()
    return hashlib.sha256(tidied.encode()).hexdigest()[:_DIGEST_CHARACTERS] if tidied else None


def program_digests(folder: Path, words: Sequence[str]) -> dict[str, str]:
    """Return a digest of each Python file that a program's command names, so that `up` notices when one is edited."""
    found = {}
    for word in words:
        if word.endswith(".py") and os.path.isfile(folder / word):  # noqa: PTH113
            with input_files.reading(Path(word)), (folder / word).open("rb") as file:
                found[f"program.{Path(word).name}"] = hashlib.file_digest(file, "sha256").hexdigest()[
                    :_DIGEST_CHARACTERS
                ]
    return found


def record_of(profile: Profile) -> Record | None:
    """Return the daemon's record of an agent, if it is wanted in a bridge that has not ended."""
    peer_dir = profile.peer_dir()
    if peer_dir is None or peer_dir.ended:
        return None
    return process_records.find(profile.context, peer_dir.peer_id, Kind.AGENT)


def is_wanted(profile: Profile) -> bool:
    """Tell whether an agent runs for more than one request, or would be started again."""
    return record_of(profile) is not None or (bool(profile.process.pid()) and not profile.status().is_temporary)


def port_of(profile: Profile) -> int | None:
    """Return the port of an agent's endpoint. A program's, or a stopped agent's, is what the file last gave it."""
    entry = team_entry.last(profile)
    status = profile.status()
    if team_entry.has_program(profile) or status.is_embedded or not is_wanted(profile):
        return entry.port if entry else None
    record = record_of(profile)
    launch = status.same_launch() if profile.process.pid() or not record else record.options.get("launch", ())
    return int(launch[1]) if len(launch) > 1 else None
