"""The skill's files, and their copy in a folder where a coding agent looks for skills."""

from contextlib import suppress
from pathlib import Path

from agent_bridge.system import files
from agent_bridge.system.resources import resource

from .client import PROGRAM, Client, Scope


def packaged() -> dict[str, bytes]:
    """Return this version's files, by their paths inside the skill."""
    root = resource("SKILL.md").parent
    paths = [root / "SKILL.md", *sorted((root / "references").rglob("*.md"))]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def folder_for(client: Client, scope: Scope) -> Path:
    return client.skills_folder(scope) / PROGRAM


def is_installed(folder: Path) -> bool:
    return (folder / "SKILL.md").is_file()


def outdated(folder: Path) -> list[str]:
    """Return the files that are missing or differ from this version's. Git may have changed the line endings."""
    return [
        name
        for name, content in packaged().items()
        if not (folder / name).is_file() or (folder / name).read_bytes().splitlines() != content.splitlines()
    ]


def install(folder: Path) -> str | None:
    """Bring the folder up to this version, and return what was done."""
    stale = outdated(folder)
    if not stale:
        return None
    done = "updated the skill" if is_installed(folder) else "installed the skill"
    contents = packaged()
    for name in stale:
        files.write_shared(folder / name, contents[name])
    return done


def remove(folder: Path) -> str | None:
    """Remove the skill's own files, and whichever folders that leaves empty. Returns what was done."""
    if folder.is_symlink():
        folder.unlink()
        return "removed the link to the skill"
    present = [folder / name for name in packaged() if (folder / name).is_file()]
    if not present:
        return None
    for path in present:
        with files.writing(path):
            path.unlink()
    for emptied in (folder / "references" / "roles", folder / "references", folder, *folder.parents[:2]):
        with suppress(OSError):
            emptied.rmdir()
    return "removed the skill"
