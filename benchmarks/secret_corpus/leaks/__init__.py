"""Files that leak a live credential, in the ways that developers' attachments do.

The cases are model-written and model-labelled. Every value is random and made at run time. Passwords of test accounts
and placeholders are not secrets, and screenshots are out of scope.
"""

import random
from dataclasses import dataclass

from ..containers import pack
from ..values import Renderer, Secret, Values
from . import captures, configs, infrastructure, logs, terminals

CASES = (*logs.CASES, *terminals.CASES, *configs.CASES, *infrastructure.CASES, *captures.CASES)


@dataclass(frozen=True)
class Leak:
    """A file and the credentials in it."""

    name: str
    file_name: str
    data: bytes
    secrets: tuple[Secret, ...]


def build_leaks(seed: int) -> list[Leak]:
    """Return one file for each case. The same seed gives the same values."""
    leaks = []
    for case in CASES:
        renderer = Renderer(Values(random.Random(f"{seed}:{case.name}")))
        text = renderer.render(case.template.removeprefix("\n"))
        leaks.append(Leak(case.name, case.file_name, pack(case.file_name, text), tuple(renderer.secrets)))
    return leaks
