"""Install one of tools/environments/NAME.txt from conda-forge into the user's cache, and print its folder."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import hashlib
import importlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from typing import Iterator

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "glowplug-build"


def packages_of(name: str) -> list[str]:
    lines = (Path(__file__).parent / "environments" / f"{name}.txt").read_text().splitlines()
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def make_installer_importable() -> None:
    """A wheel build brings py-rattler as a requirement; a checkout gets a private copy."""
    if importlib.util.find_spec("rattler") is not None:
        return
    folder = CACHE / f"installer-{sys.implementation.cache_tag}"
    with locked(folder):
        if not (folder / "rattler").exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(folder), "py-rattler>=0.26"]
            subprocess.run(pip, check=True, stdout=sys.stderr)
    sys.path.insert(0, str(folder))


async def install(packages: list[str], prefix: Path) -> None:
    rattler = importlib.import_module("rattler")
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=str(prefix), show_progress=False)


def provision(name: str) -> Path:
    packages = packages_of(name)
    prefix = CACHE / f"{name}-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:8]}"
    finished = prefix / ".finished"
    if finished.exists():
        return prefix
    with locked(prefix):
        if not finished.exists():
            print(f"Installing the {name} environment into {prefix}", file=sys.stderr)
            make_installer_importable()
            asyncio.run(install(packages, prefix))
            finished.touch()
    return prefix


if __name__ == "__main__":
    print(provision(sys.argv[1]), flush=True)
    # The installer's worker threads can crash an interpreter that is shutting down.
    os._exit(0)
