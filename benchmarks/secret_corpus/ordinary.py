"""Ordinary files, which the guard should let through: real ones from published packages, and generated attachments."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path, PurePosixPath

from .containers import pack
from .packages import PACKAGES, sample
from .templates import TEMPLATES, Template
from .values import Renderer, Values

FILES_PER_TEMPLATE = 14
ROW_COUNTS = (2, 3, 5, 10, 20, 50, 200)


class Origin(Enum):
    """Where an ordinary file comes from."""

    REAL = "real"
    GENERATED = "generated"


@dataclass(frozen=True)
class OrdinaryFile:
    """A file labelled as holding no credential. `name` is unique in the corpus, and `file_name` is what is attached."""

    origin: Origin
    name: str
    file_name: str
    data: bytes


def real_files(cache: Path, seed: int) -> Iterator[OrdinaryFile]:
    """Yield a sample of each package's files, downloading the packages that the cache folder lacks."""
    for package in PACKAGES:
        for path, data in sample(package, cache, seed):
            yield OrdinaryFile(Origin.REAL, f"{package.label}/{path}", PurePosixPath(path).name, data)


def generated_files(seed: int) -> Iterator[OrdinaryFile]:
    """Yield files of various lengths from each template. The same seed gives the same values."""
    for template in TEMPLATES:
        for number in range(FILES_PER_TEMPLATE):
            name = f"{template.name}-{number}"
            data = _generate(template, random.Random(f"{seed}:{name}"))
            yield OrdinaryFile(Origin.GENERATED, name, template.file_name, data)


def ordinary_files(cache: Path, seed: int) -> Iterator[OrdinaryFile]:
    """Yield the real files, then the generated ones."""
    yield from real_files(cache, seed)
    yield from generated_files(seed)


def _generate(template: Template, rng: random.Random) -> bytes:
    row = template.row.removeprefix("\n").removesuffix("\n")
    rows = f"{template.separator}\n".join([row] * rng.choice(ROW_COUNTS))
    text = template.head.removeprefix("\n") + rows + "\n" + template.tail.removeprefix("\n")
    return pack(template.file_name, Renderer(Values(rng)).render(text))
