"""Real files: a seeded sample from published PyPI and npm packages at pinned versions.

The packages are downloaded with `pip` and `npm` and unpacked in memory. They are never installed or run. Their files
belong to their authors and are not filtered by content, so a sample key in a package's docs or fixtures stays in.
"""

import random
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

MAX_FILE_BYTES = 1_000_000
MAX_FILES_PER_PACKAGE = 85

PYPI_VERSIONS = {
    "alembic": "1.13.3",
    "azure-identity": "1.19.0",
    "docker": "7.1.0",
    "elasticsearch": "8.15.1",
    "Flask-Security": "5.5.2",
    "kubernetes": "31.0.0",
    "litestar": "2.12.1",
    "moto": "5.0.17",
    "paramiko": "3.5.0",
    "redis": "5.1.1",
    "robotframework": "7.1",
    "sanic": "24.6.0",
    "Scrapy": "2.11.2",
    "slack-sdk": "3.33.1",
    "social-auth-core": "4.5.4",
    "tox": "4.21.2",
    "urllib3": "2.2.3",
    "wagtail": "6.2.2",
}

NPM_VERSIONS = {
    "@auth0/auth0-spa-js": "2.1.3",
    "@ionic/core": "8.3.2",
    "@nestjs/core": "10.4.4",
    "@reduxjs/toolkit": "2.3.0",
    "@sentry/react-native": "5.34.0",
    "@testing-library/dom": "10.4.0",
    "cordova-ios": "7.1.1",
    "expo-notifications": "0.28.18",
    "got": "14.4.3",
    "jose": "5.9.4",
    "knex": "3.1.0",
    "mongodb": "6.9.0",
    "msw": "2.4.11",
    "mysql2": "3.11.3",
    "next": "14.2.15",
    "openai": "4.67.3",
    "passport": "0.7.0",
    "react-native-reanimated": "3.15.4",
    "svelte": "4.2.19",
    "vite": "5.4.9",
    "webdriverio": "9.2.1",
    "webpack": "5.95.0",
}


class Registry(Enum):
    """Where a package is published."""

    PYPI = "pypi"
    NPM = "npm"


@dataclass(frozen=True)
class Package:
    """One published version of a package."""

    registry: Registry
    name: str
    version: str

    @property
    def label(self) -> str:
        """A name for the package that is also safe as a folder name."""
        flat_name = self.name.removeprefix("@").replace("/", "-")
        return f"{self.registry.value}-{flat_name}-{self.version}"


PACKAGES = (
    *(Package(Registry.PYPI, name, version) for name, version in PYPI_VERSIONS.items()),
    *(Package(Registry.NPM, name, version) for name, version in NPM_VERSIONS.items()),
)


class DownloadError(Exception):
    """A package could not be downloaded, so the corpus would be incomplete."""


def download_command(package: Package) -> list[str]:
    """Return the command that saves the package's archive in the current folder."""
    if package.registry is Registry.NPM:
        return ["npm", "pack", "--ignore-scripts", "--loglevel=error", f"{package.name}@{package.version}"]
    # Asking for the pure-Python wheel gives every machine the same files.
    wheel = ["--only-binary=:all:", "--platform=any", "--python-version=3.11"]
    return ["pip", "download", "--quiet", "--no-deps", *wheel, f"{package.name}=={package.version}"]


def download(package: Package, cache: Path) -> Path:
    """Return the path of the package's archive, downloading it first if the cache lacks it."""
    suffix = ".tgz" if package.registry is Registry.NPM else ".whl"
    archive = cache / f"{package.label}{suffix}"
    if archive.exists():
        return archive
    name, *arguments = download_command(package)
    program = shutil.which(name)
    if program is None:
        raise DownloadError(f"Downloading {package.label} needs `{name}` on the PATH.")
    cache.mkdir(parents=True, exist_ok=True)
    # Download beside the cache entry and rename, so that an interrupted run leaves no partial archive.
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        process = subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True, check=False)
        if process.returncode != 0:
            raise DownloadError(f"`{name}` could not download {package.label}. {process.stderr.strip()}")
        next(Path(folder).glob(f"*{suffix}")).replace(archive)
    return archive


def unpack(archive: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each file in a wheel or tarball that is neither empty nor too large."""
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            for entry in wheel.infolist():
                if 0 < entry.file_size <= MAX_FILE_BYTES:
                    yield entry.filename, wheel.read(entry)
        return
    with tarfile.open(archive) as tarball:
        for member in tarball:
            if member.isfile() and 0 < member.size <= MAX_FILE_BYTES and (stream := tarball.extractfile(member)):
                yield member.name, stream.read()


def sample(package: Package, cache: Path, seed: int) -> list[tuple[str, bytes]]:
    """Return the paths and contents of a uniform sample of the package's files."""
    files = sorted(unpack(download(package, cache)))
    rng = random.Random(f"{seed}:{package.label}")
    return rng.sample(files, min(len(files), MAX_FILES_PER_PACKAGE))
