"""Where each release's snapshot is kept."""

from pathlib import Path

from .surface import Surface

_FOLDER = Path(__file__).parent / "released"


def load(version, section):
    return Surface.from_json(_path(version, section).read_text(encoding="utf-8"))


def save(version, section, surface):
    path = _path(version, section)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(surface.to_json(), encoding="utf-8", newline="\n")


def _path(version, section):
    return _FOLDER / version / f"{section}.json"
